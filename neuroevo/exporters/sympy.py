"""A policy's formulas as SymPy expressions."""

import functools
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.formulas import TreePolicy
from neuroevo.controllers.policy_file import load
from neuroevo.errors import UserError, missing_extra
from neuroevo.trees.functions import CONSTANT, Function
from neuroevo.trees.tree import Node, Precision, Tree, fold

try:
    import sympy
except ImportError:
    raise missing_extra("to_sympy", "export") from None

# These mean in SymPy just what they mean in a tree.
_EXACT: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": sympy.Abs,
    "tanh": sympy.tanh,
    "sign": sympy.sign,
    "square": lambda a: a**2,
    "sqrt": lambda a: sympy.sqrt(sympy.Abs(a)),
}
# The unprotected forms of the rest. One that is not listed has the same name in SymPy.
_TEXTBOOK: dict[str, Callable[..., Any]] = {
    "div": operator.truediv,
    "pow": operator.pow,
    "min": sympy.Min,
    "max": sympy.Max,
    "log": lambda a: sympy.log(sympy.Abs(a)),
    "less": lambda a, b: sympy.Heaviside(b - a, 0),
    "greater": lambda a, b: sympy.Heaviside(a - b, 0),
    "less_equal": lambda a, b: sympy.Heaviside(b - a, 1),
    "greater_equal": lambda a, b: sympy.Heaviside(a - b, 1),
    "inv": lambda a: 1 / a,
    "if": lambda a, b, c: sympy.Piecewise((b, a > 0), (c, True)),
}


@functools.cache
def _protected(function: Function) -> Callable[..., Any]:
    """Makes a function that SymPy leaves alone. evalf and lambdify compute it as a policy does."""

    @np.errstate(all="ignore")
    def compute(*operands: Any) -> Any:
        arrays = [np.asarray(operand, np.float64) for operand in operands]
        return function.define(np, *arrays)[()]  # [()] makes a number of an array with no axes

    return sympy.Function(f"protected_{function.name}", real=True, _imp_=staticmethod(compute))


def _in_sympy(function: Function, protected: bool) -> Callable[..., Any]:
    if function.name in _EXACT:
        return _EXACT[function.name]
    if protected:
        return _protected(function)
    if function.name in _TEXTBOOK:
        return _TEXTBOOK[function.name]
    return getattr(sympy, function.name)


def sympy_of(
    tree: Tree, names: Sequence[str], protected: bool, dtype: Precision = np.float32
) -> Any:
    symbols = [sympy.Symbol(name, real=True) for name in names]

    def leaf(node: Node) -> Any:
        if node.kind == CONSTANT:
            return sympy.Float(str(dtype(node.value)))
        return symbols[int(node.value)]

    def branch(function: Function, operands: list[Any]) -> Any:
        return _in_sympy(function, protected)(*operands)

    return fold(tree, leaf, branch)


def to_sympy(policy: Policy | str | os.PathLike[str], protected: bool = True) -> dict[str, Any]:
    """Returns an expression for each output, by its name, before the clip or the choice.

    The symbols are named as the observations are. Formulas with memory also read memory0, ...,
    and give next_memory0, .... With `protected=False` the expressions use textbook functions, which
    SymPy can simplify and differentiate, and which differ from the policy's at singularities.
    """
    if not isinstance(policy, Policy):
        policy = load(policy)
    if not isinstance(policy, TreePolicy):
        raise UserError(f"a {policy.kind} policy has no formulas; neuroevo.distill makes some")
    names = policy.variable_names
    named_trees = zip(policy.tree_names, policy.trees, strict=True)
    return {name: sympy_of(tree, names, protected) for name, tree in named_trees}
