"""A task as the fused kernels see it."""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuroevo.system.console import say, warn
from neuroevo.tasks.measures import MeasureLayout

if TYPE_CHECKING:  # a task without MuJoCo starts sooner for not importing it
    from neuroevo.physics.constraints.slots import SlotCounts

CHEAP_STEP = 1000  # operations; below this, a step's cost is mostly the controller's


class ContactCapacity(NamedTuple):
    """The slots that each world has for its contacts, in a task that could need more."""

    slots: "SlotCounts"
    most: "SlotCounts"
    pair_of: Callable[[int], tuple[str, str]]  # from its code: its field of `slots`, and its name
    source_for: Callable[["SlotCounts"], str]  # traces the task again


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

    # The words that `source` reads; see physics/collision/assets.py.
    assets: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))

    def __post_init__(self) -> None:
        # This is taken before any slots are added.
        self.checksum = zlib.crc32(self.source.encode(), zlib.crc32(self.assets.data))

    def assets_on(self, device: torch.device) -> Tensor:
        return torch.from_numpy(self.assets).to(device)

    def run_until_contacts_fit(self, launch: Callable[[], Tensor]) -> str | None:
        """Calls `launch`, and again with twice the slots in `source` while any world overflows.

        `launch` runs a kernel of `source` from the same states each time, and returns each world's
        `contact_overflow`. More slots change nothing for the other worlds, so no result depends on
        when they were added. At the limit, this returns why some worlds have failed.
        """
        codes = launch()
        while self.capacity and codes.any():
            slots, most, pair_of, source_for = self.capacity
            found = Counter(codes[codes > 0].int().tolist()).most_common()
            pairs = [pair_of(code) for code, _ in found]
            can_grow = [pair for pair in pairs if getattr(slots, pair[0]) < getattr(most, pair[0])]
            kind, name = (can_grow or pairs)[0]
            count = getattr(slots, kind)
            worlds = sum(each for code, each in found if pair_of(code)[0] == kind)
            news = (
                f"{worlds:,} of {codes.numel():,} worlds needed over {count} contact slots, "
                f"most often for {name}"
            )
            if not can_grow:
                failure = (
                    f"{news}; there are no more, so they fail. "
                    "Use --sim mujoco, or let fewer geoms collide (contype and conaffinity)"
                )
                warn(failure)
                return failure
            say(f"{news}; running them again with {2 * count}")
            self.capacity = self.capacity._replace(slots=slots._replace(**{kind: 2 * count}))
            self.source = source_for(self.capacity.slots)
            codes = launch()
        return None
