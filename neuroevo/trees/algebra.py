"""Collects a tree's like factors and like terms, as one would by hand.

The rules are those of plain arithmetic: x * y / x becomes y. So the result differs from the tree
wherever a division was protected, and a caller checks it on its data. Constants are float64.
"""

import functools
import math
from collections import Counter
from collections.abc import Collection

import numpy as np

from neuroevo.trees.functions import CONSTANT, Function
from neuroevo.trees.simplify import simplify
from neuroevo.trees.tree import Node, Tree, apply, constant, fold

Product = tuple[tuple[Tree, int], ...]  # factors in order, with their powers; () is 1
Sum = dict[Product, float]  # terms, with their weights

_LARGEST = 3e38  # of a constant, so that `Forest.parse` reads it


def _order(factor: Tree) -> tuple[int, Tree]:
    """Returns a sort key that puts the inputs first, in their own order."""
    return len(factor), factor


def _times(one: Product, other: Product, power: int) -> Product:
    """Returns one * other ** power."""
    powers = Counter(dict(one))
    for factor, exponent in other:
        powers[factor] += exponent * power
    return tuple((each, powers[each]) for each in sorted(powers, key=_order) if powers[each])


def _cancel(product: Product, one: float, other: float) -> bool:
    """Tests whether two weights sum to 0. Two large offsets may differ only in the last digits."""
    return math.isclose(one, -other, rel_tol=1e-6 if product else 1e-15)


class _Collector:
    def __init__(self, functions: Collection[str], is_monic: bool) -> None:
        """Sets whether a sum that is a factor leads with a weight of 1, as in 2 * (x + 1.5)."""
        self.is_monic = is_monic
        self.writes_squares = "square" in functions

    def _factors(self, product: Product, sign: int) -> list[Tree]:
        """Lists the numerator's factors, or with a sign of -1 the denominator's."""
        factors = []
        for factor, power in product:
            count = max(sign * power, 0)
            if self.writes_squares:
                factors += [apply("square", factor)] * (count // 2)
                count %= 2
            factors += [factor] * count
        return factors

    def _term(self, product: Product, weight: float) -> Tree:
        if not abs(weight) < _LARGEST or 0 < abs(weight) < 1 / _LARGEST:
            raise OverflowError("a collected constant is out of range")
        multiply = functools.partial(apply, "mul")
        tree = functools.reduce(multiply, self._factors(product, 1), constant(weight, np.float64))
        below = self._factors(product, -1)
        return apply("div", tree, functools.reduce(multiply, below)) if below else tree

    def tree(self, terms: Sum) -> Tree:
        """Builds a sum's tree. A positive term leads, and a constant follows others of its sign."""
        ordered = sorted(terms.items(), key=lambda term: (term[1] < 0, not term[0]))
        if not ordered:
            return constant(0)
        tree = self._term(*ordered[0])
        for product, weight in ordered[1:]:
            tree = apply("sub" if weight < 0 else "add", tree, self._term(product, abs(weight)))
        return simplify(tree, np.float64)

    def _as_one_term(self, terms: Sum) -> tuple[Product, float]:
        """Turns a sum into one factor, less whatever factors and weight all its terms share."""
        if len(terms) < 2:
            return next(iter(terms.items()), ((), 0.0))
        first, *others = terms
        shared = tuple(each for each in first if all(each in other for other in others))
        leading = abs(terms[first or others[0]])
        is_shared = all(abs(weight) == leading for weight in terms.values())
        weight = leading if is_shared or self.is_monic else 1.0
        rest = {
            _times(product, shared, -1): term_weight / weight
            for product, term_weight in terms.items()
        }
        return _times(shared, ((self.tree(rest), 1),), 1), weight

    def _product(self, a: Sum, b: Sum, power: int) -> Sum:
        """Computes a * b ** power. A number multiplies each term, and nothing else is expanded."""
        if power == 1 and a.keys() == {()}:
            return {product: a[()] * weight for product, weight in b.items()}
        if b.keys() == {()}:
            return {product: weight * b[()] ** power for product, weight in a.items()}
        one, one_weight = self._as_one_term(a)
        other, other_weight = self._as_one_term(b)
        if not other_weight:
            return {} if power == 1 else {(): 1.0}
        return {_times(one, other, power): one_weight * other_weight**power} if one_weight else {}

    def leaf(self, node: Node) -> Sum:
        if node.kind != CONSTANT:
            return {(((node,), 1),): 1.0}
        return {(): node.value} if node.value else {}

    def branch(self, function: Function, operands: list[Sum]) -> Sum:
        a = operands[0]
        b = operands[-1]
        if function.name in ("add", "sub"):
            sign = 1 if function.name == "add" else -1
            return {
                product: a.get(product, 0) + sign * b.get(product, 0)
                for product in a | b
                if not _cancel(product, a.get(product, 0), sign * b.get(product, 0))
            }
        if function.name == "neg":
            return self._product({(): -1.0}, a, 1)
        if function.name in ("mul", "square"):
            return self._product(a, b, 1)
        if function.name == "div":
            return self._product(a, b, -1)
        if function.name == "inv":
            return self._product({(): 1.0}, a, -1)
        applied = simplify(apply(function.name, *map(self.tree, operands)), np.float64)
        return self.leaf(applied[0]) if len(applied) == 1 else {((applied, 1),): 1.0}

    def forms(self, tree: Tree) -> list[Tree]:
        terms = fold(tree, self.leaf, self.branch)
        product, weight = self._as_one_term(terms)
        return [self.tree(terms), self.tree({product: weight})]


def collected(tree: Tree, functions: Collection[str]) -> Tree:
    """Rewrites a tree as a sum or a product, the shorter. `functions` may allow `square`."""
    try:
        collectors = (_Collector(functions, is_monic) for is_monic in (False, True))
        return min((form for each in collectors for form in each.forms(tree)), key=len)
    except ArithmeticError:
        return tree
