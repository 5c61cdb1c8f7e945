"""PGPE (Sehnke et al., 2010) with symmetric sampling, one sigma a parameter, and ClipUp or Adam."""

import torch
from torch import Tensor

from neuroevo.algorithms.base import Distribution
from neuroevo.algorithms.optimizers import adam, clipup
from neuroevo.algorithms.ranking import centered_ranks
from neuroevo.settings.config import PGPESettings


class PGPE(Distribution[PGPESettings]):
    Settings = PGPESettings
    STATE = ("center", "sigma", "moments", "steps")

    def _start(self) -> None:
        settings = self.settings
        self.rate, self.max_speed = settings.learning_rate or 0.0, settings.max_speed or 0.0
        self.sigma = torch.full_like(self.center, settings.sigma)
        self.moments = self.center.new_zeros(
            2 if settings.optimizer == "adam" else 1, len(self.center)
        )
        self.steps = torch.tensor(0)  # since the moments began

    def _sample(self) -> Tensor:
        self._noise, population = self._mirrored(self.sigma)
        return population

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        settings, self.steps = self.settings, self.steps + 1
        plus, minus = centered_ranks(fitness).chunk(2)
        # With e = sigma noise, a pair gives e (r+ - r-) / 2 for the center, and for sigma
        # (e^2 - sigma^2) / sigma ((r+ + r-) / 2 - baseline). Centered ranks have a baseline of zero.
        scale = self.sigma / settings.population
        gradient = (plus - minus) @ self._noise * scale
        sigma_gradient = (plus + minus) @ (self._noise.square() - 1) * scale

        if settings.optimizer == "adam":
            step, self.moments = adam(
                gradient, self.moments, int(self.steps), self.rate, settings.momentum
            )
        else:
            step = clipup(gradient, self.moments[0], self.rate, self.max_speed, settings.momentum)
            self.moments = step[None]
        self.center = self.center * (1 - self.rate * settings.weight_decay) + step
        limit = settings.max_sigma_change * self.sigma
        self.sigma = self.sigma + (settings.sigma_learning_rate * sigma_gradient).clamp(
            -limit, limit
        )
