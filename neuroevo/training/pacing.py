"""Times a run. A slow batch of episodes shows its progress, and the time limit may cut it short."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager

from neuroevo.system import clock
from neuroevo.system.activity import listening
from neuroevo.system.numbers import duration_text

NOTICEABLE = 2.0  # seconds after which a batch gets a line of its own
# A batch may run past the time limit by a share of that, or by a least number of seconds.
GRACE_SHARE = 0.1
LEAST_GRACE = 1.0
FIRST_GRACE = 10.0  # seconds for the first generation, without which the run has nothing
OPTIONAL_SHARE = 0.25  # of the time limit, for a batch that the run can do without

Show = Callable[[str], None]


class OutOfTime(Exception):
    """The time limit came inside a batch. The text says how far that had got."""

    def __init__(self, text: str, affordable_share: float = 0.0) -> None:
        super().__init__(text)
        self.affordable_share = affordable_share  # of the batch, which would fit in its grace


class Pacing:
    """Listens to one batch's progress; see system/activity.py.

    Once `deadline` has passed, it raises OutOfTime unless the batch will end in `grace` seconds.
    """

    def __init__(
        self, work: str, show: Show | None, deadline: float = math.inf, grace: float = math.inf
    ) -> None:
        self.work = work
        self.show = show
        self.deadline = deadline
        self.grace = grace
        self.began: float | None = None  # at the first report, since workers start before that
        self.first_share = 0.0

    def __call__(self, share: float) -> None:
        now = clock.now()
        if self.began is None:
            self.began = now
            self.first_share = share
        elapsed = now - self.began
        if elapsed < min(NOTICEABLE, self.grace / 2):  # too short a time to project from
            return

        left = math.inf
        text = f"{self.work}: {share:.0%} done after {duration_text(elapsed)}"
        if share > self.first_share:
            left = elapsed * (1 - share) / (share - self.first_share)
            text += f", about {duration_text(left)} to go"
        is_known = math.isfinite(left) or elapsed > self.grace
        if now > self.deadline and left > self.grace and is_known:
            raise OutOfTime(text, self.grace / (elapsed + left))
        if self.show and elapsed >= NOTICEABLE:
            self.show(text)


class Timer:
    """A run's clock. It starts at `seconds`, and stands still while kernels compile."""

    def __init__(self, seconds: float, limit: float | None, show: Show | None) -> None:
        self.began = clock.now() - seconds
        self.limit = limit or math.inf
        self.show = show

    @property
    def seconds(self) -> float:
        return round(clock.now() - self.began, 6)

    def watch(self, work: str, least_grace: float = LEAST_GRACE) -> AbstractContextManager[None]:
        """Raises OutOfTime inside the block if that would end well after the time limit."""
        grace = max(GRACE_SHARE * self.limit, least_grace)
        return listening(Pacing(work, self.show, self.began + self.limit, grace))

    def watch_generation(self, generation: int, may_cut: bool) -> AbstractContextManager[None]:
        grace = LEAST_GRACE if generation > 1 else FIRST_GRACE
        return self.watch(f"generation {generation}", grace if may_cut else math.inf)

    def watch_optional(self, work: str) -> AbstractContextManager[None]:
        """Raises OutOfTime as soon as the block is seen to need much of the time limit."""
        grace = max(OPTIONAL_SHARE * self.limit, LEAST_GRACE)
        return listening(Pacing(work, self.show, -math.inf, grace))
