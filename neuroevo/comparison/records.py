"""Reads runs, groups those that differ only by seed, and sums each group up."""

import json
import math
import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo.controllers.policy_file import BEST
from neuroevo.errors import UserError
from neuroevo.runs.folder import CONFIG, is_in_use, require_run
from neuroevo.runs.front import read_front
from neuroevo.runs.metrics import read_metrics
from neuroevo.settings import layers
from neuroevo.settings.fields import value_text
from neuroevo.system.console import printable, warn

# These change what is recorded, and not what is learned.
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
_FOREMOST = ("env", "algo", "policy")


@dataclass(frozen=True)
class Record:
    """One run."""

    path: Path
    settings: dict[str, Any]
    state: str  # finished, running or interrupted
    series: dict[str, np.ndarray]  # a value a generation; NaN where there is none
    front: list[dict[str, Any]]

    @property
    def best_so_far(self) -> np.ndarray:
        return np.fmax.accumulate(self.series["eval_return"])

    def last(self, name: str) -> float:
        values = self.best_so_far if name == "best" else self.series[name]
        return float(values[-1]) if len(values) else math.nan

    def cost_of(self, target: float, axis: str) -> float:
        """The env steps or seconds at which the held-out return first reached the target."""
        reached = np.flatnonzero(self.series["eval_return"] >= target)
        return float(self.series[axis][reached[0]]) if len(reached) else math.inf


def read_record(path: Path) -> Record:
    running = is_in_use(path)  # first, so that a run that ends meanwhile is not called interrupted
    config, rows = (
        layers.resumed_config(layers.read_file(require_run(path)), {}),
        read_metrics(path),
    )
    names = ["env_steps", "seconds", "return_mean", "eval_return"]
    names += (
        [f"island{index}/eval_return" for index in range(config.islands)]
        if config.islands > 1
        else []
    )
    try:
        series = {
            name: np.array([row.get(name, math.nan) for row in rows], np.float64) for name in names
        }
        state = (
            "running"
            if running
            else "finished"
            if rows and config.stop_reason(rows[-1])
            else "interrupted"
        )
    except (AttributeError, LookupError, TypeError, ValueError):
        raise UserError(f"the metrics in {path} are not a run's") from None
    return Record(path, config.flat(), state, series, read_front(path))


def _run_folders(path: Path) -> list[Path]:
    """The run at `path`, or else all of those below it, as a sweep leaves them."""
    found = []
    for folder, children, files in os.walk(path):
        children[:] = (
            [] if CONFIG in files else sorted(name for name in children if not name.startswith("."))
        )
        found += [Path(folder)] * (CONFIG in files)
    return found or [path]


def read_records(paths: Sequence[Path]) -> list[Record]:
    folders = {folder.resolve(): folder for path in paths for folder in _run_folders(path)}
    records, faults = [], []
    for folder in folders.values():
        try:
            records.append(read_record(folder))
        except UserError as error:
            faults.append(printable(str(error)))
    if not records:
        raise UserError(faults[0])
    for fault in faults:
        warn(f"passing over a path: {fault}")
    return records


def _known(values: Sequence[float]) -> list[float]:
    return [value for value in values if not math.isnan(value)]


def median(values: Sequence[float]) -> float:
    return statistics.median(_known(values) or [math.nan])


def half_width(values: np.ndarray) -> np.ndarray:
    """Of the 95% interval of the mean along the first axis, by Student's t. NaN is a missing value."""
    count = np.isfinite(values).sum(0)
    with np.errstate(all="ignore"):
        variance = np.nansum((values - np.nansum(values, 0) / count) ** 2, 0) / (count - 1)
        series = np.polyval(
            [1.59, 2.556, 2.823, 2.372, 1.96], 1 / (count - 1)
        )  # Cornish-Fisher; within 0.1%
        quantile = np.select(
            [count < 2, count == 2, count == 3, count == 4], [np.nan, 12.706, 4.303, 3.182], series
        )
        return quantile * np.sqrt(variance / count)


@dataclass(frozen=True)
class Group:
    label: str
    records: list[Record]
    differing: dict[str, Any]  # its values of the settings in which the groups differ
    target: float

    def summary(self) -> dict[str, Any]:
        """Medians over the runs. A run that has not reached the target counts as taking for ever."""
        bests = [record.last("best") for record in self.records]
        costs = {
            axis: [each.cost_of(self.target, axis) for each in self.records]
            for axis in ("env_steps", "seconds")
        }
        runs = [
            {"path": str(each.path), "seed": each.settings["seed"], "state": each.state}
            | {name: each.last(name) for name in ("best", "env_steps", "seconds")}
            for each in self.records
        ]
        return {
            "label": self.label,
            "settings": self.differing,
            "best_median": median(bests),
            "best_mean": statistics.fmean(_known(bests) or [math.nan]),
            "best_interval": float(half_width(np.array(bests))),
            **{axis: median([each.last(axis) for each in self.records]) for axis in costs},
            "target": self.target,
            "reached": sum(map(math.isfinite, costs["seconds"])),
            **{f"{axis}_to_target": median(values) for axis, values in costs.items()},
            "runs": runs,
        }


def _essence(record: Record) -> dict[str, Any]:
    idle = _BOOKKEEPING + ("hidden",) * (record.settings["policy"] not in ("mlp", "recurrent"))
    own = {name: value for name, value in record.settings.items() if not name.startswith(idle)}
    if (
        Path(own.get("teacher", "")).name == BEST
    ):  # each seed's formula may come from that seed's network
        own["teacher"] = str(Path(own["teacher"]).parent).removesuffix(str(record.settings["seed"]))
    return own


def _task(record: Record) -> str:
    settings = record.settings
    return (
        f"{settings['env']} {value_text(settings['env_args'])}".strip()
        + f" ({settings.get('max_episode_steps')} steps)"
    )


def _labels(
    settings: list[dict[str, Any]], differing: list[str], groups: list[list[Record]]
) -> list[str]:
    """The fewest of the differing settings that tell each group apart. A lone run goes by its folder."""
    labels = []
    for own, records in zip(settings, groups, strict=True):
        words, alike = [], [other for other in settings if other is not own]
        for name in differing:
            if any(other.get(name) != own.get(name) for other in alike):
                words.append(
                    own[name] if name in _FOREMOST else f"{name}={value_text(own.get(name))}"
                )
                alike = [other for other in alike if other.get(name) == own.get(name)]
        named = len(records) == 1 and not records[0].path.name.startswith("seed")
        labels.append(records[0].path.absolute().name if named else " ".join(words) or own["algo"])
    lone = [str(records[0].path) for records in groups]
    return [
        printable(label if labels.count(label) == 1 else path)
        for label, path in zip(labels, lone, strict=True)
    ]


def _usual_target(groups: list[list[Record]]) -> float:
    """The runs' own target, or else the highest return that most runs of every group reached."""
    own = {record.settings.get("target") for records in groups for record in records}
    if len(own) == 1 and (target := own.pop()) is not None:
        return target
    bests = [_known([record.last("best") for record in records]) for records in groups]
    return min((statistics.median_low(values) for values in bests if values), default=math.nan)


def group_records(records: list[Record], target: float | None) -> list[Group]:
    by_settings: dict[str, list[Record]] = {}
    for record in records:
        by_settings.setdefault(
            json.dumps(_essence(record), sort_keys=True, default=str), []
        ).append(record)
    groups = list(by_settings.values())
    settings = [_essence(members[0]) for members in groups]
    names = dict.fromkeys([*_FOREMOST, *(name for own in settings for name in own)])
    differing = [
        name for name in names if any(own.get(name) != settings[0].get(name) for own in settings)
    ]
    targets = {
        task: _usual_target([members for members in groups if _task(members[0]) == task])
        if target is None
        else target
        for task in {_task(members[0]) for members in groups}
    }
    return [
        Group(
            label, members, {name: own.get(name) for name in differing}, targets[_task(members[0])]
        )
        for label, members, own in zip(
            _labels(settings, differing, groups), groups, settings, strict=True
        )
    ]


def cautions(groups: list[Group]) -> list[str]:
    """What makes this comparison less than fair."""
    records, found = [record for group in groups for record in group.records], []
    if len(tasks := dict.fromkeys(map(_task, records))) > 1:
        found.append(
            f"these runs are on different tasks, so their returns do not compare: {'; '.join(tasks)}"
        )
    if len(sims := dict.fromkeys(record.settings["sim"] for record in records)) > 1:
        found.append(f"these runs were scored by different simulators: {', '.join(sims)}")
    for group in groups:
        if len({record.settings["seed"] for record in group.records}) < len(group.records):
            found.append(f"{group.label} has a seed more than once, so its interval is too narrow")
    return list(map(printable, found))
