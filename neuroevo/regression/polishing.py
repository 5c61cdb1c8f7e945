"""Turns a tree that correlates with y into a short formula for y, in float64 on the host."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from neuroevo.regression.examples import Examples, column_of
from neuroevo.system import clock
from neuroevo.trees.algebra import collected
from neuroevo.trees.functions import ARITIES, Function
from neuroevo.trees.simplify import simplify
from neuroevo.trees.tree import (
    Tree,
    apply,
    constant,
    constants_of,
    fold,
    subtree_sizes,
    with_constants,
)
from neuroevo.trees.tuning import tune_constants

CUTS_TRIED = 6  # in each round of pruning: those that promise most are tuned


def _cuts(tree: Tree, examples: Examples) -> Iterator[Tree]:
    """Yields the tree with one function replaced by one of its operands, or by its mean value."""
    sizes = subtree_sizes(tree)
    for start, node in enumerate(tree):
        end = start + sizes[start]
        if sizes[start] > 1:
            mean = examples.mean(column_of(tree[start:end], examples.x))
            yield tree[:start] + constant(float(mean), np.float64) + tree[end:]
        operand = start + 1
        for _ in range(ARITIES[node.kind]):
            yield tree[:start] + tree[operand : operand + sizes[operand]] + tree[end:]
            operand += sizes[operand]


def _with_positive_operands(tree: Tree, x: np.ndarray) -> Tree:
    """Negates a negative operand of sqrt or log. They ignore its sign, but a reader does not."""

    def branch(function: Function, operands: list[Tree]) -> Tree:
        if function.name in ("sqrt", "log") and (column_of(operands[0], x) <= 0).all():
            return apply(function.name, apply("neg", operands[0]))
        return apply(function.name, *operands)

    return fold(tree, lambda node: (node,), branch)


class Polisher:
    """Scores, tunes, prunes and rounds formulas on some examples."""

    def __init__(self, examples: Examples, functions: Collection[str]) -> None:
        self.examples = examples
        self.functions = functions
        y = examples.y
        # What constants of six digits, or float64's rounding of the data, leave of an exact law.
        self.rounding = float(1e-12 * examples.variance(y) + 1e-31 * examples.mean(y**2)) + 1e-300

    def cost_of(self, error: float, nodes: int) -> float:
        """Computes Akaike's criterion; lower is better. Of exact fits, the smallest wins."""
        return self.examples.effective_rows * math.log(max(error, self.rounding)) + 2 * nodes

    def cost(self, tree: Tree) -> float:
        return self.cost_of(self.examples.error(tree), len(tree))

    def tuned(self, tree: Tree, steps: int = 20) -> Tree:
        x, y, weights = self.examples
        return simplify(tune_constants(tree, x, y, steps, weights), np.float64)

    @np.errstate(all="ignore")
    def _scaled(self, tree: Tree) -> Tree:
        """Fits scale * tree + offset by least squares."""
        examples = self.examples
        values = column_of(tree, examples.x)
        variance = examples.variance(values)
        scale = examples.mean((values - examples.mean(values)) * examples.y) / variance
        offset = examples.mean(examples.y - scale * values)
        if not variance > 1e-20 or not max(abs(scale), abs(offset)) < 1e38:
            return constant(float(examples.mean(examples.y)), np.float64)
        scaled = apply("mul", constant(float(scale), np.float64), tree)
        return apply("add", scaled, constant(float(offset), np.float64))

    def _collected(self, tree: Tree) -> Tree:
        return min(collected(tree, self.functions), tree, key=self.cost)

    def fitted(self, tree: Tree) -> Tree:
        """Adds a scale and an offset, and tunes every constant."""
        shape = min(collected(tree, self.functions), tree, key=len)
        scaled = min(self._scaled(shape), self._scaled(tree), key=self.cost)
        return self._collected(self.tuned(scaled))

    def _pruned_once(self, tree: Tree) -> Tree:
        cuts = dict.fromkeys(simplify(cut, np.float64) for cut in _cuts(tree, self.examples))
        promising = sorted(cuts, key=lambda cut: self.examples.error(self._scaled(cut)))
        trials = [tree]
        for cut in promising[:CUTS_TRIED]:
            trials += [self._collected(self.tuned(cut, 8)), self._collected(self._scaled(cut))]
        return min(trials, key=self.cost)

    def pruned(self, tree: Tree, deadline: float) -> Tree:
        """Drops the parts that do not pay for their nodes. It makes one round, however late."""
        while True:
            shorter = self._pruned_once(tree)
            if shorter == tree or clock.now() > deadline:
                return shorter
            tree = shorter

    def _with_short_constants(self, tree: Tree) -> Tree:
        allowed = self.cost(tree) + 0.1
        constants = constants_of(tree)
        for index, value in enumerate(constants):
            for short in [0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 17))]:
                trial = [*constants[:index], short, *constants[index + 1 :]]
                if self.cost(with_constants(tree, trial, np.float64)) <= allowed:
                    constants[index] = short
                    break
        return simplify(with_constants(tree, constants, np.float64), np.float64)

    def rounded(self, tree: Tree) -> Tree:
        """Keeps only the digits of a constant that the data support. A 0 or a 1 may vanish."""
        tree = self._with_short_constants(tree)
        readable = collected(_with_positive_operands(tree, self.examples.x), self.functions)
        if readable == tree:
            return tree
        return min(self._with_short_constants(readable), tree, key=self.cost)
