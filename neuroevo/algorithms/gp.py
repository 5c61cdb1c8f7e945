"""Tree genetic programming (Koza, 1992)."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from neuroevo.algorithms.base import Problem
from neuroevo.algorithms.genetic import Genetic, Merit, Parts
from neuroevo.algorithms.gp_settings import GPSettings
from neuroevo.algorithms.ranking import best_first, nes_utilities
from neuroevo.controllers.formulas import Formulas
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.trees.crossover import cross
from neuroevo.trees.forest import Forest, used_variables
from neuroevo.trees.functions import CONSTANT
from neuroevo.trees.grammar import grammar_for, random_forest
from neuroevo.trees.mutations import MUTATIONS, mutation_shares, round_constants
from neuroevo.trees.simplify import simplify
from neuroevo.trees.text import variable_names
from neuroevo.trees.tree import Tree


def names_of(variables: int | Sequence[str]) -> tuple[str, ...]:
    """The inputs' names, given either those or their count."""
    return variable_names(None, variables) if isinstance(variables, int) else tuple(variables)


def island_keywords(problem: Problem, settings: GPSettings) -> dict[str, Any]:
    """The settings, with the nodes that scaling to the task's actions leaves a tree."""
    assert isinstance(problem.controller, Formulas)
    return settings.values() | {"max_nodes": problem.controller.node_limit}


def shortened(forest: Forest, shorten: Callable[[Tree], Tree]) -> Forest:
    """The members with each tree shortened, and without repeats."""
    members = dict.fromkeys(tuple(forest.trees(index)) for index in range(len(forest)))
    short = dict.fromkeys(tuple(map(shorten, member)) for member in members)
    return Forest.from_trees(list(short), forest.capacity).to(forest.device)


class GeneticProgramming(Genetic[Forest, GPSettings]):
    """Evolves one tree per output, by elites, selection, subtree crossover and mutation.

    `variables` is the inputs' count or their names. The members of `start` and mutations of them
    make half of the first population.

    Settings: population, max_nodes, functions, inputs, growth, depth, constant_range, crossover,
    crossover_rate, mutations, constant_sigma, tuning_share, size_penalty, elite_share, selection,
    tournament_size, truncation_share, replacement, lifetime.
    """

    Settings = GPSettings
    FINALISTS = 6
    PARTS = ("kinds", "values", "sizes")

    def __init__(
        self,
        variables: int | Sequence[str],
        outputs: int = 1,
        *,
        seed: int | Key = 0,
        device: torch.device | str = "cpu",
        start: Sequence[Sequence[Tree]] = (),
        **settings: Any,
    ) -> None:
        super().__init__(seed, torch.device(device), settings)
        own = self.settings
        self.names = names_of(variables)
        self.grammar = grammar_for(self.names, own, self.seed.device)
        self.mutations = mutation_shares(own.mutations)
        key = self.key("first")
        forest = random_forest(
            self.grammar, key, own.population, outputs, own.max_nodes, own.depth, own.growth
        )
        if start:
            seeded = self._seeded(start)
            forest = Forest.concatenate([seeded, forest[len(seeded) :]])
        self._populate(forest.arrays)
        self._finalists: Forest | None = None

    @classmethod
    def for_island(cls, problem: Problem, key: Key, settings: GPSettings) -> Self:
        first = problem.first_genome(key)
        return cls(
            problem.task.observation_names,
            problem.controller.outputs,
            seed=key,
            start=[first] if first else [],
            **island_keywords(problem, settings),
        )

    def _seeded(self, start: Sequence[Sequence[Tree]]) -> Forest:
        """The given members, then mutations of them up to half of the population."""
        size = self.settings.population
        given = Forest.from_trees(start, self.settings.max_nodes).to(self.seed.device)[:size]
        forbidden = used_variables(given) - set(self.grammar.variables.tolist())
        if forbidden:
            raise UserError(
                f"the starting formulas read x{min(forbidden)}, which is not among the inputs"
            )
        copies = given[torch.arange(len(given), max(len(given), size // 2)) % len(given)]
        self._mutate(copies)
        return Forest.concatenate([given, copies])

    def genomes(self, parts: Parts) -> Forest:
        return Forest(*parts)

    def _restore(self, state: dict[str, Tensor]) -> None:
        super()._restore(state)
        self._finalists = None
        for kinds, values, sizes in (self.members, self.best, self.elders):
            Forest.from_arrays(kinds, values, sizes, len(self.names))  # which checks them

    @property
    def contenders(self) -> Forest:
        """The champion, then members along the last generation's front of fitness against size."""
        return Forest(*self.best)

    @property
    def finalists(self) -> Forest:
        if self._finalists is None:
            self._finalists = shortened(self.contenders, simplify)
        return self._finalists

    @property
    def policy_details(self) -> dict[str, Any]:
        return {"origin": "evolved"}

    def _merit(self, population: Forest, fitness: Tensor) -> Merit:
        nodes = population.nodes
        penalized = fitness - self.settings.size_penalty * nodes
        smallest_first = nodes.int().argsort(stable=True)
        # Among equals the smaller is the elite. Parents are chosen with no such rule, or a plateau
        # would shrink every tree to a leaf.
        order = smallest_first[best_first(penalized[smallest_first])]

        # The fittest member within each of some sizes, spaced evenly in their logarithm.
        smallest = nodes.min()
        largest = nodes[fitness.argmax()]
        steps = torch.arange(1, self.FINALISTS, device=nodes.device) / (self.FINALISTS - 1)
        limits = (smallest * (largest / smallest) ** steps + 0.5).long()
        ends = torch.searchsorted(nodes[smallest_first], limits, right=True) - 1
        front = smallest_first[fitness[smallest_first].cummax(0).indices[ends]]
        return Merit(penalized, order, torch.cat([order[:1], front]))

    def _update(self, population: Forest, fitness: Tensor) -> None:
        super()._update(population, fitness)
        self._finalists = None
        probes = int(self.settings.tuning_share * len(population)) // 2 * 2
        if probes:
            self._tune(population[-probes:], fitness[-probes:])

    def _tuned_center(self, champion: Forest, probes: Forest, fitness: Tensor) -> Tensor:
        """While the champion keeps its shape, the weighted mean of the better probes' values."""
        constants = champion.kinds == CONSTANT
        same_values = constants | (probes.values == champion.values)
        alike = ((probes.kinds == champion.kinds) & same_values).flatten(1).all(1)
        weights = nes_utilities(fitness.where(alike, -torch.inf)).clamp(min=0) * alike
        mean = (weights[:, None, None] * probes.values).sum(0) / weights.sum()
        usable = (alike.sum() > len(probes) // 2) & (weights.sum() > 0)
        return torch.where(constants & usable, mean, champion.values)

    def _tune(self, probes: Forest, fitness: Tensor) -> None:
        """An evolution strategy on the champion's constants. Its probes are the last members."""
        settings = self.settings
        champion = self.champion
        count = len(probes)
        constants = champion.kinds == CONSTANT
        center = self._tuned_center(champion, probes, fitness)

        scales = settings.constant_sigma * 10 ** -self.key("probe scales").uniform(count // 2, 1, 1)
        noise = self.key("probes").normal(count // 2, *center.shape[1:])
        steps = scales * (center.abs() + 0.05 * settings.constant_range) * noise
        mirrored = round_constants(center + torch.cat([steps, -steps]))
        values = torch.where(constants, mirrored, center)
        values[-1] = torch.where(constants, round_constants(center), center)[0]

        is_elite = torch.zeros(settings.population, dtype=torch.bool, device=center.device)
        is_elite[self._told.order[: settings.elites]] = True
        for part, new in zip(self.members, (champion.kinds, values, champion.sizes), strict=True):
            part[-count:] = torch.where(is_elite[-count:, None, None], part[-count:], new)

    def _breed(self, pool: Parts, parents: Tensor, mates: Tensor, crossed: Tensor) -> Parts:
        kind = self.settings.crossover
        key = self.key("cross")
        children = cross(Forest(*pool), parents, mates, crossed, kind, self.grammar, key)
        self._mutate(children)
        return children.arrays

    def _mutate(self, children: Forest) -> None:
        """In place. Each mutation takes a run of members from a random start, one tree of each."""
        size = len(children)
        outputs = children.outputs
        trees = Forest(
            *(part.view(size * outputs, 1, children.capacity) for part in children.arrays)
        )
        for name, share in self.mutations.items():
            key = self.key(name)
            # Drawn on the host, so that the count is known without waiting for the device.
            count = int(share * size + int(key / "count") % 2**20 / 2**20)
            if not count:
                continue
            rows = (int(key / "first") % size + torch.arange(count, device=children.device)) % size
            if outputs > 1:
                rows = rows * outputs + (key / "output").below(outputs, count)
            mutated = MUTATIONS[name](trees[rows], self.grammar, key)
            for part, new in zip(trees.arrays, mutated.arrays, strict=True):
                part.index_copy_(0, rows, new)
