"""OpenAI-ES (Salimans et al., 2017)."""

from dataclasses import dataclass

from neuroevo.algorithms.distribution import Distribution, MirroredSettings
from neuroevo.algorithms.optimizers import adam
from neuroevo.algorithms.ranking import centered_ranks
from neuroevo.settings.fields import option
from neuroevo.system.lazy import Tensor, torch


@dataclass(frozen=True)
class OpenESSettings(MirroredSettings):
    learning_rate: float = option(0.05, "step size", above=0)
    weight_decay: float = option(
        0.005, "each step shrinks the parameters by the learning rate times this", low=0
    )
    sigma_decay: float = option(1.0, "factor on sigma per generation", above=0, high=1)
    min_sigma: float = option(0.01, "smallest deviation that the search shrinks to", low=0)


class OpenES(Distribution[OpenESSettings]):
    """Mirrored sampling, centered ranks, Adam and weight decay.

    Settings: population, sigma, learning_rate, weight_decay, sigma_decay, min_sigma.
    """

    Settings = OpenESSettings
    STATE = ("center", "moments", "steps")

    def _start(self) -> None:
        self.moments = self.center.new_zeros(2, len(self.center))
        self.steps = torch.tensor(0)  # since the moments began

    @property
    def sigma(self) -> float:
        settings = self.settings
        decayed = settings.sigma * settings.sigma_decay**self.generation
        return max(decayed, min(settings.min_sigma, settings.sigma))

    def _sample(self) -> Tensor:
        self._noise, population = self._mirrored(self.sigma)
        return population

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        settings = self.settings
        self.steps = self.steps + 1
        plus, minus = centered_ranks(fitness).chunk(2)
        # The paper's sum(F noise) / (n sigma).
        gradient = (plus - minus) @ self._noise / (settings.population * self.sigma)
        step, self.moments = adam(gradient, self.moments, int(self.steps), settings.learning_rate)
        self.center = self.center * (1 - settings.learning_rate * settings.weight_decay) + step
