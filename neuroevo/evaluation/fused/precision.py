"""Checks a NumpyTask's fused steps against its own methods in float64.

Both take each step from the same state, so chaos plays no part. An entry of the state is judged by
how it changes: a large one can be right to seven digits, and still lose all of a small change.
"""

import itertools
from typing import Any

import numpy as np
import torch

from neuroevo.evaluation.fused.dynamics import Dynamics
from neuroevo.evaluation.fused.worlds import FusedWorlds
from neuroevo.evaluation.simulator import Unsupported
from neuroevo.system.generators import keeping_host_generators
from neuroevo.tasks.equations.hooks import Hooks
from neuroevo.tasks.equations.trial import Visit, visit
from neuroevo.tasks.task import Task

# One whole episode is tried, and then so many steps of shorter ones.
LONGEST_EPISODE = 10_000
MOST_STEPS = 1000
LEAST_STEPS = 100
OPERATIONS = 10**6  # in all steps together, between those two counts
TOLERANCE = 0.05  # of a value's usual change or spread
NEGLIGIBLE = 1e-6  # of a value's size: a few steps of float32
WRONG_SHARE = 0.02  # of the steps; a few may fall on the other side of a threshold
NUDGE = 1e-11  # of a state: far below what float32 tells apart, and above float64's rounding


def _outputs(hooks: Hooks, step: Visit) -> np.ndarray:
    """Returns the changes of the state, the observation, the reward and the ending."""
    changes = (hooks.row(step.after.world) - hooks.row(step.world))[:-2]
    return np.r_[changes, step.observation, step.after.reward, step.after.terminated]


def _output_names(task: Task) -> list[str]:
    shapes = task.env.hooks.layout.shapes.items()
    entries = [f"the change of state.{name}" for name, shape in shapes for _ in np.ndindex(shape)]
    observations = [f"the observation {name}" for name in task.info.observation_names]
    return [*entries, *observations, "the reward", "terminated"]


def _fused_outputs(task: Task, dynamics: Dynamics, rows: np.ndarray, actions: Any) -> np.ndarray:
    worlds = FusedWorlds(task, dynamics, torch.device("cpu"))
    worlds.resize(len(rows))
    worlds.place(slice(None), rows)
    before = worlds.states.double()
    step = worlds.step(torch.tensor(actions), torch.ones(len(rows), dtype=torch.bool))
    changes = (worlds.states.double() - before)[:, :-2]
    return np.column_stack([changes, step.observations, step.rewards, step.terminated])


def _tolerances(expected: np.ndarray, rows: np.ndarray, horizon: int) -> np.ndarray:
    changes, values = np.hsplit(expected[:, :-1], [rows.shape[1] - 2])
    usual_change = abs(changes).mean(0)
    negligible = NEGLIGIBLE * abs(rows[:, :-2])
    is_still = usual_change * horizon < negligible
    of_changes = np.where(is_still, negligible, TOLERANCE * (abs(changes) + usual_change))
    deviations = abs(values - np.median(values, 0))
    of_values = TOLERANCE * (deviations + deviations.mean(0)) + NEGLIGIBLE * abs(values)
    underflow = 1e-30
    return np.column_stack([of_changes, of_values, np.full(len(rows), 0.5)]) + underflow


def _is_tie(hooks: Hooks, step: Visit, tolerances: np.ndarray) -> bool:
    """Whether rounding decides the step in float64 too, as when a summed time meets a threshold."""

    def nudged(factor: float) -> np.ndarray:
        entries = {
            name: each * factor if each.dtype == float else each
            for name, each in step.world.entries.items()
        }
        world = step.world._replace(entries=entries)
        after = hooks.step(world, step.action)
        return _outputs(hooks, Visit(world, step.action, after, hooks.observe(after.world)))

    return bool((abs(nudged(1 + NUDGE) - nudged(1 - NUDGE)) > tolerances).any())


@np.errstate(all="ignore")
def require_precision(task: Task, dynamics: Dynamics) -> None:
    """Raises Unsupported if the fused steps differ from those in float64."""
    hooks: Hooks = task.env.hooks
    count = int(np.clip(OPERATIONS / dynamics.step_cost, LEAST_STEPS, MOST_STEPS))
    with keeping_host_generators():
        whole = min(task.info.horizon, LONGEST_EPISODE)
        steps = [*visit(hooks, whole, whole), *visit(hooks, count, min(whole, count // 3), seed=1)]
    expected = np.array([_outputs(hooks, step) for step in steps])
    worked = np.isfinite(expected).all(1)  # an episode that breaks down fails in both
    if not worked.any():
        return
    steps, expected = list(itertools.compress(steps, worked)), expected[worked]
    rows = np.array([hooks.row(step.world) for step in steps])
    found = _fused_outputs(task, dynamics, rows, np.array([step.action for step in steps]))

    tolerances = _tolerances(expected, rows, task.info.horizon)
    is_wrong = ~(abs(found - expected) <= tolerances)
    for index in np.flatnonzero(is_wrong.any(1)):
        is_wrong[index] &= not _is_tie(hooks, steps[index], tolerances[index])
    wrong_steps = is_wrong.any(1).sum()
    reward_errors = abs(found - expected)[is_wrong[:, -2], -2]
    is_return_right = reward_errors.sum() <= TOLERANCE * abs(expected[:, -2]).sum()
    if wrong_steps <= WRONG_SHARE * len(steps) and is_return_right:  # it may come from a few steps
        return
    column = is_wrong.sum(0).argmax()
    first = is_wrong[:, column].argmax()
    raise Unsupported(
        f"the fused steps, in float32, differ from float64 in {wrong_steps} of {len(steps)} "
        f"trials: {_output_names(task)[column]} is {found[first, column]:.6g} where it should be "
        f"{expected[first, column]:.6g}",
        "choose units that keep the state and the constants near 1, let an entry that barely "
        "changes hold its deviation from a fixed value, and start entries as floats",
    )
