"""Plots the observations, the actions and the reward of a few episodes against time."""

import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from neuroevo.controllers.spaces import Box
from neuroevo.errors import UserError
from neuroevo.system.console import printable, say
from neuroevo.system.files import write_atomically
from neuroevo.system.plotting import color, rendered
from neuroevo.system.user_code import short_name
from neuroevo.tasks.task import Task

MOST_PANELS = 24  # of observations, and again of actions
MOST_ROWS = 8  # in a figure of one or two columns


class Signal(NamedTuple):
    title: str
    values: np.ndarray  # [steps]
    is_held: bool  # for a whole step, as an action is


def _step_time(task: Task) -> float | None:
    """Returns the `dt` of the task, if it has one. CartPole calls it `tau`."""
    owner = task.definition or getattr(task.env, "unwrapped", task.env)
    time = getattr(owner, "tau" if task.stock and not hasattr(owner, "dt") else "dt", None)
    return float(time) if isinstance(time, int | float | np.number) and time > 0 else None


def _signals(task: Task, steps: Mapping[str, np.ndarray]) -> list[Signal]:
    info = task.info
    observations = np.empty((len(steps["seeds"]), info.observations.inputs))
    if steps["observations"][0].size == info.observations.inputs:
        observations = steps["observations"].reshape(observations.shape)
    else:  # choices, which a policy reads one-hot
        for row, observation in zip(observations, steps["observations"], strict=True):
            info.observations.flatten(observation, row)
    actions = steps["actions"].reshape(len(observations), -1)
    action_names = [f"action: {name}" for name in info.action_names]
    if info.action_space["type"] == "Discrete":
        choices = enumerate(info.action_names, info.action_space["starts"][0])
        action_names = [f"action: {', '.join(f'{value} {name}' for value, name in choices)}"]
    elif not isinstance(info.actions, Box):
        action_names = [f"action {index}" for index in range(actions.shape[1])]

    signals = []
    for what, names, values in (
        ("observations", info.observation_names, observations),
        ("actions", action_names, actions),
    ):
        if len(names) > MOST_PANELS:
            say(
                f"the plot has the first {MOST_PANELS} of {len(names):,} {what}; "
                "--trajectories writes them all"
            )
        named = zip(names[:MOST_PANELS], values.T, strict=False)
        signals += [Signal(name, column, what == "actions") for name, column in named]
    return [*signals, Signal("reward", steps["rewards"], is_held=True)]


def _draw(task: Task, signals: list[Signal], seed_of_step: np.ndarray, seeds: range) -> Figure:
    columns = min(math.ceil(len(signals) / MOST_ROWS), 4)
    rows = math.ceil(len(signals) / columns)
    figure = Figure((3.2 + 2.8 * columns, 0.8 + 1.15 * rows), layout="constrained")
    step_time = _step_time(task)
    first = None
    for index, signal in enumerate(signals):
        column, row = divmod(index, rows)
        axes = figure.add_subplot(rows, columns, row * columns + column + 1, sharex=first)
        first = first or axes
        for number, seed in enumerate(seeds):
            values = signal.values[seed_of_step == seed]
            axes.plot(
                np.arange(len(values)) * (step_time or 1),
                values,
                color=color(number),
                linewidth=0.9,
                drawstyle="steps-post" if signal.is_held else "default",
                label=f"seed {seed}",
            )
        axes.set_title(printable(f"{signal.title:.70}"), loc="left")
        axes.margins(x=0)
        is_lowest = row == rows - 1 or index == len(signals) - 1
        axes.tick_params(labelbottom=is_lowest)
        if is_lowest:
            axes.set_xlabel("Time" if step_time else "Step")
    figure.suptitle(printable(short_name(task.info.env)))
    figure.legend(handles=list(axes.lines), loc="outside lower center", ncols=len(seeds))
    return figure


def save_plot(path: Path, task: Task, steps: Mapping[str, np.ndarray], seeds: range) -> None:
    """`steps` has the arrays of --trajectories. Only the episodes of `seeds` are drawn."""
    if not steps:
        raise UserError("there is nothing to plot: the episodes failed before their first step")
    draw = functools.partial(_draw, task, _signals(task, steps), steps["seeds"], seeds)
    write_atomically(path, rendered(draw, path.suffix[1:].lower(), dpi=150))
