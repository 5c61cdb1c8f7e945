"""Finds run folders, and reads from each what a comparison needs."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo.errors import UserError, unknown
from neuroevo.runs.fingerprint import Fingerprint, read_fingerprint
from neuroevo.runs.folder import CONFIG, LAST, is_in_use, require_run
from neuroevo.runs.formats.config_file import read_config
from neuroevo.runs.formats.container import read_container
from neuroevo.runs.formats.schema import LayoutHeader
from neuroevo.runs.metrics import Row, before_training, best_return_after, has_learned, read_metrics
from neuroevo.runs.policies import FrontEntry, read_front
from neuroevo.runs.summary import caveats_of, read_summary
from neuroevo.settings.saved import resumed_config
from neuroevo.system.console import printable, warn
from neuroevo.system.digests import bytes_digest


@dataclass(frozen=True)
class Record:
    """One run."""

    path: Path
    settings: dict[str, Any]
    fingerprint: Fingerprint
    state: str  # finished, running or interrupted
    # Each metric's value per generation, from generation 0; NaN where there is none.
    # "best" is the validation return of the best policy so far, at each evaluation.
    series: dict[str, np.ndarray]
    has_learned: bool
    test_return: float  # NaN if it has none
    test_episodes: int
    caveats: list[str]  # about its test return
    best_algo: str | None  # which made its best policy, once the run has finished
    front: list[FrontEntry]
    archive: dict[str, float]  # the metrics of one that was scored again
    archive_layout: LayoutHeader | None
    budget: float = math.inf  # env steps after which its generations are left out

    @property
    def best(self) -> float:
        """The validation return of its best policy, which the one before training is not."""
        return next(filter(math.isfinite, map(float, self.series["best"][:0:-1])), math.nan)

    @property
    def first(self) -> float:
        """The run's first validation return."""
        return next(filter(math.isfinite, map(float, self.series["eval_return"])), math.nan)

    def last(self, name: str) -> float:
        return float(self.series[name][-1])

    @property
    def env_steps(self) -> float:
        """The env steps at which the run is compared."""
        return self.budget if math.isfinite(self.budget) else self.last("env_steps")

    def cost_of(self, target: float, axis: str) -> float:
        """Returns the env steps or seconds at which the validation return first reached the target.

        It is infinite if the run has not reached it.
        """
        reached = np.flatnonzero(self.series["best"][1:] >= target)
        return float(self.series[axis][1 + reached[0]]) if len(reached) else math.inf

    def within(self, budget: float) -> "Record":
        """Returns the run as it was after this many env steps.

        It keeps its test only if the policy that was tested had been found by then.
        """
        kept = 1 + int(np.sum(self.series["env_steps"][1:] <= budget))
        series = {name: values[:kept] for name, values in self.series.items()}
        cut = replace(self, series=series, budget=budget)
        return cut if cut.best == self.best else replace(cut, test_return=math.nan)


def _best_so_far(rows: list[Row]) -> list[float]:
    """Returns a value for each row. Those from before the task last changed do not count."""
    since = max((index for index, row in enumerate(rows) if "rescored" in row), default=0)
    values = [math.nan] * since
    best = math.nan
    for row in rows[since:]:
        best = best_return_after([row], best)
        values.append(best if "eval_return" in row or "rescored" in row else math.nan)
    return values


def _series(rows: list[Row], names: Sequence[str]) -> dict[str, np.ndarray]:
    initial = (before_training(rows[0]) if rows else None) or {}
    series = {
        name: np.array([row.get(name, math.nan) for row in (initial, *rows)], float)
        for name in names
    }
    # The policy before training is never kept, so the curve may fall from this first point.
    is_rescored = any("rescored" in row for row in rows)
    start = math.nan if is_rescored else series["eval_return"][0]
    return series | {"best": np.array([start, *_best_so_far(rows)], float)}


def _fingerprint(path: Path) -> Fingerprint:
    """Reads a run's fingerprint. Format 2 has only digests of the task's files, in its policies."""
    fingerprint = read_fingerprint(path)
    if fingerprint is not None:
        return fingerprint
    with suppress(UserError):
        sources = read_container(path / LAST, "policy").header["task"].get("sources")
        if sources:
            return {"env": bytes_digest(repr(sources).encode())}
    return {}


def read_record(path: Path, metrics: Sequence[str] = ()) -> Record:
    """Reads a run, with the series of these metrics beside the usual ones."""
    running = is_in_use(path)  # first, so that a run that ends meanwhile is not called interrupted
    config = resumed_config(read_config(require_run(path)), {})
    rows = read_metrics(path)

    names = ["generation", "env_steps", "seconds", "return_mean", "eval_return", *metrics]
    if config.searches > 1:
        names += [f"island{index}/eval_return" for index in range(config.islands)]
    try:
        series = _series(rows, names)
        summary = read_summary(path, rows[-1]["generation"]) if rows else None
        validated = next((row for row in reversed(rows) if "eval_return" in row), {})
        best = best_return_after(rows)
        learned = bool(rows) and has_learned(rows[0], validated, best, config.eval_episodes)
        if running:
            state = "running"
        elif summary or (rows and config.stop_reason(rows[-1])):
            state = "finished"
        else:
            state = "interrupted"
    except (AttributeError, LookupError, TypeError, ValueError):
        raise UserError(f"the metrics in {path} are not a run's") from None
    tested = summary["test_return"] if summary else None
    return Record(
        path=path,
        settings=config.flat(),
        fingerprint=_fingerprint(path),
        state=state,
        series=series,
        has_learned=learned,
        test_return=math.nan if tested is None else tested,
        test_episodes=summary["test_episodes"] if summary else 0,
        caveats=caveats_of(summary) if summary else [],
        best_algo=summary.get("best_algo") if summary else None,
        front=read_front(path),
        archive=summary.get("archive", {}) if summary else {},
        archive_layout=summary.get("archive_layout") if summary else None,
    )


def _run_folders(path: Path) -> list[Path]:
    """Lists the run at `path`, or else all of those below it, as a sweep leaves them."""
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
