"""Policy gradients with parameter-based exploration (Sehnke et al., 2010)."""

import math
from dataclasses import dataclass, replace
from typing import Self

from neuroevo.algorithms.distribution import Distribution, MirroredSettings
from neuroevo.algorithms.optimizers import adam, clipup
from neuroevo.algorithms.ranking import centered_ranks
from neuroevo.settings.fields import option
from neuroevo.system.lazy import Tensor, torch


@dataclass(frozen=True)
class PGPESettings(MirroredSettings):
    optimizer: str = option("clipup", "how the center moves", choices=("clipup", "adam"))
    learning_rate: float | None = option(
        None, "step size; for ClipUp, by default half of --max-speed", above=0
    )
    max_speed: float | None = option(
        None, "ClipUp's longest step; by default sigma x sqrt(parameters) / 15", above=0
    )
    momentum: float = option(0.9, "share of the last step that is kept", low=0, high=0.999)
    sigma_learning_rate: float = option(0.1, "step size of sigma", low=0)
    max_sigma_change: float = option(
        0.2, "largest relative change of sigma per generation", above=0, high=0.9
    )
    weight_decay: float = option(
        0.0, "each step shrinks the parameters by the learning rate times this", low=0
    )

    def resolved(self, parameters: int) -> Self:
        if self.max_speed:
            speed = self.max_speed
        elif self.learning_rate:
            speed = 2 * self.learning_rate
        else:  # ClipUp's rule of thumb: the search starts 15 of its longest steps wide
            speed = self.sigma * math.sqrt(parameters) / 15
        usual_rate = speed / 2 if self.optimizer == "clipup" else 0.03
        return replace(self, max_speed=speed, learning_rate=self.learning_rate or usual_rate)


class PGPE(Distribution[PGPESettings]):
    """Symmetric sampling, one sigma per parameter, and ClipUp or Adam.

    Settings: population, sigma, optimizer, learning_rate, max_speed, momentum,
    sigma_learning_rate, max_sigma_change, weight_decay.
    """

    Settings = PGPESettings
    STATE = ("center", "sigma", "moments", "steps")

    def _start(self) -> None:
        settings = self.settings
        self.rate = settings.learning_rate or 0.0
        self.max_speed = settings.max_speed or 0.0
        self.sigma = torch.full_like(self.center, settings.sigma)
        moments = 2 if settings.optimizer == "adam" else 1
        self.moments = self.center.new_zeros(moments, len(self.center))
        self.steps = torch.tensor(0)  # since the moments began

    def _sample(self) -> Tensor:
        self._noise, population = self._mirrored(self.sigma)
        return population

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        settings = self.settings
        self.steps = self.steps + 1
        plus, minus = centered_ranks(fitness).chunk(2)
        # With e = sigma noise, a pair gives e (r+ - r-) / 2 for the center, and for sigma
        # (e^2 - sigma^2) / sigma ((r+ + r-) / 2 - baseline). Centered ranks have a baseline of 0.
        scale = self.sigma / settings.population
        gradient = (plus - minus) @ self._noise * scale
        sigma_gradient = (plus + minus) @ (self._noise.square() - 1) * scale

        momentum = settings.momentum
        if settings.optimizer == "adam":
            step, self.moments = adam(gradient, self.moments, int(self.steps), self.rate, momentum)
        else:
            step = clipup(gradient, self.moments[0], self.rate, self.max_speed, momentum)
            self.moments = step[None]
        self.center = self.center * (1 - self.rate * settings.weight_decay) + step

        limit = settings.max_sigma_change * self.sigma
        sigma_step = settings.sigma_learning_rate * sigma_gradient
        self.sigma = self.sigma + sigma_step.clamp(-limit, limit)
