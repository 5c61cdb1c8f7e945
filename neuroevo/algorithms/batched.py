"""Searches whose state has an island axis, so that a generation's launches serve all islands."""

import abc
import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Self

import numpy as np

from neuroevo.algorithms.base import Algorithm, Genomes, Problem, S, State, require_fit
from neuroevo.algorithms.searches import Searches
from neuroevo.controllers.groups import Grouping
from neuroevo.kernels.random import Key, generation_keys
from neuroevo.kernels.transfer import upload
from neuroevo.system.lazy import Tensor, torch


class BatchedSearches(Searches, Generic[S]):
    """Searches that hold all islands in one set of arrays.

    Every method replaces those arrays and never writes into them, so a shallow copy is a snapshot.
    Each island has its own settings, and its own count of generations, since it may have restarted.
    """

    def __init__(self, keys: Sequence[Key], settings: Sequence[S]) -> None:
        self.keys = list(keys)
        self.settings = list(settings)
        self.device = keys[0].device
        self.generations = np.zeros(len(keys), np.int64)
        self.grouping = Grouping.of(tuple(island.population for island in settings), self.device)
        self._setting_values: dict[str, np.ndarray] = {}

    @classmethod
    @abc.abstractmethod
    def for_islands(cls, problem: Problem, keys: Sequence[Key], settings: Sequence[S]) -> Self: ...

    @abc.abstractmethod
    def _update(self, fitness: Tensor) -> None: ...

    @abc.abstractmethod
    def _state(self, slot: int) -> State:
        """Returns an island's tensors. Checkpoints hold them, so a change needs a migration."""

    @abc.abstractmethod
    def _restore(self, states: Mapping[int, State]) -> None:
        """Loads states that fit and are on the device. `generations` has been restored."""

    def setting_values(self, setting: str) -> np.ndarray:
        """Returns each island's value of a setting."""
        if setting not in self._setting_values:
            self._setting_values[setting] = np.array(
                [getattr(island, setting) for island in self.settings]
            )
        return self._setting_values[setting]

    def draw_keys(self, purpose: str) -> Tensor:
        """Returns each island's key for this generation."""
        return upload(generation_keys(self.keys, self.generations.tolist(), purpose), self.device)

    def tell(self, fitness: Tensor) -> None:
        self._update(fitness)
        self.generations = self.generations + 1

    def state(self, slot: int) -> State:
        return {"generation": torch.tensor(int(self.generations[slot]))} | self._state(slot)

    def snapshot(self) -> Callable[[], list[State]]:
        frozen = copy.copy(self)
        return lambda: [frozen.state(slot) for slot in range(len(frozen.keys))]

    def load(self, states: Mapping[int, State]) -> None:
        generations = self.generations.copy()
        fitting = {}
        for slot, state in states.items():
            fitting[slot] = require_fit(state, self.state(slot))
            generations[slot] = int(state["generation"])
        self.generations = generations
        self._restore(fitting)

    def take(self, other: Self, slots: Mapping[int, int]) -> None:
        self.load({slot: other.state(source) for slot, source in slots.items()})
        self.keys = [
            other.keys[slots[slot]] if slot in slots else key for slot, key in enumerate(self.keys)
        ]


class OneIsland(Algorithm[Genomes, S]):
    """A batched search of one island, for a user's own loop. Training uses `Batched` itself."""

    Batched: ClassVar[Any]
    searches: BatchedSearches[S]

    def _sample(self) -> Genomes:
        return self.searches.ask().population.genomes

    def _update(self, population: Genomes, fitness: Tensor) -> None:
        self.searches.tell(fitness.contiguous())

    def _state(self) -> State:
        return self.searches.state(0)

    def _restore(self, state: State) -> None:
        self.searches.load({0: state})
