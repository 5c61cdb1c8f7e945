"""Runs a user's own algorithm as one of ours, and checks what it gives."""

import inspect
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Self

from neuroevo.algorithms.base import Algorithm, Problem
from neuroevo.algorithms.ranking import with_failures_last
from neuroevo.algorithms.user_state import LAYOUT, pack_state, unpack_state
from neuroevo.controllers.population import as_vectors
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.runs.formats.schema import prefixed, under
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.settings.fields import option
from neuroevo.system import user_code
from neuroevo.system.generators import seeded_global_generators
from neuroevo.system.lazy import Tensor, torch

SEEDS = range(1, 2**31)  # every library takes these; to pycma, 0 means a seed from the clock


@dataclass(frozen=True)
class UserSettings(AlgorithmSettings):
    algo_args: dict[str, Any] = option(
        {}, "arguments of your algorithm's class, read as TOML or else as text", "KEY=VALUE"
    )

    def check(self) -> None:
        for name in ("seed", "population"):
            if name in self.algo_args:
                raise UserError(f"set the {name} with --{name}, not with --algo-args")

    def varied(self, changes: Mapping[str, Any], algo: str) -> Self:
        """Applies changes. Any name but `population` is an argument of the user's class."""
        arguments = self.algo_args | dict(changes)
        population = arguments.pop("population", self.population)
        return replace(self, population=population, algo_args=arguments)


def find_user_class(reference: str) -> Any:
    if reference.startswith(user_code.UNNAMED):
        raise UserError(
            f"the algorithm {user_code.short_name(reference)} has no file or module to be imported "
            "from; name it with --algo FILE.py:CLASS, or pass algo="
        )
    return user_code.find_factory(reference, "--algo")


def takes_measures(algorithm: Any) -> bool:
    """Whether the `tell` of a class or an instance has `measures`, or needs a second argument."""
    tell: Any = getattr(algorithm, "tell", None)
    if not inspect.isfunction(getattr(tell, "__func__", tell)):
        return False
    required = [name for name in user_code.required_parameters(tell) if name != "self"]
    return len(required) > 1 or "measures" in inspect.signature(tell).parameters


class UserAlgorithm(Algorithm[Tensor, UserSettings]):
    """Adapts a user's ask-and-tell class to `Algorithm`.

    The user's code runs with the global generators seeded from the run's streams. So a class that
    calls `torch.randn` or `np.random.randn` repeats and resumes exactly too.
    """

    Settings = UserSettings

    def __init__(self, user_class: Any, problem: Problem, key: Key, settings: UserSettings) -> None:
        super().__init__(key, key.device, settings.values())
        self.user_class = user_class
        self.name = getattr(user_class, "__name__", "the algorithm")
        self.move_to(problem.first_genome(key))

    def move_to(self, center: Tensor) -> None:
        """Makes a new instance around this center."""
        self._make(center, self.generation)
        self._champion = center[None]
        self._asked = None
        self._fingerprint = torch.zeros((), dtype=torch.float64)

    def _seeded(self, key: Key) -> AbstractContextManager[None]:
        return seeded_global_generators(SEEDS[int(key) % len(SEEDS)], self.seed.device)

    def _make(self, center: Tensor, generation: int) -> None:
        """Makes the user's instance. A resumed run repeats this call before it loads the state."""
        self._first_center = center
        self._first_generation = generation
        key = self.seed / generation
        keywords = {
            "seed": SEEDS[int(key / "seed") % len(SEEDS)],
            "population": self.settings.population,
            **self.settings.algo_args,
        }
        try:
            inspect.signature(self.user_class).bind(center, **keywords)
        except TypeError as error:
            arguments = ", ".join(f"{name}=..." for name in keywords)
            raise UserError(
                f"cannot call {self.name}(center, {arguments}): {error}. "
                "Arguments after `population` come from --algo-args"
            ) from None
        with self._seeded(key / "start"):
            self.instance = self.user_class(center.clone(), **keywords)
        for method in ("ask", "tell"):
            if not self._has(method):
                raise UserError(
                    f"{self.name} has no {method} method; "
                    "an algorithm needs ask(), tell(fitness) and champion"
                )
        self.wants_measures = takes_measures(self.instance)
        self.resumable = self._has("state_dict") and self._has("load_state_dict")

    def _has(self, method: str) -> bool:
        return callable(getattr(self.instance, method, None))

    def _checked(self, values: Any, what: str, members: int) -> Tensor:
        what = f"{self.name}.{what}"
        if values is None or callable(values):
            raise UserError(f"{what} must be an array, not {values!r:.60}")
        vectors = as_vectors(values, what, len(self._first_center), self.seed.device).clone()
        if len(vectors) != members:
            raise UserError(
                f"{what} must be [{members}, {vectors.shape[1]}], and it has {len(vectors)} members"
            )
        if not vectors.isfinite().all():
            raise UserError(f"{what} holds NaN or an infinity in generation {self.generation + 1}")
        return vectors

    def _sample(self) -> Tensor:
        with self._seeded(self.key("ask")):
            asked = self.instance.ask()
        self._user_device = asked.device if isinstance(asked, torch.Tensor) else "cpu"
        return self._checked(asked, "ask()", self.settings.population)

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        with self._seeded(self.key("tell")):
            self._tell(with_failures_last(fitness).to(self._user_device))
            if not hasattr(self.instance, "champion"):
                raise UserError(
                    f"{self.name} has no champion after tell; "
                    "give it one that holds its best guess as [1, parameters]"
                )
            self._champion = self._checked(self.instance.champion, "champion", 1)
        # Ranks that share an island compare their states, and so find out if they asked unalike.
        self._fingerprint = population.sum(dtype=torch.float64)

    def _tell(self, fitness: Tensor) -> None:
        measures = {name: each.to(fitness.device) for name, each in self.measures.items()}
        if not self.wants_measures:
            self.instance.tell(fitness)
        elif "measures" in inspect.signature(self.instance.tell).parameters:
            self.instance.tell(fitness, measures=measures)
        else:
            self.instance.tell(fitness, measures)

    @property
    def champion(self) -> Tensor:
        return self._champion

    @property
    def user_instance(self) -> Any:
        return self.instance

    def _state(self) -> dict[str, Tensor]:
        state = {
            "first_center": self._first_center,
            "first_generation": torch.tensor(self._first_generation),
            "champion": self._champion,
            "fingerprint": self._fingerprint,
        }
        # Before its first `tell`, an instance is all in the arguments that made it.
        if self.resumable and self.generation > self._first_generation:
            state |= prefixed("own/", pack_state(self.instance.state_dict(), self.name))
        return state

    def _restore(self, state: dict[str, Tensor]) -> None:
        device = self.seed.device
        if "champion" not in state or state["champion"].shape != self._champion.shape:
            raise UserError("the saved search does not fit these settings")
        self._make(state["first_center"].to(device), int(state["first_generation"]))
        self._champion = state["champion"].to(device)
        self._fingerprint = state["fingerprint"]
        user_state = under("own/", state)
        if self.resumable and LAYOUT in user_state:
            with self._seeded(self.key("load")):
                self.instance.load_state_dict(unpack_state(user_state, device))
        elif self.generation > self._first_generation:
            self.resumable = False

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Loads a state without comparing shapes, since a user's may change along a run."""
        self.generation = int(state["generation"])
        self._asked = None
        self._restore(dict(state))
