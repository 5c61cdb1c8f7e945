"""An ONNX model as a teacher. Its first input takes the observation."""

from typing import Any

import numpy as np

from neuroevo.controllers.spaces import Box
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError, missing_extra

try:
    import onnx
    from onnx.reference import ReferenceEvaluator
except ImportError:
    raise missing_extra("an .onnx teacher", "export") from None

_ACTION_NAMES = ("action", "actions")  # if no output has such a name, the first is the action


def _one_row(port: onnx.ValueInfoProto) -> np.ndarray:
    """Returns zeros for a batch of one."""
    tensor = port.type.tensor_type
    shape = [dimension.dim_value or 1 for dimension in tensor.shape.dim]
    return np.zeros(shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))


class OnnxTeacher:
    """Runs a model. Any further input is memory: zero at first, and then its last output."""

    def __init__(self, path: str, task: TaskInfo) -> None:
        self.path = path
        self.task = task
        try:
            model = onnx.load(path)
            self.evaluator = ReferenceEvaluator(model)
            weights = {tensor.name for tensor in model.graph.initializer}
            ports = [port for port in model.graph.input if port.name not in weights]
            self.blanks = {port.name: _one_row(port) for port in ports}
            self.observation_name = ports[0].name
        except Exception as error:  # protobuf's and ONNX's errors have no common base
            raise UserError(f"{path} cannot be read as an ONNX model: {error}") from None
        size = self.blanks[self.observation_name].size
        self.takes_index = task.observation_space["type"] == "Discrete" and size == 1
        if size != task.observations.inputs and not self.takes_index:
            raise UserError(
                f"{path} reads {size} observations, and {task.env} gives {task.observations.inputs}"
            )
        self.memory_outputs = {port.name: self._memory_output(port.name) for port in ports[1:]}
        self.reset()

    def _memory_output(self, name: str) -> str:
        """Finds the output that feeds an input: next_memory for memory, or h_out for h_in."""
        for output in (f"next_{name}", f"{name.removesuffix('_in')}_out"):
            if output in self.evaluator.output_names:
                return output
        raise UserError(
            f"{self.path} has the input {name!r} besides the observation, and no output "
            f"next_{name} to feed it; call the model in a function, and give that as the teacher"
        )

    def reset(self) -> None:
        self.inputs = {name: blank.copy() for name, blank in self.blanks.items()}

    def __call__(self, observation: Any) -> Any:
        task = self.task
        flat = np.empty(task.observations.inputs, np.float32)
        task.observations.flatten(observation, flat)
        self.inputs[self.observation_name].flat[:] = observation if self.takes_index else flat
        results: Any = self.evaluator.run(None, self.inputs)
        outputs = dict(zip(self.evaluator.output_names, results, strict=True))
        for name, output in self.memory_outputs.items():
            self.inputs[name] = outputs[output]

        values = np.ravel(next((outputs[n] for n in _ACTION_NAMES if n in outputs), results[0]))
        if isinstance(task.actions, Box) and not task.actions.whole:
            return values  # not clipped, since they may yet be scaled
        if len(values) == task.actions.outputs:  # the action itself, or a score for each choice
            return task.actions.decode(values.astype(np.float32))
        return values[0] if len(values) == 1 else values
