"""Fits a tree's constants to data by Levenberg-Marquardt, in float64 on the host."""

import numpy as np

from neuroevo.trees.functions import CONSTANT, Function
from neuroevo.trees.tree import Node, Tree, constants_of, fold, with_constants

_DAMPING_FACTORS = np.array([1e-2, 1, 1e2, 1e4])  # each step tries all of these at once


def _values(tree: Tree, candidates: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Evaluates the tree as [candidates, rows], for several sets of its constants, one per row."""
    backwards = iter(candidates.T[::-1])  # `fold` visits the leaves from the last to the first

    def leaf(node: Node) -> np.ndarray:
        if node.kind == CONSTANT:
            return next(backwards)[:, None]
        return x[:, int(node.value)]

    def branch(function: Function, operands: list[np.ndarray]) -> np.ndarray:
        return function.define(np, *operands)

    return np.broadcast_to(fold(tree, leaf, branch), (len(candidates), len(x)))


def _linearized(tree: Tree, constants: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the values [rows], and their Jacobian [constants, rows] by forward differences."""
    nudges = 1e-7 * (abs(constants) + 1e-3)
    values = _values(tree, np.vstack([constants, constants + np.diag(nudges)]), x)
    return values[0], (values[1:] - values[0]) / nudges[:, None]


@np.errstate(all="ignore")
def sensitivities(tree: Tree, x: np.ndarray) -> np.ndarray:
    """Returns the derivative of the tree by each of its constants, as [constants, rows]."""
    _, jacobian = _linearized(tree, np.array(constants_of(tree)), x.astype(np.float64))
    return jacobian


@np.errstate(all="ignore")
def tune_constants(
    tree: Tree, x: np.ndarray, y: np.ndarray, steps: int = 20, weights: np.ndarray | None = None
) -> Tree:
    """Returns a tree of the same shape whose weighted squared error on (x, y) is no larger.

    Its constants have x's precision.
    """
    constants = np.array(constants_of(tree))
    if not len(constants):
        return tree

    dtype = x.dtype.type
    x = x.astype(np.float64)
    scales = 1.0 if weights is None else np.sqrt(weights / weights.mean())
    damping = 1e-2
    for _ in range(steps):
        values, jacobian = _linearized(tree, constants, x)
        jacobian = jacobian * scales
        residuals = (y - values) * scales
        curvature = jacobian @ jacobian.T
        error = residuals @ residuals
        if not np.isfinite(curvature).all() or not np.isfinite(error):
            break

        dampings = damping * _DAMPING_FACTORS
        systems = curvature + dampings[:, None, None] * np.diag(curvature.diagonal() + 1e-12)
        trials = constants + np.linalg.pinv(systems, hermitian=True) @ (jacobian @ residuals)
        trials = trials.astype(dtype).astype(np.float64)  # as the tree will hold them
        errors = (((_values(tree, trials, x) - y) * scales) ** 2).sum(1)
        errors = np.where(np.isfinite(trials).all(1), errors, np.nan)

        best = np.nan_to_num(errors, nan=np.inf).argmin()
        improved = errors[best] < error * (1 - 1e-6)
        if not improved:
            break
        constants = trials[best]
        damping = max(dampings[best], 1e-9)
    return with_constants(tree, constants.tolist(), dtype)
