"""Trees laid out for a policy, which evaluates them on the host at every step of an episode."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neuroevo.trees.functions import BY_KIND, CONSTANT, Function
from neuroevo.trees.tree import Node, Tree, fold

_OPERATORS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


def _protected(kind: int, *operands: Any) -> Any:
    """Applies a function in its operands' precision. A comparison would else give float64."""
    return operands[0].dtype.type(BY_KIND[kind].define(np, *operands))


class TreeEvaluator:
    """Computes what `tree.evaluate` does, with far less work per node."""

    def __init__(self, trees: Sequence[Tree], variables: int) -> None:
        self.constants = [node.value for tree in trees for node in tree if node.kind == CONSTANT]
        # A function, and its operands' places among the variables, constants and earlier results.
        self.steps: list[tuple[Callable[..., Any], list[int]]] = []
        first_result = variables + len(self.constants)
        unplaced = list(range(variables, first_result))  # `fold` visits the leaves from the last

        def leaf(node: Node) -> int:
            return unplaced.pop() if node.kind == CONSTANT else int(node.value)

        def branch(function: Function, operands: list[int]) -> int:
            compute = _OPERATORS.get(function.name, functools.partial(_protected, function.kind))
            self.steps.append((compute, operands))
            return first_result + len(self.steps) - 1

        self.roots = [fold(tree, leaf, branch) for tree in reversed(trees)][::-1]

    @np.errstate(all="ignore")
    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Maps [..., variables] to [..., trees], in x's precision."""
        values = [*x.T, *np.array(self.constants, x.dtype)]
        for compute, operands in self.steps:
            values.append(compute(*map(values.__getitem__, operands)))
        results = np.empty((*x.shape[:-1], len(self.roots)), x.dtype)
        for index, root in enumerate(self.roots):
            results.T[index] = values[root]
        return results
