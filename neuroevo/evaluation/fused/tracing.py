"""Traces one step of a task, written in Python, into the C++ of cuda/rollout/task.h.

It knows the state as a row of numbers that ends in the observation, and not what advances it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neuroevo.codegen.flow import assign, read
from neuroevo.codegen.folding import FoldingGraph
from neuroevo.codegen.languages import LANES
from neuroevo.codegen.opcodes import Op, Slot
from neuroevo.codegen.render import render_statements
from neuroevo.codegen.symbols import Value
from neuroevo.kernels.source import defines, include
from neuroevo.physics.vectors import vector
from neuroevo.tasks.measures import MeasureLayout, Measures

_TASK = """#define NE_STATE_ENDS_IN_OBSERVATION
#include "rollout/task.h"
namespace ne {{
struct Task {{
  static constexpr int STATE = {state};
  static constexpr bool DISCRETE = false;
  static NE_FUNCTION void observe(const Lane* state, Lane* observation) {{
    NE_UNROLL for (int i = 0; i < {inputs}; i++) observation[i] = state[STATE - {inputs} + i];
  }}
  static NE_FUNCTION Outcome step(Lane* state, const Lane* action, Mask live, const int* assets) {{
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


def trace_step(
    step: Callable[[np.ndarray, np.ndarray, Value], TracedStep],
    state_size: int,
    inputs: int,
    outputs: int,
) -> tuple[str, MeasureLayout]:
    """Calls `step(state, action, live)` on symbols. Returns the source and its measures."""
    graph = FoldingGraph()
    with graph.recording():
        state = vector(*(read(Slot("state", index)) for index in range(state_size)))
        action = vector(*(read(Slot("action", index)) for index in range(outputs)))
        result = step(state, action, read(Slot("live", mask=True)))
        for index, value in enumerate(result.state):
            assign(Slot("state", index), value)
        assign(Slot("outcome.reward"), result.reward)
        assign(Slot("outcome.terminated", mask=True), result.terminated)
        values = [value for each in result.measures.values() for value in np.ravel(each)]
        for index, value in enumerate(values):
            assign(Slot("outcome.measures", index), value)
        if result.contact_overflow is not None:
            assign(Slot("outcome.contact_overflow"), result.contact_overflow)
    flags = defines(measures=len(values))
    if result.contact_overflow is not None:
        flags += defines(may_overflow=True)
    if any(node.op is Op.CALL for node in graph.nodes):
        flags += include("collision/calls.h")
    body = render_statements(graph, LANES)
    source = flags + _TASK.format(state=state_size, inputs=inputs, body=body)
    return source, MeasureLayout.of(result.measures)
