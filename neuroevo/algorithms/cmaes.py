"""CMA-ES with positive weights (Hansen's tutorial, 2016), and its separable form (Ros and Hansen, 2008)."""

import math

import torch
from torch import Tensor

from neuroevo.algorithms.base import Distribution
from neuroevo.algorithms.ranking import weights_by_rank
from neuroevo.settings.config import CMASettings


class CMAES(Distribution[CMASettings]):
    Settings = CMASettings
    STATE = ("center", "sigma", "sigma_path", "path", "covariance", "root")
    separable = False

    def _start(self) -> None:
        n, size = len(self.center), self.settings.population
        self.sigma = self.center.new_tensor(self.settings.sigma, dtype=torch.float64)
        self.sigma_path, self.path = self.sigma.new_zeros(2, n)
        ones = self.sigma.new_ones(n)
        self.covariance = self.root = ones if self.separable else ones.diag()  # root is C^(1/2)

        weights = (
            math.log((size + 1) / 2) - torch.arange(1, size + 1, dtype=torch.float64).log()
        ).clamp(min=0)
        self.weights = (weights / weights.sum()).to(ones.device)
        mass = self.mass = 1 / float(self.weights.square().sum())  # mu_eff
        self.c_sigma = (mass + 2) / (n + mass + 5)
        self.damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (n + 1)) - 1) + self.c_sigma
        self.c_path = (4 + mass / n) / (n + 4 + 2 * mass / n)
        faster = (n + 2) / 3 if self.separable else 1  # there are n numbers to learn, not n^2 / 2
        self.c_one = faster * 2 / ((n + 1.3) ** 2 + mass)
        self.c_mu = min(1 - self.c_one, faster * 2 * (mass - 2 + 1 / mass) / ((n + 2) ** 2 + mass))
        self.expected_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))

    def _sample(self) -> Tensor:
        self._noise = self.key("noise").normal(self.settings.population, len(self.center)).double()
        self._steps = self._noise * self.root if self.separable else self._noise @ self.root
        return (self.center + self.sigma * self._steps).float()

    def _products(self, weights: Tensor, rows: Tensor) -> Tensor:
        return weights @ rows.square() if self.separable else (rows.T * weights) @ rows

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        if fitness.min() == fitness.max():  # equal weights would only make the center drift
            return
        n, weights, c_sigma, c_path = (
            len(self.center),
            weights_by_rank(fitness, self.weights),
            self.c_sigma,
            self.c_path,
        )
        step = weights @ self._steps
        self.center = (self.center + self.sigma * step).float()

        # C^(-1/2) step is the weighted noise, since the root is symmetric.
        self.sigma_path = (1 - c_sigma) * self.sigma_path + math.sqrt(
            c_sigma * (2 - c_sigma) * self.mass
        ) * (weights @ self._noise)
        length = self.sigma_path.norm() / self.expected_length
        self.sigma = self.sigma * torch.exp(c_sigma / self.damping * (length - 1))

        steady = (
            length / math.sqrt(1 - (1 - c_sigma) ** (2 * self.generation + 2)) < 1.4 + 2 / (n + 1)
        ).double()  # h_sigma
        self.path = (1 - c_path) * self.path + steady * math.sqrt(
            c_path * (2 - c_path) * self.mass
        ) * step
        kept = 1 - self.c_one - self.c_mu + self.c_one * (1 - steady) * c_path * (2 - c_path)
        rank_one, rank_mu = (
            self._products(weights.new_ones(1), self.path[None]),
            self._products(weights, self._steps),
        )
        self.covariance = kept * self.covariance + self.c_one * rank_one + self.c_mu * rank_mu

        if self.separable:
            self.root = self.covariance.sqrt()
        elif self.generation % max(1, int(1 / (10 * n * (self.c_one + self.c_mu)))) == 0:
            self.set_covariance(self.covariance)

    def set_covariance(self, covariance: Tensor) -> None:
        values, vectors = torch.linalg.eigh(covariance)
        self.covariance, self.root = (
            covariance,
            (vectors * values.clamp(min=1e-300).sqrt()) @ vectors.T,
        )


class SepCMAES(CMAES):
    separable = True
