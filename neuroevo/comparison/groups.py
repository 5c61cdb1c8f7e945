"""Groups the runs that differ only by seed, and sums each group up."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np

from neuroevo.comparison.reading import Record
from neuroevo.runs.folder import BEST
from neuroevo.settings.fields import value_text
from neuroevo.settings.registry import controller_row
from neuroevo.system.console import printable
from neuroevo.system.user_code import short_name

# Settings whose names start with one of these do not keep runs apart: the seed, and those that
# change what is recorded and not what is learned.
_BOOKKEEPING = (
    "seed",
    "out",
    "logger",
    "log_every",
    "checkpoint_every",
    "clip",
    "rank_timeout",
    "wandb_",
)
_FOREMOST = ("env", "algo", "policy")  # these come first in a label, and without their names


def _without_nan(values: Sequence[float]) -> list[float]:
    return [value for value in values if not math.isnan(value)]


def median(values: Sequence[float]) -> float:
    """The median of the values that are not NaN, or NaN if there are none."""
    return statistics.median(_without_nan(values) or [math.nan])


def half_width(values: np.ndarray) -> np.ndarray:
    """Half the width of the 95% interval of the mean along the first axis, by Student's t.

    NaN is a missing value. The result is NaN where there are fewer than two values.
    """
    count = np.isfinite(values).sum(0)
    with np.errstate(all="ignore"):
        mean = np.nansum(values, 0) / count
        variance = np.nansum((values - mean) ** 2, 0) / (count - 1)
        # The Cornish-Fisher series for t's quantile is within 0.1% from five values on.
        series = np.polyval([1.59, 2.556, 2.823, 2.372, 1.96], 1 / (count - 1))
        quantile = np.select(
            [count < 2, count == 2, count == 3, count == 4],
            [np.nan, 12.706, 4.303, 3.182],
            default=series,
        )
        return quantile * np.sqrt(variance / count)


class RunSummary(TypedDict):
    """A run in the output of `compare --json`."""

    path: str
    seed: int
    state: str
    best: float
    env_steps: float
    seconds: float


class GroupSummary(TypedDict):
    """A group in the output of `compare --json`. Steps and seconds are medians over its runs."""

    label: str
    settings: dict[str, Any]
    best_median: float
    best_mean: float
    best_interval: float  # half the width of the 95% interval of best_mean
    env_steps: float
    seconds: float
    target: float
    reached: int  # how many runs reached the target
    env_steps_to_target: float
    seconds_to_target: float
    runs: list[RunSummary]


def _run_summary(record: Record) -> RunSummary:
    return RunSummary(
        path=str(record.path),
        seed=record.settings["seed"],
        state=record.state,
        best=record.last("best"),
        env_steps=record.last("env_steps"),
        seconds=record.last("seconds"),
    )


@dataclass(frozen=True)
class Group:
    """Runs that differ only by seed."""

    label: str
    records: list[Record]
    differing: dict[str, Any]  # its values of the settings in which the groups differ
    target: float  # the return that its runs are timed to

    def summary(self) -> GroupSummary:
        """A run that has not reached the target counts as taking for ever."""
        runs = [_run_summary(record) for record in self.records]
        bests = [run["best"] for run in runs]
        steps_to_target = [record.cost_of(self.target, "env_steps") for record in self.records]
        seconds_to_target = [record.cost_of(self.target, "seconds") for record in self.records]
        return GroupSummary(
            label=self.label,
            settings=self.differing,
            best_median=median(bests),
            best_mean=statistics.fmean(_without_nan(bests) or [math.nan]),
            best_interval=float(half_width(np.array(bests))),
            env_steps=median([run["env_steps"] for run in runs]),
            seconds=median([run["seconds"] for run in runs]),
            target=self.target,
            reached=sum(map(math.isfinite, seconds_to_target)),
            env_steps_to_target=median(steps_to_target),
            seconds_to_target=median(seconds_to_target),
            runs=runs,
        )


class _Experiment(NamedTuple):
    """The runs of a group, before it has a label and a target."""

    settings: dict[str, Any]  # those that affect learning
    task: str
    records: list[Record]


def _learning_settings(record: Record) -> dict[str, Any]:
    """The run's settings that affect what it learns, apart from the seed."""
    ignored: tuple[str, ...] = _BOOKKEEPING
    if not controller_row(record.settings["policy"]).uses_hidden:
        ignored += ("hidden", "activation")
    settings = {
        name: value for name, value in record.settings.items() if not name.startswith(ignored)
    }

    # Each seed's formula may come from that seed's network, so the seed is cut from its path.
    teacher = Path(settings.get("teacher", ""))
    if teacher.name == BEST:
        settings["teacher"] = str(teacher.parent).removesuffix(str(record.settings["seed"]))
    return settings


def _task_text(record: Record) -> str:
    """The env, its arguments and its time limit. Returns compare only where these are equal."""
    settings = record.settings
    env = f"{settings['env']} {value_text(settings['env_args'])}".strip()
    return f"{env} ({settings.get('max_episode_steps')} steps)"


def _experiments(records: list[Record]) -> list[_Experiment]:
    by_settings: dict[str, _Experiment] = {}
    for record in records:
        settings = _learning_settings(record)
        key = json.dumps(settings, sort_keys=True, default=str)
        if key not in by_settings:
            by_settings[key] = _Experiment(settings, _task_text(record), [])
        by_settings[key].records.append(record)
    return list(by_settings.values())


def _differing_settings(experiments: list[_Experiment]) -> list[str]:
    """The names of the settings that are not the same in all experiments."""
    names = dict.fromkeys(_FOREMOST)
    for experiment in experiments:
        names.update(dict.fromkeys(experiment.settings))
    first = experiments[0].settings
    return [
        name
        for name in names
        if any(experiment.settings.get(name) != first.get(name) for experiment in experiments)
    ]


def _word(name: str, value: Any) -> str:
    """A setting as a part of a label."""
    if name == "algo":
        return short_name(value)
    return value if name in _FOREMOST else f"{name}={value_text(value)}"


def _label(experiment: _Experiment, experiments: list[_Experiment], differing: list[str]) -> str:
    """As few of the differing settings as tell this experiment from the others.

    A lone run goes by the name of its folder, unless that is a sweep's seedN.
    """
    folder = experiment.records[0].path
    if len(experiment.records) == 1 and not folder.name.startswith("seed"):
        return folder.absolute().name

    settings = experiment.settings
    words = []
    lookalikes = [other.settings for other in experiments if other is not experiment]
    for name in differing:
        value = settings.get(name)
        if any(other.get(name) != value for other in lookalikes):
            words.append(_word(name, value))
            lookalikes = [other for other in lookalikes if other.get(name) == value]
    return " ".join(words) or _word("algo", settings["algo"])


def _unique_labels(experiments: list[_Experiment], differing: list[str]) -> list[str]:
    """Experiments that would share a label go by the paths of their first runs."""
    labels = [_label(experiment, experiments, differing) for experiment in experiments]
    return [
        printable(label if labels.count(label) == 1 else str(experiment.records[0].path))
        for label, experiment in zip(labels, experiments, strict=True)
    ]


def _default_target(experiments: list[_Experiment], task: str) -> float:
    """The target that all runs on this task were given.

    Without one, the highest return that most runs of every experiment on the task reached.
    """
    on_task = [experiment.records for experiment in experiments if experiment.task == task]
    targets = {record.settings.get("target") for records in on_task for record in records}
    shared_target = targets.pop() if len(targets) == 1 else None
    if shared_target is not None:
        return shared_target

    medians = []
    for records in on_task:
        bests = _without_nan([record.last("best") for record in records])
        if bests:
            medians.append(statistics.median_low(bests))
    return min(medians, default=math.nan)


def group_records(records: list[Record], target: float | None) -> list[Group]:
    """Groups in the order of their first runs. Without a `target`, each task gets its own."""
    experiments = _experiments(records)
    differing = _differing_settings(experiments)
    labels = _unique_labels(experiments, differing)
    tasks = {experiment.task for experiment in experiments}
    if target is None:
        targets = {task: _default_target(experiments, task) for task in tasks}
    else:
        targets = dict.fromkeys(tasks, target)

    return [
        Group(
            label=label,
            records=experiment.records,
            differing={name: experiment.settings.get(name) for name in differing},
            target=targets[experiment.task],
        )
        for label, experiment in zip(labels, experiments, strict=True)
    ]


def cautions(groups: list[Group]) -> list[str]:
    """What makes this comparison less than fair."""
    records = [record for group in groups for record in group.records]
    found = []

    tasks = dict.fromkeys(_task_text(record) for record in records)
    if len(tasks) > 1:
        listed = "; ".join(tasks)
        found.append(
            f"these runs are on different tasks, so their returns do not compare: {listed}"
        )

    simulators = dict.fromkeys(record.settings["sim"] for record in records)
    if len(simulators) > 1:
        found.append(f"these runs were scored by different simulators: {', '.join(simulators)}")

    for group in groups:
        seeds = {record.settings["seed"] for record in group.records}
        if len(seeds) < len(group.records):
            found.append(f"{group.label} has a seed more than once, so its interval is too narrow")
    return [printable(caution) for caution in found]
