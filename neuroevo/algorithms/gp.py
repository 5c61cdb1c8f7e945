"""Tree genetic programming (Koza, 1992): elites, selection, subtree crossover and mutation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from neuroevo.algorithms.population import Arrays, PopulationAlgorithm
from neuroevo.algorithms.ranking import best_first
from neuroevo.config import GPSettings
from neuroevo.errors import UserError, unknown
from neuroevo.kernels.random import Key
from neuroevo.trees.forest import Forest
from neuroevo.trees.text import variable_names
from neuroevo.trees.tree import Tree
from neuroevo.trees.variation import MUTATIONS, Grammar, cross, mutation_shares, random_forest, used_variables


class GeneticProgramming(PopulationAlgorithm[Forest, GPSettings]):
    """Evolves one tree an output over `variables`, a count or their names. `start` seeds half of the members."""

    Settings = GPSettings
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
        self.names = variable_names(None, variables) if isinstance(variables, int) else tuple(variables)
        allowed = self._allowed_variables()
        self.grammar = Grammar(
            allowed, chosen.functions, chosen.constant_range, chosen.constant_sigma, self.seed.device
        )
        self.mutations = mutation_shares(chosen.mutations)
        forest = random_forest(
            self.grammar, self.key("first"), chosen.population, outputs, chosen.max_nodes, chosen.depth, chosen.growth
        )
        if start:
            given = Forest.from_trees(start, chosen.max_nodes).to(self.seed.device)[: chosen.population]
            if forbidden := used_variables(given) - set(allowed):
                raise UserError(f"the starting formulas read x{min(forbidden)}, which is not among the inputs")
            copies = given[torch.arange(len(given), max(len(given), chosen.population // 2)) % len(given)]
            self._mutate(copies)
            forest = Forest.concatenate([given, copies, forest[len(given) + len(copies) :]])
        self._populate(forest.arrays)

    def _allowed_variables(self) -> list[int]:
        indices = {f"x{i}": i for i in range(len(self.names))} | {name: i for i, name in enumerate(self.names)}
        for name in self.settings.inputs:
            if name not in indices:
                raise unknown("input", name, self.names)
        return sorted({indices[name] for name in self.settings.inputs or self.names})

    def genomes(self, arrays: Arrays) -> Forest:
        return Forest(*arrays)

    def _restore(self, state: dict[str, Tensor]) -> None:
        super()._restore(state)
        for kinds, values, sizes in (self.members, self.best, self.elders):
            Forest.from_arrays(kinds, values, sizes, len(self.names))

    def _merit(self, population: Forest, fitness: Tensor) -> tuple[Tensor, Tensor]:
        nodes = population.nodes
        fitness = fitness - self.settings.size_penalty * nodes
        # Among equals the smaller is the elite. Parents ignore size, or a plateau would shrink every tree to a leaf.
        smallest_first = nodes.argsort(stable=True)
        return fitness, smallest_first[best_first(fitness[smallest_first])]

    def _breed(self, pool: Arrays, parents: Tensor, mates: Tensor, crossed: Tensor) -> Arrays:
        children = cross(
            Forest(*pool), parents, mates, crossed, self.settings.crossover, self.grammar, self.key("cross")
        )
        self._mutate(children)
        return children.arrays

    def _mutate(self, children: Forest) -> None:
        """In place. Each mutation takes a run of members from a random start, and one tree of each."""
        size, outputs = len(children), children.outputs
        trees = Forest(*(array.view(size * outputs, 1, children.capacity) for array in children.arrays))
        for name, share in self.mutations.items():
            key = self.key(name)
            # Drawn on the host, so that the count is known without waiting for the device.
            count = int(share * size + int(key / "count") % 2**20 / 2**20)
            if count:
                members = (int(key / "first") % size + torch.arange(count, device=children.device)) % size
                rows = members * outputs + (key / "output").below(outputs, count) if outputs > 1 else members
                mutated = MUTATIONS[name](trees[rows], self.grammar, key)
                for array, new in zip(trees.arrays, mutated.arrays, strict=True):
                    array.index_copy_(0, rows, new)
