"""Writes a function's protection into a tree, for readers who know only textbook mathematics."""

import functools
from collections.abc import Callable

import numpy as np

from neuroevo.trees.functions import CONSTANT, MAX_ANGLE, MAX_EXPONENT, TINY, Function
from neuroevo.trees.text import parse_tree
from neuroevo.trees.tree import Node, Tree, apply, fold, with_printed_constants

_POWER = f"if(abs(a) > 0, min(abs(a) ** b, exp({MAX_EXPONENT})), abs(b) <= 0)"
_ANGLE = f"if(abs(a) > {MAX_ANGLE}, 0, a)"

# Each protected function's textbook meaning, and its spellings from the plainest to the complete.
_TEXTBOOK: dict[str, tuple[Callable[..., np.ndarray], list[str]]] = {
    "div": (np.divide, ["a / b", f"if(abs(b) > {TINY}, a / b, 1)"]),
    "inv": (np.reciprocal, ["inv(a)", f"if(abs(a) > {TINY}, inv(a), 0)"]),
    "sqrt": (np.sqrt, ["sqrt(a)", "sqrt(abs(a))"]),
    "log": (np.log, ["log(a)", "log(abs(a))", f"if(abs(a) > {TINY}, log(abs(a)), 0)"]),
    "exp": (np.exp, ["exp(a)", f"exp(min(a, {MAX_EXPONENT}))"]),
    "sin": (np.sin, ["sin(a)", f"sin({_ANGLE})"]),
    "cos": (np.cos, ["cos(a)", f"cos({_ANGLE})"]),
    "tan": (np.tan, ["tan(a)", f"tan({_ANGLE})"]),
    "pow": (
        np.power,
        [
            "a ** b",
            "abs(a) ** b",
            _POWER,
            f"if(abs(cos(pi * b / 2)) < 1e-6, sign(a), 1) * {_POWER}",
        ],
    ),
}


@functools.cache
def _parsed(spelling: str) -> Tree:
    return with_printed_constants(parse_tree(spelling, ["a", "b"]))


def _textbook_values(spelling: Tree, operands: list[np.ndarray]) -> np.ndarray:
    def leaf(node: Node) -> np.ndarray:
        return np.array(node.value) if node.kind == CONSTANT else operands[int(node.value)]

    def branch(function: Function, values: list[np.ndarray]) -> np.ndarray:
        if function.name in _TEXTBOOK:
            return _TEXTBOOK[function.name][0](*values)
        return function.define(np, *values)

    return fold(spelling, leaf, branch)


def _substituted(spelling: Tree, operands: list[Tree]) -> Tree:
    return fold(
        spelling,
        lambda node: (node,) if node.kind == CONSTANT else operands[int(node.value)],
        lambda function, trees: apply(function.name, *trees),
    )


@np.errstate(all="ignore")
def with_explicit_protection(tree: Tree, x: np.ndarray) -> Tree:
    """Rewrites a tree so that its textbook values on x [rows, inputs] are its protected ones.

    It is the same tree unless a row relies on a protection, as a divisor of 0 does.
    """

    def leaf(node: Node) -> tuple[Tree, np.ndarray]:
        return (node,), np.array(node.value) if node.kind == CONSTANT else x[:, int(node.value)]

    def branch(
        function: Function, operands: list[tuple[Tree, np.ndarray]]
    ) -> tuple[Tree, np.ndarray]:
        trees, columns = map(list, zip(*operands, strict=True))
        values = function.define(np, *columns)
        if function.name not in _TEXTBOOK:
            return apply(function.name, *trees), values
        for spelling in map(_parsed, _TEXTBOOK[function.name][1]):
            if np.allclose(_textbook_values(spelling, columns), values, rtol=1e-9, atol=1e-30):
                break
        return _substituted(spelling, trees), values

    return fold(tree, leaf, branch)[0]
