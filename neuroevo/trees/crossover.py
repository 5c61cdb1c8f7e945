"""Subtree crossover between the members of a forest."""

import torch
from torch import Tensor

from neuroevo.kernels.random import Key
from neuroevo.trees.exchange import NO_NODE, Pairing, any_node, exchange, node_where
from neuroevo.trees.forest import Forest
from neuroevo.trees.grammar import Grammar, random_forest

LEAF_BIAS = 0.5  # the share of leaf-biased crossovers that swap two leaves
FRESH_DEPTH = 3  # of the random donors in a diversity crossover


def crossover_nodes(
    forest: Forest, rows: Tensor, key: Key, at_leaves: Tensor | None = None
) -> Tensor:
    """Where to cut the trees `rows`: anywhere, or at a leaf for those marked in `at_leaves`."""
    nodes = any_node(forest, key / "node", rows)
    if at_leaves is None:
        return nodes
    leaves = node_where(forest.sizes.flatten(0, 1)[rows] == 1, key / "leaf")
    return torch.where(at_leaves, leaves, nodes)


def cross(
    forest: Forest,
    parents: Tensor,
    mates: Tensor,
    crossed: Tensor,
    kind: str,
    grammar: Grammar,
    key: Key,
) -> Forest:
    """A child for each of the members `parents`. `parents`, `mates` and `crossed` are [children].

    A child is a copy of its parent. Where `crossed` holds, one of its trees takes a subtree from
    the mate's tree for the same output. The `kind` one-point cuts anywhere, leaf-biased often swaps
    two leaves, and diversity takes half of its donors from random new trees.
    """
    outputs = forest.outputs
    slots = torch.arange(outputs, device=forest.device)
    rows = (parents[:, None] * outputs + slots).flatten()
    donor_rows = (mates[:, None] * outputs + slots).flatten()
    crossed_slots = (key / "output").below(outputs, len(parents), 1)
    chosen = (crossed[:, None] & (slots == crossed_slots)).flatten()

    donors = forest
    if kind == "diversity":
        fresh = random_forest(
            grammar, key / "fresh", len(forest), outputs, forest.capacity, FRESH_DEPTH, "ramped"
        )
        donors = Forest.concatenate([forest, fresh])
        halves = (key / "source").below(2, len(rows))  # of `donors`: 0 is the forest, 1 is fresh
        donor_rows = donor_rows + len(forest) * outputs * halves

    at_leaves = None
    if kind == "leaf-biased":
        at_leaves = (key / "bias").uniform(len(rows)) < LEAF_BIAS

    cuts = crossover_nodes(forest, rows, key / "recipient", at_leaves)
    nodes = torch.where(chosen, cuts, NO_NODE)
    donor_nodes = crossover_nodes(donors, donor_rows, key / "donor", at_leaves)
    return exchange(forest, nodes, donors, donor_nodes, Pairing(rows, donor_rows))
