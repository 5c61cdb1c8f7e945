"""What the learners share that hand over from one way of learning to another."""

import abc
import functools
from collections.abc import Sequence
from dataclasses import replace

from neuroevo.algorithms.base import State
from neuroevo.controllers.groups import Groups
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.training.context import RunContext
from neuroevo.training.islands.island import Island
from neuroevo.training.learner import Learner
from neuroevo.training.normalizers import Normalizers
from neuroevo.training.reporting.reports import IslandReport


class Relay(Learner):
    """Trains with one of two learners at a time. The second has `settings` of its own."""

    def __init__(self, first: Learner, algo: str, settings: AlgorithmSettings) -> None:
        super().__init__(first.context)
        self.first = first
        self.is_second_active = False
        config = replace(
            self.context.config, algo=algo, algorithm=settings, island_settings={}, try_ppo="never"
        )
        self.second_context = replace(self.context, config=config)

    @abc.abstractmethod
    def _make_second(self, context: RunContext) -> Learner: ...

    @functools.cached_property
    def second(self) -> Learner:
        return self._make_second(self.second_context)

    @property
    def active(self) -> Learner:
        return self.second if self.is_second_active else self.first

    @property
    def normalizers(self) -> Normalizers:  # type: ignore[override]
        return self.active.normalizers

    def _for_second(self, island: Island) -> Island:
        algorithm = self.second_context.config.algorithm
        return replace(island, settings=island.settings._replace(algorithm=algorithm))

    def _for_active(self, island: Island) -> Island:
        return self._for_second(island) if self.is_second_active else island

    def start(self, islands: Sequence[Island]) -> None:
        self.is_second_active = False
        self.first.start(islands)

    def step(self, generation: int) -> list[IslandReport]:
        return self.active.step(generation)

    def candidates(self) -> Groups:
        return self.active.candidates()

    def restart(self, islands: Sequence[Island], slots: Sequence[int]) -> None:
        self.active.restart(list(map(self._for_active, islands)), slots)

    def keep(self, slots: Sequence[int]) -> None:
        self.active.keep(slots)

    def note_island(self, slot: int, island: Island) -> None:
        self.active.note_island(slot, self._for_active(island))

    def scale_sigma(self, slots: Sequence[int], factor: float) -> None:
        self.active.scale_sigma(slots, factor)

    def _load_second(self, states: Sequence[State]) -> None:
        self.second.start(list(map(self._for_second, self.first.islands)))
        self.second.load(states)
