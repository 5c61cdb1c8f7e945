"""A policy's formulas as SymPy expressions."""

import functools
import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from neuroevo.controllers.policy import Policy, TreePolicy
from neuroevo.controllers.policy_file import load
from neuroevo.errors import UserError, missing_extra
from neuroevo.exporters.source import number
from neuroevo.trees.functions import CONSTANT, Function
from neuroevo.trees.tree import Node, fold

try:
    import sympy
except ImportError:
    raise missing_extra("neuroevo.to_sympy", "export") from None

# These mean in SymPy just what they mean in a tree.
_EXACT: dict[str, Callable[..., Any]] = {
    name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")
}
_EXACT |= {"abs": sympy.Abs, "tanh": sympy.tanh, "sqrt": lambda a: sympy.sqrt(sympy.Abs(a))}
# The rest have SymPy's own name, or else this textbook form.
_TEXTBOOK: dict[str, Callable[..., Any]] = {
    "div": operator.truediv,
    "pow": operator.pow,
    "min": sympy.Min,
    "max": sympy.Max,
    "log": lambda a: sympy.log(sympy.Abs(a)),
    "less": lambda a, b: sympy.Heaviside(b - a, 0),
    "greater": lambda a, b: sympy.Heaviside(a - b, 0),
    "if": lambda a, b, c: sympy.Piecewise((b, a > 0), (c, True)),
}


@functools.cache
def _protected(function: Function) -> Any:
    """A function that SymPy leaves as it is, and that evalf and lambdify compute as the policy does."""

    @np.errstate(all="ignore")
    def compute(*operands: Any) -> Any:
        return function.define(np, *(np.asarray(operand, np.float64) for operand in operands))[()]

    return sympy.Function(f"protected_{function.name}", real=True, _imp_=staticmethod(compute))


def to_sympy(policy: Policy | str | os.PathLike[str], protected: bool = True) -> dict[str, Any]:
    """An expression for each output, before the clip or the choice, over symbols named as the observations are.

    With `protected=False` they use textbook functions, which SymPy can simplify and differentiate, and which differ
    from the policy's at singularities.
    """
    tree_policy = policy if isinstance(policy, Policy) else load(policy)
    if not isinstance(tree_policy, TreePolicy):
        raise UserError(f"a {tree_policy.kind} policy has no formulas; neuroevo.distill makes some")
    symbols = [sympy.Symbol(name, real=True) for name in tree_policy.task.observation_names]

    def leaf(node: Node) -> Any:
        return (
            sympy.Float(number(node.value)) if node.kind == CONSTANT else symbols[int(node.value)]
        )

    def branch(function: Function, operands: list[Any]) -> Any:
        if function.name in _EXACT:
            return _EXACT[function.name](*operands)
        meaning = (
            _protected(function)
            if protected
            else _TEXTBOOK.get(function.name) or getattr(sympy, function.name)
        )
        return meaning(*operands)

    named = zip(tree_policy.task.action_names, tree_policy.trees, strict=True)
    return {name: fold(tree, leaf, branch) for name, tree in named}
