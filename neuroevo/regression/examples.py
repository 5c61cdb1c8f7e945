"""Weighted rows of data, and the views of their columns that a search works on.

Formulas have float64 constants here, since data such as Unix times need more than 7 digits.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from neuroevo.trees.functions import VARIABLE, Function
from neuroevo.trees.simplify import simplify
from neuroevo.trees.tree import Node, Tree, apply, constant, evaluate, fold

ORDINARY_SIZES = (0.1, 30)  # of a column that needs no other unit
LARGE_OFFSET = 100  # deviations between the mean and zero; beyond this the offset hides the signal
MOST_ROWS = 2**14  # that any repeated step reads; only the final choice needs them all


def column_of(tree: Tree, x: np.ndarray) -> np.ndarray:
    """Returns the tree's values [rows] for x [rows, features], made finite."""
    values = np.empty(len(x))
    for start in range(0, len(x), MOST_ROWS):  # in blocks that stay in the cache
        values[start : start + MOST_ROWS] = evaluate(tree, x[start : start + MOST_ROWS])
    if np.isfinite(values).all():
        return values
    return np.nan_to_num(values, posinf=1e38, neginf=-1e38)


class Examples(NamedTuple):
    x: np.ndarray  # float64 [rows, features]
    y: np.ndarray  # [rows]
    weights: np.ndarray  # [rows]; above 0, and summing to 1

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Self:
        """Merges equal rows, so a weight of 2 means just what a repeated row does.

        A large table is left as it is: merging sorts it, and it is only sampled from.
        """
        counted = weights > 0
        if not counted.all():
            x = x[counted]
            y = y[counted]
            weights = weights[counted]
        if len(y) > MOST_ROWS:
            return cls(x, y, weights / weights.sum())
        rows, places = np.unique(np.column_stack([x, y]), axis=0, return_inverse=True)
        totals = np.bincount(places.ravel(), weights)
        return cls(rows[:, :-1], rows[:, -1], totals / totals.sum())

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Averages distances from the first row, so that a large offset loses no digits."""
        return values[0] + self.weights @ (values - values[0])

    def variance(self, values: np.ndarray) -> np.ndarray:
        return self.mean((values - self.mean(values)) ** 2)

    @property
    def effective_rows(self) -> float:
        """The number of equal rows that would say as much: Kish's count."""
        return 1 / float(self.weights @ self.weights)

    def error(self, tree: Tree) -> float:
        """Returns the mean squared error."""
        with np.errstate(over="ignore"):
            return float(self.weights @ (column_of(tree, self.x) - self.y) ** 2)

    def resampled(self, rows: int, generator: np.random.Generator) -> Self:
        """Draws at most this many rows of equal weight. Each comes as often as its weight says."""
        if len(self.y) <= rows and self.weights.min() == self.weights.max():
            return self
        order = generator.permutation(len(self.y))
        marks = (np.arange(rows) + 0.5) / rows
        chosen = order[np.searchsorted(self.weights[order].cumsum(), marks)]
        return type(self)(self.x[chosen], self.y[chosen], np.full(rows, 1 / rows))

    def sample(self, rows: int, generator: np.random.Generator) -> Self:
        return self if len(self.y) <= rows else self.resampled(rows, generator)


def unit_of(sizes: np.ndarray) -> np.ndarray:
    """Returns the nearest power of ten to each size that is not ordinary, and 1 for the others."""
    low, high = ORDINARY_SIZES
    is_ordinary = (sizes == 0) | ((low <= sizes) & (sizes <= high))
    return 10.0 ** np.log10(np.where(is_ordinary, 1, sizes)).round()


@np.vectorize
def _round_center(mean: float, deviation: float) -> float:
    """Rounds the mean to the place of the deviation's first digit. A deviation of 0 keeps all."""
    return round(float(mean), -math.floor(math.log10(deviation))) if deviation else mean


def _round_factor(factors: np.ndarray) -> np.ndarray:
    """Rounds to 1, 2 or 5 times a power of ten. Dividing by these adds few digits."""
    thirds = np.rint(3 * np.log10(factors)).astype(int)
    return np.array([float(f"{(1, 2, 5)[third % 3]}e{third // 3}") for third in thirds])


def large_offset(values: np.ndarray, examples: Examples) -> np.ndarray:
    """Returns a round number near each column's mean if its offset is large, or else 0."""
    mean = examples.mean(values)
    deviation = np.sqrt(examples.variance(values))
    return np.where(abs(mean) > LARGE_OFFSET * deviation, _round_center(mean, deviation), 0.0)


class View(NamedTuple):
    """A search sees each column as (x - center) * factor.

    Both are round numbers [features], so a law's short constants are short in every view.
    """

    center: np.ndarray
    factor: np.ndarray

    @classmethod
    def _around(cls, center: np.ndarray, examples: Examples) -> Self:
        sizes = np.sqrt(examples.mean((examples.x - center) ** 2))
        return cls(center, _round_factor(1 / unit_of(sizes)))

    @classmethod
    def in_plain_units(cls, examples: Examples) -> Self:
        """Scales the columns and leaves zero where it is, so a law keeps its shape."""
        return cls._around(np.zeros(examples.x.shape[1]), examples)

    @classmethod
    def without_large_offsets(cls, examples: Examples) -> Self:
        """Scales as `in_plain_units` does, but centers a column such as Unix times."""
        varies = np.ptp(examples.x, axis=0) > 0
        return cls._around(np.where(varies, large_offset(examples.x, examples), 0.0), examples)

    @classmethod
    def standardized(cls, examples: Examples) -> Self:
        """Standardizes the columns that are far from a mean of 0 or a deviation of 1."""
        mean = examples.mean(examples.x)
        deviation = np.sqrt(examples.variance(examples.x))
        deviation = np.where(deviation > 0, deviation, 1.0)
        is_far = (deviation < 0.2) | (deviation > 5) | (abs(mean) > 2.5 * deviation)
        center = np.where(is_far, _round_center(mean, deviation), 0.0)
        return cls(center, np.where(is_far, _round_factor(1 / deviation), 1.0))

    def of(self, examples: Examples) -> Examples:
        return examples._replace(x=(examples.x - self.center) * self.factor)

    def on_raw_columns(self, tree: Tree) -> Tree:
        """Rewrites a tree over this view's columns into one over the raw columns."""

        def leaf(node: Node) -> Tree:
            if node.kind != VARIABLE:
                return (node,)
            column = int(node.value)
            centered = apply("sub", (node,), constant(self.center[column], np.float64))
            return apply("mul", constant(self.factor[column], np.float64), centered)

        def branch(function: Function, operands: list[Tree]) -> Tree:
            return apply(function.name, *operands)

        return simplify(fold(tree, leaf, branch), np.float64)
