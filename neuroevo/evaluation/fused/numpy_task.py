"""A NumpyTask as fused dynamics: the user's own, or one that stands for a classic control task."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroevo.codegen.symbols import Value
from neuroevo.codegen.traced.errors import explain
from neuroevo.controllers.spaces import build_space
from neuroevo.evaluation.fused.dynamics import Dynamics
from neuroevo.evaluation.fused.precision import require_precision
from neuroevo.evaluation.fused.tracing import TracedStep, trace_observation, trace_step
from neuroevo.evaluation.simulator import Unsupported
from neuroevo.tasks.classic import CLASSIC_TASKS
from neuroevo.tasks.equations.hooks import Hooks
from neuroevo.tasks.equations.symbolic import symbolic_observation, symbolic_step
from neuroevo.tasks.gym_spaces import describe_space
from neuroevo.tasks.task import Task


def _initial_states(hooks: Hooks, seeds: Sequence[int]) -> np.ndarray:
    return np.array([hooks.row(hooks.start(seed)) for seed in seeds])


def traced_dynamics(hooks: Hooks) -> Dynamics:
    def step(row: np.ndarray, action: np.ndarray, live: Value) -> TracedStep:
        row, reward, terminated, measures = symbolic_step(hooks, row, action)
        batched = {name: each[None] for name, each in measures.items()}
        return TracedStep(row, reward, terminated, batched)

    actions = build_space(describe_space(hooks.task.action_space, "action"))
    observation = trace_observation(functools.partial(symbolic_observation, hooks), hooks.row_size)
    source, measures = trace_step(step, hooks.row_size, actions, observation)
    initial_states = functools.partial(_initial_states, hooks)
    return Dynamics(source, initial_states, source.count("\n"), measures, takes_generators=False)


def numpy_dynamics(task: Task) -> Dynamics:
    """Raises Unsupported for a task that cannot be traced, or for which float32 is too coarse."""
    hooks = task.env.hooks
    try:
        dynamics = traced_dynamics(hooks)
    except Exception as error:  # its methods have worked on numbers, so the symbols are the cause
        raise Unsupported(*explain(error)) from None
    require_precision(task, dynamics)
    return dynamics


def classic_dynamics(task: Task) -> Dynamics:
    """Raises Unsupported if the env's arguments or constants are not those of the equations."""
    classic = CLASSIC_TASKS[task.stock or ""]
    env = task.env.unwrapped
    ignored = task.env.spec.kwargs.keys() - classic.arguments.keys()
    if ignored:
        raise Unsupported(f"the fused dynamics do not honor {min(ignored)}")
    for name, value in classic.constants.items():
        found = getattr(env, name, value)
        if not np.array_equal(found, value):
            raise Unsupported(f"the fused dynamics do not honor {name} = {found!r}")
    unused = [(0.0, 0.0)] * 2  # the key and the step count of random numbers
    ranges = (*classic.start_ranges.values(), *unused)
    return replace(traced_dynamics(Hooks(classic(env))), start_ranges=ranges)
