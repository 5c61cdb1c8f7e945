"""What every algorithm offers."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

from neuroevo.controllers.controller import Controller, Policy
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.system.lazy import Tensor, torch

Genomes = TypeVar("Genomes")
S = TypeVar("S", bound=AlgorithmSettings)
State = dict[str, Tensor]


def require_fit(saved: Mapping[str, Tensor], expected: State) -> State:
    """Checks the saved tensors against `expected`, and moves each to its counterpart's device."""
    for name, tensor in expected.items():
        fits = name in saved and saved[name].shape == tensor.shape
        if not fits or saved[name].dtype != tensor.dtype:
            raise UserError(f"the saved {name} does not fit these settings")
    return {name: saved[name].to(tensor.device) for name, tensor in expected.items()}


@dataclass(frozen=True)
class Problem:
    """What the searches of a run are looking for."""

    task: TaskInfo
    controller: Controller
    start: Policy | None  # from --init

    def first_genome(self, key: Key) -> Any:
        return self.controller.first_genome(self.task, key, self.start)


class Algorithm(abc.ABC, Generic[Genomes, S]):
    """Maximizes fitness.

    Random draws depend only on the seed and the generation, and `tell` replaces the state's
    tensors rather than writing into them. So a `state_dict` costs nothing and resumes exactly.
    """

    Settings: ClassVar[Any]
    resumable = True
    wants_measures = False

    def __init__(
        self, seed: int | Key, device: "torch.device", settings: Mapping[str, Any]
    ) -> None:
        self.settings: S = self.Settings.from_keywords(settings)
        self.seed = seed if isinstance(seed, Key) else Key((int(seed),), device)
        self.generation = 0
        self.measures: Mapping[str, Tensor] = {}  # of the members that `tell` is about
        self._asked: Genomes | None = None

    def key(self, purpose: str) -> Key:
        return self.seed / self.generation / purpose

    def ask(self) -> Genomes:
        """Returns this generation's population."""
        if self._asked is None:
            self._asked = self._sample()
        return self._asked

    def tell(self, fitness: Tensor | Sequence[float]) -> None:
        """Takes one fitness per member, in the order of `ask`. NaN and infinities rank last."""
        scores = torch.as_tensor(fitness, dtype=torch.float64, device=self.seed.device).detach()
        if scores.shape != (self.settings.population,):
            raise UserError(
                f"tell needs {self.settings.population} fitness values, "
                f"not shape {list(scores.shape)}"
            )
        self._update(self.ask(), scores.nan_to_num(-torch.inf, -torch.inf, -torch.inf))
        self.generation += 1
        self._asked = None

    def state_dict(self) -> State:
        return {"generation": torch.tensor(self.generation)} | self._state()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._restore(require_fit(state, self.state_dict()))
        self.generation = int(state["generation"])
        self._asked = None

    @property
    @abc.abstractmethod
    def champion(self) -> Genomes:
        """The algorithm's best guess, as a population of one."""

    @abc.abstractmethod
    def _state(self) -> State: ...

    @abc.abstractmethod
    def _restore(self, state: State) -> None: ...

    @abc.abstractmethod
    def _sample(self) -> Genomes: ...

    @abc.abstractmethod
    def _update(self, population: Genomes, fitness: Tensor) -> None:
        """Learns from a generation. `fitness` is float64, and -inf for members that failed."""

    # What training asks beyond that.

    @classmethod
    def for_island(cls, problem: Problem, key: Key, settings: S) -> Self:
        """Makes the search of one island, for `LoopedSearches`."""
        make: Any = cls
        return make(problem.first_genome(key), seed=key, **settings.values())

    @property
    def candidates(self) -> Genomes:
        """The members that a validation evaluates. The champion is first."""
        return self.champion

    @property
    def deviations(self) -> "Tensor | None":
        """The float32 [parameters] deviations of the samples, if the search has any."""
        return None

    @property
    def user_instance(self) -> Any:
        """The user's own algorithm, if this only runs one."""
        return None

    def note_validation(self, returns: Sequence[float]) -> None:
        """Takes each candidate's validation return."""

    @property
    def policy_details(self) -> dict[str, Any]:
        """The details that its policies give about how they were made, beyond the run's."""
        return {}


def as_center(center: Any) -> Tensor:
    center = torch.as_tensor(center)
    if center.ndim != 1 or not len(center):
        raise UserError(f"center must be a vector, not shape {list(center.shape)}")
    return center.detach().to(torch.float32, copy=True)
