"""CMA-ES (Hansen's tutorial, 2016)."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from neuroevo.algorithms.es.distribution import Distribution, DistributionSettings, covariance_bytes
from neuroevo.algorithms.ranking import RankWeights, log_weights
from neuroevo.system.lazy import Tensor, torch


def cma_weights(members: int) -> np.ndarray:
    """Returns the weights from the best rank down. Only the better half has any."""
    return log_weights(members, (members + 1) / 2)


class CMARates(NamedTuple):
    """The tutorial's default constants, by its names."""

    mass: float  # mu_eff
    c_sigma: float
    damping: float
    c_path: float
    c_one: float
    c_mu: float
    expected_length: float  # of a standard normal vector

    @classmethod
    def of(cls, n: int, members: int, separable: bool = False) -> Self:
        """Computes the constants for `n` parameters."""
        mass = 1 / math.fsum(cma_weights(members) ** 2)
        c_sigma = (mass + 2) / (n + mass + 5)
        faster = (n + 2) / 3 if separable else 1  # there are n numbers to learn, not n^2 / 2
        c_one = faster * 2 / ((n + 1.3) ** 2 + mass)
        return cls(
            mass=mass,
            c_sigma=c_sigma,
            damping=1 + 2 * max(0, math.sqrt((mass - 1) / (n + 1)) - 1) + c_sigma,
            c_path=(4 + mass / n) / (n + 4 + 2 * mass / n),
            c_one=c_one,
            c_mu=min(1 - c_one, faster * 2 * (mass - 2 + 1 / mass) / ((n + 2) ** 2 + mass)),
            expected_length=math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n)),
        )


@dataclass(frozen=True)
class CMASettings(DistributionSettings):
    def extra_bytes(self, genes: int, members: int, islands: int) -> int:
        return covariance_bytes(genes, islands)


class CMAES(Distribution[CMASettings]):
    """Adapts a full covariance matrix, with positive weights only.

    Settings: population, sigma.
    """

    Settings = CMASettings
    STATE = ("center", "sigma", "sigma_path", "path", "covariance", "root")

    def _start(self) -> None:
        n = len(self.center)
        self.sigma = self.center.new_tensor(self.settings.sigma, dtype=torch.float64)
        self.sigma_path = self.sigma.new_zeros(n)
        self.path = self.sigma.new_zeros(n)
        self.covariance = self.sigma.new_ones(n).diag()
        self.root = self.covariance  # C^(1/2)
        self.weights = RankWeights([cma_weights(self.settings.population)], self.center.device)
        self.rates = CMARates.of(n, self.settings.population)

    @property
    def deviations(self) -> Tensor:
        return (self.sigma * self.covariance.diagonal().sqrt()).float()

    def _sample(self) -> Tensor:
        self._noise = self._normal(self.settings.population).double()
        self._steps = self._noise @ self.root
        return (self.center + self.sigma * self._steps).float()

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        if fitness.min() == fitness.max():  # so nothing has been learned
            return
        n = len(self.center)
        rates = self.rates
        weights = self.weights.of_one_island(fitness)
        step = weights @ self._steps
        self.center = (self.center + self.sigma * step).float()

        c_sigma = rates.c_sigma
        whitened_step = weights @ self._noise  # C^(-1/2) step, since the root is symmetric
        sigma_gain = math.sqrt(c_sigma * (2 - c_sigma) * rates.mass)
        self.sigma_path = (1 - c_sigma) * self.sigma_path + sigma_gain * whitened_step
        length = self.sigma_path.norm() / rates.expected_length
        self.sigma = self.sigma * torch.exp(c_sigma / rates.damping * (length - 1))

        c_path = rates.c_path
        warmed_up = math.sqrt(1 - (1 - c_sigma) ** (2 * self.generation + 2))
        steady = (length / warmed_up < 1.4 + 2 / (n + 1)).double()  # h_sigma
        path_gain = math.sqrt(c_path * (2 - c_path) * rates.mass)
        self.path = (1 - c_path) * self.path + steady * path_gain * step
        kept = 1 - rates.c_one - rates.c_mu + rates.c_one * (1 - steady) * c_path * (2 - c_path)
        rank_one = self.path.outer(self.path)
        rank_mu = (self._steps.T * weights) @ self._steps
        self.covariance = kept * self.covariance + rates.c_one * rank_one + rates.c_mu * rank_mu

        factoring_interval = max(1, int(1 / (10 * n * (rates.c_one + rates.c_mu))))
        if self.generation % factoring_interval == 0:
            self.set_covariance(self.covariance)

    def set_covariance(self, covariance: Tensor) -> None:
        values, vectors = torch.linalg.eigh(covariance)
        self.covariance = covariance
        self.root = (vectors * values.clamp(min=1e-300).sqrt()) @ vectors.T
