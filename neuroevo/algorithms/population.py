"""What the genetic algorithm and genetic programming share: who breeds, who survives and who migrates."""

import abc
from typing import Any, TypeVar

import torch
from torch import Tensor

from neuroevo.algorithms.base import Algorithm, Genomes
from neuroevo.algorithms.ranking import best_first
from neuroevo.algorithms.selection import select_parents
from neuroevo.kernels.random import Key
from neuroevo.settings.config import PopulationSettings

S = TypeVar("S", bound=PopulationSettings)
Arrays = tuple[Tensor, ...]  # genomes as tensors with members along the first axis


class PopulationAlgorithm(Algorithm[Genomes, S]):
    """Under aging replacement (Real et al., 2019) nobody is kept for being fit.

    Each member is then scored once, and may be a parent for `lifetime` generations.
    """

    FINALISTS = 1  # members of a generation that are kept for held-out evaluation
    PARTS: tuple[str, ...]  # names of the arrays of a genome

    @abc.abstractmethod
    def genomes(self, arrays: Arrays) -> Genomes: ...

    @abc.abstractmethod
    def _breed(self, pool: Arrays, parents: Tensor, mates: Tensor, crossed: Tensor) -> Arrays:
        """New arrays with one child for each parent."""

    def _merit(self, population: Genomes, fitness: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The fitness to select on, the members from best to worst, and the FINALISTS, champion first."""
        order = best_first(fitness)
        return fitness, order, order[:1]

    def _populate(self, members: Arrays) -> None:
        size, elder_generations = (
            self.settings.population,
            (self.settings.lifetime - 1) * self.settings.aging,
        )
        self.members, self.best = members, tuple(array[[0] * self.FINALISTS] for array in members)
        self.elders = tuple(
            torch.cat([array[:0], *[array] * elder_generations]) for array in members
        )
        self.elder_fitness = torch.full(
            (size * elder_generations,), -torch.inf, dtype=torch.float64, device=self.seed.device
        )

    def _state(self) -> dict[str, Tensor]:
        groups = {"": self.members, "best_": self.best, "elder_": self.elders}
        named = {
            prefix + name: array
            for prefix, arrays in groups.items()
            for name, array in zip(self.PARTS, arrays, strict=True)
        }
        return named | {"elder_fitness": self.elder_fitness}

    def _restore(self, state: dict[str, Tensor]) -> None:
        self.members, self.best, self.elders = (
            tuple(state[prefix + name] for name in self.PARTS) for prefix in ("", "best_", "elder_")
        )
        self.elder_fitness = state["elder_fitness"]

    @property
    def champion(self) -> Genomes:
        return self.genomes(tuple(array[:1] for array in self.best))

    def _sample(self) -> Genomes:
        return self.genomes(self.members)

    def _update(self, population: Any, fitness: Tensor) -> None:
        settings, scored = self.settings, self.members
        fitness, order, finalists = self._merit(population, fitness)
        self.best = tuple(array[finalists] for array in scored)
        pool = scored
        if settings.aging:
            pool = tuple(torch.cat(parts) for parts in zip(scored, self.elders, strict=True))
            fitness = torch.cat([fitness, self.elder_fitness])
            self.elders = tuple(array[: -settings.population] for array in pool)
            self.elder_fitness = fitness[: -settings.population]

        parents, mates = (
            select_parents(fitness, settings.population, settings, self.key(role))
            for role in ("parents", "mates")
        )
        crossed = self.key("crossed").uniform(settings.population) < settings.crossover_rate
        self.members, elites = self._breed(pool, parents, mates, crossed), order[: settings.elites]
        for children, array in zip(self.members, scored, strict=True):
            children[elites] = array[elites]  # in their own places, which matter on a grid
        self._last = scored, order, fitness[parents]

    def emigrants(self, count: int, choice: str, key: Key) -> Arrays:
        """Copies of the `best` or of `random` members of the generation that was just told."""
        scored, order, _ = self._last
        chosen = order if choice == "best" else key.uniform(len(order)).argsort(stable=True)
        return tuple(array[chosen[:count]] for array in scored)

    def immigrate(self, arrivals: Arrays, replaced: str, key: Key) -> None:
        """They replace the children of the `worst` parents, or `random` ones, and are scored with the rest."""
        _, order, parent_fitness = self._last
        promise = key.uniform(len(order)).double() if replaced == "random" else parent_fitness
        places = promise.index_fill(0, order[: self.settings.elites], torch.inf).argsort(
            stable=True
        )[: len(arrivals[0])]
        self.members = tuple(
            array.index_copy(0, places, new)
            for array, new in zip(self.members, arrivals, strict=True)
        )
