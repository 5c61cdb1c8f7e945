"""What the lock-step backend needs of a simulator. Each engine here offers it."""

from typing import NamedTuple, Protocol

from torch import Tensor

from neuroevo.tasks.measures import Measures


class Step(NamedTuple):
    """Of all worlds, on the engine's device. The next step may write over these."""

    observations: Tensor
    rewards: Tensor  # NaN where a world broke down
    terminated: Tensor
    measures: Measures  # the same names at every step
    contact_overflow: str | None = None  # as in `Evaluation`
    truncated: Tensor | None = None  # only where an env has a time limit of its own


class Worlds(Protocol):
    """An engine is made from a task, a device, its usual number of worlds, and `measured`.

    It never truncates an episode: whoever steps it keeps the time limit.
    """

    def reset(self, seeds: Tensor) -> Tensor:
        """Makes one world per seed, and gives their observations. Equal seeds start alike."""

    def step(self, actions: Tensor, live: Tensor) -> Step:
        """Nothing reads the results of the worlds outside `live`."""
