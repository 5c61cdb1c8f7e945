"""The evolution strategies' settings, and a base for one written in torch for a single island."""

from dataclasses import dataclass
from typing import Any, ClassVar

from neuroevo.algorithms.base import Algorithm, S, as_center
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.settings.fields import option
from neuroevo.system.lazy import Tensor


@dataclass(frozen=True)
class DistributionSettings(AlgorithmSettings):
    sigma: float = option(
        0.25, "size of the noise that makes members differ, at the start", above=0
    )


@dataclass(frozen=True)
class MirroredSettings(DistributionSettings):
    SAME_ON_ALL_ISLANDS: ClassVar[tuple[str, ...]] = ("noise_rank",)

    noise_rank: int = option(
        0,
        "members share one network, and each changes a layer by a matrix of this rank; "
        "0 gives each its own weights",
        low=0,
        high=64,
    )

    @property
    def factor_rank(self) -> int:
        return self.noise_rank

    def check(self) -> None:
        if self.population % 2:
            raise UserError(
                f"--population {self.population} must be even for mirrored sampling; "
                f"use {self.population - 1} or {self.population + 1}"
            )


def covariance_bytes(genes: int, islands: int) -> int:
    """Estimates the memory for full covariance matrices, their factors and the factoring."""
    return (48 + 16 * islands) * genes**2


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
        vars(self).update({name: state[name] for name in self.STATE})

    @property
    def champion(self) -> Tensor:
        return self.center[None]

    def _normal(self, members: int) -> Tensor:
        """Draws this generation's standard normal noise, [members, parameters]."""
        return self.key("noise").normal(members, len(self.center))
