"""Counter-based random numbers: a draw depends on its key and its place, never on earlier draws."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from neuroevo.kernels.lazy import ops
from neuroevo.system.lazy import Tensor, torch


def _digest(path: tuple[int | str, ...]) -> bytes:
    return hashlib.blake2b(repr(path).encode(), digest_size=8).digest()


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
        return int.from_bytes(_digest(self.path), "little", signed=True)

    def _draw(self, shape: tuple[int, ...], normal: bool) -> Tensor:
        like = torch.empty(0, device=self.device)
        return ops.noise(like, math.prod(shape), int(self), normal).view(shape)

    def uniform(self, *shape: int) -> Tensor:
        """Draws numbers strictly between 0 and 1."""
        return self._draw(shape, normal=False)

    def normal(self, *shape: int) -> Tensor:
        return self._draw(shape, normal=True)


def generation_keys(keys: Iterable[Key], generations: Iterable[int], purpose: str) -> np.ndarray:
    """Returns int(key / generation / purpose) for each key and its generation, as int64."""
    digests = [
        _digest((*key.path, generation, purpose))
        for key, generation in zip(keys, generations, strict=False)
    ]
    return np.frombuffer(b"".join(digests), "<i8").astype(np.int64)
