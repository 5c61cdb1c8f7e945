"""The measures of a Gymnasium env's steps."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neuroevo.controllers.spaces import Space
from neuroevo.errors import UserError
from neuroevo.tasks.catalog import stock_definition
from neuroevo.tasks.effort import EffortMeter
from neuroevo.tasks.episode import Episode, Meter
from neuroevo.tasks.measures import (
    ACTION_EFFORT,
    MEASURE,
    REWARD_TERM,
    SURVIVAL_BONUS,
    declared_measures,
    mean_measures,
)
from neuroevo.tasks.task import Task

MOST_INFO_NAMES = 32  # of an episode; an env may make up a new name at every step
_NUMBERS = (int, float)


def bonus_only(action: Any, info: Mapping[str, Any]) -> dict[str, Any]:
    """Reads the survival bonus from `info`, where Gymnasium's MuJoCo envs put it, and any may."""
    if "reward_survive" in info:
        return {SURVIVAL_BONUS: float(info["reward_survive"])}
    return {}


class InfoNumbers:
    """Wraps a meter for one episode, and notes the plain numbers in each step's `info`."""

    def __init__(self, meter: Meter = bonus_only) -> None:
        self.meter = meter
        self.last: dict[str, float] = {}
        self.sums: dict[str, float] = {}
        self.counts: dict[str, int] = {}

    def __call__(self, action: Any, info: Mapping[str, Any]) -> Mapping[str, Any]:
        for name, value in info.items():
            is_number = isinstance(value, _NUMBERS) or getattr(value, "shape", None) == ()
            is_tracked = name in self.last or len(self.last) < MOST_INFO_NAMES
            if is_number and is_tracked:
                with contextlib.suppress(TypeError, ValueError, RuntimeError):  # it is no number
                    self._note(name, value)
        return self.meter(action, info)

    def _note(self, name: str, value: Any) -> None:
        if isinstance(value, np.generic | np.ndarray) and value.dtype.kind not in "biuf":
            return
        self.last[name] = float(value)
        self.sums[name] = self.sums.get(name, 0.0) + self.last[name]
        self.counts[name] = self.counts.get(name, 0) + 1

    def metrics(self) -> dict[str, float]:
        """Returns `info/NAME` for each one's last value, and `info_mean/NAME` for its mean."""
        metrics = {f"info/{name}": value for name, value in self.last.items()}
        for name, total in self.sums.items():
            metrics[f"info_mean/{name}"] = total / self.counts[name]
        return {name: value for name, value in metrics.items() if math.isfinite(value)}


def full_meter(env: Any, stock: str | None) -> Meter:
    """Makes a meter of the bonus, the env's `measure_names` and a stock MuJoCo task's measures."""
    definition = stock_definition(env, stock)
    listed = env.get_wrapper_attr("measure_names") if env.has_wrapper_attr("measure_names") else ()
    names = declared_measures(dict.fromkeys(listed))

    def meter(action: Any, info: Mapping[str, Any]) -> dict[str, Any]:
        values = bonus_only(action, info)
        for name in names:
            if name not in info:
                raise UserError(f"the env has {name!r} in measure_names, but not in a step's info")
            values[name] = np.asarray(info[name], np.float64)
        if definition:
            from neuroevo.tasks.mujoco.arrays import NUMPY  # which imports MuJoCo

            data = definition.as_batch(env.unwrapped.data, definition.measure_fields)
            for name, value in definition.measures(NUMPY, data, action[None]).items():
                values[name] = value[0]
        return values

    return meter


def with_effort(meter: Meter, actions: Space) -> Meter:
    effort = EffortMeter(actions)
    return lambda action, info: {**meter(action, info), ACTION_EFFORT: effort(action)}


def task_meter(task: Task) -> Meter:
    """Makes a meter of a NumpyTask's measures. For any other task, it measures nothing."""
    is_measured = task.has_metrics and task.reference == "gymnasium"
    return full_meter(task.env, task.stock) if is_measured else lambda action, info: {}


def episode_metrics(episodes: Sequence[Episode]) -> dict[str, float]:
    """Averages each reward term and measure over the steps, and then over the episodes."""
    worked = [each for each in episodes if math.isfinite(each.total)]
    measures = {}
    for name in worked[0].sums if worked else ():
        prefix = "" if name.startswith(REWARD_TERM) else MEASURE
        measures[prefix + name] = np.array([each.sums[name] / each.length for each in worked])
    return {name: mean for name, mean in mean_measures(measures).items() if math.isfinite(mean)}
