"""Crossover and mutation of whole forests, in one launch. cuda/gp/variation.h has each operator.

A change that would outgrow the forest's capacity is not made.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuroevo.errors import UserError, unknown
from neuroevo.kernels import ops
from neuroevo.kernels.random import Key
from neuroevo.kernels.source import island_table
from neuroevo.kernels.transfer import upload
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import BY_NAME
from neuroevo.trees.grammar import Grammar, stacked

# In the order of cuda/gp/variation.h.
CROSSOVERS = ("one-point", "leaf-biased", "diversity")
MUTATIONS = (
    "subtree",
    "hoist",
    "insert",
    "term",
    "delete",
    "point",
    "multi-point",
    "constant",
    "multi-constant",
)


def mutation_shares(entries: Sequence[str]) -> dict[str, float]:
    """Reads entries such as subtree:0.2. A bare name has a share of 0.1."""
    shares = {}
    for entry in entries:
        name, _, text = entry.lower().replace("_", "-").partition(":")
        if name not in MUTATIONS:
            raise unknown("mutation", name, MUTATIONS)
        try:
            share = float(text or 0.1)
        except ValueError:
            share = None
        if share is None or not 0 <= share <= 1:
            raise UserError(
                f"the share in --mutations {entry} must be from 0 to 1, as in {name}:0.2"
            )
        shares[name] = share
    return shares


class Variation(NamedTuple):
    """How one island's trees change."""

    grammar: Grammar
    crossover: str = CROSSOVERS[0]
    # The share of the children in which each mutation changes one tree.
    mutations: Mapping[str, float] = MappingProxyType({})


class Breeding:
    """Breeds for several islands, whose children start at `firsts`."""

    def __init__(self, variations: Sequence[Variation], firsts: Sequence[int]) -> None:
        grammars = [variation.grammar for variation in variations]
        device = grammars[0].variables.device
        table = island_table(
            "gp/tree_breed.cu",
            first=firsts,
            function_count=[len(grammar.functions) for grammar in grammars],
            variable_count=[len(grammar.variables) for grammar in grammars],
            crossover=[CROSSOVERS.index(variation.crossover) for variation in variations],
            add=[BY_NAME["add"].kind if grammar.has_sums else 0 for grammar in grammars],
            multiply=[BY_NAME["mul"].kind if grammar.has_sums else 0 for grammar in grammars],
            constant_range=[grammar.constant_range for grammar in grammars],
            constant_sigma=[grammar.constant_sigma for grammar in grammars],
        )
        shares = [
            [variation.mutations.get(name, 0) for name in MUTATIONS] for variation in variations
        ]
        self.tables = (
            upload(table, device),
            *stacked(grammars),
            upload(np.array(shares, np.float32), device),
        )

    def children(
        self, pool: Sequence[Tensor], parentage: Sequence[Tensor], keys: Tensor, groups: Tensor
    ) -> ops.Trees:
        """Breeds from `parentage`: the parents, mates and parent_fitness of select_parents.cu."""
        return ops.tree_breed(*self.tables, keys, groups, list(pool), *parentage)


def offspring(
    forest: Forest, parents: Tensor, mates: Tensor, variation: Variation, key: Key
) -> Forest:
    """Breeds a child for each of `parents`. Where its mate is -1, it is only mutated.

    With a mate, one of its trees takes a subtree from the mate's tree for the same output.
    """
    keys = upload(np.array([int(key)], np.int64), forest.device)
    groups = torch.zeros_like(parents, dtype=torch.int32)
    no_elites = torch.zeros_like(parents, dtype=torch.float64)
    pool = [array.contiguous() for array in forest.arrays]
    parentage = (parents.contiguous(), mates.contiguous(), no_elites)
    return Forest(*Breeding([variation], [0]).children(pool, parentage, keys, groups))


def mutants(forest: Forest, variation: Variation, key: Key) -> Forest:
    """Breeds a child for each member, with no crossover."""
    members = torch.arange(len(forest), device=forest.device)
    return offspring(forest, members, torch.full_like(members, -1), variation, key)


def mutate_every_tree(forest: Forest, mutation: str, grammar: Grammar, key: Key) -> Forest:
    shape = forest.kinds.shape
    trees = Forest(*(array.reshape(-1, 1, forest.capacity) for array in forest.arrays))
    changed = mutants(trees, Variation(grammar, mutations={mutation: 1.0}), key)
    return Forest(*(array.view(shape) for array in changed.arrays))
