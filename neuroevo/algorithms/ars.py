"""Augmented Random Search (Mania, Guy and Recht, 2018)."""

from dataclasses import dataclass

from neuroevo.algorithms.distribution import Distribution, MirroredSettings
from neuroevo.algorithms.ranking import best_first, with_failures_last
from neuroevo.settings.fields import option
from neuroevo.system.lazy import Tensor


@dataclass(frozen=True)
class ARSSettings(MirroredSettings):
    sigma: float = option(0.05, "starting deviation of the search", above=0)
    learning_rate: float = option(0.03, "step size", above=0)
    top_share: float = option(
        0.5, "share of the directions, taken from the best, that make the step", above=0, high=1
    )
    anneal: float = option(1.0, "factor on sigma and the step size per generation", above=0, high=1)
    anneal_floor: float = option(
        0.2, "share of the first sigma and step size at which annealing stops", low=0, high=1
    )


class ARS(Distribution[ARSSettings]):
    """The paper's V2-t. It is the trainer's normalizer that makes it V2.

    Settings: population, sigma, learning_rate, top_share, anneal, anneal_floor.
    """

    Settings = ARSSettings
    STATE = ("center",)

    def _annealed(self) -> float:
        return max(self.settings.anneal**self.generation, self.settings.anneal_floor)

    def _sample(self) -> Tensor:
        self._noise, population = self._mirrored(self.settings.sigma * self._annealed())
        return population

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        settings = self.settings
        pairs = with_failures_last(fitness).view(2, -1)  # ARS uses returns, and not ranks
        count = max(1, round(settings.top_share * pairs.shape[1]))
        top = best_first(pairs.amax(0))[:count]  # Algorithm 2, line 6
        plus, minus = pairs[:, top]
        deviation = pairs[:, top].std(correction=0).clamp(min=1e-30)
        weights = (plus - minus) / (count * deviation)  # line 7
        rate = settings.learning_rate * self._annealed()
        self.center = self.center + rate * (weights.float() @ self._noise[top])
