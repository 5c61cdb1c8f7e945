"""Separable natural evolution strategies (Wierstra et al., 2014, Algorithm 6)."""

import math
from dataclasses import dataclass, replace
from typing import Self

from neuroevo.algorithms.distribution import Distribution, DistributionSettings
from neuroevo.algorithms.ranking import nes_utilities
from neuroevo.settings.fields import option
from neuroevo.system.lazy import Tensor, torch


@dataclass(frozen=True)
class SNESSettings(DistributionSettings):
    learning_rate: float = option(1.0, "step size", above=0)
    sigma_learning_rate: float | None = option(
        None, "step size of sigma; by default the paper's", low=0
    )

    def _usual_rate(self, parameters: int) -> float:
        return (3 + math.log(parameters)) / (5 * math.sqrt(parameters))

    def resolved(self, parameters: int) -> Self:
        if self.sigma_learning_rate is not None:
            return self
        return replace(self, sigma_learning_rate=self._usual_rate(parameters))


class SNES(Distribution[SNESSettings]):
    """Follows the natural gradient, with one sigma per parameter.

    Settings: population, sigma, learning_rate, sigma_learning_rate.
    """

    Settings = SNESSettings
    STATE = ("center", "sigma")

    def _start(self) -> None:
        self.sigma = torch.full_like(self.center, self.settings.sigma)

    def _sample(self) -> Tensor:
        self._noise = self._normal(self.settings.population)
        return self.center + self.sigma * self._noise

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        utilities = nes_utilities(fitness)
        gradient = utilities @ self._noise
        sigma_gradient = utilities @ (self._noise.square() - 1)
        sigma_rate = self.settings.sigma_learning_rate or 0.0
        self.center = self.center + self.settings.learning_rate * self.sigma * gradient
        self.sigma = self.sigma * torch.exp(sigma_rate / 2 * sigma_gradient)
