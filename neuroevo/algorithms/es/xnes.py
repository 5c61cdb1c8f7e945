"""Exponential natural evolution strategies (Glasmachers et al., 2010)."""

from dataclasses import dataclass

from neuroevo.algorithms.es.distribution import Distribution, covariance_bytes
from neuroevo.algorithms.es.snes import SNESSettings
from neuroevo.algorithms.ranking import RankWeights, nes_utilities
from neuroevo.system.lazy import Tensor, torch


@dataclass(frozen=True)
class XNESSettings(SNESSettings):
    def _usual_rate(self, parameters: int) -> float:
        return 3 * super()._usual_rate(parameters) / parameters

    def extra_bytes(self, genes: int, members: int, islands: int) -> int:
        return covariance_bytes(genes, islands)


class XNES(Distribution[XNESSettings]):
    """Follows the natural gradient, with a full covariance.

    The paper's sigma and B have one learning rate by default, so their product is one `factor`.

    Settings: population, sigma, learning_rate, sigma_learning_rate.
    """

    Settings = XNESSettings
    STATE = ("center", "factor")

    def _start(self) -> None:
        self.factor = torch.diag(torch.full_like(self.center, self.settings.sigma))
        self.utilities = RankWeights([nes_utilities(self.settings.population)], self.center.device)

    @property
    def deviations(self) -> Tensor:
        return self.factor.norm(dim=1)

    def _sample(self) -> Tensor:
        self._noise = self._normal(self.settings.population)
        return self.center + self._noise @ self.factor.T

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        utilities = self.utilities.of_one_island(fitness).float()
        gradient = self.factor @ (utilities @ self._noise)
        # G_M = sum u (z z' - I), and the utilities sum to zero.
        factor_gradient = (self._noise.T * utilities) @ self._noise
        factor_rate = self.settings.sigma_learning_rate or 0.0
        self.center = self.center + self.settings.learning_rate * gradient
        self.factor = self.factor @ torch.linalg.matrix_exp(factor_rate / 2 * factor_gradient)
