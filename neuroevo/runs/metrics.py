"""metrics.jsonl: one JSON object per generation."""

import json
import os
from pathlib import Path
from typing import Any

from neuroevo.errors import UserError
from neuroevo.system.console import warn

METRICS = "metrics.jsonl"

Row = dict[str, Any]


def read_metrics(folder: Path) -> list[Row]:
    """Every complete row. A run that is going on, or was killed, may end in half a line."""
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
        if row is None:
            self.file.truncate(0)
            return
        wanted = row["generation"] - 1
        kept = 0
        size = 0
        with self.path.open("rb") as file:
            for line in file:
                if kept == wanted or not line.endswith(b"\n"):
                    break
                kept += 1
                size += len(line)
        self.file.truncate(size)
        if kept < wanted:
            warn(f"{self.path} lacks some of the generations before {row['generation']}")
        self.append(row)

    def sync(self) -> None:
        os.fsync(self.file.fileno())

    def close(self) -> None:
        self.file.close()
