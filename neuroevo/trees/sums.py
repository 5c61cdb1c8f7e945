"""Formulas that are sums of weighted terms, and fitting one to data within a limit of nodes."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from neuroevo.trees.functions import BY_NAME, CONSTANT, weighted_functions
from neuroevo.trees.simplify import simplify
from neuroevo.trees.tree import Tree, apply, constant, evaluate, to_arrays

TERM_NODES = 3  # what a term adds to its feature: a weight, a product and a sum
NEGLIGIBLE = 1e-4  # a term must explain this share of the target's variance
_ADD, _SUB, _MUL = (BY_NAME[name].kind for name in ("add", "sub", "mul"))


def allows_sums(functions: Sequence[str]) -> bool:
    return {"add", "mul"} <= {function.name for function in weighted_functions(functions)}


def total(terms: Sequence[Tree]) -> Tree:
    return functools.reduce(lambda left, right: apply("add", left, right), terms)


def terms_of(tree: Tree) -> list[Tree]:
    """The inverse of `total`."""
    start = next(position for position, node in enumerate(tree) if node.kind != _ADD)
    sizes, terms = to_arrays([tree], len(tree))[2][0].tolist(), []
    while start < len(tree):
        terms.append(tree[start : start + sizes[start]])
        start += sizes[start]
    return terms


def _weighted_terms(tree: Tree) -> Iterator[tuple[float, Tree]]:
    """A sum's terms, each as its weight and its feature. A constant's feature is empty."""
    sizes, pending = to_arrays([tree], len(tree))[2][0].tolist(), [(0, 1.0)]
    while pending:
        start, sign = pending.pop()
        term = tree[start : start + sizes[start]]
        if term[0].kind in (_ADD, _SUB):
            pending += [
                (start + 1 + sizes[start + 1], sign if term[0].kind == _ADD else -sign),
                (start + 1, sign),
            ]
        elif term[0].kind == _MUL and term[1].kind == CONSTANT:
            yield sign * term[1].value, term[2:]
        elif (
            term[0].kind == _MUL and sizes[start + 1] == len(term) - 2 and term[-1].kind == CONSTANT
        ):
            yield sign * term[-1].value, term[1:-1]
        else:
            yield (sign * term[0].value, ()) if term[0].kind == CONSTANT else (sign, term)


def merge_terms(tree: Tree) -> Tree:
    """Simplified, and with like terms added up if that is shorter. This regroups, so rounding may differ."""
    tree, weights = simplify(tree), defaultdict[Tree, float](float)
    for weight, feature in _weighted_terms(tree):
        weights[feature] += weight
    if max(map(abs, weights.values())) > 1e38:
        return tree
    short = {feature: constant(float(f"{weight:.6g}")) for feature, weight in weights.items()}
    merged = total(
        [apply("mul", weight, feature) if feature else weight for feature, weight in short.items()]
    )
    return min(tree, simplify(merged), key=len)


def _select(columns: Tensor, costs: Tensor, y: Tensor, budget: int) -> list[int]:
    """Orthogonal least squares: takes the column that explains the most for its nodes, while any fits."""
    gram, products = columns.T @ columns / len(y), columns.T @ (y - y.mean()) / len(y)
    chosen: list[int] = []
    while True:
        gains = products.square() / gram.diagonal()
        usable = (gram.diagonal() > 1e-4) & (costs <= budget) & (gains > NEGLIGIBLE * y.var())
        if not usable.any():
            return chosen
        best = int((gains / costs).where(usable, 0).argmax())
        chosen.append(best)
        budget, along = budget - int(costs[best]), gram[best] / gram[best, best]
        gram, products = gram - along[:, None] * gram[best], products - along * products[best]


def _weights(design: Tensor, y: Tensor, sides: Tensor) -> Tensor:
    """Least squares in which a row that is already past its bound has no error."""
    active = torch.ones_like(y, dtype=torch.bool)
    for _ in range(8):
        rows = design[active]
        ridge = 1e-6 * len(y) * torch.eye(design.shape[1], dtype=y.dtype)
        weights = torch.linalg.solve(rows.T @ rows + ridge, rows.T @ y[active])
        active = (design @ weights - y) * sides <= 0
        if active.all() or active.sum() < 2 * design.shape[1]:
            break
    return weights


def fit_sum(
    features: Sequence[Tree], x: np.ndarray, y: np.ndarray, sides: np.ndarray, nodes: int
) -> Tree:
    """Weighted features plus a constant, in at most `nodes` nodes.

    `sides` is 1 for a row where anything above y is right too, -1 for anything below, and otherwise 0.
    """
    values = np.stack([np.broadcast_to(evaluate(tree, x), len(x)) for tree in features], 1)
    raw, bounds, side = (torch.from_numpy(array.astype(np.float64)) for array in (values, y, sides))
    mean, spread = raw.mean(0), raw.std(0, correction=0)
    columns = ((raw - mean) / spread).where(spread > 1e-5 * mean.abs() + 1e-12, 0)
    costs, target = torch.tensor([len(tree) + TERM_NODES for tree in features]), bounds
    for _ in range(2):
        chosen = _select(columns, costs, target, nodes - 1)
        design = torch.nn.functional.pad(columns[:, chosen], (0, 1), value=1)
        weights = _weights(design, bounds, side)
        target = torch.where((design @ weights - bounds) * side > 0, design @ weights, bounds)
    slopes = weights[:-1] / spread[chosen]
    terms = [
        apply("mul", constant(slope), features[k])
        for k, slope in zip(chosen, slopes.tolist(), strict=True)
    ]
    return total([*terms, constant(float(weights[-1] - slopes @ mean[chosen]))])
