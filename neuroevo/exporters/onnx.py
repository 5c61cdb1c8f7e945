"""An ONNX model from `observation` [batch, inputs] to `action`, and from `memory` to `next_memory` if it has any."""

import json
from typing import Any

import numpy as np

from neuroevo.codegen.trace import Symbol, Tracer
from neuroevo.controllers.policy import Policy
from neuroevo.errors import missing_extra
from neuroevo.exporters import graph
from neuroevo.exporters.actions import describe_actions
from neuroevo.exporters.source import title
from neuroevo.system.resources import VERSION

try:
    from onnx import TensorProto, checker, helper, numpy_helper
except ImportError:
    raise missing_extra("an .onnx file", "export") from None

OPSET, IR_VERSION = 13, 7  # old enough for the run-times of small devices
_OPERATORS = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "logical_and": "And",
}
_OPERATORS |= {"matmul": "MatMul", "rint": "Round", "isnan": "IsNaN"}


class _Builder(Tracer):
    def __init__(self) -> None:
        super().__init__(
            lambda name, *operands: self.node(_OPERATORS.get(name, name.title()), *operands),
            self.store,
        )
        self.nodes: list[Any] = []
        self.arrays: list[Any] = []

    def node(self, operator: str, *operands: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, operands, [name], **attributes))
        return name

    def store(self, value: Any, name: str = "", dtype: str = "float32") -> str:
        self.arrays.append(
            numpy_helper.from_array(np.array(value, dtype), name or f"number{len(self.arrays)}")
        )
        return self.arrays[-1].name

    def constant(self, name: str, array: np.ndarray) -> Symbol:
        return Symbol(self, self.store(array, name))

    def full_like(self, like: Symbol, value: float) -> Symbol:
        return Symbol(self, self.node("Expand", self.store(value), self.node("Shape", like.text)))

    def columns(self, x: Symbol, first: int, end: int) -> Symbol:
        return Symbol(
            self,
            self.node("Slice", x.text, *(self.store([n], dtype="int64") for n in (first, end, 1))),
        )

    def join(self, *parts: Symbol) -> Symbol:
        return (
            parts[0]
            if len(parts) == 1
            else Symbol(self, self.node("Concat", *(p.text for p in parts), axis=1))
        )

    def largest(self, x: Symbol) -> Symbol:
        return Symbol(
            self, self.node("Cast", self.node("ArgMax", x.text, axis=1), to=TensorProto.FLOAT)
        )


def onnx_model(policy: Policy) -> bytes:
    def port(name: str, *shape: int, kind: int = TensorProto.FLOAT) -> Any:
        return helper.make_tensor_value_info(name, kind, ["batch", *shape])

    xp, task, memory = _Builder(), policy.task, policy.controller.memory
    y, next_memory = graph.outputs(xp, policy, Symbol(xp, "observation"), Symbol(xp, "memory"))
    action, described = graph.flat_actions(xp, task.actions, y).text, describe_actions(task)
    if task.action_space["type"] == "Discrete":
        xp.node(
            "Cast",
            xp.node("Squeeze", action, xp.store([1], dtype="int64")),
            name="action",
            to=TensorProto.INT64,
        )
        outputs = [port("action", kind=TensorProto.INT64)]
    else:
        outputs = [port(xp.node("Identity", action, name="action"), len(described))]
    inputs = [port("observation", task.observations.inputs)]
    if memory:
        inputs.append(port("memory", memory))
        outputs.append(port(xp.node("Identity", next_memory.text, name="next_memory"), memory))
    model = helper.make_model(
        helper.make_graph(xp.nodes, "policy", inputs, outputs, xp.arrays),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="neuroevo",
        producer_version=VERSION,
        doc_string=title(policy),
    )
    helper.set_model_props(
        model, {"inputs": json.dumps(task.observation_names), "actions": json.dumps(described)}
    )
    checker.check_model(model)
    return model.SerializeToString()
