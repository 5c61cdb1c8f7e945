"""Shows progress on stderr: a live line at a terminal, a plain line every few seconds elsewhere."""

import math
import sys
import time
from collections import deque
from typing import TYPE_CHECKING

from neuroevo.runs.metrics import Row
from neuroevo.settings.config import StopRules
from neuroevo.system.console import is_quiet, say
from neuroevo.system.numbers import count_text, duration_text, return_text

if TYPE_CHECKING:
    from rich.live import Live

LIVE_INTERVAL = 0.1  # seconds
PLAIN_INTERVAL = 5.0


def seconds_left(rules: StopRules, earlier: Row, row: Row) -> float:
    """Until the first budget runs out, at the pace since `earlier`. A target may come sooner."""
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


def _live_line() -> "Live | None":
    """None where stderr is not a terminal that can redraw a line."""
    if not sys.stderr.isatty() or is_quiet():
        return None
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, markup=False, highlight=False)
    if console.is_dumb_terminal:
        return None
    live = Live(
        "starting ...", console=console, transient=True, auto_refresh=False, redirect_stdout=False
    )
    live.start(refresh=True)
    return live


class Progress:
    def __init__(self, rules: StopRules, start: Row | None) -> None:
        self.rules = rules
        self.shown = deque([start or {"generation": 0, "env_steps": 0, "seconds": 0.0}], maxlen=10)
        self.due = 0.0
        self.live = _live_line()

    def update(self, row: Row, best_return: float) -> None:
        """`best_return` is -inf until there has been a held-out evaluation."""
        now = time.monotonic()
        if now < self.due:
            return
        line = self._line(row, best_return)
        if not self.shown[0]["generation"]:
            self.shown.clear()
        self.shown.append(row)
        if self.live:
            self.due = now + LIVE_INTERVAL
            self.live.update(line, refresh=True)
        else:
            self.due = now + PLAIN_INTERVAL
            say(line)

    def _line(self, row: Row, best_return: float) -> str:
        earlier = self.shown[0]
        total = f"/{self.rules.generations}" if self.rules.generations else ""
        parts = [
            f"generation {row['generation']}{total}",
            f"return {return_text(row['return_mean'])}",
        ]
        if best_return > -math.inf:
            parts.append(f"best {return_text(best_return)}")
        if row["failed"]:
            parts.append(f"{row['failed']} failed")

        elapsed = max(row["seconds"] - earlier["seconds"], 1e-9)
        parts.append(f"{count_text((row['env_steps'] - earlier['env_steps']) / elapsed)} steps/s")
        left = seconds_left(self.rules, earlier, row)
        # Compiling and imitation, which come before the first row, say nothing of the pace to come.
        if earlier["generation"] and left < math.inf:
            bound = "" if self.rules.target is None else "up to "
            parts.append(f"{bound}{duration_text(left)} left")
        return " | ".join(parts)

    def close(self) -> None:
        if self.live:
            self.live.stop()
