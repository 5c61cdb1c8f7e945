"""Shows how a sweep is going: a live table where that is possible, and otherwise a line per run."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from neuroevo.runs.metrics import METRICS, Row, best_return_after
from neuroevo.runs.progress import seconds_left
from neuroevo.runs.summary import caveats_of, read_summary
from neuroevo.sweeps.jobs import Job
from neuroevo.system.console import Redraw, printable, say, table_text
from neuroevo.system.numbers import count_text, duration_text, median, return_text

State = Literal["waiting", "running", "finished", "skipped", "failed"]

MOST_ROWS = 20  # of the live table


@dataclass
class Entry:
    """What is known of one run."""

    job: Job
    state: State
    began: float = math.nan  # on time.monotonic
    duration: float = math.nan  # once it has finished in this sweep
    test_return: float = math.nan
    best: float = math.nan  # validation return
    caveats: str = ""  # about its test return
    first: Row | None = None
    last: Row | None = None
    bytes_read: int = 0

    def read_new_rows(self) -> None:
        path = self.job.folder / METRICS
        if not path.exists():
            return
        with path.open("rb") as file:
            file.seek(self.bytes_read)
            lines = file.readlines()
        self.bytes_read += sum(map(len, lines[:-1]))  # the run may yet rewrite its last row
        for line in lines:
            try:
                row = json.loads(line)
            except ValueError:  # it is being written, or a resume has cut the file
                continue
            self.first = self.first or row
            self.last = row
            self.best = best_return_after([row], self.best)

    def read_result(self) -> None:
        self.bytes_read = 0
        self.best = math.nan
        self.read_new_rows()
        summary = read_summary(self.job.folder, self.last["generation"]) if self.last else None
        if summary and summary["test_return"] is not None:
            self.test_return = summary["test_return"]
        self.caveats = "; ".join(caveats_of(summary)) if summary else ""

    @property
    def projected_left(self) -> float:
        """The seconds left by the run's pace and stop rules, or NaN while those say nothing."""
        left = (
            seconds_left(self.job.config, self.first, self.last)
            if self.first and self.last
            else math.inf
        )
        return left if math.isfinite(left) else math.nan


def _score(value: float) -> str:
    return "-" if math.isnan(value) else return_text(value)


class Board:
    def __init__(self, jobs: Sequence[Job], devices: int, show: Redraw | None = None) -> None:
        self.devices = devices
        self.show = show  # None where the table cannot be live
        self.began = time.monotonic()
        self.entries = [Entry(job, "skipped" if job.finished else "waiting") for job in jobs]
        self.by_folder = {entry.job.folder: entry for entry in self.entries}
        self.groups: dict[Path, list[Entry]] = {}  # the runs that differ only by seed
        for entry in self.entries:
            self.groups.setdefault(entry.job.folder.parent, []).append(entry)
            if entry.state == "skipped":
                entry.read_result()

    def started(self, job: Job, device: str) -> None:
        entry = self.by_folder[job.folder]
        entry.state = "running"
        entry.began = time.monotonic()
        if not self.show:
            say(f"started {job.folder} on {device}")

    def ended(self, job: Job, state: State) -> None:
        entry = self.by_folder[job.folder]
        entry.state = state
        entry.read_result()
        if state != "finished":
            return
        entry.duration = time.monotonic() - entry.began
        if not self.show:
            scores = (
                f"test return {_score(entry.test_return)}, best validation {_score(entry.best)}"
            )
            scores += f" ({entry.caveats})" if entry.caveats else ""
            say(f"finished {job.folder}: {scores} | {self._footer()}")

    def _seconds_left(self) -> float:
        """Estimates the time left. A run lasts as long as its group's others, or else any run."""
        now = time.monotonic()
        running = [entry for entry in self.entries if entry.state == "running"]
        usual = median(entry.duration for entry in self.entries)
        if math.isnan(usual):
            usual = median(now - entry.began + entry.projected_left for entry in running)
        each_left = [0.0]
        for group in self.groups.values():
            duration = median(entry.duration for entry in group)
            duration = usual if math.isnan(duration) else duration
            for entry in group:
                if entry.state == "waiting":
                    each_left.append(duration)
                elif entry.state == "running":
                    left = duration - (now - entry.began)
                    each_left.append(left if left > 0 else entry.projected_left)
        known = [left for left in each_left if not math.isnan(left)]
        return math.nan if math.isnan(usual) else max(sum(known) / self.devices, *known)

    def _footer(self) -> str:
        ended = sum(entry.state not in ("waiting", "running") for entry in self.entries)
        text = (
            f"{ended} of {len(self.entries)} runs in {duration_text(time.monotonic() - self.began)}"
        )
        left = self._seconds_left()
        return f"{text}, about {duration_text(left)} left" if left > 0 else text

    def _group_row(self, folder: Path, group: list[Entry]) -> list[str]:
        done = sum(entry.state in ("finished", "skipped") for entry in group)
        failed = sum(entry.state == "failed" for entry in group)
        now = []
        for entry in group:
            if entry.state == "running":
                steps = f"{count_text(entry.last['env_steps'])} steps" if entry.last else "starting"
                now.append(f"{entry.job.folder.name}: {steps}")
        return [
            printable(str(folder)),
            f"{done}/{len(group)}" + (f", {failed} failed" if failed else ""),
            _score(median(entry.test_return for entry in group)),
            _score(median(entry.best for entry in group)),
            ", ".join(now),
        ]

    def redraw(self) -> None:
        for entry in self.entries:
            if entry.state == "running":
                entry.read_new_rows()
        if not self.show:
            return
        rows = [self._group_row(*each) for each in self.groups.items()]
        if len(rows) > MOST_ROWS:
            rows = sorted(rows, key=lambda row: not row[-1])[:MOST_ROWS]  # the running ones first
        heading = ["medians of", "runs", "test return", "best validation", "running"]
        self.show(f"{table_text([heading, *rows])}\n{self._footer()}")

    def final_table(self) -> str:
        rows = [
            [
                printable(str(entry.job.folder)),
                entry.state,
                _score(entry.test_return),
                _score(entry.best),
                count_text(entry.last["env_steps"]) if entry.last else "-",
                entry.caveats,
            ]
            for entry in self.entries
        ]
        note = "note" if any(entry.caveats for entry in self.entries) else ""
        heading = ["run", "state", "test return", "best validation", "env steps", note]
        return table_text([heading, *rows])
