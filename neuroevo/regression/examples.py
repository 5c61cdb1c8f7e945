"""Weighted rows of data, and the views of their columns that a search works on."""

from typing import NamedTuple, Self

import numpy as np

from neuroevo.trees.functions import VARIABLE, Function
from neuroevo.trees.simplify import simplify
from neuroevo.trees.tree import Node, Tree, apply, constant, evaluate, fold

ORDINARY_SIZES = (0.1, 30)  # of a column that needs no other unit


def column_of(tree: Tree, x: np.ndarray) -> np.ndarray:
    """The tree's values [rows] for x [rows, features], made finite."""
    values = np.broadcast_to(evaluate(tree, x), len(x))
    return np.nan_to_num(values, posinf=1e38, neginf=-1e38)


class Examples(NamedTuple):
    x: np.ndarray  # float64 [rows, features]
    y: np.ndarray  # [rows]
    weights: np.ndarray  # [rows]; above 0, and summing to 1

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Self:
        """Equal rows are merged, so a weight of 2 means just what a repeated row does."""
        counted = weights > 0
        rows, places = np.unique(np.column_stack([x, y])[counted], axis=0, return_inverse=True)
        totals = np.bincount(places.ravel(), weights[counted])
        return cls(rows[:, :-1], rows[:, -1], totals / totals.sum())

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.weights @ values

    def variance(self, values: np.ndarray) -> np.ndarray:
        return self.mean((values - self.mean(values)) ** 2)

    @property
    def effective_rows(self) -> float:
        """Kish's count: this many equal rows would say as much."""
        return 1 / float(self.weights @ self.weights)

    def error(self, tree: Tree) -> float:
        """The mean squared error."""
        with np.errstate(over="ignore"):
            return float(self.mean((column_of(tree, self.x) - self.y) ** 2))

    def resampled(self, rows: int, generator: np.random.Generator) -> Self:
        """At most this many rows of equal weight. Each comes as often as its weight says."""
        if len(self.y) <= rows and self.weights.min() == self.weights.max():
            return self
        order = generator.permutation(len(self.y))
        marks = (np.arange(rows) + 0.5) / rows
        chosen = order[np.searchsorted(self.weights[order].cumsum(), marks)]
        return type(self)(self.x[chosen], self.y[chosen], np.full(rows, 1 / rows))

    def sample(self, rows: int, generator: np.random.Generator) -> Self:
        return self if len(self.y) <= rows else self.resampled(rows, generator)


def unit_of(sizes: np.ndarray) -> np.ndarray:
    """The nearest power of ten to each size that is not ordinary, and 1 for the others."""
    low, high = ORDINARY_SIZES
    is_ordinary = (sizes == 0) | ((low <= sizes) & (sizes <= high))
    return 10.0 ** np.log10(np.where(is_ordinary, 1, sizes)).round()


class View(NamedTuple):
    """A search sees each column as (x - center) * factor. Both are float32 [features]."""

    center: np.ndarray
    factor: np.ndarray

    @classmethod
    def in_plain_units(cls, examples: Examples) -> Self:
        """Zero stays where it is, so a law keeps its shape."""
        sizes = np.sqrt(examples.mean(examples.x**2))
        return cls(np.zeros(len(sizes), np.float32), (1 / unit_of(sizes)).astype(np.float32))

    @classmethod
    def standardized(cls, examples: Examples) -> Self:
        """Only the columns that are far from a mean of 0 or a deviation of 1 change."""
        mean = examples.mean(examples.x)
        deviation = np.sqrt(examples.variance(examples.x))
        varies = deviation > 1e-7 * abs(mean) + 1e-37
        deviation = np.where(varies, deviation, 1.0)
        is_far = (deviation < 0.2) | (deviation > 5) | (abs(mean) > 2.5 * deviation)
        center = np.where(is_far, mean, 0.0).astype(np.float32)
        return cls(center, np.where(is_far, 1 / deviation, 1.0).astype(np.float32))

    def of(self, examples: Examples) -> Examples:
        return examples._replace(x=(examples.x - self.center) * self.factor)

    def on_raw_columns(self, tree: Tree) -> Tree:
        """A tree over this view's columns, rewritten to make them itself."""

        def leaf(node: Node) -> Tree:
            if node.kind != VARIABLE:
                return (node,)
            column = int(node.value)
            centered = apply("sub", (node,), constant(self.center[column]))
            return apply("mul", constant(self.factor[column]), centered)

        def branch(function: Function, operands: list[Tree]) -> Tree:
            return apply(function.name, *operands)

        return simplify(fold(tree, leaf, branch))
