"""Shows progress on stderr: one live line at a terminal, a plain line every few seconds elsewhere."""

import math
import sys
import time
from collections import deque

from neuroevo.runs.metrics import Row
from neuroevo.settings.config import Config
from neuroevo.system.console import is_quiet, say
from neuroevo.system.numbers import count_text, duration_text, return_text

LIVE_INTERVAL, PLAIN_INTERVAL = 0.1, 5.0  # seconds


def seconds_left(config: Config, earlier: Row, row: Row) -> float:
    """Until the first budget runs out, at the pace since `earlier`. A target may come sooner."""
    elapsed = row["seconds"] - earlier["seconds"]
    budgets = {
        "generation": config.generations,
        "env_steps": config.max_env_steps,
        "seconds": config.time_limit,
    }
    left = [
        (budget - row[name]) * elapsed / (row[name] - earlier[name])
        for name, budget in budgets.items()
        if budget is not None and row[name] > earlier[name]
    ]
    return max(0.0, min(left, default=math.inf))


class Progress:
    def __init__(self, config: Config, start: Row | None) -> None:
        self.config = config
        self.shown = deque([start or {"generation": 0, "env_steps": 0, "seconds": 0.0}], maxlen=10)
        self.due = 0.0
        self.live = None
        if sys.stderr.isatty() and not is_quiet():
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True, markup=False, highlight=False)
            if not console.is_dumb_terminal:
                self.live = Live(
                    "starting ...",
                    console=console,
                    transient=True,
                    auto_refresh=False,
                    redirect_stdout=False,
                )
                self.live.start(refresh=True)

    def update(self, row: Row, best_return: float | None) -> None:
        if (now := time.monotonic()) < self.due:
            return
        self.due = now + (LIVE_INTERVAL if self.live else PLAIN_INTERVAL)
        earlier, left = self.shown[0], seconds_left(self.config, self.shown[0], row)
        rate = (row["env_steps"] - earlier["env_steps"]) / max(
            row["seconds"] - earlier["seconds"], 1e-9
        )
        if not earlier["generation"]:  # compiling and imitation say nothing of the pace to come
            self.shown.clear()
            left = math.inf
        self.shown.append(row)
        parts = [
            f"generation {row['generation']}"
            + (f"/{self.config.generations}" if self.config.generations else ""),
            f"return {return_text(row['return_mean'])}",
            *([] if best_return is None else [f"best {return_text(best_return)}"]),
            *([f"{row['failed']} failed"] if row["failed"] else []),
            f"{count_text(rate)} steps/s",
            *(
                [f"{'up to ' * (self.config.target is not None)}{duration_text(left)} left"]
                if left < math.inf
                else []
            ),
        ]
        if self.live:
            self.live.update(" | ".join(parts), refresh=True)
        else:
            say(" | ".join(parts))

    def close(self) -> None:
        if self.live:
            self.live.stop()
