"""Exponential natural evolution strategies (Glasmachers et al., 2010)."""

import torch
from torch import Tensor

from neuroevo.algorithms.base import Distribution
from neuroevo.algorithms.ranking import nes_utilities
from neuroevo.settings.config import XNESSettings


class XNES(Distribution[XNESSettings]):
    """The paper's sigma and B have one learning rate by default, so their product is kept as one `factor`."""

    Settings = XNESSettings
    STATE = ("center", "factor")

    def _start(self) -> None:
        self.factor = torch.diag(torch.full_like(self.center, self.settings.sigma))

    def _sample(self) -> Tensor:
        self._noise = self.key("noise").normal(self.settings.population, len(self.center))
        return self.center + self._noise @ self.factor.T

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        utilities, rate = nes_utilities(fitness), self.settings.sigma_learning_rate or 0.0
        self.center = self.center + self.settings.learning_rate * (
            self.factor @ (utilities @ self._noise)
        )
        gradient = (
            self._noise.T * utilities
        ) @ self._noise  # G_M = sum u (z z' - I), and the utilities sum to zero
        self.factor = self.factor @ torch.linalg.matrix_exp(rate / 2 * gradient)
