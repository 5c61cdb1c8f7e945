"""OpenAI-ES (Salimans et al., 2017): mirrored sampling, centered ranks, Adam and weight decay."""

import torch
from torch import Tensor

from neuroevo.algorithms.base import Distribution
from neuroevo.algorithms.optimizers import adam
from neuroevo.algorithms.ranking import centered_ranks
from neuroevo.settings.config import OpenESSettings


class OpenES(Distribution[OpenESSettings]):
    Settings = OpenESSettings
    STATE = ("center", "moments", "steps")

    def _start(self) -> None:
        self.moments = self.center.new_zeros(2, len(self.center))
        self.steps = torch.tensor(0)  # since the moments began

    @property
    def sigma(self) -> float:
        settings = self.settings
        return max(
            settings.sigma * settings.sigma_decay**self.generation,
            min(settings.min_sigma, settings.sigma),
        )

    def _sample(self) -> Tensor:
        self._noise, population = self._mirrored(self.sigma)
        return population

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        settings, self.steps = self.settings, self.steps + 1
        plus, minus = centered_ranks(fitness).chunk(2)
        gradient = (
            (plus - minus) @ self._noise / (settings.population * self.sigma)
        )  # sum(F noise) / (n sigma)
        step, self.moments = adam(gradient, self.moments, int(self.steps), settings.learning_rate)
        self.center = self.center * (1 - settings.learning_rate * settings.weight_decay) + step
