"""A real-valued genetic algorithm; see cuda/selection/vector_breed.cu."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from neuroevo.algorithms.base import Problem, as_center
from neuroevo.algorithms.batched import OneIsland
from neuroevo.algorithms.genetic.populations import Populations, RankedMembers
from neuroevo.algorithms.genetic.selection import Parentage
from neuroevo.algorithms.genetic.settings import GeneticSettings
from neuroevo.algorithms.ranking import rank
from neuroevo.algorithms.searches import Location, Parts
from neuroevo.controllers.groups import Groups
from neuroevo.controllers.population import DensePopulation
from neuroevo.kernels.lazy import ops
from neuroevo.kernels.random import Key
from neuroevo.kernels.source import island_table
from neuroevo.kernels.transfer import upload
from neuroevo.settings.fields import option
from neuroevo.system.lazy import Tensor, torch


@dataclass(frozen=True)
class GASettings(GeneticSettings):
    sigma: float = option(
        0.25, "size of the noise that makes members differ, at the start", above=0
    )
    sigma_range: float = option(
        30.0, "each child mutates by a deviation from sigma / this up to sigma", low=1
    )
    mutation_rate: float = option(0.5, "share of a child's parameters that mutate", low=0, high=1)


def _around(center: Tensor, key: Key, settings: GASettings) -> Tensor:
    """Makes a first population: the center itself, and others around it."""
    noise = (key / 0 / "first").normal(settings.population - 1, len(center))
    return torch.cat([center[None], center + settings.sigma * noise])


class GASearches(Populations[GASettings]):
    PARTS = ("members",)
    POPULATION = DensePopulation

    def __init__(
        self, centers: Sequence[Tensor], keys: Sequence[Key], settings: Sequence[GASettings]
    ) -> None:
        super().__init__(keys, settings)
        self._populate((torch.cat(list(map(_around, centers, keys, settings))),))
        columns = {
            name: self.setting_values(name) for name in ("sigma", "sigma_range", "mutation_rate")
        }
        table = island_table("selection/vector_breed.cu", first=self.grouping.firsts, **columns)
        self.table = upload(table, self.device)

    @classmethod
    def for_islands(
        cls, problem: Problem, keys: Sequence[Key], settings: Sequence[GASettings]
    ) -> Self:
        return cls([problem.first_genome(key) for key in keys], keys, settings)

    def _rank_members(self, fitness: Tensor) -> RankedMembers:
        order = rank(fitness, self.grouping.rows).rows
        return RankedMembers(fitness, order, (self.members[0].index_select(0, order.select(1, 0)),))

    def _breed(self, pool: Parts, parentage: Parentage, keys: Tensor) -> Parts:
        return (ops.vector_breed(self.table, keys, self.grouping.groups, *pool, *parentage),)

    def location(self) -> Location:
        return Location(centers=self.best[0])

    def candidates(self) -> Groups:
        return Groups.singles(DensePopulation(*self.best))


class GeneticAlgorithm(OneIsland[Tensor, GASettings]):
    """Elites, selection, uniform crossover and Gaussian mutation.

    The first population is `center` itself, and others around it.

    Settings: population, sigma, sigma_range, mutation_rate, crossover_rate, elite_share, selection,
    tournament_size, truncation_share, replacement, lifetime.
    """

    Settings = GASettings
    Batched = GASearches
    searches: GASearches

    def __init__(self, center: Tensor, *, seed: int | Key = 0, **settings: Any) -> None:
        center = as_center(center)
        super().__init__(seed, center.device, settings)
        self.searches = GASearches([center], [self.seed], [self.settings])

    @property
    def champion(self) -> Tensor:
        return self.searches.best[0]
