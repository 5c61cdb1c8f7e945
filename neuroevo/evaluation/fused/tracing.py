"""Traces one step of a task, written in Python, into the C++ of cuda/rollout/task.h.

It knows the state as a row of numbers, and not what advances it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neuroevo.codegen.flow import assign, read, read_row
from neuroevo.codegen.folding import FoldingGraph
from neuroevo.codegen.languages import LANES
from neuroevo.codegen.opcodes import Op, Slot
from neuroevo.codegen.render import render_statements
from neuroevo.codegen.symbols import Value
from neuroevo.codegen.traced.array import symbols_of
from neuroevo.controllers.spaces import Choices, Space
from neuroevo.kernels.source import defines, include
from neuroevo.tasks.effort import effort_scaling
from neuroevo.tasks.measures import ACTION_EFFORT, MeasureLayout, Measures

_TASK = """#include "rollout/task.h"
namespace ne {{
struct Task {{
  static constexpr int STATE = {state};
  static constexpr bool DISCRETE = {discrete};
  static NE_FUNCTION void observe(Row state, Row observation) {{
{observe}  }}
  static NE_FUNCTION Outcome step(Row state, const Lane* action, Mask live, const int* assets) {{
    Outcome outcome;
{body}    return outcome;
  }}
}};
}}
"""


class TracedStep(NamedTuple):
    """What one world's step gives."""

    state: np.ndarray
    reward: Value  # NaN if the simulation broke down
    terminated: Value
    measures: Measures  # each as a batch of one
    contact_overflow: Value | None = None  # None if the contacts always fit


class Observation(NamedTuple):
    """How the observation follows from the state."""

    body: str
    flags: str


def ending_of_state(inputs: int) -> Observation:
    """Returns the observation of a state that has it as its last values."""
    copy = f"observation[i] = state[STATE - {inputs} + i];"
    body = f"NE_UNROLL for (int i = 0; i < {inputs}; i++) {copy}\n"
    return Observation(body, defines(observed=inputs, state_ends_in_observation=True))


def trace_observation(observe: Callable[[np.ndarray], np.ndarray], state_size: int) -> Observation:
    graph = FoldingGraph()
    with graph.recording():
        values = observe(read_row("state", state_size))
        for index, value in enumerate(values):
            assign(Slot("observation", index), value)
    return Observation(render_statements(graph, LANES), defines(observed=len(values)))


def trace_step(
    step: Callable[[np.ndarray, np.ndarray, Value], TracedStep],
    state_size: int,
    actions: Space,
    observation: Observation,
) -> tuple[str, MeasureLayout]:
    """Calls `step(state, action, live)` on symbols. Returns the source and its measures."""
    is_discrete = isinstance(actions, Choices)
    middle, scale = effort_scaling(actions)
    first = actions.starts if isinstance(actions, Choices) else 0  # a kernel counts from 0
    graph = FoldingGraph()
    with graph.recording():
        state, action = read_row("state", state_size), read_row("action", len(middle))
        result = step(state, action, read(Slot("live", mask=True)))
        for index, value in enumerate(result.state):
            assign(Slot("state", index), value)
        assign(Slot("outcome.reward"), result.reward)
        assign(Slot("outcome.terminated", mask=True), result.terminated)
        scaled = (action + (first - middle)) * scale
        measures = {**result.measures, ACTION_EFFORT: np.array([scaled @ scaled / len(scaled)])}
        values = [value for each in measures.values() for value in symbols_of(each).flat]
        for index, value in enumerate(values):
            assign(Slot("outcome.measures", index), value)
        if result.contact_overflow is not None:
            assign(Slot("outcome.contact_overflow"), result.contact_overflow)
    flags = defines(measures=len(values)) + observation.flags
    if result.contact_overflow is not None:
        flags += defines(may_overflow=True)
    if any(node.op is Op.CALL for node in graph.nodes):
        flags += include("collision/calls.h")
    source = flags + _TASK.format(
        state=state_size,
        discrete=int(is_discrete),
        observe=observation.body,
        body=render_statements(graph, LANES),
    )
    return source, MeasureLayout.of(measures)
