"""Shorter trees with the same protected meaning.

No rule regroups arithmetic, so a result is unchanged wherever the original is finite, but for the last bit of a folded
sin, exp or the like. Rules that hold only for plain division or logarithms, such as (a * b) / b = a, are left out.
"""

import numpy as np

from neuroevo.trees.functions import BY_NAME, CONSTANT, TINY, Function
from neuroevo.trees.tree import Tree, apply, constant, evaluate, fold

_NEVER_NEGATIVE = {BY_NAME[name].kind for name in ("abs", "sqrt", "exp", "less", "greater")}
_NEG, _ABS, _MUL = (BY_NAME[name].kind for name in ("neg", "abs", "mul"))
ZERO, ONE, MINUS_ONE = constant(0), constant(1), constant(-1)


def _negated(tree: Tree) -> Tree:
    return tree[1:] if tree[0].kind == _NEG else apply("neg", tree)


def _unary(name: str, a: Tree) -> Tree | None:
    if name == "neg":
        return _negated(a)
    if name == "abs" and a[0].kind in _NEVER_NEGATIVE:
        return a
    if name in ("abs", "sqrt", "log", "cos") and a[0].kind in (_NEG, _ABS):  # these ignore the sign
        return _rewrite(BY_NAME[name], [a[1:]])
    return None


def _binary(name: str, a: Tree, b: Tree) -> Tree | None:
    if a == b:  # a / a is 1 at zero too
        same = {"sub": ZERO, "div": ONE, "min": a, "max": a, "less": ZERO, "greater": ZERO}
        if name in same or (name == "add" and len(a) > 1):
            return same.get(name) or apply("mul", constant(2), a)
    if name in ("add", "sub"):
        if ZERO in (a, b):
            return a if b == ZERO else b if name == "add" else _negated(b)
        if b[0].kind == _NEG:
            return _rewrite(BY_NAME["sub" if name == "add" else "add"], [a, b[1:]])
        weight = int(b[0].kind == _MUL)  # where a leading constant would be
        if (
            b[weight].kind == CONSTANT and b[weight].value < 0
        ):  # a + -2 * x reads better as a - 2 * x
            positive = b[:weight] + constant(-b[weight].value) + b[weight + 1 :]
            return _rewrite(BY_NAME["sub" if name == "add" else "add"], [a, positive])
        if name == "add" and a[0].kind == _NEG:
            return _rewrite(BY_NAME["sub"], [b, a[1:]])
    if name == "mul":
        for factor, other in ((a, b), (b, a)):
            if factor in (ZERO, ONE, MINUS_ONE):
                return ZERO if factor == ZERO else other if factor == ONE else _negated(other)
    if (
        name == "div"
        and b[0].kind == CONSTANT
        and (abs(b[0].value) <= TINY or b in (ONE, MINUS_ONE))
    ):
        return a if b == ONE else _negated(a) if b == MINUS_ONE else ONE
    if name in ("mul", "div") and a[0].kind == b[0].kind == _NEG:
        return _rewrite(BY_NAME[name], [a[1:], b[1:]])
    return ONE if name == "pow" and b == ZERO else None


def _rewrite(function: Function, operands: list[Tree]) -> Tree:
    whole = apply(function.name, *operands)
    if all(operand[0].kind == CONSTANT for operand in operands):
        value = float(evaluate(whole, np.zeros(0, np.float32)))
        return constant(value) if np.isfinite(value) else whole
    if function.name == "if":
        condition, yes, no = operands
        return (
            (yes if condition[0].value > 0 else no)
            if condition[0].kind == CONSTANT
            else yes
            if yes == no
            else whole
        )
    return (_unary if function.arity == 1 else _binary)(function.name, *operands) or whole


def simplify(tree: Tree) -> Tree:
    return fold(tree, lambda leaf: (leaf,), _rewrite)
