"""Random trees, crossover and mutation. Each operator changes every tree of the forest that it is given.

Every structural operator is one or two calls of `exchange`. A child that would outgrow the forest's
capacity is a copy of its parent.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from neuroevo.errors import UserError, unknown
from neuroevo.kernels import ops
from neuroevo.kernels.random import Key
from neuroevo.settings.config import GPSettings
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import ARITIES, CONSTANT, VARIABLE, kernel_table, weighted_functions
from neuroevo.trees.simplify import ZERO
from neuroevo.trees.sums import allows_sums
from neuroevo.trees.tree import apply, variable

CONSTANT_SHARE = 0.3  # of new leaves
LEAF_SHARE = 0.3  # of the nodes that the grow method draws
MULTI_SHARE = 0.3  # of the nodes that a multi mutation changes
LEAF_BIAS = 0.5  # of leaf-biased crossovers that swap two leaves
FULL_SHARES = {"grow": 0.0, "ramped": 0.5, "full": 1.0}


class Grammar:
    """What new nodes are drawn from."""

    def __init__(
        self,
        variables: Sequence[int],
        functions: Sequence[str],
        constant_range: float = 2.0,
        constant_sigma: float = 0.3,
        device: torch.device | str = "cpu",
    ) -> None:
        weights = weighted_functions(functions)
        if not variables or min(variables) < 0:
            raise UserError("formulas need at least one input")
        self.has_sums = allows_sums(functions)
        self.constant_range, self.constant_sigma = constant_range, constant_sigma
        self.variables = torch.tensor(variables, dtype=torch.int32, device=device)
        self.functions = torch.tensor(
            [(f.kind, f.arity) for f in weights], dtype=torch.int32, device=device
        )
        self.arities = torch.tensor(ARITIES, device=device)
        # Cumulative weights: row 0 over all functions, row n over those of arity n.
        rows = [[w * (arity in (0, f.arity)) for f, w in weights.items()] for arity in range(4)]
        self.cumulative = torch.tensor(rows, dtype=torch.float32).cumsum(1).to(device)
        self.shares = self.cumulative[0] / self.cumulative[0, -1]

    def grow(
        self, key: Key, count: int, capacity: int, depths: tuple[int, int], full_share: float
    ) -> Forest:
        """Single-output members, with depth limits drawn evenly from `depths`."""
        arrays = ops.tree_grow(
            kernel_table(), self.functions, self.shares, self.variables, count, capacity, int(key), *depths,
            full_share, LEAF_SHARE, CONSTANT_SHARE, self.constant_range,
        )  # fmt: skip
        return Forest(*(array.unsqueeze(1) for array in arrays))


def grammar_for(names: Sequence[str], settings: GPSettings, device: torch.device) -> Grammar:
    """Over the named inputs, or those of them that the settings allow."""
    indices = {f"x{i}": i for i in range(len(names))} | {name: i for i, name in enumerate(names)}
    for name in settings.inputs:
        if name not in indices:
            raise unknown("input", name, names)
    allowed = sorted({indices[name] for name in settings.inputs or names})
    return Grammar(
        allowed, settings.functions, settings.constant_range, settings.constant_sigma, device
    )


def random_forest(
    grammar: Grammar, key: Key, members: int, outputs: int, capacity: int, depth: int, growth: str
) -> Forest:
    """Koza's grow and full methods, or ramped half-and-half over depths 1 to `depth`."""
    depths = (min(depth, 1) if growth == "ramped" else depth, depth)
    trees = grammar.grow(key, members * outputs, capacity, depths, FULL_SHARES[growth])
    return Forest(*(array.view(members, outputs, capacity) for array in trees.arrays))


def exchange(
    recipients: Forest,
    nodes: Tensor,
    donors: Forest,
    donor_nodes: Tensor,
    rows: tuple[Tensor, Tensor] | None = None,
) -> Forest:
    """Replaces each tree's subtree at `nodes` by its donor's at `donor_nodes`. A node of -1 changes nothing.

    Tree i pairs with donor i. With `rows`, child i is made of the trees rows[0][i] and rows[1][i] instead.
    """
    rows = rows or (_rows(recipients),) * 2
    picks = torch.stack([rows[0], nodes.long(), rows[1], donor_nodes.long()], 1)
    children = ops.tree_exchange(*recipients.arrays, *donors.arrays, picks)
    return Forest(*(array.view(-1, recipients.outputs, recipients.capacity) for array in children))


def _rows(forest: Forest) -> Tensor:
    return torch.arange(len(forest) * forest.outputs, device=forest.device)


def _sizes(forest: Forest, nodes: Tensor | int = 0, rows: Tensor | None = None) -> Tensor:
    return forest.sizes.flatten(0, 1)[_rows(forest) if rows is None else rows, nodes].long()


def _any_node(forest: Forest, key: Key, rows: Tensor | None = None) -> Tensor:
    lengths = _sizes(forest, 0, rows)
    return key.below(lengths, len(lengths))


def _node_where(mask: Tensor, key: Key) -> Tensor:
    """One of the marked nodes of each tree, or -1 where there is none."""
    counts = mask.view(-1, mask.shape[-1]).cumsum(1, dtype=torch.int16)
    chosen = key.below(counts[:, -1], len(counts)).to(torch.int16)
    return torch.where(
        counts[:, -1] > 0, torch.searchsorted(counts, chosen[:, None], right=True)[:, 0], -1
    )


def crossover_nodes(
    forest: Forest, rows: Tensor, key: Key, at_leaves: Tensor | None = None
) -> Tensor:
    """Where to cut the trees `rows`: anywhere, or at a leaf for those marked in `at_leaves`."""
    nodes = _any_node(forest, key / "node", rows)
    if at_leaves is None:
        return nodes
    return torch.where(
        at_leaves, _node_where(forest.sizes.flatten(0, 1)[rows] == 1, key / "leaf"), nodes
    )


def cross(
    forest: Forest,
    parents: Tensor,
    mates: Tensor,
    crossed: Tensor,
    kind: str,
    grammar: Grammar,
    key: Key,
) -> Forest:
    """Copies of the members `parents`. Where `crossed`, one tree takes a subtree from the mate's same output.

    leaf-biased often swaps two leaves. diversity takes half of its donors from random new trees.
    """
    count, outputs = len(parents), forest.outputs
    slots = torch.arange(outputs, device=forest.device)
    rows, donor_rows = (
        (members[:, None] * outputs + slots).flatten() for members in (parents, mates)
    )
    chosen = (crossed[:, None] & (slots == (key / "output").below(outputs, count, 1))).flatten()
    donors = forest
    if kind == "diversity":
        fresh = random_forest(
            grammar, key / "fresh", len(forest), outputs, forest.capacity, 3, "ramped"
        )
        donors = Forest.concatenate([forest, fresh])
        donor_rows = donor_rows + len(forest) * outputs * (key / "source").below(2, len(rows))
    at_leaves = (key / "bias").uniform(len(rows)) < LEAF_BIAS if kind == "leaf-biased" else None
    nodes = torch.where(chosen, crossover_nodes(forest, rows, key / "recipient", at_leaves), -1)
    donor_nodes = crossover_nodes(donors, donor_rows, key / "donor", at_leaves)
    return exchange(forest, nodes, donors, donor_nodes, (rows, donor_rows))


def mutate_subtree(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Replaces a subtree by a random one."""
    nodes = _any_node(forest, key / "node")
    fresh = grammar.grow(key / "fresh", len(nodes), min(forest.capacity, 15), (0, 3), 0.0)
    return exchange(forest, nodes, fresh, torch.zeros_like(nodes))


def mutate_hoist(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Replaces a subtree by one of its own subtrees."""
    nodes = _node_where(forest.sizes > 1, key / "node")
    return exchange(
        forest,
        nodes,
        forest,
        nodes + 1 + (key / "part").below(_sizes(forest, nodes) - 1, len(nodes)),
    )


def mutate_insert(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Makes a subtree the operand of a new function, whose other operands are new leaves."""
    nodes = _any_node(forest, key / "node")
    wrappers = grammar.grow(key / "fresh", len(nodes), forest.capacity, (1, 1), 1.0)
    added = _sizes(wrappers) - 1
    wrapped = exchange(wrappers, 1 + (key / "operand").below(added, len(nodes)), forest, nodes)
    fits = (added > 0) & (_sizes(forest) + added <= forest.capacity)
    return exchange(forest, torch.where(fits, nodes, -1), wrapped, torch.zeros_like(nodes))


def mutate_term(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Turns a tree a into a + c * x. Inputs differ in scale, so c ranges over three powers of ten."""
    roots = torch.zeros_like(_rows(forest))
    if forest.capacity < 5 or not grammar.has_sums:
        return forest
    size, sign = (key / "weight").uniform(2, len(roots))
    weights = round_constants(grammar.constant_range * 10 ** (3 * size - 2.2) * (sign - 0.5).sign())
    sums = Forest.from_trees(
        [[apply("add", ZERO, apply("mul", ZERO, variable(0)))]], forest.capacity
    )
    sums = sums.to(forest.device)[roots]
    sums.values[:, 0, 3] = weights
    sums.values[:, 0, 4] = grammar.variables[
        (key / "input").below(len(grammar.variables), len(roots))
    ]
    fits = _sizes(forest) + 4 <= forest.capacity
    return exchange(
        forest, torch.where(fits, roots, -1), exchange(sums, roots + 1, forest, roots), roots
    )


def mutate_delete(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Replaces a function by one of its operands."""
    nodes = _node_where(forest.sizes > 1, key / "node")
    arities = grammar.arities[forest.kinds.flatten(0, 1)[_rows(forest), nodes].long()]
    skipped, operands = (key / "operand").below(arities, len(nodes)), nodes + 1
    for step in range(max(ARITIES) - 1):
        operands = operands + torch.where(skipped > step, _sizes(forest, operands), 0)
    return exchange(forest, nodes, forest, operands)


def _with_nodes(forest: Forest, places: Tensor, kinds: Tensor | None, values: Tensor) -> Forest:
    """A copy with the nodes at flat `places` rewritten."""
    new_kinds = forest.kinds if kinds is None else forest.kinds.put(places, kinds.to(torch.uint8))
    return Forest(new_kinds, forest.values.put(places, values), forest.sizes)


def _one_place(forest: Forest, nodes: Tensor) -> Tensor:
    return _rows(forest) * forest.capacity + nodes.clamp(min=0)


def _many_places(mask: Tensor, key: Key) -> Tensor:
    places = mask.flatten().nonzero()[:, 0]
    return places[key.uniform(len(places)) < MULTI_SHARE]


def _redraw(forest: Forest, places: Tensor, grammar: Grammar, key: Key) -> Forest:
    """Draws the nodes anew, each with the arity that it has."""
    kinds = forest.kinds.take(places).long()
    arities = grammar.arities[kinds]
    cumulative = grammar.cumulative[arities]
    draws = (key / "function").uniform(len(places), 1) * cumulative[:, -1:]
    functions = grammar.functions[torch.searchsorted(cumulative, draws)[:, 0], 0]
    leaves = grammar.grow(key / "leaf", len(places), 1, (0, 0), 0.0)
    kinds = torch.where(cumulative[:, -1] > 0, functions, kinds)  # the grammar may lack this arity
    kinds = torch.where(arities == 0, leaves.kinds.flatten(), kinds)
    return _with_nodes(
        forest, places, kinds, torch.where(arities == 0, leaves.values.flatten(), 0.0)
    )


def round_constants(values: Tensor, digits: int = 4) -> Tensor:
    """To a few significant digits, so that formulas print short and still read back exactly."""
    wide = values.double().clamp(-1e30, 1e30)
    scale = 10.0 ** (digits - 1 - wide.abs().clamp(min=1e-30).log10().floor())
    return ((wide * scale).round() / scale).float()


def _perturb(forest: Forest, places: Tensor, grammar: Grammar, key: Key) -> Forest:
    values = forest.values.take(places)
    steps = grammar.constant_sigma * (values.abs() + 0.05 * grammar.constant_range)
    moved = round_constants(values + steps * (key / "step").normal(len(places)))
    return _with_nodes(
        forest, places, None, torch.where(forest.kinds.take(places) == CONSTANT, moved, values)
    )


def mutate_point(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Redraws one node."""
    return _redraw(forest, _one_place(forest, _any_node(forest, key / "node")), grammar, key)


def mutate_multi_point(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Redraws some of the nodes."""
    return _redraw(forest, _many_places(forest.sizes > 0, key / "nodes"), grammar, key)


def mutate_constant(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Adds noise to one constant."""
    return _perturb(
        forest,
        _one_place(forest, _node_where(forest.kinds == CONSTANT, key / "node")),
        grammar,
        key,
    )


def mutate_multi_constant(forest: Forest, grammar: Grammar, key: Key) -> Forest:
    """Adds noise to some of the constants."""
    return _perturb(forest, _many_places(forest.kinds == CONSTANT, key / "nodes"), grammar, key)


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
        name, _, share = entry.lower().replace("_", "-").partition(":")
        if name not in MUTATIONS:
            raise unknown("mutation", name, MUTATIONS)
        try:
            shares[name] = float(share or 0.1)
        except ValueError:
            shares[name] = -1.0
        if not 0 <= shares[name] <= 1:
            raise UserError(
                f"the share in --mutations {entry} must be from 0 to 1, as in {name}:0.2"
            )
    return shares


def used_variables(forest: Forest) -> set[int]:
    return set(forest.values[forest.kinds == VARIABLE].unique().long().tolist())
