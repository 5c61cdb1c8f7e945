"""Runs a NumpyTask's methods on symbols, in the current graph."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from neuroevo.codegen.flow import read_row
from neuroevo.codegen.folding import FoldingGraph
from neuroevo.codegen.opcodes import Node, Op, Operand
from neuroevo.codegen.symbols import Value
from neuroevo.codegen.traced import stand_in
from neuroevo.codegen.traced.array import Traced, symbols_of, traced
from neuroevo.codegen.traced.functions import where
from neuroevo.errors import UserError
from neuroevo.tasks.equations.hooks import Hooks
from neuroevo.tasks.equations.variables import variables_of

MOST_OPERATIONS = 50_000  # in a step
MOST_CASES = 32  # discrete actions that are traced one by one
_LARGEST_TABLE = 100_000  # numbers in a constant array that a task may index by its state


class SymbolicStep(NamedTuple):
    row: np.ndarray
    reward: Value
    terminated: Value
    measures: dict[str, np.ndarray]


class _TooLarge(BaseException):
    """No `except Exception` in a task's code stops this."""


def _traceable(value: Any) -> Any:
    if type(value) is np.ndarray and value.ndim and value.size <= _LARGEST_TABLE:
        return (
            Traced(value.astype(object), is_whole=True)
            if value.dtype.kind in "iu"
            else traced(value)
        )
    return stand_in.stand_in_for(value)


@contextmanager
def _symbolic(hooks: Hooks) -> Iterator[Hooks]:
    """Gives the task's code the stand-in wherever it names NumPy, for the length of a block."""
    task = copy.copy(hooks.task)
    replaced = []
    try:
        for variable in variables_of(task):
            replacement = _traceable(variable.value)
            if replacement is not variable.value:
                variable.assign(replacement)
                replaced.append(variable)
        with np.errstate(all="ignore"):
            yield hooks.on(stand_in.NUMPY, task)
    finally:
        for variable in replaced:
            variable.assign(variable.value)


def _step(hooks: Hooks, row: np.ndarray, action: Any) -> SymbolicStep:
    after = hooks.step(hooks.world(Traced(row)), action)
    measures = {name: symbols_of(each) for name, each in after.measures.items()}
    reward, terminated = symbols_of([after.reward, after.terminated])
    return SymbolicStep(symbols_of(hooks.row(after.world)), reward, terminated, measures)


def _step_by_cases(hooks: Hooks, row: np.ndarray, index: Value, actions: Any) -> SymbolicStep:
    """Traces each action as a plain number, so that the task may branch on it or index by it."""
    result = _step(hooks, row, actions[0])
    for place, action in enumerate(actions[1:], 1):
        case = _step(hooks, row, action)
        is_taken = index == place
        pairs = zip(case[:3], result[:3], strict=True)
        next_row, reward, terminated = (where(is_taken, *pair)[()] for pair in pairs)
        measures = {
            name: where(is_taken, each, result.measures[name])
            for name, each in case.measures.items()
        }
        result = SymbolicStep(next_row, reward, terminated, measures)
    return result


def symbolic_step(hooks: Hooks, row: np.ndarray, action: np.ndarray) -> SymbolicStep:
    """Takes a step from a row of symbols. A discrete action is its index, from 0."""
    space = hooks.task.action_space
    with _symbolic(hooks) as symbolic:
        if not isinstance(space, gym.spaces.Discrete):
            return _step(symbolic, row, Traced(action.reshape(space.shape or ())))
        try:
            return _step(symbolic, row, traced(action[0] + float(space.start)))
        except Exception:
            if space.n > MOST_CASES:
                raise
        return _step_by_cases(symbolic, row, action[0], space.start + np.arange(space.n))


def symbolic_observation(hooks: Hooks, row: np.ndarray) -> np.ndarray:
    with _symbolic(hooks) as symbolic:
        return symbols_of(symbolic.observe(symbolic.world(Traced(row))))


class _LimitedGraph(FoldingGraph):
    def append(self, op: Op, *operands: Operand, mask: bool = False) -> Node:
        if len(self.nodes) == MOST_OPERATIONS:
            raise _TooLarge
        return super().append(op, *operands, mask=mask)


def count_operations(hooks: Hooks) -> int:
    """Counts those of a step, as far as it can be traced. It refuses too many, and stops there."""
    graph = _LimitedGraph()
    try:
        with graph.recording(), suppress(Exception):  # its cause is reported when it matters
            row = read_row("state", hooks.row_size)
            action = read_row("action", hooks.action_size)
            symbolic_observation(hooks, symbolic_step(hooks, row, action).row)
    except _TooLarge:
        raise UserError(
            f"a step of the task takes over {MOST_OPERATIONS:,} operations, the most that a "
            "NumpyTask may have, since every loop is unrolled; take fewer substeps, or train on "
            "a function that returns its as_env()"
        ) from None
    return len(graph.nodes)
