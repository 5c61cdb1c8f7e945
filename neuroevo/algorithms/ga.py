"""A real-valued genetic algorithm."""

from dataclasses import dataclass
from typing import Any

from neuroevo.algorithms.base import as_center
from neuroevo.algorithms.genetic import Genetic, GeneticSettings, Parts
from neuroevo.kernels.random import Key
from neuroevo.settings.fields import option
from neuroevo.system.lazy import Tensor, torch


@dataclass(frozen=True)
class GASettings(GeneticSettings):
    sigma: float = option(0.25, "starting deviation of the search", above=0)
    sigma_range: float = option(
        30.0, "each child mutates by a deviation from sigma / this up to sigma", low=1
    )
    mutation_rate: float = option(0.5, "share of a child's parameters that mutate", low=0, high=1)


class GeneticAlgorithm(Genetic[Tensor, GASettings]):
    """Elites, selection, uniform crossover and Gaussian mutation.

    The first population is `center` itself, and others around it.

    Settings: population, sigma, sigma_range, mutation_rate, crossover_rate, elite_share, selection,
    tournament_size, truncation_share, replacement, lifetime.
    """

    Settings = GASettings
    PARTS = ("members",)

    def __init__(self, center: Tensor, *, seed: int | Key = 0, **settings: Any) -> None:
        center = as_center(center)
        super().__init__(seed, center.device, settings)
        noise = self.key("first").normal(self.settings.population - 1, len(center))
        others = center + self.settings.sigma * noise
        self._populate((torch.cat([center[None], others]),))

    def genomes(self, parts: Parts) -> Tensor:
        return parts[0]

    def _breed(self, pool: Parts, parents: Tensor, mates: Tensor, crossed: Tensor) -> Parts:
        settings = self.settings
        members = self.genomes(pool)
        shape = (len(parents), members.shape[1])
        from_mate = crossed[:, None] & (self.key("genes").uniform(*shape) < 0.5)
        children = torch.where(from_mate, members[mates], members[parents])
        # Each child has its own step size, so that some explore while others refine.
        sigma = settings.sigma * settings.sigma_range ** -self.key("scale").uniform(len(parents), 1)
        mutated = self.key("mutated").uniform(*shape) < settings.mutation_rate
        return (children + mutated * sigma * self.key("noise").normal(*shape),)
