"""Shows progress on stderr: a live line at a terminal, a plain line every few seconds elsewhere."""

import math
import time
from collections import deque

from neuroevo.runs.metrics import Row, is_from_ppo, simulated_steps
from neuroevo.settings.groups import StopRules
from neuroevo.system.console import Redraw, say
from neuroevo.system.numbers import count_text, duration_text, return_text

LIVE_INTERVAL = 0.1  # seconds
PLAIN_INTERVAL = 5.0
BEFORE_THE_FIRST: Row = {"generation": 0, "env_steps": 0, "seconds": 0.0}


def seconds_left(rules: StopRules, earlier: Row, row: Row) -> float:
    """Estimates when the first budget ends, at the pace since `earlier`. It ignores a target."""
    elapsed = row["seconds"] - earlier["seconds"]
    budgets = {
        "generation": rules.generations,
        "env_steps": rules.max_env_steps,
        "seconds": rules.time_limit,
    }
    left = [
        (budget - row[name]) * elapsed / (row[name] - earlier[name])
        for name, budget in budgets.items()
        if budget is not None and row[name] > earlier[name]
    ]
    return max(0.0, min(left, default=math.inf))


class Progress:
    def __init__(self, rules: StopRules, start: Row | None, redraw: Redraw | None = None) -> None:
        self.rules = rules
        self.shown = deque([start or BEFORE_THE_FIRST], maxlen=10)
        self.due = 0.0
        self.row_due = 0.0  # apart from that, so that reports within a generation hide no row
        self.latest_line = ""
        self.redraw = redraw
        if self.redraw:
            self.redraw("starting ...")

    def update(self, row: Row, best_return: float) -> None:
        """Shows a row, if one is due. `best_return` is -inf until there has been a validation."""
        if time.monotonic() < self.row_due:
            return
        self.latest_line = self._line(row, best_return)
        if not self.shown[0]["generation"]:
            self.shown.clear()
        self.shown.append(row)
        self._show(self.latest_line)
        self.row_due = self.due

    def update_within(self, text: str) -> None:
        """Shows how far a slow part of a generation has got, below the row in a live display."""
        if time.monotonic() >= self.due:
            self._show(f"{self.latest_line}\n{text}".lstrip() if self.redraw else text)

    def _show(self, text: str) -> None:
        if self.redraw:
            self.due = time.monotonic() + LIVE_INTERVAL
            self.redraw(text)
        else:
            self.due = time.monotonic() + PLAIN_INTERVAL
            say(text)

    def _line(self, row: Row, best_return: float) -> str:
        earlier = self.shown[0]
        total = f"/{self.rules.generations}" if self.rules.generations else ""
        parts = [
            f"generation {row['generation']}{total}",
            f"{'training' if is_from_ppo(row) else 'population'} {return_text(row['return_mean'])}",
        ]
        if best_return > -math.inf:
            parts.append(f"best validation {return_text(best_return)}")
        if row["failed"]:
            parts.append(f"{row['failed']} failed")

        elapsed = max(row["seconds"] - earlier["seconds"], 1e-9)
        rate = (simulated_steps(row) - simulated_steps(earlier)) / elapsed
        parts.append(f"{count_text(row['env_steps'])} steps in {duration_text(row['seconds'])}")
        parts.append(f"{count_text(rate)} steps/s")
        left = seconds_left(self.rules, earlier, row)
        # Compiling and imitation, which come before the first row, say nothing of the pace to come.
        if earlier["generation"] and left < math.inf:
            bound = "" if self.rules.target is None else "up to "
            parts.append(f"{bound}{duration_text(left)} left")
        return " | ".join(parts)
