"""A task as the fused kernels see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from neuroevo.kernels.source import defines
from neuroevo.system.console import say, warn
from neuroevo.tasks.measures import MeasureLayout

CHEAP_STEP = 1000  # operations; below this, a step's cost is mostly the controller's
# A measure for the backends alone: 0, or the code of a pair of geoms that found no slot.
OUT_OF_SLOTS = "out of slots"


@dataclass(frozen=True)
class Room:
    """The slots that each world has for its contacts, where it could need more."""

    slots: int
    pair_name: Callable[[int], str]  # from its code
    doubled: Callable[[], "Dynamics"] | None  # None at the limit

    def more(self, codes: Tensor) -> "Dynamics | None":
        """Reports the worlds that ran out, and gives dynamics with which to play them again.

        More room changes nothing for the others. So no result depends on when it was made.
        """
        if self.doubled is None:
            warn(self.failure(codes))
            return None
        say(f"{self._describe(codes)}; playing them again with {2 * self.slots}")
        return self.doubled()

    def failure(self, codes: Tensor) -> str:
        """Says why the worlds that ran out at the limit have failed, and what to do about it."""
        return (
            f"{self._describe(codes)}; there are no more, so they fail. "
            "Use --sim mujoco, or let fewer geoms collide (contype and conaffinity)"
        )

    def _describe(self, codes: Tensor) -> str:
        crowded = codes[codes > 0].cpu()
        return (
            f"{len(crowded):,} of {codes.numel():,} worlds needed over {self.slots} contact slots, "
            f"most often for {self.pair_name(int(crowded.mode().values))}"
        )


@dataclass(frozen=True)
class Dynamics:
    task_source: str  # defines ne::Task; see cuda/rollout/task.h
    starts: Callable[[Sequence[Any]], np.ndarray]  # the states that seeds start from, in rows
    step_cost: int  # rough operations per step
    measures: MeasureLayout = field(default_factory=lambda: MeasureLayout({}))
    # Whether `starts` also takes NumPy generators, and draws from them as the env's reset does.
    takes_generators: bool = True
    # Each state's low and high, if `starts` only draws evenly from those. A kernel can do that.
    start_ranges: tuple[tuple[float, float], ...] = ()
    room: Room | None = None

    @property
    def source(self) -> str:
        return defines(measures=self.measures.width) + self.task_source
