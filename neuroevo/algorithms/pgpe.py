"""PGPE (Sehnke et al., 2010) with symmetric sampling, one sigma a parameter, and ClipUp or Adam."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from neuroevo.algorithms.base import VectorAlgorithm
from neuroevo.algorithms.optimizers import adam, clipup
from neuroevo.algorithms.ranking import centered_ranks
from neuroevo.config import PGPESettings

RADIUS_IN_STEPS = 15  # ClipUp's rule of thumb: the search starts this many of its longest steps wide


class PGPE(VectorAlgorithm[PGPESettings]):
    Settings = PGPESettings
    STATE = ("center", "sigma", "moments")

    def _start(self) -> None:
        settings = self.settings
        radius = settings.sigma * math.sqrt(len(self.center))
        self.max_speed = settings.max_speed or 2 * (settings.learning_rate or 0) or radius / RADIUS_IN_STEPS
        self.rate = settings.learning_rate or (self.max_speed / 2 if settings.optimizer == "clipup" else 0.03)
        self.settings = replace(settings, learning_rate=self.rate, max_speed=self.max_speed)
        self.sigma = torch.full_like(self.center, settings.sigma)
        self.moments = self.center.new_zeros(2 if settings.optimizer == "adam" else 1, len(self.center))

    def _sample(self) -> Tensor:
        self._noise, population = self._mirrored(self.sigma)
        return population

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        settings = self.settings
        plus, minus = centered_ranks(fitness).chunk(2)
        # With e = sigma noise, a pair gives e (r+ - r-) / 2 for the center, and for sigma
        # (e^2 - sigma^2) / sigma ((r+ + r-) / 2 - baseline). Centered ranks have a baseline of zero.
        scale = self.sigma / settings.population
        gradient = (plus - minus) @ self._noise * scale
        sigma_gradient = (plus + minus) @ (self._noise.square() - 1) * scale

        if settings.optimizer == "adam":
            step, self.moments = adam(gradient, self.moments, self.generation + 1, self.rate, settings.momentum)
        else:
            step = clipup(gradient, self.moments[0], self.rate, self.max_speed, settings.momentum)
            self.moments = step[None]
        self.center = self.center * (1 - self.rate * settings.weight_decay) + step
        limit = settings.max_sigma_change * self.sigma
        self.sigma = self.sigma + (settings.sigma_learning_rate * sigma_gradient).clamp(-limit, limit)
