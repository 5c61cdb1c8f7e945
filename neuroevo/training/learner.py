"""The interface between the trainer and any way of learning."""

import abc
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, NamedTuple

from torch import Tensor

from neuroevo.algorithms.base import State
from neuroevo.controllers.groups import Groups
from neuroevo.kernels.random import Key
from neuroevo.runs.archive import SavedArchive
from neuroevo.training.context import RunContext
from neuroevo.training.islands.island import Island
from neuroevo.training.normalizers import Normalizers
from neuroevo.training.reporting.reports import IslandReport


class Migrants(NamedTuple):
    """Genomes that go from island to island, with the normalizers that they were made for."""

    genomes: Sequence[Tensor]  # as `Population.arrays`
    normalizers: Normalizers


class Learner(abc.ABC):
    """Trains the running islands of one rank, one iteration at a time.

    A slot is an island's place in `islands`. An island's results must not depend on which others
    are beside it. A subclass extends `start` and writes the four abstract methods. Only `Islands`
    calls the methods that change an island between iterations.
    """

    Settings: ClassVar[Any]
    starts_untrained = True  # so a run whose return does not rise has failed to learn
    resumable = True  # whether a snapshot holds all that it needs to go on
    migrates: Literal["members", "center"] | None = None  # see islands/migration.py

    def __init__(self, context: RunContext) -> None:
        self.context = context

    def prepare(self, saved: State | None) -> int:
        """Does any work that comes before `start`, and returns the env steps that this took.

        Every rank calls it. `saved` is island 0's state, if the run is being resumed.
        """
        return 0

    def start(self, islands: Sequence[Island]) -> None:
        """Begins anew with these islands."""
        self.islands = list(islands)
        self.normalizers = self._first_normalizers(len(islands))

    @abc.abstractmethod
    def step(self, generation: int) -> list[IslandReport]:
        """Collects experience and updates every island. Every rank calls it, even with none."""

    @abc.abstractmethod
    def candidates(self) -> Groups:
        """Returns the policies to validate, as a group for each island with its champion first."""

    @abc.abstractmethod
    def snapshot(self) -> Callable[[], list[State]]:
        """Returns a call that gives each island's state as it is now, even after the next `step`.

        The trainer takes one after every iteration, and seldom calls it. Copy the tensors that an
        update writes into, such as an optimizer's. Those that it replaces need no copy.
        """

    @abc.abstractmethod
    def load(self, states: Sequence[State]) -> None:
        """Restores each island's state. The tensors may be on any device."""

    def outdate_returns(self, state: State) -> None:  # noqa: B027
        """Marks any returns in an island's saved state as those of a task that has changed."""

    def restart(self, islands: Sequence[Island], slots: Sequence[int]) -> None:
        """Begins anew in these slots. `islands` has every slot's island, as it is now."""
        states = self.snapshot()()
        self.start(islands)
        fresh = self.snapshot()()
        self.load([fresh[slot] if slot in slots else state for slot, state in enumerate(states)])

    def keep(self, slots: Sequence[int]) -> None:
        """Goes on with only the islands in these slots."""
        states = self.snapshot()()
        self.start([self.islands[slot] for slot in slots])
        self.load([states[slot] for slot in slots])

    def note_island(self, slot: int, island: Island) -> None:
        """Takes a slot's island again, after its difficulty has changed."""
        self.islands[slot] = island

    def hand_over(self, generation: int, islands: Sequence[Island]) -> bool:
        """May change to another way of learning after this generation, and returns whether it has.

        Every rank calls it, with its running islands as they are now.
        """
        return False

    def scale_sigma(self, slots: Sequence[int], factor: float) -> None:  # noqa: B027
        """Scales the exploration noise of these islands, if it is part of their state."""

    def note_validation(self, slot: int, returns: Sequence[float]) -> None:  # noqa: B027
        """Takes the validation return of each of an island's candidates."""

    def emigrants(self, keys: Sequence[Key]) -> Migrants:
        """Returns what each island offers: its center, or --migrants members."""
        raise NotImplementedError

    def immigrate(self, slots: Sequence[int], arrivals: Migrants, keys: Sequence[Key]) -> None:
        """Gives each of these islands an equal run of the arrivals, each with a normalizer."""
        raise NotImplementedError

    def inherit(self, slot: int, island: Island, leaders: State) -> None:
        """Has a slot go on from a leader's state, as `island` with its new settings."""
        raise NotImplementedError

    def saved_archive(self, rescores: bool) -> SavedArchive | None:
        """Returns the archive that its islands share, if it has one.

        If it `rescores` the entries on new episodes, every rank must call it.
        """
        return None

    def view(self, slot: int) -> Any:
        """Returns what a callback sees of an island: copies of its state's tensors, by name."""
        state = self.snapshot()()[slot]
        return SimpleNamespace(**{name: tensor.clone() for name, tensor in state.items()})

    @property
    def policy_details(self) -> dict[str, Any]:
        """What its policies say about how they were made, beyond the run's own details."""
        return {}

    def _first_normalizers(self, count: int) -> Normalizers:
        problem = self.context.problem
        first = problem.controller.first_normalizer(problem.start)
        return Normalizers.of([first] * count, self.context.device)
