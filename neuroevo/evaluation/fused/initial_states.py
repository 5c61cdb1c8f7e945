"""The states that fused episodes start from, on the device."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from neuroevo.evaluation.fused.dynamics import Dynamics
from neuroevo.kernels.ops.draws import uniform_states
from neuroevo.kernels.transfer import upload

REMEMBERED = 4  # batches; the validation seeds keep coming back, and so stay among the latest


class InitialStates:
    """A MuJoCo task's initial states come from its own Python code, so the host makes those."""

    def __init__(self, dynamics: Dynamics, device: torch.device) -> None:
        self.dynamics = dynamics
        self.device = device
        self._remembered = functools.lru_cache(REMEMBERED)(self._from_the_host)

    @functools.cached_property
    def ranges(self) -> Tensor:
        return torch.tensor(self.dynamics.start_ranges, dtype=torch.float64, device=self.device)

    def of(self, seeds: np.ndarray) -> Tensor:
        """Returns float32 [groups, episodes, state] for the seeds [groups, episodes]."""
        if self.dynamics.start_ranges:
            return uniform_states(upload(seeds, self.device), self.ranges)
        return upload(self._remembered(seeds.tobytes(), len(seeds)), self.device)

    def prefetch(self, seeds: Callable[[], np.ndarray]) -> None:
        """Does the host's part for a later call of `of`."""
        if not self.dynamics.start_ranges:
            later = seeds()
            self._remembered(later.tobytes(), len(later))

    def _from_the_host(self, packed_seeds: bytes, groups: int) -> np.ndarray:
        distinct, places = np.unique(np.frombuffer(packed_seeds, np.int64), return_inverse=True)
        starts = self.dynamics.initial_states(distinct.tolist()).astype(np.float32)
        return starts[places.reshape(groups, -1)]
