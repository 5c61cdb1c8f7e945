"""Formulas that are sums of weighted terms, and fitting one to data within a limit of nodes."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from neuroevo.trees.functions import BY_NAME, CONSTANT
from neuroevo.trees.simplify import simplify
from neuroevo.trees.tree import Tree, apply, constant, evaluate, subtree_sizes

TERM_NODES = 3  # what a term adds to its feature: a weight, a product and a sum
NEGLIGIBLE = 1e-4  # a term must explain this share of the target's variance

_ADD = BY_NAME["add"].kind
_SUB = BY_NAME["sub"].kind
_MUL = BY_NAME["mul"].kind


def total(terms: Sequence[Tree]) -> Tree:
    """Returns the sum of the terms, grouped from the left."""
    return functools.reduce(lambda left, right: apply("add", left, right), terms)


def terms_of(tree: Tree) -> list[Tree]:
    """Returns the terms that `total` would add up to this tree."""
    sizes = subtree_sizes(tree)
    start = next(position for position, node in enumerate(tree) if node.kind != _ADD)
    terms = []
    while start < len(tree):
        end = start + sizes[start]
        terms.append(tree[start:end])
        start = end
    return terms


def _weighted_terms(tree: Tree) -> Iterator[tuple[float, Tree]]:
    """Yields each term's weight and feature, from left to right. A constant's feature is empty."""
    sizes = subtree_sizes(tree)
    pending = [(0, 1.0)]  # where a subtree starts, and its sign in the whole
    while pending:
        start, sign = pending.pop()
        term = tree[start : start + sizes[start]]
        root = term[0]
        left = start + 1
        if root.kind in (_ADD, _SUB):
            right_sign = sign if root.kind == _ADD else -sign
            pending.append((left + sizes[left], right_sign))
            pending.append((left, sign))
        elif root.kind == _MUL and term[1].kind == CONSTANT:  # c * feature
            yield sign * term[1].value, term[2:]
        elif root.kind == _MUL and term[1 + sizes[left]].kind == CONSTANT:  # feature * c
            yield sign * term[-1].value, term[1:-1]
        elif root.kind == CONSTANT:
            yield sign * root.value, ()
        else:
            yield sign, term


def feature_weights(tree: Tree) -> dict[Tree, float]:
    """Returns the total weight of each feature of a sum. A constant's feature is empty."""
    weights: defaultdict[Tree, float] = defaultdict(float)
    for weight, feature in _weighted_terms(tree):
        weights[feature] += weight
    return weights


def merge_terms(tree: Tree) -> Tree:
    """Simplifies a tree, and adds up its like terms if that is shorter.

    This regroups arithmetic, so the result may round differently.
    """
    tree = simplify(tree)
    weights = feature_weights(tree)
    if max(map(abs, weights.values())) > 1e38:  # at the end of float32's range
        return tree

    terms = []
    for feature, weight in weights.items():
        rounded = constant(float(f"{weight:.6g}"))
        terms.append(apply("mul", rounded, feature) if feature else rounded)
    return min(tree, simplify(total(terms)), key=len)


def _select(columns: Tensor, costs: Tensor, y: Tensor, budget: int) -> list[int]:
    """Chooses among standardized columns [rows, features] by orthogonal least squares.

    It takes the column that explains the most per node of its cost, until none fits the budget.
    """
    gram = columns.T @ columns / len(y)
    products = columns.T @ (y - y.mean()) / len(y)
    chosen: list[int] = []
    while True:
        gains = products.square() / gram.diagonal()
        independent = gram.diagonal() > 1e-4
        usable = independent & (costs <= budget) & (gains > NEGLIGIBLE * y.var())
        if not usable.any():
            return chosen

        best = int((gains / costs).where(usable, 0).argmax())
        chosen.append(best)
        budget -= int(costs[best])

        # Project the chosen column out of all the columns.
        along = gram[best] / gram[best, best]
        gram = gram - along[:, None] * gram[best]
        products = products - along * products[best]


def _weights(design: Tensor, y: Tensor, sides: Tensor) -> Tensor:
    """Solves least squares, in which a row that is already past its bound has no error."""
    active = torch.ones_like(y, dtype=torch.bool)
    for _ in range(8):
        rows = design[active]
        ridge = 1e-6 * len(y) * torch.eye(design.shape[1], dtype=y.dtype)
        weights = torch.linalg.solve(rows.T @ rows + ridge, rows.T @ y[active])
        active = (design @ weights - y) * sides <= 0
        if active.all() or active.sum() < 2 * design.shape[1]:
            break
    return weights


def _as_float64(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.astype(np.float64))


def fit_sum(
    features: Sequence[Tree], x: np.ndarray, y: np.ndarray, sides: np.ndarray, nodes: int
) -> Tree:
    """Fits y by a weighted sum of some features and a constant, in at most `nodes` nodes.

    x is [rows, inputs], and y and `sides` are [rows]. A row's side is 1 where anything above y is
    right too, -1 where anything below is, and otherwise 0.
    """
    values = np.stack([np.broadcast_to(evaluate(tree, x), len(x)) for tree in features], 1)
    raw = _as_float64(values)
    bounds = _as_float64(y)
    side = _as_float64(sides)

    mean = raw.mean(0)
    spread = raw.std(0, correction=0)
    varies = spread > 1e-5 * mean.abs() + 1e-12
    columns = ((raw - mean) / spread).where(varies, 0)
    costs = torch.tensor([len(tree) + TERM_NODES for tree in features])

    # The second round chooses again, with the first fit as the target wherever it is past a bound.
    target = bounds
    for _ in range(2):
        chosen = _select(columns, costs, target, nodes - 1)
        design = torch.nn.functional.pad(columns[:, chosen], (0, 1), value=1)
        weights = _weights(design, bounds, side)
        fitted = design @ weights
        target = torch.where((fitted - bounds) * side > 0, fitted, bounds)

    slopes = weights[:-1] / spread[chosen]
    intercept = float(weights[-1] - slopes @ mean[chosen])
    terms = [
        apply("mul", constant(slope), features[index])
        for index, slope in zip(chosen, slopes.tolist(), strict=True)
    ]
    return total([*terms, constant(intercept)])
