"""The mutations. Each one changes every tree of the forest that it is given.

A child that would outgrow the forest's capacity is a copy of its parent. A node's *place* is its
index in the forest's flattened arrays.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from neuroevo.errors import UserError, unknown
from neuroevo.kernels.random import Key
from neuroevo.trees.exchange import NO_NODE, all_rows, any_node, exchange, node_where, sizes_at
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import ARITIES, CONSTANT
from neuroevo.trees.grammar import Grammar
from neuroevo.trees.simplify import ZERO
from neuroevo.trees.tree import apply, variable

MULTI_SHARE = 0.3  # of the nodes that a multi mutation changes

# The pattern a + c * x of `mutate_term`, and the nodes at which a, c and x are filled in.
_SUM = apply("add", ZERO, apply("mul", ZERO, variable(0)))
_SUM_TREE = 1
_SUM_WEIGHT = 3
_SUM_VARIABLE = 4


def round_constants(values: Tensor, digits: int = 4) -> Tensor:
    """Rounds to a few significant digits, so that formulas print short and read back exactly."""
    wide = values.double().clamp(-1e30, 1e30)
    exponents = wide.abs().clamp(min=1e-30).log10().floor()
    scale = 10.0 ** (digits - 1 - exponents)
    return ((wide * scale).round() / scale).float()


def mutate_subtree(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Replaces a subtree by a random one."""
    nodes = any_node(forest, key / "node")
    capacity = min(forest.capacity, 15)
    fresh = grammar.grow(key / "fresh", len(nodes), capacity, depths=(0, 3), full_share=0.0)
    return exchange(forest, nodes, fresh, torch.zeros_like(nodes))


def mutate_hoist(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Replaces a subtree by one of its own subtrees."""
    nodes = node_where(forest.sizes > 1, key / "node")
    descendants = sizes_at(forest, nodes) - 1
    hoisted = nodes + 1 + (key / "part").below(descendants, len(nodes))
    return exchange(forest, nodes, forest, hoisted)


def mutate_insert(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Makes a subtree the operand of a new function, whose other operands are new leaves."""
    nodes = any_node(forest, key / "node")
    count = len(nodes)
    wrappers = grammar.grow(key / "fresh", count, forest.capacity, depths=(1, 1), full_share=1.0)
    added = sizes_at(wrappers) - 1  # the subtree takes the place of one leaf
    operands = 1 + (key / "operand").below(added, count)
    wrapped = exchange(wrappers, operands, forest, nodes)
    fits = (added > 0) & (sizes_at(forest) + added <= forest.capacity)
    return exchange(forest, torch.where(fits, nodes, NO_NODE), wrapped, torch.zeros_like(nodes))


def mutate_term(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Turns a tree a into a + c * x. Inputs differ in scale, so c spans three powers of ten."""
    if forest.capacity < len(_SUM) or not grammar.has_sums:
        return forest

    roots = torch.zeros_like(all_rows(forest))
    size, sign = (key / "weight").uniform(2, len(roots))
    weights = round_constants(grammar.constant_range * 10 ** (3 * size - 2.2) * (sign - 0.5).sign())
    inputs = (key / "input").below(len(grammar.variables), len(roots))

    pattern = Forest.from_trees([[_SUM]], forest.capacity).to(forest.device)
    sums = pattern[roots]  # a copy for each tree
    sums.values[:, 0, _SUM_WEIGHT] = weights
    sums.values[:, 0, _SUM_VARIABLE] = grammar.variables[inputs]
    extended = exchange(sums, roots + _SUM_TREE, forest, roots)

    added = len(_SUM) - 1
    fits = sizes_at(forest) + added <= forest.capacity
    return exchange(forest, torch.where(fits, roots, NO_NODE), extended, roots)


def mutate_delete(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Replaces a function by one of its operands."""
    nodes = node_where(forest.sizes > 1, key / "node")
    kinds = forest.kinds.flatten(0, 1)[all_rows(forest), nodes].long()
    skipped = (key / "operand").below(grammar.arities[kinds], len(nodes))
    operands = nodes + 1  # the first operand; each next one starts where the last one ends
    for step in range(max(ARITIES) - 1):
        operands = operands + torch.where(skipped > step, sizes_at(forest, operands), 0)
    return exchange(forest, nodes, forest, operands)


def _one_place(forest: Forest, nodes: Tensor) -> Tensor:
    """The place of each tree's node, or of its root where the node is NO_NODE."""
    return all_rows(forest) * forest.capacity + nodes.clamp(min=0)


def _many_places(mask: Tensor, key: Key) -> Tensor:
    """The places of a random MULTI_SHARE of the marked nodes."""
    places = mask.flatten().nonzero()[:, 0]
    return places[key.uniform(len(places)) < MULTI_SHARE]


def _redraw(forest: Forest, places: Tensor, grammar: Grammar, key: Key) -> Forest:
    """A copy with the nodes at `places` drawn anew, each with the arity that it has."""
    kinds = forest.kinds.take(places).long()
    arities = grammar.arities[kinds]

    cumulative = grammar.cumulative[arities]
    draws = (key / "function").uniform(len(places), 1) * cumulative[:, -1:]
    functions = grammar.functions[torch.searchsorted(cumulative, draws)[:, 0], 0]
    grammar_has_arity = cumulative[:, -1] > 0
    kinds = torch.where(grammar_has_arity, functions, kinds)

    leaves = grammar.grow(key / "leaf", len(places), capacity=1, depths=(0, 0), full_share=0.0)
    is_leaf = arities == 0
    kinds = torch.where(is_leaf, leaves.kinds.flatten(), kinds)
    values = torch.where(is_leaf, leaves.values.flatten(), 0.0)
    return Forest(
        forest.kinds.put(places, kinds.to(torch.uint8)),
        forest.values.put(places, values),
        forest.sizes,
    )


def _perturb(forest: Forest, places: Tensor, grammar: Grammar, key: Key) -> Forest:
    """A copy with noise added to those nodes at `places` that are constants."""
    values = forest.values.take(places)
    steps = grammar.constant_sigma * (values.abs() + 0.05 * grammar.constant_range)
    moved = round_constants(values + steps * (key / "step").normal(len(places)))
    values = torch.where(forest.kinds.take(places) == CONSTANT, moved, values)
    return Forest(forest.kinds, forest.values.put(places, values), forest.sizes)


def mutate_point(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Redraws one node."""
    nodes = any_node(forest, key / "node")
    return _redraw(forest, _one_place(forest, nodes), grammar, key)


def mutate_multi_point(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Redraws some of the nodes."""
    places = _many_places(forest.sizes > 0, key / "nodes")
    return _redraw(forest, places, grammar, key)


def mutate_constant(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Adds noise to one constant."""
    nodes = node_where(forest.kinds == CONSTANT, key / "node")
    return _perturb(forest, _one_place(forest, nodes), grammar, key)


def mutate_multi_constant(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Adds noise to some of the constants."""
    places = _many_places(forest.kinds == CONSTANT, key / "nodes")
    return _perturb(forest, places, grammar, key)


Mutation = Callable[[Forest, Grammar, Key], Forest]
MUTATIONS: dict[str, Mutation] = {
    "subtree": mutate_subtree,
    "hoist": mutate_hoist,
    "insert": mutate_insert,
    "term": mutate_term,
    "delete": mutate_delete,
    "point": mutate_point,
    "multi-point": mutate_multi_point,
    "constant": mutate_constant,
    "multi-constant": mutate_multi_constant,
}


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
