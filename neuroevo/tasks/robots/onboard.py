"""Traces a OnboardTask's onboard hooks, so that its policies carry them into their exports."""

from types import SimpleNamespace

import mujoco
import numpy as np

from neuroevo.codegen.flow import assign, read_row
from neuroevo.codegen.opcodes import Slot
from neuroevo.codegen.programs import PortableGraph, Program, program_of
from neuroevo.codegen.traced.array import Traced, symbols_of
from neuroevo.codegen.traced.errors import explain
from neuroevo.errors import UserError
from neuroevo.runs.formats.schema import OnboardHeader
from neuroevo.system.console import warn
from neuroevo.tasks.measures import MeasureLayout
from neuroevo.tasks.mujoco.arrays import NUMPY, TRACED
from neuroevo.tasks.mujoco.hooks import Hooks
from neuroevo.tasks.mujoco.mujoco_task import MujocoTask, actuator_names
from neuroevo.tasks.mujoco.task_data import Memory, Unavailable
from neuroevo.tasks.robots.onboard_task import OnboardTask, Output


def _input(name: str, size: int) -> Traced:
    return Traced(read_row(name, size)[None])


def _output(name: str, parts: list[np.ndarray]) -> None:
    for index, value in enumerate(value for part in parts for value in symbols_of(part).flat):
        assign(Slot(name, index), value)


def _trace_observe(task: OnboardTask, readings: dict[str, int], layout: MeasureLayout) -> Program:
    graph = PortableGraph()
    with graph.recording():
        inputs = SimpleNamespace(**{name: _input(name, size) for name, size in readings.items()})
        memory = Memory(**layout.split(_input("memory", layout.width)))
        _output("observation", [task.observe_onboard(TRACED, inputs, memory)])
    return program_of(graph)


def _trace_act(task: OnboardTask, inputs: int, layout: MeasureLayout) -> Program:
    graph = PortableGraph()
    with graph.recording():
        memory = Memory(**layout.split(_input("memory", layout.width)))
        observation = _input("observation", inputs)
        action = _input("action", task.action_space.shape[0])
        output = Output(*task.act_onboard(TRACED, observation, action, memory))
        _output("targets", [output.controls])
        _output("next_memory", [output.memory.get(name, memory[name]) for name in layout.shapes])
    return program_of(graph)


def _measure_inputs(task: OnboardTask) -> tuple[dict[str, int], int]:
    """Returns the size of each reading, and that of the observation."""
    hooks = Hooks(task)
    arrays = task.as_batch(mujoco.MjData(task.model), task.fields)
    task_state = hooks.begin_on_host(arrays, [0])
    readings = task.sense(NUMPY, hooks.data("observe", NUMPY, arrays, task_state))
    for name, values in readings.items():
        if np.ndim(values) != 2:
            raise UserError(f"the task's sense must give {name} as [worlds, n]")
    sizes = {name: values.shape[1] for name, values in readings.items()}
    return sizes, task_state.observation.shape[1]


def onboard_header(task: MujocoTask | None) -> OnboardHeader | None:
    """Traces the onboard hooks. Returns None if the task has none, or goes around them."""
    if not isinstance(task, OnboardTask):
        return None
    for hook in ("observe", "action_to_controls"):
        if task.has_users_hook(hook):
            warn(f"the task has its own {hook}, so its exports will have no control loop")
            return None
    memory = {name: np.asarray(each, float) for name, each in task.onboard_memory().items()}
    layout = MeasureLayout({name: values.shape for name, values in memory.items()})
    readings, inputs = _measure_inputs(task)
    try:
        observe = _trace_observe(task, readings, layout)
        act = _trace_act(task, inputs, layout)
    except Unavailable as error:
        raise UserError(f"an onboard hook sees only what onboard_memory gives: {error}") from None
    except (TypeError, AttributeError) as error:
        cause, remedy = explain(error, "xp")
        raise UserError(
            f"the task's onboard hooks cannot be traced for an export: {cause}; {remedy}"
        ) from None
    return OnboardHeader(
        period=task.dt,
        readings=list(readings.items()),
        actuators=actuator_names(task.model),
        constants={
            name: np.ravel(each).tolist() for name, each in task.onboard_constants().items()
        },
        memory=[value for values in memory.values() for value in values.ravel().tolist()],
        observe=observe,
        act=act,
    )
