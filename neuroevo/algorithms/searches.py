"""The searches of all the islands that one rank holds, behind one ask and tell."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, cast, runtime_checkable

from torch import Tensor

from neuroevo.algorithms.base import Algorithm, Problem
from neuroevo.algorithms.genetic import Parts
from neuroevo.controllers.population import Groups
from neuroevo.kernels.random import Key
from neuroevo.settings.algorithm import AlgorithmSettings

MakeAlgorithm = Callable[[Problem, Key, Any], Algorithm[Any, Any]]


class Searches(abc.ABC):
    """A `slot` is an island's place among those of this rank.

    An island's results must not depend on which others are beside it.
    """

    @abc.abstractmethod
    def ask(self) -> Groups:
        """This generation's members, with a group for each island."""

    @abc.abstractmethod
    def tell(self, fitness: Tensor) -> None:
        """Takes one fitness per member, in the order of `ask`. NaN ranks last."""

    @abc.abstractmethod
    def finalists(self) -> Groups:
        """The members that a held-out evaluation plays. Each island's champion is its first."""

    @abc.abstractmethod
    def note_evaluation(self, slot: int, returns: Sequence[float]) -> None:
        """Takes the held-out return of each of an island's finalists."""

    @property
    @abc.abstractmethod
    def policy_details(self) -> dict[str, Any]:
        """What the policies say about how they were made, beyond the run's own details."""

    @abc.abstractmethod
    def restart(self, slot: int, key: Key) -> None:
        """Starts an island's search again from nothing, with other random streams."""

    @property
    @abc.abstractmethod
    def sends_members(self) -> bool:
        """Whether islands exchange members, with `emigrants` and `immigrate`.

        Otherwise they offer their champions, and may `move_to` another's.
        """

    @abc.abstractmethod
    def emigrants(self, slot: int, count: int, choice: str, key: Key) -> Parts: ...

    @abc.abstractmethod
    def immigrate(self, slot: int, arrivals: Parts, replaced: str, key: Key) -> None: ...

    @abc.abstractmethod
    def move_to(self, slot: int, center: Tensor) -> None: ...

    @property
    @abc.abstractmethod
    def resumable(self) -> bool:
        """Whether `state` holds all that the searches need to go on."""

    @abc.abstractmethod
    def state(self, slot: int) -> dict[str, Tensor]:
        """Later generations leave these tensors as they are."""

    @abc.abstractmethod
    def load(self, slot: int, state: Mapping[str, Tensor]) -> None: ...


@runtime_checkable
class SendsMembers(Protocol):
    def emigrants(self, count: int, choice: str, key: Key) -> Parts: ...

    def immigrate(self, arrivals: Parts, replaced: str, key: Key) -> None: ...


class HasCenter(Protocol):
    def move_to(self, center: Tensor) -> None: ...


class LoopedSearches(Searches):
    """One instance of any single algorithm for each island, taken in turn."""

    def __init__(
        self,
        make: MakeAlgorithm,
        problem: Problem,
        keys: Sequence[Key],
        settings: Sequence[AlgorithmSettings],
    ) -> None:
        self.make = make
        self.problem = problem
        self.settings = settings
        self.algorithms = [make(problem, key, own) for key, own in zip(keys, settings, strict=True)]

    def _grouped(self, genomes: Sequence[Any]) -> Groups:
        return Groups.of([self.problem.controller.population(part) for part in genomes])

    def ask(self) -> Groups:
        return self._grouped([algorithm.ask() for algorithm in self.algorithms])

    def tell(self, fitness: Tensor) -> None:
        parts = fitness.split([own.population for own in self.settings])
        for algorithm, part in zip(self.algorithms, parts, strict=True):
            algorithm.tell(part)

    def finalists(self) -> Groups:
        return self._grouped([algorithm.finalists for algorithm in self.algorithms])

    def note_evaluation(self, slot: int, returns: Sequence[float]) -> None:
        self.algorithms[slot].note_evaluation(returns)

    @property
    def policy_details(self) -> dict[str, Any]:
        return self.algorithms[0].policy_details

    def restart(self, slot: int, key: Key) -> None:
        self.algorithms[slot] = self.make(self.problem, key, self.settings[slot])

    @property
    def sends_members(self) -> bool:
        return isinstance(self.algorithms[0], SendsMembers)

    def emigrants(self, slot: int, count: int, choice: str, key: Key) -> Parts:
        return cast(SendsMembers, self.algorithms[slot]).emigrants(count, choice, key)

    def immigrate(self, slot: int, arrivals: Parts, replaced: str, key: Key) -> None:
        cast(SendsMembers, self.algorithms[slot]).immigrate(arrivals, replaced, key)

    def move_to(self, slot: int, center: Tensor) -> None:
        cast(HasCenter, self.algorithms[slot]).move_to(center)

    @property
    def resumable(self) -> bool:
        return all(algorithm.resumable for algorithm in self.algorithms)

    def state(self, slot: int) -> dict[str, Tensor]:
        return self.algorithms[slot].state_dict()

    def load(self, slot: int, state: Mapping[str, Tensor]) -> None:
        self.algorithms[slot].load_state_dict(state)
