"""Finds run folders, and reads from each what a comparison needs."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo.errors import UserError, unknown
from neuroevo.runs.folder import CONFIG, is_in_use, require_run
from neuroevo.runs.formats.config_file import read_config
from neuroevo.runs.metrics import Row, before_training, read_metrics
from neuroevo.runs.policies import FrontEntry, read_front
from neuroevo.runs.summary import read_summary
from neuroevo.settings.resolve import resumed_config
from neuroevo.system.console import printable, warn


@dataclass(frozen=True)
class Record:
    """One run."""

    path: Path
    settings: dict[str, Any]
    state: str  # finished, running or interrupted
    # Each metric's value per generation, from generation 0; NaN where there is none.
    # "best" is the highest held-out return so far, at each evaluation.
    series: dict[str, np.ndarray]
    test_return: float  # NaN if it has none
    test_episodes: int
    front: list[FrontEntry]

    @property
    def best(self) -> float:
        """The held-out return of its best policy, which the one before training is not."""
        return float(np.fmax.reduce(self.series["eval_return"][1:], initial=math.nan))

    @property
    def first(self) -> float:
        """Its first held-out return."""
        return next(filter(math.isfinite, map(float, self.series["eval_return"])), math.nan)

    def last(self, name: str) -> float:
        return float(self.series[name][-1])

    def cost_of(self, target: float, axis: str) -> float:
        """The env steps or seconds at which the held-out return first reached the target.

        It is infinite if the run has not reached it.
        """
        reached = np.flatnonzero(self.series["eval_return"][1:] >= target)
        return float(self.series[axis][1 + reached[0]]) if len(reached) else math.inf


def _series(rows: list[Row], names: Sequence[str]) -> dict[str, np.ndarray]:
    initial = before_training(rows[0]) if rows else None
    rows = [initial or {}, *rows]
    series = {name: np.array([row.get(name, math.nan) for row in rows], float) for name in names}
    held_out = series["eval_return"].copy()
    # The policy before training is never kept, so it counts only as the curve's lowest point.
    first_kept = next(filter(math.isfinite, held_out[1:]), math.inf)
    held_out[0] = min(held_out[0], first_kept)
    return series | {"best": np.where(np.isnan(held_out), math.nan, np.fmax.accumulate(held_out))}


def read_record(path: Path, metrics: Sequence[str] = ()) -> Record:
    """With the usual series, and these."""
    running = is_in_use(path)  # first, so that a run that ends meanwhile is not called interrupted
    config = resumed_config(read_config(require_run(path)), {})
    rows = read_metrics(path)

    names = ["generation", "env_steps", "seconds", "return_mean", "eval_return", *metrics]
    if config.islands > 1:
        names += [f"island{index}/eval_return" for index in range(config.islands)]
    try:
        series = _series(rows, names)
        summary = read_summary(path, rows[-1]["generation"]) if rows else None
        if running:
            state = "running"
        elif summary or (rows and config.stop_reason(rows[-1])):
            state = "finished"
        else:
            state = "interrupted"
    except (AttributeError, LookupError, TypeError, ValueError):
        raise UserError(f"the metrics in {path} are not a run's") from None
    tested = summary["test_return"] if summary else None
    test_return = math.nan if tested is None else tested
    episodes = summary["test_episodes"] if summary else 0
    return Record(path, config.flat(), state, series, test_return, episodes, read_front(path))


def _run_folders(path: Path) -> list[Path]:
    """The run at `path`, or else all of those below it, as a sweep leaves them."""
    found = []
    for folder, children, files in os.walk(path):
        if CONFIG in files:
            found.append(Path(folder))
            children.clear()
        else:
            children[:] = sorted(name for name in children if not name.startswith("."))
    return found or [path]  # so that reading it says why it is not a run


def read_records(paths: Sequence[Path], metric: str) -> list[Record]:
    """Reads each run at or below these paths once.

    A path that cannot be read gives a warning, or an error if no path can be.
    """
    folders = {folder.resolve(): folder for path in paths for folder in _run_folders(path)}
    records = []
    faults = []
    for folder in folders.values():
        try:
            records.append(read_record(folder, [metric]))
        except UserError as error:
            faults.append(printable(str(error)))

    if not records:
        raise UserError(faults[0])
    if metric != "best" and all(np.isnan(record.series[metric]).all() for record in records):
        names = {name: None for row in read_metrics(records[0].path) for name in row}
        raise unknown("--metric", metric, ["best", *names])
    for fault in faults:
        warn(f"passing over a path: {fault}")
    return records
