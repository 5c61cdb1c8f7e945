"""Shorter trees with the same protected meaning.

No rule regroups arithmetic, so a result is unchanged wherever the original is finite, but for the
last bit of a folded sin, exp or the like. Rules that hold only for plain division or logarithms,
such as (a * b) / b = a, are left out.

Each group of rules takes operands that are already simple, and returns None if no rule applies.
"""

import numpy as np

from neuroevo.trees.functions import BY_NAME, COMPARISONS, CONSTANT, TINY, Function
from neuroevo.trees.tree import Precision, Tree, apply, constant, evaluate, fold

ZERO = constant(0)
ONE = constant(1)
MINUS_ONE = constant(-1)

_NEG = BY_NAME["neg"].kind
_ABS = BY_NAME["abs"].kind
_MUL = BY_NAME["mul"].kind
_NEVER_NEGATIVE = {BY_NAME[name].kind for name in ("abs", "sqrt", "exp", "square", *COMPARISONS)}
_IGNORE_SIGN = ("abs", "sqrt", "log", "cos", "square")


def _negated(tree: Tree) -> Tree:
    return tree[1:] if tree[0].kind == _NEG else apply("neg", tree)


def _unary(name: str, a: Tree) -> Tree | None:
    if name == "neg":
        return _negated(a)
    if name == "abs" and a[0].kind in _NEVER_NEGATIVE:
        return a
    if name in _IGNORE_SIGN and a[0].kind in (_NEG, _ABS):
        return _rewrite(BY_NAME[name], [a[1:]])
    return None


def _equal_operands(name: str, a: Tree) -> Tree | None:
    if name in ("sub", "less", "greater"):
        return ZERO
    if name in ("less_equal", "greater_equal"):
        return ONE
    if name == "div":
        return ONE  # a / a is 1 at zero too
    if name in ("min", "max"):
        return a
    if name == "add" and len(a) > 1:
        return apply("mul", constant(2), a)
    return None


def _sum_or_difference(name: str, a: Tree, b: Tree) -> Tree | None:
    if b == ZERO:
        return a
    if a == ZERO:
        return b if name == "add" else _negated(b)

    opposite = BY_NAME["sub" if name == "add" else "add"]
    if b[0].kind == _NEG:
        return _rewrite(opposite, [a, b[1:]])

    # a + -2 * x reads better as a - 2 * x.
    position = 1 if b[0].kind == _MUL else 0  # where a leading constant would be
    leading = b[position]
    if leading.kind == CONSTANT and leading.value < 0:
        positive = (*b[:position], leading._replace(value=-leading.value), *b[position + 1 :])
        return _rewrite(opposite, [a, positive])

    if name == "add" and a[0].kind == _NEG:
        return _rewrite(BY_NAME["sub"], [b, a[1:]])
    return None


def _product(a: Tree, b: Tree) -> Tree | None:
    for factor, other in ((a, b), (b, a)):
        if factor == ZERO:
            return ZERO
        if factor == ONE:
            return other
        if factor == MINUS_ONE:
            return _negated(other)
    if a[0].kind == b[0].kind == _NEG:
        return _rewrite(BY_NAME["mul"], [a[1:], b[1:]])
    return None


def _quotient(a: Tree, b: Tree) -> Tree | None:
    if b == ONE:
        return a
    if b == MINUS_ONE:
        return _negated(a)
    if b[0].kind == CONSTANT and abs(b[0].value) <= TINY:
        return ONE  # protected division by zero
    if a[0].kind == b[0].kind == _NEG:
        return _rewrite(BY_NAME["div"], [a[1:], b[1:]])
    return None


def _binary(name: str, a: Tree, b: Tree) -> Tree | None:
    if a == b:
        shorter = _equal_operands(name, a)
        if shorter is not None:
            return shorter
    if name in ("add", "sub"):
        return _sum_or_difference(name, a, b)
    if name == "mul":
        return _product(a, b)
    if name == "div":
        return _quotient(a, b)
    if name == "pow" and b == ZERO:
        return ONE
    return None


def _conditional(condition: Tree, yes: Tree, no: Tree) -> Tree | None:
    if condition[0].kind == CONSTANT:
        return yes if condition[0].value > 0 else no
    if yes == no:
        return yes
    return None


def _rewrite(function: Function, operands: list[Tree]) -> Tree:
    """Finds the shortest form by the rules. The operands are simple, and not all constants."""
    if function.name == "if":
        shorter = _conditional(*operands)
    elif function.arity == 1:
        shorter = _unary(function.name, *operands)
    else:
        shorter = _binary(function.name, *operands)
    return apply(function.name, *operands) if shorter is None else shorter


def simplify(tree: Tree, dtype: Precision = np.float32) -> Tree:
    """Applies the rules from the leaves up, and folds constants in this precision."""

    def branch(function: Function, operands: list[Tree]) -> Tree:
        if any(operand[0].kind != CONSTANT for operand in operands):
            return _rewrite(function, operands)
        applied = apply(function.name, *operands)
        value = float(evaluate(applied, np.zeros(0, dtype)))
        return constant(value, dtype) if np.isfinite(value) else applied

    return fold(tree, lambda leaf: (leaf,), branch)
