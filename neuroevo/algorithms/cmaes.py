"""CMA-ES (Hansen's tutorial, 2016), and its separable form (Ros and Hansen, 2008)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from neuroevo.algorithms.distribution import Distribution, DistributionSettings, covariance_bytes
from neuroevo.algorithms.ranking import weights_by_rank
from neuroevo.system.lazy import Tensor, torch


@dataclass(frozen=True)
class CMASettings(DistributionSettings):
    def extra_bytes(self, genes: int, members: int, islands: int) -> int:
        return covariance_bytes(genes, islands)


class CMAES(Distribution[DistributionSettings]):
    """Adapts a full covariance matrix, with positive weights only.

    Settings: population, sigma.
    """

    Settings: ClassVar[Any] = CMASettings
    STATE = ("center", "sigma", "sigma_path", "path", "covariance", "root")
    separable = False

    def _start(self) -> None:
        n = len(self.center)
        self.sigma = self.center.new_tensor(self.settings.sigma, dtype=torch.float64)
        self.sigma_path = self.sigma.new_zeros(n)
        self.path = self.sigma.new_zeros(n)
        ones = self.sigma.new_ones(n)
        self.covariance = ones if self.separable else ones.diag()
        self.root = self.covariance  # C^(1/2)

        size = self.settings.population
        places = torch.arange(1, size + 1, dtype=torch.float64)
        weights = (math.log((size + 1) / 2) - places.log()).clamp(min=0)
        self.weights = (weights / weights.sum()).to(ones.device)
        mass = 1 / float(self.weights.square().sum())  # mu_eff
        self.mass = mass
        self.c_sigma = (mass + 2) / (n + mass + 5)
        self.damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (n + 1)) - 1) + self.c_sigma
        self.c_path = (4 + mass / n) / (n + 4 + 2 * mass / n)
        faster = (n + 2) / 3 if self.separable else 1  # there are n numbers to learn, not n^2 / 2
        self.c_one = faster * 2 / ((n + 1.3) ** 2 + mass)
        self.c_mu = min(1 - self.c_one, faster * 2 * (mass - 2 + 1 / mass) / ((n + 2) ** 2 + mass))
        self.expected_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))

    def _sample(self) -> Tensor:
        self._noise = self._normal(self.settings.population).double()
        self._steps = self._noise * self.root if self.separable else self._noise @ self.root
        return (self.center + self.sigma * self._steps).float()

    def _products(self, weights: Tensor, rows: Tensor) -> Tensor:
        """The weighted sum of each row's outer product with itself, or only its diagonal."""
        return weights @ rows.square() if self.separable else (rows.T * weights) @ rows

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        if fitness.min() == fitness.max():  # equal weights would only make the center drift
            return
        n = len(self.center)
        weights = weights_by_rank(fitness, self.weights)
        step = weights @ self._steps
        self.center = (self.center + self.sigma * step).float()

        c_sigma = self.c_sigma
        whitened_step = weights @ self._noise  # C^(-1/2) step, since the root is symmetric
        sigma_gain = math.sqrt(c_sigma * (2 - c_sigma) * self.mass)
        self.sigma_path = (1 - c_sigma) * self.sigma_path + sigma_gain * whitened_step
        length = self.sigma_path.norm() / self.expected_length
        self.sigma = self.sigma * torch.exp(c_sigma / self.damping * (length - 1))

        c_path = self.c_path
        warmed_up = math.sqrt(1 - (1 - c_sigma) ** (2 * self.generation + 2))
        steady = (length / warmed_up < 1.4 + 2 / (n + 1)).double()  # h_sigma
        path_gain = math.sqrt(c_path * (2 - c_path) * self.mass)
        self.path = (1 - c_path) * self.path + steady * path_gain * step
        kept = 1 - self.c_one - self.c_mu + self.c_one * (1 - steady) * c_path * (2 - c_path)
        rank_one = self._products(weights.new_ones(1), self.path[None])
        rank_mu = self._products(weights, self._steps)
        self.covariance = kept * self.covariance + self.c_one * rank_one + self.c_mu * rank_mu

        factoring_interval = max(1, int(1 / (10 * n * (self.c_one + self.c_mu))))
        if self.separable:
            self.root = self.covariance.sqrt()
        elif self.generation % factoring_interval == 0:
            self.set_covariance(self.covariance)

    def set_covariance(self, covariance: Tensor) -> None:
        values, vectors = torch.linalg.eigh(covariance)
        self.covariance = covariance
        self.root = (vectors * values.clamp(min=1e-300).sqrt()) @ vectors.T


class SepCMAES(CMAES):
    """Adapts only the covariance's diagonal, so it suits many parameters.

    Settings: population, sigma.
    """

    Settings = DistributionSettings
    separable = True
