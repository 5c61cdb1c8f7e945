"""What every algorithm offers."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor

from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.settings.config import AlgorithmSettings

Genomes = TypeVar("Genomes")
S = TypeVar("S", bound=AlgorithmSettings)


class Algorithm(abc.ABC, Generic[Genomes, S]):
    """Maximizes fitness.

    Random draws depend only on the seed and the generation, and `tell` replaces the state's tensors rather
    than writing into them. So a `state_dict` costs nothing to take and resumes exactly.
    """

    Settings: ClassVar[Any]

    def __init__(self, seed: int | Key, device: torch.device, settings: Mapping[str, Any]) -> None:
        self.settings: S = self.Settings.from_keywords(settings)
        self.seed = seed if isinstance(seed, Key) else Key((int(seed),), device)
        self.generation = 0
        self._asked: Genomes | None = None

    def key(self, purpose: str) -> Key:
        return self.seed / self.generation / purpose

    def ask(self) -> Genomes:
        """This generation's population."""
        if self._asked is None:
            self._asked = self._sample()
        return self._asked

    def tell(self, fitness: Tensor | Sequence[float]) -> None:
        """Takes one fitness a member, in the order of `ask`. NaN and infinities rank last."""
        scores = torch.as_tensor(fitness, dtype=torch.float64, device=self.seed.device).detach()
        if scores.shape != (self.settings.population,):
            raise UserError(
                f"tell needs {self.settings.population} fitness values, not shape {list(scores.shape)}"
            )
        self._update(self.ask(), scores.nan_to_num(-torch.inf, -torch.inf, -torch.inf))
        self.generation += 1
        self._asked = None

    def state_dict(self) -> dict[str, Tensor]:
        return {"generation": torch.tensor(self.generation)} | self._state()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            if name not in state or (state[name].shape, state[name].dtype) != (
                tensor.shape,
                tensor.dtype,
            ):
                raise UserError(f"the saved {name} does not fit these settings")
        self._restore({name: state[name].to(self.seed.device) for name in self._state()})
        self.generation = int(state["generation"])
        self._asked = None

    @property
    @abc.abstractmethod
    def champion(self) -> Genomes:
        """The algorithm's best guess, as a population of one."""

    @abc.abstractmethod
    def _state(self) -> dict[str, Tensor]: ...

    @abc.abstractmethod
    def _restore(self, state: dict[str, Tensor]) -> None: ...

    @abc.abstractmethod
    def _sample(self) -> Genomes: ...

    @abc.abstractmethod
    def _update(self, population: Genomes, fitness: Tensor) -> None:
        """`fitness` is float64, and -inf for members that failed."""


def as_center(center: Any) -> Tensor:
    center = torch.as_tensor(center)
    if center.ndim != 1 or not len(center):
        raise UserError(f"center must be a vector, not shape {list(center.shape)}")
    return center.detach().to(torch.float32, copy=True)


class Distribution(Algorithm[Tensor, S]):
    """Moves a Gaussian over float32 vectors from a starting `center`. Populations are [members, parameters]."""

    STATE: ClassVar[tuple[str, ...]]  # the attributes that are saved

    def __init__(self, center: Tensor, *, seed: int | Key = 0, **settings: Any) -> None:
        self.center = as_center(center)
        super().__init__(seed, self.center.device, settings)
        self.settings = self.settings.resolved(len(self.center))
        self._start()

    def _start(self) -> None:
        """Sets up the rest of the state."""

    def move_to(self, center: Tensor) -> None:
        """Searches afresh around another center, with the starting spread."""
        self.center, self._asked = center, None
        self._start()

    def _state(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in self.STATE}

    def _restore(self, state: dict[str, Tensor]) -> None:
        vars(self).update(state)

    @property
    def champion(self) -> Tensor:
        return self.center[None]

    def _mirrored(self, sigma: Tensor | float) -> tuple[Tensor, Tensor]:
        """Standard normal noise for half of the population, and center + sigma noise, then center - sigma noise."""
        noise = self.key("noise").normal(self.settings.population // 2, len(self.center))
        steps = noise * sigma
        return noise, torch.cat([self.center + steps, self.center - steps])
