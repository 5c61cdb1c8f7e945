"""What the evolution strategies share: a Gaussian that moves over vectors."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from neuroevo.algorithms.base import Algorithm, S, as_center
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.settings.fields import option
from neuroevo.system.lazy import Tensor, torch


@dataclass(frozen=True)
class DistributionSettings(AlgorithmSettings):
    sigma: float = option(0.25, "starting deviation of the search", above=0)


@dataclass(frozen=True)
class MirroredSettings(DistributionSettings):
    def check(self) -> None:
        if self.population % 2:
            raise UserError(
                f"--population {self.population} must be even for mirrored sampling; "
                f"use {self.population - 1} or {self.population + 1}"
            )


def covariance_bytes(genes: int, islands: int) -> int:
    """Memory for full covariance matrices, their factors and the work of factoring them."""
    return (48 + 16 * islands) * genes**2


class Mirrored(NamedTuple):
    noise: Tensor  # standard normal, [population / 2, parameters]
    population: Tensor  # center + sigma noise, then center - sigma noise


class Distribution(Algorithm[Tensor, S]):
    """Moves a Gaussian from a starting `center`. Populations are float32 [members, parameters]."""

    # The attributes that are saved. These names are in checkpoints: a new one needs a migration.
    STATE: ClassVar[tuple[str, ...]]

    def __init__(self, center: Tensor, *, seed: int | Key = 0, **settings: Any) -> None:
        self.center = as_center(center)
        super().__init__(seed, self.center.device, settings)
        self.settings = self.settings.resolved(len(self.center))
        self._start()

    def _start(self) -> None:
        """Sets up the rest of the state."""

    def move_to(self, center: Tensor) -> None:
        """Searches afresh around another center, with the starting spread."""
        self.center = center
        self._asked = None
        self._start()

    def _state(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in self.STATE}

    def _restore(self, state: dict[str, Tensor]) -> None:
        vars(self).update(state)

    @property
    def champion(self) -> Tensor:
        return self.center[None]

    def _normal(self, members: int) -> Tensor:
        """This generation's standard normal noise, [members, parameters]."""
        return self.key("noise").normal(members, len(self.center))

    def _mirrored(self, sigma: Tensor | float) -> Mirrored:
        noise = self._normal(self.settings.population // 2)
        steps = noise * sigma
        return Mirrored(noise, torch.cat([self.center + steps, self.center - steps]))
