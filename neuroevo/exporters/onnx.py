"""An ONNX model from `observation` [batch, inputs] to `action`.

The model of a policy with memory also goes from `memory` to `next_memory`.
"""

import json
from typing import Any

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import read
from neuroevo.codegen.graph import Graph
from neuroevo.codegen.opcodes import Node, Op, Operand, Slot, Table
from neuroevo.controllers.controller import Policy
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import missing_extra
from neuroevo.exporters.actions import describe_actions
from neuroevo.exporters.control_loop import control_loop
from neuroevo.exporters.graph import flat_actions, outputs
from neuroevo.exporters.source import title
from neuroevo.system.resources import VERSION

try:
    from onnx import TensorProto, ValueInfoProto, checker, helper, numpy_helper
except ImportError:
    raise missing_extra("an .onnx file", "export") from None

# Old enough for the run-times of small devices.
OPSET = 13
IR_VERSION = 7

# Any other opcode's operator is its own name, capitalized.
_OPERATORS = {
    Op.SUBTRACT: "Sub",
    Op.MULTIPLY: "Mul",
    Op.DIVIDE: "Div",
    Op.NEGATIVE: "Neg",
    Op.LESS_EQUAL: "LessOrEqual",
    Op.GREATER_EQUAL: "GreaterOrEqual",
    Op.LOGICAL_AND: "And",
    Op.MATMUL: "MatMul",
    Op.RINT: "Round",
    Op.ISNAN: "IsNaN",
}


class _Translation:
    """A traced graph as ONNX's nodes and stored arrays, in which values go by name."""

    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Any] = []
        self.arrays: list[Any] = []
        self.names: dict[Node, str] = {}
        for node in graph.nodes:
            self.names[node] = self._translate(node)

    def add(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def store(self, array: np.ndarray, name: str = "") -> str:
        name = name or f"number{len(self.arrays)}"
        self.arrays.append(numpy_helper.from_array(array, name))
        return name

    def name_of(self, operand: Operand) -> str:
        """Returns an operand's name in the model, and stores the operand if it is a constant."""
        match operand:
            case Node():
                return self.names[operand]
            case Slot():
                return operand.name
            case Table():
                return self.store(np.array(operand.values, np.float32), operand.name)
            case int():
                return self.store(np.array([operand], np.int64))
            case _:
                return self.store(np.array(operand, np.float32))

    def _arctan2(self, y: str, x: str) -> str:
        """Builds arctan2 from ONNX's arctangent of a ratio. The angle of the origin is 0."""
        zero = self.name_of(0.0)
        # Equal sizes include 0 / 0 and inf / inf, which division would make NaN.
        is_diagonal = self.add("Equal", self.add("Abs", y), self.add("Abs", x))
        sign = self.add("Mul", self.add("Sign", y), self.add("Sign", x))
        ratio = self.add("Where", is_diagonal, sign, self.add("Div", y, x))
        half_turn = self.add(
            "Where", self.add("Less", y, zero), self.name_of(-np.pi), self.name_of(np.pi)
        )
        shift = self.add("Where", self.add("Less", x, zero), half_turn, zero)
        return self.add("Add", self.add("Atan", ratio), shift)

    def _translate(self, node: Node) -> str:
        inputs = [self.name_of(operand) for operand in node.operands]
        match node.op:
            case Op.READ | Op.CONSTANT:
                return inputs[0]
            case Op.FULL_LIKE:
                like, value = inputs
                return self.add("Expand", value, self.add("Shape", like))
            case Op.COLUMNS:
                axis = self.name_of(1)
                return self.add("Slice", *inputs, axis)
            case Op.JOIN:
                return self.add("Concat", *inputs, axis=1)
            case Op.LARGEST:
                return self.add("Cast", self.add("ArgMax", *inputs, axis=1), to=TensorProto.FLOAT)
            case Op.ARCTAN2:
                return self._arctan2(*inputs)
            case _:
                return self.add(_OPERATORS.get(node.op, node.op.name.title()), *inputs)


def _port(name: str, *shape: int, kind: int = TensorProto.FLOAT) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, ["batch", *shape])


def _control_loop_properties(task: TaskInfo) -> dict[str, str]:
    """Describes the control loop as JSON. `onboard` has its observation and target programs."""
    loop = control_loop(task)
    assert loop is not None
    values = {
        "control_period": loop.period,
        "readings": loop.readings,
        "actuators": loop.actuators,
        **{name: constant.tolist() for name, constant in loop.constants.items()},
        "onboard": task.onboard,
    }
    return {name: json.dumps(value) for name, value in values.items()}


def onnx_model(policy: Policy) -> bytes:
    task = policy.task
    memory = policy.controller.memory
    actions = describe_actions(task)

    graph = Graph()
    with graph.recording():
        y, next_memory = outputs(xp, policy, read(Slot("observation")), read(Slot("memory")))
        action = flat_actions(xp, task.actions, y)
    translation = _Translation(graph)

    input_ports = [_port("observation", task.observations.inputs)]
    action_name = translation.name_of(action.node)
    if task.action_space["type"] == "Discrete":
        axis = translation.name_of(1)
        squeezed = translation.add("Squeeze", action_name, axis)
        translation.add("Cast", squeezed, name="action", to=TensorProto.INT64)
        output_ports = [_port("action", kind=TensorProto.INT64)]
    else:
        translation.add("Identity", action_name, name="action")
        output_ports = [_port("action", len(actions))]
    if memory:
        translation.add("Identity", translation.name_of(next_memory.node), name="next_memory")
        input_ports.append(_port("memory", memory))
        output_ports.append(_port("next_memory", memory))

    model = helper.make_model(
        helper.make_graph(
            translation.nodes, "policy", input_ports, output_ports, translation.arrays
        ),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="neuroevo",
        producer_version=VERSION,
        doc_string=title(policy),
    )
    properties = {"inputs": json.dumps(task.observation_names), "actions": json.dumps(actions)}
    if task.onboard:
        properties |= _control_loop_properties(task)
    helper.set_model_props(model, properties)
    checker.check_model(model)
    return model.SerializeToString()
