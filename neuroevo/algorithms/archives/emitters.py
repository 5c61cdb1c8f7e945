"""Evolution strategies that feed MAP-Elites, in the manner of CMA-MAE.

Each ranks its members by how far they exceed the thresholds of their cells. A threshold creeps
towards the fitness of those who exceed it, which drives a strategy on to other cells once it has
done well in one (Fontaine and Nikolaidis, 2023).
"""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.archives.archive import Scores
from neuroevo.algorithms.archives.cells import Cells
from neuroevo.algorithms.archives.settings import MapElitesSettings
from neuroevo.algorithms.base import Problem, State, require_fit
from neuroevo.algorithms.es.distribution import DistributionSettings
from neuroevo.algorithms.es.sep_cmaes import SepCMASearches
from neuroevo.kernels.random import Key
from neuroevo.kernels.transfer import download, upload
from neuroevo.runs.formats.schema import prefixed, under

THRESHOLD_RATE = 0.02
PATIENCE = 20  # generations in which a strategy may gain nothing, before it restarts from an elite
STEADY = 0
LIFETIME = 10**9
GREEDY_EVERY = 4  # of so many strategies, one ranks by fitness alone


class Emitters:
    """All islands' strategies. Like a search, it replaces its arrays and never writes into them."""

    def __init__(
        self, problem: Problem, islands: Sequence[MapElitesSettings], cells: int, key: Key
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
        self.thresholds = np.zeros(cells)  # above the cells' reference
        self.idle = np.zeros(len(keys), np.int64)  # generations
        self._is_greedy = np.repeat(np.arange(len(keys)) % GREEDY_EVERY == 0, self.grouping.sizes)

    def ask(self) -> Tensor:
        return self.searches.ask().population.genomes

    def tell(self, cells: Cells, scores: Scores, fitness: np.ndarray) -> None:
        worked = scores.worked
        places, chances = cells.locate(Scores(*map(np.nan_to_num, scores)))
        merits = cells.merits(fitness, chances if STEADY else 1)
        gains = np.where(worked, merits - self.thresholds[places], -np.inf)
        ranked = np.where(self._is_greedy & worked, fitness, gains)
        self.searches.tell(upload(ranked, self.searches.device))

        raised, where, counts = np.unique(
            places[gains > 0], return_inverse=True, return_counts=True
        )
        mean_gains = np.bincount(where, gains[gains > 0]) / counts
        self.thresholds = self.thresholds.copy()
        self.thresholds[raised] += (1 - (1 - THRESHOLD_RATE) ** counts) * mean_gains
        has_gained = np.maximum.reduceat(gains, self.grouping.firsts) > 0
        self.idle = np.where(has_gained, 0, self.idle + 1)

    def restart_idle(self, draw_elites: Callable[[int], Tensor]) -> None:
        is_old = (self.searches.steps >= LIFETIME) & ~self._is_greedy[self.grouping.firsts]
        slots = np.flatnonzero((self.idle >= PATIENCE) | is_old)
        if len(slots):
            self.searches.move_to(slots.tolist(), draw_elites(len(slots)))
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
