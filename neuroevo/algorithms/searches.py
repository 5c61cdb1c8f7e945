"""The searches of all the islands that one rank holds, behind one ask and tell."""

import abc
import functools
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

from neuroevo.algorithms.base import Algorithm, Problem, State
from neuroevo.controllers.groups import Groups
from neuroevo.kernels.random import Key
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.system.lazy import Tensor, torch

Parts = tuple[Tensor, ...]  # genomes as tensors, with members along the first axis


def joined(many: Sequence[Parts]) -> Parts:
    return tuple(torch.cat(arrays) for arrays in zip(*many, strict=True))


class Location(NamedTuple):
    """Where the islands are searching. Each is float32 with an island axis, or else None."""

    centers: "Tensor | None" = None  # [islands, genes]
    deviations: "Tensor | None" = None  # [islands, genes], or [islands, 1] for one sigma


class Searches(abc.ABC):
    """Ask and tell for several islands at once. A `slot` is an island's index among them.

    An island's results must not depend on which others are beside it. Islands either exchange
    members, with `emigrants` and `immigrate`, or offer their champions and `move_to` another's.
    """

    sends_members = False
    wants_measures = False
    resumable = True  # whether a snapshot holds all that the searches need to go on

    def note_observation_scaling(self, scaling: Tensor) -> None:  # noqa: B027
        """Takes the scaling of each island's normalizer, before `ask`."""

    @abc.abstractmethod
    def ask(self) -> Groups:
        """Returns this generation's members, with a group for each island."""

    def note_measures(self, measures: Mapping[str, Tensor]) -> None:  # noqa: B027
        """Takes each member's measures before `tell`, if it `wants_measures`."""

    @abc.abstractmethod
    def tell(self, fitness: Tensor) -> None:
        """Takes a float64 for each member, in the order of `ask`; -inf for one that failed."""

    @abc.abstractmethod
    def candidates(self) -> Groups:
        """Returns the members that a validation evaluates. Each island's champion is first."""

    def location(self) -> Location:
        """Returns the centers and deviations for diagnostics, without waiting for the device."""
        return Location()

    def view(self, slot: int) -> Any:
        """Copies an island's state tensors into a namespace, for a callback to read."""
        state = self.state(slot)
        centers, deviations = self.location()
        if centers is not None:
            state = {"center": centers[slot]} | state
        if deviations is not None:
            state = state | {"sigma": deviations[slot]}
        return SimpleNamespace(**{name: tensor.clone() for name, tensor in state.items()})

    def note_validation(self, slot: int, returns: Sequence[float]) -> None:  # noqa: B027
        """Takes the validation return of each of an island's candidates."""

    @property
    def policy_details(self) -> dict[str, Any]:
        """The details that the policies give about how they were made, beyond the run's."""
        return {}

    def emigrants(self, count: int, choice: str, keys: Sequence[Key]) -> Parts:
        """Copies `count` of each island's `best` or `random` members, from those last told."""
        raise NotImplementedError

    def immigrate(self, arrivals: Parts, replaced: str, keys: Sequence[Key]) -> None:
        """Gives each island an equal run of the arrivals.

        They replace the children of the `worst` parents, or `random` ones, but never elites.
        """
        raise NotImplementedError

    def move_to(self, slots: Sequence[int], centers: Tensor) -> None:
        """Restarts these islands' searches around new centers, with their starting spreads."""
        raise NotImplementedError

    def scale_sigma(self, slots: Sequence[int], factor: float) -> None:
        """Multiplies these islands' sigma, if they adapt it and so have it in their state."""
        states = {slot: self.state(slot) for slot in slots}
        if "sigma" in states[slots[0]]:
            self.load(
                {slot: state | {"sigma": factor * state["sigma"]} for slot, state in states.items()}
            )

    @abc.abstractmethod
    def state(self, slot: int) -> State:
        """Returns one island's state as it is now."""

    @abc.abstractmethod
    def snapshot(self) -> Callable[[], list[State]]:
        """Returns a call that gives each island's present state, whatever happens meanwhile."""

    @abc.abstractmethod
    def load(self, states: Mapping[int, State]) -> None:
        """Takes states by slot."""

    @abc.abstractmethod
    def take(self, other: Self, slots: Mapping[int, int]) -> None:
        """Carries on searches of `other`, whose slots are given by the slots that they get here."""


MakeSearches = Callable[[Problem, Sequence[Key], Sequence[Any]], Searches]
MakeAlgorithm = Callable[[Problem, Key, Any], Algorithm[Any, Any]]


class LoopedSearches(Searches):
    """One `Algorithm` for each island, which a Python loop calls one after another."""

    def __init__(
        self,
        make: MakeAlgorithm,
        problem: Problem,
        keys: Sequence[Key],
        settings: Sequence[AlgorithmSettings],
    ) -> None:
        self.problem = problem
        self.sizes = [island.population for island in settings]
        # Each has either `emigrants` and `immigrate`, or `move_to`.
        self.algorithms: list[Any] = [
            make(problem, key, island) for key, island in zip(keys, settings, strict=True)
        ]
        self.sends_members = hasattr(self.algorithms[0], "emigrants")
        self.resumable = self.algorithms[0].resumable
        self.wants_measures = self.algorithms[0].wants_measures

    def _grouped(self, genomes: Sequence[Any]) -> Groups:
        return Groups.of([self.problem.controller.population(part) for part in genomes])

    def ask(self) -> Groups:
        return self._grouped([algorithm.ask() for algorithm in self.algorithms])

    def note_measures(self, measures: Mapping[str, Tensor]) -> None:
        parts = {name: values.split(self.sizes) for name, values in measures.items()}
        for slot, algorithm in enumerate(self.algorithms):
            algorithm.measures = {name: each[slot] for name, each in parts.items()}

    def tell(self, fitness: Tensor) -> None:
        for algorithm, part in zip(self.algorithms, fitness.split(self.sizes), strict=True):
            algorithm.tell(part)

    def candidates(self) -> Groups:
        return self._grouped([algorithm.candidates for algorithm in self.algorithms])

    def location(self) -> Location:
        if not self.problem.controller.is_vector:
            return Location()
        centers = torch.cat([algorithm.champion for algorithm in self.algorithms])
        deviations = [algorithm.deviations for algorithm in self.algorithms]
        known = [each for each in deviations if each is not None]
        return Location(centers, torch.stack(known) if known else None)

    def view(self, slot: int) -> Any:
        instance = self.algorithms[slot].user_instance
        return super().view(slot) if instance is None else instance

    def note_validation(self, slot: int, returns: Sequence[float]) -> None:
        self.algorithms[slot].note_validation(returns)

    @property
    def policy_details(self) -> dict[str, Any]:
        return self.algorithms[0].policy_details

    def emigrants(self, count: int, choice: str, keys: Sequence[Key]) -> Parts:
        senders = zip(self.algorithms, keys, strict=True)
        return joined([algorithm.emigrants(count, choice, key) for algorithm, key in senders])

    def immigrate(self, arrivals: Parts, replaced: str, keys: Sequence[Key]) -> None:
        by_island = zip(*(part.chunk(len(keys)) for part in arrivals), strict=True)
        for algorithm, genomes, key in zip(self.algorithms, by_island, keys, strict=True):
            algorithm.immigrate(genomes, replaced, key)

    def move_to(self, slots: Sequence[int], centers: Tensor) -> None:
        for slot, center in zip(slots, centers, strict=True):
            self.algorithms[slot].move_to(center)

    def state(self, slot: int) -> State:
        return self.algorithms[slot].state_dict()

    def snapshot(self) -> Callable[[], list[State]]:
        states = [algorithm.state_dict() for algorithm in self.algorithms]
        return lambda: states

    def load(self, states: Mapping[int, State]) -> None:
        for slot, state in states.items():
            self.algorithms[slot].load_state_dict(state)
        self.resumable = all(algorithm.resumable for algorithm in self.algorithms)

    def take(self, other: Self, slots: Mapping[int, int]) -> None:
        for slot, source in slots.items():
            self.algorithms[slot] = other.algorithms[source]


def looped_searches(make: MakeAlgorithm) -> MakeSearches:
    """Returns what makes searches with one instance of an algorithm for each island."""
    return functools.partial(LoopedSearches, make)
