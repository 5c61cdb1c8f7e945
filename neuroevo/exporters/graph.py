"""A policy over batches, written once for ONNX and torch.

Every value is [batch, n]. `xp` has NumPy's elementwise functions, `full_like`, and these:

    constant(name, array)     the array as a value, stored in the export under that name
    columns(x, first, end)    x[:, first:end]
    join(*values)             the values side by side
    largest(x)                the index of each row's largest number, as float32 [batch, 1]
    user_module(policy)       the user's torch module; only torch's `xp` has this
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.formulas import TreePolicy
from neuroevo.controllers.memory import remembered
from neuroevo.controllers.module import ModulePolicy
from neuroevo.controllers.network import NetworkPolicy
from neuroevo.controllers.normalizer import INPUT_CLIP
from neuroevo.controllers.spaces import Space
from neuroevo.exporters.actions import limits, parts_of
from neuroevo.trees.functions import CONSTANT, Function
from neuroevo.trees.tree import Node, fold

Value = Any  # a torch tensor, or a value in an ONNX graph


def _clip(xp: Any, x: Value, low: Value, high: Value) -> Value:
    return xp.where(x < low, low, xp.where(x > high, high, x))


def normalized(xp: Any, scaling: np.ndarray, x: Value) -> Value:
    """Scales and clips observations by their scaling [2, inputs]."""
    mean, inverse_deviation = scaling
    centered = x - xp.constant("mean", mean)
    scaled = centered * xp.constant("inverse_deviation", inverse_deviation)
    return _clip(xp, scaled, -INPUT_CLIP, INPUT_CLIP)


def _formula_outputs(xp: Any, policy: TreePolicy, x: Value, memory: Value) -> tuple[Value, Value]:
    shape = policy.controller
    first_column = xp.columns(x, 0, 1)  # gives a constant the shape of the batch
    if shape.memory:
        x = xp.join(x, memory)

    def leaf(node: Node) -> Value:
        if node.kind == CONSTANT:
            return xp.full_like(first_column, node.value)
        index = int(node.value)
        return xp.columns(x, index, index + 1)

    def branch(function: Function, operands: list[Value]) -> Value:
        return function.define(xp, *operands)

    columns = [fold(tree, leaf, branch) for tree in policy.trees]
    if shape.memory:
        memory = remembered(xp, xp.join(*columns[shape.outputs :]))
    return xp.join(*columns[: shape.outputs]), memory


def _network_outputs(
    xp: Any, policy: NetworkPolicy, x: Value, memory: Value
) -> tuple[Value, Value]:
    is_recurrent = policy.controller.memory > 0
    x = normalized(xp, policy.normalizer, x)
    if is_recurrent:
        x = xp.join(x, memory)

    for depth, layer in enumerate(policy.layers):
        x = x @ xp.constant(f"weights{depth}", layer[:-1])
        x = x + xp.constant(f"biases{depth}", layer[-1])
        if depth < len(policy.layers) - 1:
            x = policy.activation.apply(xp, x)
        if is_recurrent and depth == 0:
            memory = remembered(xp, x)

    x = x * xp.constant("scale", policy.scale)
    return x + xp.constant("offset", policy.offset), memory


def _module_outputs(xp: Any, policy: ModulePolicy, x: Value, memory: Value) -> tuple[Value, Value]:
    module = xp.user_module(policy)
    batch_shape = x.shape[:-1]
    if policy.controller.network.normalize:
        x = normalized(xp, policy.normalizer, x)
    y = module(x.reshape(-1, *policy.controller.network.shape))
    return y.reshape(*batch_shape, -1), memory


_OUTPUTS: dict[type[Policy], Callable[..., tuple[Value, Value]]] = {
    NetworkPolicy: _network_outputs,
    TreePolicy: _formula_outputs,
    ModulePolicy: _module_outputs,
}


def outputs(xp: Any, policy: Policy, x: Value, memory: Value) -> tuple[Value, Value]:
    """Computes the policy's outputs for raw observations `x`, and its next memory.

    A policy without memory gives `memory` back untouched.
    """
    return _OUTPUTS[type(policy)](xp, policy, x, memory)


def flat_actions(xp: Any, space: Space, y: Value) -> Value:
    """Computes the flat actions for a policy's outputs `y`. An output that is NaN counts as 0."""
    y = xp.where(xp.isnan(y), 0.0, y)
    lows, highs = limits(space)
    values = []
    for index, part in enumerate(parts_of(space)):
        columns = xp.columns(y, part.first, part.end)
        if part.kind == "choice":
            values.append(xp.largest(columns) + float(part.start))
        elif part.kind == "sign":
            values.append(xp.where(columns > 0.0, 1.0, 0.0))
        else:
            low = xp.constant(f"low{index}", lows[part.first : part.end])
            high = xp.constant(f"high{index}", highs[part.first : part.end])
            if part.kind == "round":
                columns = xp.rint(columns)
            values.append(_clip(xp, columns, low, high))
    return xp.join(*values)
