"""Counter-based random numbers: a draw depends on its key and its place, never on earlier draws."""

import hashlib
import math
from dataclasses import dataclass

from neuroevo.system.lazy import Tensor, torch


@dataclass(frozen=True)
class Key:
    """Names a stream by a path such as (seed, island, generation, "noise").

    `key / part` extends the path. The path's text is hashed, so a changed word changes how every
    saved run goes on.
    """

    path: tuple[int | str, ...]
    device: "torch.device"

    def __truediv__(self, part: int | str) -> "Key":
        return Key((*self.path, part), self.device)

    def __int__(self) -> int:
        digest = hashlib.blake2b(repr(self.path).encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little", signed=True)

    def _draw(self, shape: tuple[int, ...], normal: bool) -> Tensor:
        from neuroevo.kernels import ops  # which imports torch

        like = torch.empty(0, device=self.device)
        return ops.noise(like, math.prod(shape), int(self), normal).view(shape)

    def uniform(self, *shape: int) -> Tensor:
        """Strictly between 0 and 1."""
        return self._draw(shape, normal=False)

    def normal(self, *shape: int) -> Tensor:
        return self._draw(shape, normal=True)

    def below(self, limit: int | Tensor, *shape: int) -> Tensor:
        """Integers from 0 to `limit` - 1."""
        return (self.uniform(*shape).double() * limit).long()
