"""metrics.jsonl: one JSON object per generation."""

import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from neuroevo.errors import UserError
from neuroevo.system.console import warn
from neuroevo.system.files import naming_the_file

METRICS = "metrics.jsonl"

Row = dict[str, Any]


def read_metrics(folder: Path) -> list[Row]:
    """Reads every complete row. A run that is going on, or was killed, may end in half a line."""
    path = folder / METRICS
    if not path.exists():
        return []
    lines = path.read_bytes().splitlines()
    rows = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            rows.append(json.loads(line))
        except ValueError:
            if number < len(lines):
                raise UserError(f"{path} is damaged at line {number}") from None
            warn(f"passing over the half-written last line of {path}")
    return rows


def first_row(folder: Path) -> Row:
    """Reads the first row of metrics, or an empty one if there is none."""
    with (folder / METRICS).open("rb") as file, suppress(ValueError):
        return json.loads(file.readline())
    return {}


def before_training(row: Row) -> Row | None:
    """Returns the validation before the first generation as a row, if this row holds it."""
    if "initial_eval_return" not in row:
        return None
    return {
        "generation": 0,
        "env_steps": 0,
        "seconds": 0,
        "eval_return": row["initial_eval_return"],
    }


def simulated_steps(row: Row) -> int:
    """Counts the env steps so far, those of validation included."""
    return row["env_steps"] + row.get("eval_steps", 0)


def best_return_after(rows: Iterable[Row], best: float = math.nan) -> float:
    """Returns the best policy's validation return after these rows, given the one before them.

    NaN stands for no policy. A resume on a changed task starts again from the return that it got.
    """
    for row in rows:
        if "rescored" in row:
            best = row.get("rescored_return", math.nan)
        if "eval_return" in row and not best >= row["eval_return"]:
            best = row["eval_return"]
    return best


def is_from_ppo(metrics: Mapping[str, Any]) -> bool:
    """Returns whether a row, or an island's diagnostics, are of a generation of PPO."""
    return "clip_fraction" in metrics


def has_learned(first: Row, last: Row, best_return: float, episodes: int) -> bool:
    """Whether the best validation return is clearly above the one before the first generation."""
    if "initial_eval_return" not in first:
        return True  # there is nothing to go by
    start = first["initial_eval_return"]
    error = last.get("eval_std", 0) / math.sqrt(episodes)
    return best_return > start + max(3 * error, 0.01 * abs(start))


def _generation_of(line: bytes) -> int:
    """Finds a line's generation, or 0. It is quicker than parsing hundreds of islands."""
    match = re.search(rb'"generation":\s*(\d+)', line)
    return int(match[1]) if match else 0


def last_generation(folder: Path) -> int:
    """Returns the last generation in the metrics, or 0 if there is no row."""
    if not (folder / METRICS).exists():
        return 0
    with (folder / METRICS).open("rb") as file:
        return max(map(_generation_of, file), default=0)


class MetricsFile:
    def __init__(self, folder: Path) -> None:
        self.path = folder / METRICS
        self.file = self.path.open("a+b", buffering=0)
        self.has_warned = False
        self.last_size = 0  # bytes of the row that was last appended

    def append(self, row: Row) -> None:
        line = json.dumps(row, allow_nan=False).encode() + b"\n"
        self.last_size = len(line)
        with naming_the_file(self.path):
            while line:  # a nearly full disk takes part of a line without complaint
                line = line[self.file.write(line) :]

    def replace_last(self, row: Row) -> None:
        self.file.truncate(self.file.seek(-self.last_size, os.SEEK_END))
        self.append(row)

    def rewind(self, row: Row | None) -> None:
        """Makes `row` the last one, dropping its generation's old row and all later ones."""
        if row is None:
            self.file.truncate(0)
            return
        kept = 0
        size = 0
        with self.path.open("rb") as file:
            for line in file:
                if _generation_of(line) >= row["generation"] or not line.endswith(b"\n"):
                    break
                kept += bool(line.strip())
                size += len(line)
        self.file.truncate(size)
        if kept < row["generation"] - 1 and not self.has_warned:
            self.has_warned = True
            warn(f"{self.path} lacks some of the generations before {row['generation']}")
        self.append(row)

    def sync(self) -> None:
        with naming_the_file(self.path):
            os.fsync(self.file.fileno())

    def close(self) -> None:
        self.file.close()
