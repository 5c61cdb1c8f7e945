"""Watches one batch of episodes. If it is slow, this shows its progress and may cut it short."""

import math
import time
from collections.abc import Callable

from neuroevo.system.numbers import duration_text

NOTICEABLE = 2.0  # seconds after which a batch gets a line of its own
GRACE = 10.0  # seconds that a batch may take, whatever the time limit


class OutOfTime(Exception):
    """The time limit came inside a batch. The text says how far that had got."""


class Pacing:
    """A listener, as in system/activity.py. `deadline` is on the clock of time.perf_counter."""

    def __init__(
        self, work: str, show: Callable[[str], None] | None, deadline: float = math.inf
    ) -> None:
        self.work = work
        self.show = show
        self.deadline = deadline
        self.began: float | None = None  # at the first report, since compiling comes before that
        self.first_share = 0.0

    def __call__(self, share: float) -> None:
        now = time.perf_counter()
        if self.began is None:
            self.began = now
            self.first_share = share
        elapsed = now - self.began
        if elapsed < NOTICEABLE:
            return

        left = math.inf
        text = f"{self.work}: {share:.0%} done after {duration_text(elapsed)}"
        if share > self.first_share:
            left = elapsed * (1 - share) / (share - self.first_share)
            text += f", about {duration_text(left)} to go"
        if now > self.deadline and min(elapsed, left) > GRACE:
            raise OutOfTime(text)
        if self.show:
            self.show(text)
