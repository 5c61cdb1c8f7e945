"""Many islands' normalizers, on the device."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from neuroevo.controllers.normalizer import Normalizer
from neuroevo.kernels import ops
from neuroevo.kernels.transfer import download, upload


class Normalizers(NamedTuple):
    """Each island's `Normalizer.state` and `Normalizer.scaling`, along a first axis."""

    states: Tensor
    scaling: Tensor

    @classmethod
    def of(cls, normalizers: Sequence[Normalizer], device: torch.device) -> Self:
        return cls(
            upload(np.array([normalizer.state for normalizer in normalizers]), device),
            upload(np.array([normalizer.scaling for normalizer in normalizers]), device),
        )

    def on_host(self) -> list[Normalizer]:
        return list(map(Normalizer, download(self.states)))

    def updated(self, totals: Tensor) -> "Normalizers":
        """With the observations of a generation, from each island's row of totals."""
        return Normalizers(*ops.normalize(self.states, self.scaling, totals))

    def at(self, slots: Sequence[int]) -> "Normalizers":
        rows = upload(np.array(slots, np.int64), self.states.device)
        return Normalizers(self.states[rows], self.scaling[rows])

    def replaced(self, slots: Sequence[int], new: "Normalizers") -> "Normalizers":
        rows = upload(np.array(slots, np.int64), self.states.device)
        return Normalizers(
            self.states.index_copy(0, rows, new.states),
            self.scaling.index_copy(0, rows, new.scaling),
        )
