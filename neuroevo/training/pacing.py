"""Watches one batch of episodes. If it is slow, this shows its progress and may cut it short."""

import math
from collections.abc import Callable
from typing import NamedTuple

from neuroevo.system import clock
from neuroevo.system.numbers import duration_text

NOTICEABLE = 2.0  # seconds after which a batch gets a line of its own


class Deadline(NamedTuple):
    """A batch is cut once `time` has passed, unless it will end within `grace` seconds."""

    time: float = math.inf  # on the clock of system/clock.py
    grace: float = 0.0


NO_DEADLINE = Deadline()


class OutOfTime(Exception):
    """The time limit came inside a batch. The text says how far that had got."""

    def __init__(self, text: str, projected_seconds: float = math.inf) -> None:
        super().__init__(text)
        self.projected_seconds = projected_seconds  # of the whole batch


class Pacing:
    """A listener, as in system/activity.py."""

    def __init__(
        self, work: str, show: Callable[[str], None] | None, deadline: Deadline = NO_DEADLINE
    ) -> None:
        self.work = work
        self.show = show
        self.deadline = deadline
        self.began: float | None = None  # at the first report, since workers start before that
        self.first_share = 0.0

    def __call__(self, share: float) -> None:
        now = clock.now()
        if self.began is None:
            self.began = now
            self.first_share = share
        elapsed = now - self.began
        # A projection from a shorter time is too rough to act on.
        if elapsed < min(NOTICEABLE, self.deadline.grace / 2 or math.inf):
            return

        left = math.inf
        text = f"{self.work}: {share:.0%} done after {duration_text(elapsed)}"
        if share > self.first_share:
            left = elapsed * (1 - share) / (share - self.first_share)
            text += f", about {duration_text(left)} to go"
        is_known = math.isfinite(left) or elapsed > self.deadline.grace
        if now > self.deadline.time and left > self.deadline.grace and is_known:
            raise OutOfTime(text, elapsed + left)
        if self.show and elapsed >= NOTICEABLE:
            self.show(text)
