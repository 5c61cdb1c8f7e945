"""A task as the fused kernels see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuroevo.kernels.source import defines
from neuroevo.tasks.measures import MeasureLayout

CHEAP_STEP = 1000  # operations; below this, a step's cost is mostly the controller's


@dataclass(frozen=True)
class Dynamics:
    task_source: str  # defines ne::Task; see cuda/task.h
    starts: Callable[[Sequence[Any]], np.ndarray]  # the states that seeds start from, in rows
    step_cost: int  # rough operations per step
    measures: MeasureLayout = field(default_factory=lambda: MeasureLayout({}))
    # Whether `starts` also takes NumPy generators, and draws from them as the env's reset does.
    takes_generators: bool = True
    # Each state's low and high, if `starts` only draws evenly from those. A kernel can do that.
    start_ranges: tuple[tuple[float, float], ...] = ()

    @property
    def source(self) -> str:
        return defines(measures=self.measures.width) + self.task_source
