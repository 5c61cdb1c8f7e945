"""What the genetic algorithm and genetic programming share: who breeds, survives and migrates."""

import abc
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeVar

from neuroevo.algorithms.base import Algorithm, Genomes
from neuroevo.algorithms.ranking import best_first
from neuroevo.algorithms.selection import SelectionSettings, select_parents
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.settings.fields import option
from neuroevo.system.lazy import Tensor, torch

Parts = tuple[Tensor, ...]  # genomes as tensors, with members along the first axis


@dataclass(frozen=True)
class GeneticSettings(SelectionSettings):
    elite_share: float = option(
        0.02, "share of the members that is copied unchanged; above 0, at least one", low=0, high=1
    )
    crossover_rate: float = option(0.5, "share of children that have two parents", low=0, high=1)
    replacement: str = option(
        "generational",
        "generational keeps elites; aging keeps none, and lets a member be a parent for "
        "--lifetime generations",
        choices=("generational", "aging"),
    )
    lifetime: int = option(
        4, "generations in which a member may be a parent under aging", low=1, high=1000
    )

    @property
    def aging(self) -> bool:
        return self.replacement == "aging"

    @property
    def bred(self) -> int:
        """Members that selection and variation make."""
        return self.population

    @property
    def elites(self) -> int:
        if self.aging or not self.elite_share:
            return 0
        return max(round(self.elite_share * self.bred), 1)

    @property
    def room_for_migrants(self) -> int:
        return self.bred - self.elites

    def extra_bytes(self, genes: int, members: int, islands: int) -> int:
        return 8 * genes * members * self.lifetime if self.aging else 0

    def check(self) -> None:
        if self.elites >= self.bred:
            most = int((self.bred - 1) / self.bred * 1000) / 1000
            raise UserError(
                f"--elite-share {self.elite_share} leaves no room for children; use {most} or less"
            )


S = TypeVar("S", bound=GeneticSettings)


class Merit(NamedTuple):
    fitness: Tensor  # that parents are selected on
    order: Tensor  # of the members, from the best to the worst
    finalists: Tensor  # FINALISTS members, the champion first


class Told(NamedTuple):
    """The generation that was just scored, and how its children came about."""

    members: Parts
    order: Tensor  # from the best to the worst
    parent_fitness: Tensor  # for each child


class Genetic(Algorithm[Genomes, S]):
    """Under aging replacement (Real et al., 2019) nobody is kept for being fit.

    Each member is then scored once, and may be a parent for `lifetime` generations.
    """

    FINALISTS: ClassVar[int] = 1  # members of a generation that are kept for held-out evaluation
    PARTS: ClassVar[tuple[str, ...]]  # the names of a genome's arrays in a checkpoint

    @abc.abstractmethod
    def genomes(self, parts: Parts) -> Genomes: ...

    @abc.abstractmethod
    def _breed(self, pool: Parts, parents: Tensor, mates: Tensor, crossed: Tensor) -> Parts:
        """New arrays with one child for each parent."""

    def _merit(self, population: Genomes, fitness: Tensor) -> Merit:
        order = best_first(fitness)
        return Merit(fitness, order, order[:1])

    def _populate(self, members: Parts) -> None:
        settings = self.settings
        elder_generations = settings.lifetime - 1 if settings.aging else 0
        self.members = members
        self.best = tuple(part[[0] * self.FINALISTS] for part in members)
        self.elders = tuple(torch.cat([part[:0], *[part] * elder_generations]) for part in members)
        elders = settings.population * elder_generations
        self.elder_fitness = members[0].new_full((elders,), -torch.inf, dtype=torch.float64)

    def _state(self) -> dict[str, Tensor]:
        state = {"elder_fitness": self.elder_fitness}
        for prefix, parts in (("", self.members), ("best_", self.best), ("elder_", self.elders)):
            state |= {prefix + name: part for name, part in zip(self.PARTS, parts, strict=True)}
        return state

    def _restore(self, state: dict[str, Tensor]) -> None:
        self.members = tuple(state[name] for name in self.PARTS)
        self.best = tuple(state[f"best_{name}"] for name in self.PARTS)
        self.elders = tuple(state[f"elder_{name}"] for name in self.PARTS)
        self.elder_fitness = state["elder_fitness"]

    @property
    def champion(self) -> Genomes:
        return self.genomes(tuple(part[:1] for part in self.best))

    def _sample(self) -> Genomes:
        return self.genomes(self.members)

    def _update(self, population: Genomes, fitness: Tensor) -> None:
        settings = self.settings
        size = settings.population
        scored = self.members
        fitness, order, finalists = self._merit(population, fitness)
        self.best = tuple(part[finalists] for part in scored)

        pool = scored
        if settings.aging:
            pool = tuple(torch.cat(both) for both in zip(scored, self.elders, strict=True))
            fitness = torch.cat([fitness, self.elder_fitness])
            self.elders = tuple(part[:-size] for part in pool)
            self.elder_fitness = fitness[:-size]

        parents = select_parents(fitness, size, settings, self.key("parents"))
        mates = select_parents(fitness, size, settings, self.key("mates"))
        crossed = self.key("crossed").uniform(size) < settings.crossover_rate
        self.members = self._breed(pool, parents, mates, crossed)
        elites = order[: settings.elites]
        for children, part in zip(self.members, scored, strict=True):
            children[elites] = part[elites]  # in their own places, which matter on a grid
        self._told = Told(scored, order, fitness[parents])

    def emigrants(self, count: int, choice: str, key: Key) -> Parts:
        """Copies of the `best` or of `random` members of the generation that was just told."""
        order = self._told.order
        if choice == "random":
            order = key.uniform(len(order)).argsort(stable=True)
        return tuple(part[order[:count]] for part in self._told.members)

    def immigrate(self, arrivals: Parts, replaced: str, key: Key) -> None:
        """They replace the children of the `worst` parents, or `random` ones, but never elites."""
        promise = self._told.parent_fitness
        if replaced == "random":
            promise = key.uniform(len(promise)).double()
        elites = self._told.order[: self.settings.elites]
        places = promise.index_fill(0, elites, torch.inf).argsort(stable=True)[: len(arrivals[0])]
        self.members = tuple(
            part.index_copy(0, places, new)
            for part, new in zip(self.members, arrivals, strict=True)
        )
