"""Tree genetic programming (Koza, 1992)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.base import Problem
from neuroevo.algorithms.batched import OneIsland
from neuroevo.algorithms.genetic.families import Families
from neuroevo.algorithms.genetic.gp_settings import GPSettings, VariationSettings
from neuroevo.algorithms.genetic.populations import Populations, RankedMembers
from neuroevo.algorithms.genetic.probes import Probes, probe_count
from neuroevo.algorithms.genetic.selection import Parentage
from neuroevo.algorithms.ranking import rank
from neuroevo.algorithms.searches import Location, Parts, joined
from neuroevo.controllers.formulas import (
    ForestPopulation,
    Formulas,
    memory_names,
    variable_names_of,
)
from neuroevo.controllers.groups import Groups
from neuroevo.errors import UserError
from neuroevo.kernels import ops
from neuroevo.kernels.random import Key
from neuroevo.kernels.transfer import upload
from neuroevo.trees.breeding import Breeding, Variation, mutants, mutation_shares
from neuroevo.trees.forest import Forest, used_variables
from neuroevo.trees.functions import VARIABLE
from neuroevo.trees.grammar import Grammar, random_forest
from neuroevo.trees.shortening import shortened
from neuroevo.trees.simplify import simplify
from neuroevo.trees.text import chosen_variables, variable_names
from neuroevo.trees.tree import Tree

Start = Sequence[Sequence[Tree]]  # members that a search begins from
V = TypeVar("V", bound=VariationSettings)


def names_of(variables: int | Sequence[str]) -> tuple[str, ...]:
    """Returns the inputs' names, given either those or their count."""
    return variable_names(None, variables) if isinstance(variables, int) else tuple(variables)


def grammar_for(names: Sequence[str], settings: VariationSettings, device: torch.device) -> Grammar:
    """Makes a grammar over those of the inputs `names` that the settings allow."""
    allowed = chosen_variables(names, settings.inputs)
    return Grammar(
        allowed, settings.functions, settings.constant_range, settings.constant_sigma, device
    )


def variation_of(
    names: Sequence[str], settings: VariationSettings, device: torch.device
) -> Variation:
    grammar = grammar_for(names, settings, device)
    return Variation(grammar, settings.crossover, mutation_shares(settings.mutations))


def node_limit(problem: Problem) -> int:
    """Returns the nodes that scaling to the task's actions leaves a tree."""
    assert isinstance(problem.controller, Formulas)
    return problem.controller.node_limit


def for_problem(problem: Problem, settings: Sequence[V]) -> tuple[tuple[str, ...], list[V]]:
    """Returns the variables' names, and each island's settings with the memory and node limit."""
    memory = problem.controller.memory
    remembered = memory_names(problem.task, memory)
    limited = {
        each: replace(
            each, max_nodes=node_limit(problem), inputs=each.inputs and each.inputs + remembered
        )
        for each in set(settings)
    }
    return variable_names_of(problem.task, memory), [limited[each] for each in settings]


def _with_start(forest: Forest, start: Start, variation: Variation, key: Key) -> Forest:
    """Replaces the first members by `start`, then by its mutants up to half of the population."""
    if not start:
        return forest
    size = len(forest)
    given = Forest.from_trees(start, forest.capacity).to(key.device)[:size]
    forbidden = used_variables(given) - set(variation.grammar.variables.tolist())
    if forbidden:
        raise UserError(
            f"the starting formulas read x{min(forbidden)}, which is not among the inputs"
        )
    copies = given[torch.arange(len(given), max(len(given), size // 2)) % len(given)]
    seeded = Forest.concatenate([given, mutants(copies, variation, key / 0 / "copies")])
    return Forest.concatenate([seeded, forest[len(seeded) :]])


def first_forest(
    members: int,
    outputs: int,
    memory: int,
    start: Start,
    settings: VariationSettings,
    variation: Variation,
    key: Key,
) -> Forest:
    """Grows a first population. Each of the last `memory` trees only delays a random variable.

    A random formula that reads its own memory mostly overflows or goes flat.
    """
    grammar = variation.grammar
    shape = (members, outputs, settings.max_nodes)
    forest = random_forest(grammar, key / 0 / "first", *shape, settings.depth, settings.growth)
    if memory:
        draws = (key / 0 / "delays").uniform(members, memory)
        kinds, values, sizes = (array.clone() for array in forest.arrays)
        for array in (kinds, values, sizes):
            array[:, -memory:] = 0
        kinds[:, -memory:, 0] = VARIABLE
        values[:, -memory:, 0] = grammar.variables[(draws * len(grammar.variables)).long()]
        sizes[:, -memory:, 0] = 1
        forest = Forest(kinds, values, sizes)
    return _with_start(forest, start, variation, key)


class GPSearches(Populations[GPSettings]):
    CANDIDATES = 6
    PARTS = ("kinds", "values", "sizes")
    POPULATION = ForestPopulation

    def __init__(
        self,
        names: Sequence[str],
        outputs: int,
        start: Start,
        keys: Sequence[Key],
        settings: Sequence[GPSettings],
        memory: int = 0,
    ) -> None:
        """Makes the first populations. `names` and `outputs` include the `memory` values."""
        super().__init__(keys, settings)
        self.inputs = len(names)
        variations = {each: variation_of(names, each, self.device) for each in set(settings)}
        islands = list(zip(keys, settings, strict=True))
        self.families = None
        if settings[0].has_families:
            grammars = [variations[config].grammar for config in settings]
            self.families = Families(settings, grammars, self.grouping, self.inputs)
            centers = self.families.random_centers(outputs, self.draw_keys("first terms"))
            forests = [
                _with_start(centers[place], start, variations[config], key)
                for place, (key, config) in zip(self.grouping.places, islands, strict=True)
            ]
        else:
            forests = [
                first_forest(
                    config.population, outputs, memory, start, config, variations[config], key
                )
                for key, config in islands
            ]
        self._populate(joined([forest.arrays for forest in forests]))
        self.breeding = Breeding([variations[config] for config in settings], self.grouping.firsts)
        penalties = self.setting_values("size_penalty")
        self.penalties = None  # per node, for each member
        if penalties.any():
            self.penalties = upload(np.repeat(penalties, self.grouping.sizes), self.device)
        self.probes = Probes(settings, self.grouping) if any(map(probe_count, settings)) else None
        self._candidates: tuple[Parts, Groups] | None = None  # and the `best` that they came from

    @classmethod
    def for_islands(
        cls, problem: Problem, keys: Sequence[Key], settings: Sequence[GPSettings]
    ) -> Self:
        first = problem.first_genome(keys[0])
        memory = problem.controller.memory
        names, limited = for_problem(problem, settings)
        outputs = problem.controller.outputs + memory
        return cls(names, outputs, [first] if first else [], keys, limited, memory)

    def _rank_members(self, fitness: Tensor) -> RankedMembers:
        _, _, sizes = self.members
        nodes = sizes.select(2, 0).sum(1, dtype=torch.float64)
        penalized = fitness if self.penalties is None else fitness - self.penalties * nodes
        # Among equals the smaller is the elite. Parents are chosen with no such rule, or a plateau
        # would shrink every tree to a leaf.
        smallest_first = rank(nodes, self.grouping.rows, highest_first=False).rows
        order = rank(penalized, smallest_first).rows
        best = ops.tree_front(
            self.grouping.edges, order, fitness, nodes, list(self.members), self.CANDIDATES
        )
        return RankedMembers(penalized, order, best)

    def _breed(self, pool: Parts, parentage: Parentage, keys: Tensor) -> Parts:
        children = self.breeding.children(pool, parentage, keys, self.grouping.groups)
        if self.families:
            self.families.regrow(children, keys, parentage.parent_fitness)
        return children

    def note_observation_scaling(self, scaling: Tensor) -> None:
        if self.families:
            self.families.scaling = scaling

    def ask(self) -> Groups:
        if not self.families:
            return super().ask()
        return self.families.draw(self.members, self.generations, self.draw_keys("family"))

    def _update(self, fitness: Tensor) -> None:
        if self.families:
            self._update_families(self.families, fitness)
            return
        super()._update(fitness)
        if self.probes:
            self.probes.renew(fitness, self._scored, self.best, self.members)

    def _update_families(self, families: Families, fitness: Tensor) -> None:
        """Tunes the centers, and replaces them by children on the islands that are due to breed."""
        centers, scores = families.tuned(self.members, fitness)
        self.members = centers
        super()._update(scores)

        is_due = (self.generations > 0) & (
            self.generations % self.setting_values("breed_every") == 0
        )
        breeds = upload(is_due.repeat(self.grouping.sizes), self.device)
        pairs = zip(self.members, centers, strict=True)
        self.members = tuple(child.where(breeds.view(-1, 1, 1), center) for child, center in pairs)
        self._scored = self._scored._replace(
            parent_fitness=self._scored.parent_fitness.where(breeds, scores)
        )

    def location(self) -> Location:
        if not self.families:
            return Location()
        sigmas = self.families.sigmas(self.generations).astype(np.float32)
        return Location(deviations=upload(sigmas[:, None], self.device))

    def _check(self, parts: Parts) -> None:
        kinds, values, sizes = parts
        Forest.from_arrays(kinds, values, sizes, self.inputs)

    def candidates(self) -> Groups:
        """Returns the candidates as they would be saved, which is simplified on the host."""
        if self._candidates is None or self._candidates[0] is not self.best:
            forest, sizes = shortened(Forest(*self.best), simplify, len(self.keys))
            self._candidates = (self.best, Groups(ForestPopulation(forest), sizes))
        return self._candidates[1]

    @property
    def policy_details(self) -> dict[str, Any]:
        return {"origin": "evolved"}


class GeneticProgramming(OneIsland[Forest, GPSettings]):
    """Evolves one tree per output, by elites, selection, subtree crossover and mutation.

    `variables` is the inputs' count or their names. The members of `start` and mutations of them
    make half of the first population.

    Settings: population, max_nodes, functions, inputs, growth, depth, constant_range, crossover,
    crossover_rate, mutations, constant_sigma, tuning_share, size_penalty, elite_share, selection,
    tournament_size, truncation_share, replacement, lifetime; and for families, family_size,
    breed_every, regrow_share, sigma, learning_rate, sigma_decay, min_sigma.
    """

    Settings = GPSettings
    Batched = GPSearches
    searches: GPSearches

    def __init__(
        self,
        variables: int | Sequence[str],
        outputs: int = 1,
        *,
        seed: int | Key = 0,
        device: torch.device | str = "cpu",
        start: Start = (),
        **settings: Any,
    ) -> None:
        super().__init__(seed, torch.device(device), settings)
        self.searches = GPSearches(
            names_of(variables), outputs, start, [self.seed], [self.settings]
        )

    @property
    def candidates(self) -> Forest:
        """The champion, then members along the last generation's front of fitness against size."""
        return Forest(*self.searches.best)

    @property
    def champion(self) -> Forest:
        return self.candidates[:1]

    def emigrants(self, count: int, choice: str, key: Key) -> Parts:
        return self.searches.emigrants(count, choice, [key])

    def immigrate(self, arrivals: Parts, replaced: str, key: Key) -> None:
        self.searches.immigrate(arrivals, replaced, [key])
        self._asked = None
