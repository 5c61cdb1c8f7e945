"""Fits a tree's constants to data by Levenberg-Marquardt, in float64 on the host."""

from typing import Any

import numpy as np

from neuroevo.trees.functions import CONSTANT
from neuroevo.trees.tree import Node, Tree, constants_of, fold, with_constants


def _values(tree: Tree, constants: np.ndarray, x: np.ndarray) -> np.ndarray:
    """[candidates, rows] for constants [candidates, count]."""
    backwards = iter(constants.T[::-1])  # `fold` meets the leaves from the last to the first

    def leaf(node: Node) -> Any:
        return next(backwards)[:, None] if node.kind == CONSTANT else x[:, int(node.value)]

    return np.broadcast_to(
        fold(tree, leaf, lambda function, operands: function.define(np, *operands)),
        (len(constants), len(x)),
    )


def _linearized(tree: Tree, constants: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values [rows], and their derivatives [constants, rows]."""
    nudges = 1e-7 * (abs(constants) + 1e-3)
    values = _values(tree, np.vstack([constants, constants + np.diag(nudges)]), x)
    return values[0], (values[1:] - values[0]) / nudges[:, None]


@np.errstate(all="ignore")
def sensitivities(tree: Tree, x: np.ndarray) -> np.ndarray:
    """The derivative of the tree by each of its constants, as [constants, rows]."""
    return _linearized(tree, np.array(constants_of(tree)), x.astype(np.float64))[1]


@np.errstate(all="ignore")
def tune_constants(tree: Tree, x: np.ndarray, y: np.ndarray, steps: int = 20) -> Tree:
    """A tree of the same shape whose squared error on (x, y) is no larger."""
    constants = np.array(constants_of(tree))
    x, count, damping = x.astype(np.float64), len(constants), 1e-2
    for _ in range(steps * bool(count)):
        values, jacobian = _linearized(tree, constants, x)
        residuals = y - values
        curvature, error = jacobian @ jacobian.T, residuals @ residuals
        if not np.isfinite(curvature).all() or not np.isfinite(error):
            break
        # Several dampings at once, each rounded to float32, as the tree will hold it.
        dampings = damping * np.array([1e-2, 1, 1e2, 1e4])
        systems = curvature + dampings[:, None, None] * np.diag(curvature.diagonal() + 1e-12)
        trials = (
            (constants + np.linalg.pinv(systems, hermitian=True) @ (jacobian @ residuals))
            .astype(np.float32)
            .astype(np.float64)
        )
        errors = np.where(
            np.isfinite(trials).all(1), ((_values(tree, trials, x) - y) ** 2).sum(1), np.nan
        )
        best = np.nan_to_num(errors, nan=np.inf).argmin()
        if not errors[best] < error * (1 - 1e-6):
            break
        constants, damping = trials[best], max(dampings[best], 1e-9)
    return with_constants(tree, constants.tolist())
