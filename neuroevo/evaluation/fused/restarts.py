"""Restarts the envs of a vector env. As in Gymnasium, each has a generator that a seed replaces."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.evaluation.fused.worlds import FusedWorlds
from neuroevo.kernels import ops
from neuroevo.kernels.transfer import upload

Seeds = Sequence[int | None]


class HostRestarts:
    """For a task whose own Python code makes its initial states."""

    def __init__(self, count: int) -> None:
        self.generators: list[Any] = [None] * count

    def restart(self, worlds: FusedWorlds, mask: Tensor, seeds: Seeds | None = None) -> None:
        """Places the envs of a mask in new states, which the next launch observes."""
        envs = mask.nonzero()[:, 0]
        sources = [
            self._source(worlds, env, seeds[env] if seeds else None) for env in envs.tolist()
        ]
        if sources:
            worlds.place(envs, worlds.dynamics.initial_states(sources))

    def _source(self, worlds: FusedWorlds, env: int, seed: int | None) -> Any:
        if seed is not None or self.generators[env] is None:
            self.generators[env] = np.random.default_rng(seed)
        if worlds.dynamics.takes_generators:
            return self.generators[env]
        return int(self.generators[env].integers(2**31)) if seed is None else seed


class DeviceRestarts:
    """For a task whose initial states are uniform, which a kernel draws with NumPy's numbers."""

    def __init__(self, worlds: FusedWorlds, count: int) -> None:
        device = worlds.device
        self.ranges = torch.tensor(worlds.dynamics.start_ranges, dtype=torch.float64, device=device)
        self.generators = torch.zeros(count, 4, dtype=torch.int64, device=device)
        self.is_seeded = False

    def restart(self, worlds: FusedWorlds, mask: Tensor, seeds: Seeds | None = None) -> None:
        """Places the envs of a mask in new states. Only `seeds` make it wait for the device."""
        if seeds:
            envs = mask.nonzero()[:, 0].tolist()
            envs = [env for env in envs if seeds[env] is not None or not self.is_seeded]
            words = np.array([_pcg64_words(seeds[env]) for env in envs], np.uint64).reshape(-1, 4)
            self.generators[envs] = upload(words.view(np.int64), worlds.device)
            self.is_seeded = True
        ops.restart(mask, self.ranges, self.generators, worlds.states, worlds.commands)


def _pcg64_words(seed: int | None) -> tuple[int, ...]:
    state = np.random.PCG64(seed).state["state"]
    return (*divmod(state["state"], 2**64), *divmod(state["inc"], 2**64))
