"""Many islands' normalizers, on the device."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.base import State, require_fit
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.kernels import ops
from neuroevo.kernels.transfer import upload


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

    def restored(self, saved: Sequence[State]) -> Self:
        """Returns the normalizers under the key `normalizer` of these islands' states."""
        like = {"normalizer": torch.empty_like(self.states[0], device="cpu")}
        states = [require_fit(state, like)["normalizer"].numpy() for state in saved]
        return self.of(list(map(Normalizer, states)), self.states.device)

    def updated(self, totals: Tensor) -> "Normalizers":
        """Takes in a generation's observations, from each island's row of totals."""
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
