"""Evolution strategies that feed an archive, in the manner of CMA-MAE.

Each ranks its members by how far they exceed the thresholds of their niches. A threshold creeps
towards the merit of those who exceed it, which drives a strategy on to other cells once it has
done well in one (Fontaine and Nikolaidis, 2023).
"""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.archives.archive import Container, Scores
from neuroevo.algorithms.archives.settings import ArchiveSettings
from neuroevo.algorithms.base import Problem, State, require_fit
from neuroevo.algorithms.es.distribution import DistributionSettings
from neuroevo.algorithms.es.sep_cmaes import SepCMASearches
from neuroevo.kernels.random import Key
from neuroevo.kernels.transfer import download, upload
from neuroevo.runs.formats.schema import prefixed, under

THRESHOLD_RATE = 0.02
PATIENCE = 20  # generations in which a strategy may gain nothing, before it restarts from an elite


class Emitters:
    """All islands' strategies. Like a search, it replaces its arrays and never writes into them."""

    def __init__(
        self, problem: Problem, islands: Sequence[ArchiveSettings], niches: int, key: Key
    ) -> None:
        settings = [
            DistributionSettings(population=island.emitter_size, sigma=island.sigma)
            for island in islands
            for _ in range(island.emitters)
        ]
        keys = [key / "emitter" / index for index in range(len(settings))]
        centers = problem.first_genome(key).repeat(len(keys), 1)
        self.searches = SepCMASearches(centers, keys, settings)
        self.grouping = self.searches.grouping
        self.thresholds = np.zeros(niches + len(keys))
        self.own_niches = niches + np.arange(len(keys))
        self.idle = np.zeros(len(keys), np.int64)  # generations

    def ask(self) -> Tensor:
        return self.searches.ask().population.genomes

    def tell(self, container: Container, scores: Scores, fitness: np.ndarray) -> None:
        emitters = np.repeat(np.arange(len(self.idle)), self.grouping.sizes)
        finite = Scores(*map(np.nan_to_num, scores))
        merits, niches = container.steer(finite, np.nan_to_num(fitness), emitters)
        places = np.where(niches < 0, self.own_niches[emitters], niches)
        gains = np.where(scores.worked, merits - self.thresholds[places], -np.inf)
        self.searches.tell(upload(gains, self.searches.device))

        raised, where, counts = np.unique(
            places[gains > 0], return_inverse=True, return_counts=True
        )
        mean_gains = np.bincount(where, gains[gains > 0]) / counts
        self.thresholds = self.thresholds.copy()
        self.thresholds[raised] += (1 - (1 - THRESHOLD_RATE) ** counts) * mean_gains
        has_gained = np.maximum.reduceat(gains, self.grouping.firsts) > 0
        self.idle = np.where(has_gained, 0, self.idle + 1)

    def restart_idle(self, draw_elites: Callable[[int], Tensor]) -> None:
        slots = np.flatnonzero(self.idle >= PATIENCE)
        if len(slots):
            self.searches.move_to(slots.tolist(), draw_elites(len(slots)))
            self.thresholds[self.own_niches[slots]] = 0  # `tell` has just made this array
            self.idle = np.where(self.idle >= PATIENCE, 0, self.idle)

    def snapshot(self) -> Self:
        frozen = copy.copy(self)
        frozen.searches = copy.copy(self.searches)
        return frozen

    def _own_state(self) -> State:
        return {"thresholds": torch.tensor(self.thresholds), "idle": torch.tensor(self.idle)}

    def state(self) -> State:
        state = self._own_state()
        for slot in range(len(self.idle)):
            state |= prefixed(f"{slot}/", self.searches.state(slot))
        return state

    def load(self, state: State) -> None:
        self.thresholds, self.idle = map(download, require_fit(state, self._own_state()).values())
        self.searches.load({slot: under(f"{slot}/", state) for slot in range(len(self.idle))})
