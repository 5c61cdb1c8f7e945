"""metrics.jsonl: one JSON object a generation."""

import json
import os
import statistics
from pathlib import Path
from typing import Any

from neuroevo.errors import UserError
from neuroevo.system.console import warn

METRICS = "metrics.jsonl"

Row = dict[str, Any]


def _by_island(reports: list[Row], names: tuple[str, ...]) -> Row:
    listed = enumerate(reports if len(reports) > 1 else ())
    return {
        f"island{index}/{name}": report[name]
        for index, report in listed
        for name in names
        if name in report
    }


def generation_row(previous: Row | None, reports: list[Row], seconds: float) -> Row:
    """From each island's report. Means are over islands, each counting once."""

    def values(name: str) -> list[float]:
        return [report[name] for report in reports if name in report]

    row = {
        "generation": previous["generation"] + 1 if previous else 1,
        "env_steps": (previous["env_steps"] if previous else 0) + sum(values("env_steps")),
        "seconds": seconds,
        "return_mean": statistics.fmean(values("return_mean")),
        "return_max": max(values("return_max")),
        "failed": sum(values("failed")),
    }
    if values("nodes_mean"):
        row["nodes_mean"] = statistics.fmean(values("nodes_mean"))
    return row | _by_island(reports, ("return_mean", "return_max"))


def evaluated_row(row: Row, evaluations: list[Row]) -> Row:
    """With each island's held-out return, and the highest."""
    row = row | {"env_steps": row["env_steps"] + sum(each["env_steps"] for each in evaluations)}
    if failed := sum(each["eval_return"] is None for each in evaluations):
        row["eval_failed"] = failed
    sound = [{} if each["eval_return"] is None else each for each in evaluations]
    if any(sound):
        row["eval_return"] = max(each["eval_return"] for each in sound if each)
    return row | _by_island(sound, ("eval_return",))


def read_metrics(folder: Path) -> list[Row]:
    """Every complete row. A run that is going on, or was killed, may end in half a line."""
    path, rows = folder / METRICS, []
    lines = path.read_bytes().splitlines() if path.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            rows += [json.loads(line)] if line.strip() else []
        except ValueError:
            if number < len(lines):
                raise UserError(f"{path} is damaged at line {number}") from None
            warn(f"passing over the half-written last line of {path}")
    return rows


class MetricsFile:
    def __init__(self, folder: Path) -> None:
        self.path = folder / METRICS
        self.file = self.path.open("a+b", buffering=0)

    def append(self, row: Row) -> None:
        line = json.dumps(row, allow_nan=False).encode() + b"\n"
        while line:  # a nearly full disk takes part of a line without complaint
            line = line[self.file.write(line) :]

    def rewind(self, row: Row | None) -> None:
        """Makes `row` the last one, dropping its generation's old row and all later ones."""
        kept = size = 0
        with self.path.open("rb") as file:
            for line in file:
                if row is None or kept == row["generation"] - 1 or not line.endswith(b"\n"):
                    break
                kept, size = kept + 1, size + len(line)
        self.file.truncate(size)
        if row is not None:
            if kept < row["generation"] - 1:
                warn(f"{self.path} lacks some of the generations before {row['generation']}")
            self.append(row)

    def sync(self) -> None:
        os.fsync(self.file.fileno())

    def close(self) -> None:
        self.file.close()
