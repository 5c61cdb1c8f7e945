"""Finds run folders, and reads from each what a comparison needs."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo.errors import UserError
from neuroevo.runs.folder import CONFIG, is_in_use, require_run
from neuroevo.runs.formats.config_file import read_config
from neuroevo.runs.metrics import read_metrics
from neuroevo.runs.policies import FrontEntry, read_front
from neuroevo.settings.resolve import resumed_config
from neuroevo.system.console import printable, warn


@dataclass(frozen=True)
class Record:
    """One run."""

    path: Path
    settings: dict[str, Any]
    state: str  # finished, running or interrupted
    series: dict[str, np.ndarray]  # each metric's value per generation; NaN where there is none
    front: list[FrontEntry]  # as read_front gives it

    @property
    def best_so_far(self) -> np.ndarray:
        """For each generation, the highest held-out return up to it."""
        return np.fmax.accumulate(self.series["eval_return"])

    def last(self, name: str) -> float:
        """The last value of a series, or of `best_so_far` for "best". NaN if there is none."""
        values = self.best_so_far if name == "best" else self.series[name]
        return float(values[-1]) if len(values) else math.nan

    def cost_of(self, target: float, axis: str) -> float:
        """The env steps or seconds at which the held-out return first reached the target.

        It is infinite if the run has not reached it.
        """
        reached = np.flatnonzero(self.series["eval_return"] >= target)
        return float(self.series[axis][reached[0]]) if len(reached) else math.inf


def read_record(path: Path) -> Record:
    running = is_in_use(path)  # first, so that a run that ends meanwhile is not called interrupted
    config = resumed_config(read_config(require_run(path)), {})
    rows = read_metrics(path)

    names = ["env_steps", "seconds", "return_mean", "eval_return"]
    if config.islands > 1:
        names += [f"island{index}/eval_return" for index in range(config.islands)]
    try:
        series = {
            name: np.array([row.get(name, math.nan) for row in rows], np.float64) for name in names
        }
        if running:
            state = "running"
        elif rows and config.stop_reason(rows[-1]):
            state = "finished"
        else:
            state = "interrupted"
    except (AttributeError, LookupError, TypeError, ValueError):
        raise UserError(f"the metrics in {path} are not a run's") from None
    return Record(path, config.flat(), state, series, read_front(path))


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


def read_records(paths: Sequence[Path]) -> list[Record]:
    """Reads each run at or below these paths once.

    A path that cannot be read gives a warning, or an error if no path can be.
    """
    folders = {folder.resolve(): folder for path in paths for folder in _run_folders(path)}
    records = []
    faults = []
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
