"""A policy over batches, written once for ONNX and torch.

`xp` has NumPy's elementwise names, and `constant`, `columns`, `join` and `largest`. Every value is [batch, n].
"""

from typing import Any

import numpy as np

from neuroevo.controllers.controller import INPUT_CLIP
from neuroevo.controllers.policy import NetworkPolicy, Policy, TreePolicy
from neuroevo.controllers.spaces import Space
from neuroevo.exporters.actions import limits, parts_of
from neuroevo.trees.functions import CONSTANT
from neuroevo.trees.tree import Node, fold


def _clip(xp: Any, x: Any, low: Any, high: Any) -> Any:
    return xp.where(x < low, low, xp.where(x > high, high, x))


def normalized(xp: Any, table: np.ndarray, x: Any) -> Any:
    scaled = (x - xp.constant("mean", table[0])) * xp.constant("inverse_deviation", table[1])
    return _clip(xp, scaled, -INPUT_CLIP, INPUT_CLIP)


def outputs(xp: Any, policy: Policy, x: Any, memory: Any) -> tuple[Any, Any]:
    """Also gives the next memory."""
    if isinstance(policy, TreePolicy):
        first = xp.columns(x, 0, 1)

        def leaf(node: Node) -> Any:
            index = int(node.value)
            return (
                xp.full_like(first, node.value)
                if node.kind == CONSTANT
                else xp.columns(x, index, index + 1)
            )

        values = (
            fold(tree, leaf, lambda function, operands: function.define(xp, *operands))
            for tree in policy.trees
        )
        return xp.join(*values), memory
    assert isinstance(policy, NetworkPolicy)
    x = normalized(xp, policy.normalizer, x)
    x = xp.join(x, memory) if policy.controller.memory else x
    for depth, layer in enumerate(policy.layers):
        x = x @ xp.constant(f"weights{depth}", layer[:-1]) + xp.constant(
            f"biases{depth}", layer[-1]
        )
        x = x if layer is policy.layers[-1] else xp.tanh(x)
        memory = x if depth == 0 and policy.controller.memory else memory
    return x * xp.constant("scale", policy.scale) + xp.constant("offset", policy.offset), memory


def flat_actions(xp: Any, space: Space, y: Any) -> Any:
    y, bounds, values = xp.where(xp.isnan(y), 0.0, y), limits(space), []
    for index, part in enumerate(parts_of(space)):
        own = xp.columns(y, part.first, part.end)
        if part.kind == "choice":
            values.append(xp.largest(own) + float(part.start))
        elif part.kind == "sign":
            values.append(xp.where(own > 0.0, 1.0, 0.0))
        else:
            low, high = map(
                xp.constant, (f"low{index}", f"high{index}"), bounds[:, part.first : part.end]
            )
            values.append(_clip(xp, xp.rint(own) if part.kind == "round" else own, low, high))
    return xp.join(*values)
