"""Separable natural evolution strategies (Wierstra et al., 2014, Algorithm 6)."""

import torch
from torch import Tensor

from neuroevo.algorithms.base import Distribution
from neuroevo.algorithms.ranking import nes_utilities
from neuroevo.settings.config import SNESSettings


class SNES(Distribution[SNESSettings]):
    Settings = SNESSettings
    STATE = ("center", "sigma")

    def _start(self) -> None:
        self.sigma = torch.full_like(self.center, self.settings.sigma)

    def _sample(self) -> Tensor:
        self._noise = self.key("noise").normal(self.settings.population, len(self.center))
        return self.center + self.sigma * self._noise

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        utilities, rate = nes_utilities(fitness), self.settings.sigma_learning_rate or 0.0
        self.center = self.center + self.settings.learning_rate * self.sigma * (
            utilities @ self._noise
        )
        self.sigma = self.sigma * torch.exp(rate / 2 * (utilities @ (self._noise.square() - 1)))
