"""Tree genetic programming (Koza, 1992): elites, selection, subtree crossover and mutation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from neuroevo.algorithms.population import Arrays, PopulationAlgorithm
from neuroevo.algorithms.ranking import best_first, nes_utilities
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.settings.config import GPSettings
from neuroevo.trees.crossover import cross
from neuroevo.trees.forest import Forest, used_variables
from neuroevo.trees.functions import CONSTANT
from neuroevo.trees.grammar import grammar_for, random_forest
from neuroevo.trees.mutations import MUTATIONS, mutation_shares, round_constants
from neuroevo.trees.text import variable_names
from neuroevo.trees.tree import Tree


class GeneticProgramming(PopulationAlgorithm[Forest, GPSettings]):
    """Evolves one tree an output over `variables`, a count or their names. `start` seeds half of the members."""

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
        chosen = self.settings
        self.names = (
            variable_names(None, variables) if isinstance(variables, int) else tuple(variables)
        )
        self.grammar = grammar_for(self.names, chosen, self.seed.device)
        self.mutations = mutation_shares(chosen.mutations)
        forest = random_forest(
            self.grammar,
            self.key("first"),
            chosen.population,
            outputs,
            chosen.max_nodes,
            chosen.depth,
            chosen.growth,
        )
        if start:
            given = Forest.from_trees(start, chosen.max_nodes).to(self.seed.device)[
                : chosen.population
            ]
            if forbidden := used_variables(given) - set(self.grammar.variables.tolist()):
                raise UserError(
                    f"the starting formulas read x{min(forbidden)}, which is not among the inputs"
                )
            copies = given[
                torch.arange(len(given), max(len(given), chosen.population // 2)) % len(given)
            ]
            self._mutate(copies)
            forest = Forest.concatenate([given, copies, forest[len(given) + len(copies) :]])
        self._populate(forest.arrays)

    def genomes(self, arrays: Arrays) -> Forest:
        return Forest(*arrays)

    def _restore(self, state: dict[str, Tensor]) -> None:
        super()._restore(state)
        for kinds, values, sizes in (self.members, self.best, self.elders):
            Forest.from_arrays(kinds, values, sizes, len(self.names))

    @property
    def contenders(self) -> Forest:
        """The champion, then members from along the last generation's front of fitness against size."""
        return Forest(*self.best)

    def _merit(self, population: Forest, fitness: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        nodes = population.nodes
        merit, smallest_first = (
            fitness - self.settings.size_penalty * nodes,
            nodes.int().argsort(stable=True),
        )
        # Among equals the smaller is the elite. Parents ignore size, or a plateau would shrink every tree to a leaf.
        order = smallest_first[best_first(merit[smallest_first])]
        # The fittest member within each of some sizes, spaced evenly in their logarithm.
        ordered, (smallest, largest) = nodes[smallest_first], (nodes.min(), nodes[fitness.argmax()])
        steps = torch.arange(1, self.FINALISTS, device=nodes.device) / (self.FINALISTS - 1)
        ends = (
            torch.searchsorted(
                ordered, (smallest * (largest / smallest) ** steps + 0.5).long(), right=True
            )
            - 1
        )
        front = smallest_first[fitness[smallest_first].cummax(0).indices[ends]]
        return merit, order, torch.cat([order[:1], front])

    def _update(self, population: Forest, fitness: Tensor) -> None:
        super()._update(population, fitness)
        if count := int(self.settings.tuning_share * len(population)) // 2 * 2:
            self._tune(population[-count:], fitness[-count:])

    def _tune(self, probes: Forest, fitness: Tensor) -> None:
        """An evolution strategy on the champion's constants, whose mirrored probes are the last members.

        While the champion keeps its shape, the center is the weighted mean of the better probes.
        """
        champion, count = self.champion, len(probes)
        constants = champion.kinds == CONSTANT
        alike = (
            ((probes.kinds == champion.kinds) & (constants | (probes.values == champion.values)))
            .flatten(1)
            .all(1)
        )
        weights = nes_utilities(fitness.where(alike, -torch.inf)).clamp(min=0) * alike
        mean = (weights[:, None, None] * probes.values).sum(0) / weights.sum()
        center = torch.where(
            constants & (alike.sum() > count // 2) & (weights.sum() > 0), mean, champion.values
        )

        scales = self.settings.constant_sigma * 10 ** -self.key("probe scales").uniform(
            count // 2, 1, 1
        )
        steps = (
            scales
            * (center.abs() + 0.05 * self.settings.constant_range)
            * self.key("probes").normal(count // 2, *center.shape[1:])
        )
        values = torch.where(
            constants, round_constants(center + torch.cat([steps, -steps])), center
        )
        values[-1] = torch.where(constants, round_constants(center), center)[0]
        elites = torch.zeros(self.settings.population, dtype=torch.bool, device=center.device)
        elites[self._last[1][: self.settings.elites]] = True
        for array, new in zip(self.members, (champion.kinds, values, champion.sizes), strict=True):
            array[-count:] = torch.where(elites[-count:, None, None], array[-count:], new)

    def _breed(self, pool: Arrays, parents: Tensor, mates: Tensor, crossed: Tensor) -> Arrays:
        children = cross(
            Forest(*pool),
            parents,
            mates,
            crossed,
            self.settings.crossover,
            self.grammar,
            self.key("cross"),
        )
        self._mutate(children)
        return children.arrays

    def _mutate(self, children: Forest) -> None:
        """In place. Each mutation takes a run of members from a random start, and one tree of each."""
        size, outputs = len(children), children.outputs
        trees = Forest(
            *(array.view(size * outputs, 1, children.capacity) for array in children.arrays)
        )
        for name, share in self.mutations.items():
            key = self.key(name)
            # Drawn on the host, so that the count is known without waiting for the device.
            count = int(share * size + int(key / "count") % 2**20 / 2**20)
            if count:
                members = (
                    int(key / "first") % size + torch.arange(count, device=children.device)
                ) % size
                rows = (
                    members * outputs + (key / "output").below(outputs, count)
                    if outputs > 1
                    else members
                )
                mutated = MUTATIONS[name](trees[rows], self.grammar, key)
                for array, new in zip(trees.arrays, mutated.arrays, strict=True):
                    array.index_copy_(0, rows, new)
