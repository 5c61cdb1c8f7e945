"""A task as the fused kernels see it."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from neuroevo.physics.constraints.slot_contacts import MAX_SLOTS
from neuroevo.system.console import say, warn
from neuroevo.tasks.measures import MeasureLayout

CHEAP_STEP = 1000  # operations; below this, a step's cost is mostly the controller's


class ContactCapacity(NamedTuple):
    """The slots that each world has for its contacts, in a task that could need more."""

    slots: int
    pair_name: Callable[[int], str]  # from its code
    source_for: Callable[[int], str]  # traces the task again, with this many slots


@dataclass
class Dynamics:
    source: str  # defines NE_MEASURES and ne::Task; see cuda/rollout/task.h
    initial_states: Callable[[Sequence[Any]], np.ndarray]  # a row for each seed
    step_cost: int  # rough operations per step
    measures: MeasureLayout = field(default_factory=lambda: MeasureLayout({}))
    # Whether `initial_states` also takes NumPy generators, and draws as the env's reset does.
    takes_generators: bool = True
    # Each state's low and high, if initial states are uniform in those. A kernel can draw them.
    start_ranges: tuple[tuple[float, float], ...] = ()
    capacity: ContactCapacity | None = None

    def __post_init__(self) -> None:
        self.checksum = zlib.crc32(self.source.encode())  # before any slots are added

    def run_until_contacts_fit(self, launch: Callable[[], Tensor]) -> str | None:
        """Calls `launch`, and again with twice the slots in `source` while any world overflows.

        `launch` runs a kernel of `source` from the same states each time, and returns each world's
        `contact_overflow`. More slots change nothing for the other worlds, so no result depends on
        when they were added. At the limit, this returns why some worlds have failed.
        """
        codes = launch()
        while self.capacity and codes.any():
            slots, pair_name, source_for = self.capacity
            found = codes[codes > 0].cpu()
            news = (
                f"{len(found):,} of {codes.numel():,} worlds needed over {slots} contact slots, "
                f"most often for {pair_name(int(found.mode().values))}"
            )
            if slots >= MAX_SLOTS:
                failure = (
                    f"{news}; there are no more, so they fail. "
                    "Use --sim mujoco, or let fewer geoms collide (contype and conaffinity)"
                )
                warn(failure)
                return failure
            say(f"{news}; running them again with {2 * slots}")
            self.source = source_for(2 * slots)
            self.capacity = self.capacity._replace(slots=2 * slots)
            codes = launch()
        return None
