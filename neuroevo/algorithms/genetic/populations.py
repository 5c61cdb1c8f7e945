"""What the genetic algorithm and genetic programming share: who breeds, survives and migrates."""

import abc
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from neuroevo.algorithms.base import State
from neuroevo.algorithms.batched import BatchedSearches
from neuroevo.algorithms.genetic.selection import Parentage, Pool, Selection
from neuroevo.algorithms.genetic.settings import GeneticSettings
from neuroevo.algorithms.ranking import rank
from neuroevo.algorithms.searches import Parts, joined
from neuroevo.controllers.groups import Grouping, Groups
from neuroevo.controllers.population import Population
from neuroevo.kernels.lazy import ops
from neuroevo.kernels.random import Key
from neuroevo.kernels.transfer import upload
from neuroevo.system.lazy import Tensor, torch

S = TypeVar("S", bound=GeneticSettings)


def _picked(parts: Parts, members: Tensor) -> Parts:
    return tuple(part.index_select(0, members) for part in parts)


def _with_members(parts: Parts, members: Tensor, new: Parts) -> Parts:
    return tuple(
        part.index_copy(0, members, replacement)
        for part, replacement in zip(parts, new, strict=True)
    )


class RankedMembers(NamedTuple):
    fitness: Tensor  # that parents are selected on
    order: Tensor  # each island's members, from the best to the worst
    best: Parts  # CANDIDATES members of each island, its champion first


class ScoredGeneration(NamedTuple):
    """The generation that was just scored, and how its children came about."""

    members: Parts
    order: Tensor
    parent_fitness: Tensor  # for each child: its parent's fitness, or infinity for an elite
    keys: Tensor


class Populations(BatchedSearches[S]):
    """Searches that select parents from a population and breed the next one.

    Under aging replacement (Real et al., 2019) nobody is kept for being fit. Each member is then
    scored once, and may be a parent for `lifetime` generations. The elders are all islands' members
    of one generation ago, then those of two, for the longest lifetime.
    """

    CANDIDATES: ClassVar[int] = 1  # an island's members that are kept for validation
    PARTS: ClassVar[tuple[str, ...]]  # the names of a genome's arrays in a checkpoint
    POPULATION: ClassVar[type[Population]]

    sends_members = True

    def __init__(self, keys: Sequence[Key], settings: Sequence[S]) -> None:
        super().__init__(keys, settings)
        self.grouping = Grouping.of(tuple(island.bred for island in settings), self.device)

    def _populate(self, members: Parts) -> None:
        grouping = self.grouping
        generations = int(self.setting_values("elder_generations").max())
        firsts = np.repeat(grouping.firsts, self.CANDIDATES)
        self.members = members
        self.best = _picked(members, upload(firsts, self.device))
        self.elders = tuple(torch.cat([part[:0], *[part] * generations]) for part in members)
        self.elder_fitness = torch.full(
            (generations * grouping.total,), -torch.inf, dtype=torch.float64, device=self.device
        )
        pools = [
            Pool(
                settings=island,
                members=self._over_generations(slot, 1 + island.elder_generations),
                children=island.bred,
                elites=island.elites,
                crossover_rate=island.crossover_rate,
            )
            for slot, island in enumerate(self.settings)
        ]
        self.selection = Selection(pools, self.device)

    def _over_generations(self, slot: int, generations: int) -> np.ndarray:
        """Returns an island's member indices in that many generations laid end to end."""
        starts = self.grouping.total * np.arange(generations)
        return (starts[:, None] + self.grouping.members(slot)).flatten()

    @abc.abstractmethod
    def _rank_members(self, fitness: Tensor) -> RankedMembers: ...

    @abc.abstractmethod
    def _breed(self, pool: Parts, parentage: Parentage, keys: Tensor) -> Parts:
        """Returns new arrays with one child for each parent."""

    def ask(self) -> Groups:
        return Groups(self.POPULATION.from_arrays(self.members), self.grouping.sizes)

    def _update(self, fitness: Tensor) -> None:
        scored = self.members
        fitness, order, self.best = self._rank_members(fitness)
        pool = scored
        elders = len(self.elder_fitness)
        if elders:
            pool = joined([scored, self.elders])
            fitness = torch.cat([fitness, self.elder_fitness])
            self.elders = tuple(part[:elders] for part in pool)
            self.elder_fitness = fitness[:elders]

        keys = self.draw_keys("breeding")
        parentage = self.selection.choose(fitness, order, keys)
        self.members = self._breed(pool, parentage, keys)
        self._scored = ScoredGeneration(scored, order, parentage.parent_fitness, keys)

    def _random_scores(self, keys: Sequence[Key]) -> Tensor:
        """Draws a random float64 for each member, from its own island's key."""
        grouping = self.grouping
        ones = torch.ones(len(keys), 1, device=self.device)
        seeds = upload(np.array(list(map(int, keys)), np.int64), self.device)
        _, scores = ops.sample(
            seeds, grouping.edges, ones, ones, None, grouping.total, max(grouping.sizes), 0, False
        )
        return scores.flatten().double()

    def emigrants(self, count: int, choice: str, keys: Sequence[Key]) -> Parts:
        order = self._scored.order
        if choice == "random":
            order = rank(self._random_scores(keys), self.grouping.rows).rows
        return _picked(self._scored.members, order[:, :count].flatten())

    def immigrate(self, arrivals: Parts, replaced: str, keys: Sequence[Key]) -> None:
        parent_fitness = self._scored.parent_fitness
        if replaced == "random":
            parent_fitness = parent_fitness.where(
                parent_fitness == torch.inf, self._random_scores(keys)
            )
        count = len(arrivals[0]) // len(keys)
        places = rank(parent_fitness, self.grouping.rows, highest_first=False).rows[:, :count]
        self.members = _with_members(self.members, places.flatten(), arrivals)

    def _member_indices(self, slots: Sequence[int]) -> dict[str, Tensor]:
        """Locates these islands' members, candidates and elders, by their prefix in a state."""
        places = {
            "": [self.grouping.members(slot) for slot in slots],
            "best_": [self.CANDIDATES * slot + np.arange(self.CANDIDATES) for slot in slots],
            "elder_": [
                self._over_generations(slot, self.settings[slot].elder_generations)
                for slot in slots
            ],
        }
        return {
            prefix: upload(np.concatenate(indices), self.device)
            for prefix, indices in places.items()
        }

    def _state(self, slot: int) -> State:
        places = self._member_indices([slot])
        state = {"elder_fitness": self.elder_fitness[places["elder_"]]}
        for prefix, parts in (("", self.members), ("best_", self.best), ("elder_", self.elders)):
            picked = _picked(parts, places[prefix])
            state |= {prefix + name: part for name, part in zip(self.PARTS, picked, strict=True)}
        return state

    def _check(self, parts: Parts) -> None:
        """Refuses saved genomes that the kernels could not trust."""

    def _restore(self, states: Mapping[int, State]) -> None:
        places = self._member_indices(list(states))
        saved = {}
        for prefix in places:
            saved[prefix] = joined(
                [tuple(state[prefix + name] for name in self.PARTS) for state in states.values()]
            )
            self._check(saved[prefix])
        self.members = _with_members(self.members, places[""], saved[""])
        self.best = _with_members(self.best, places["best_"], saved["best_"])
        self.elders = _with_members(self.elders, places["elder_"], saved["elder_"])
        fitness = torch.cat([state["elder_fitness"] for state in states.values()])
        self.elder_fitness = self.elder_fitness.index_copy(0, places["elder_"], fitness)
