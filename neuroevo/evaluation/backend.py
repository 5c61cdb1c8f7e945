"""The one interface behind which every backend plays episodes."""

import abc
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neuroevo.controllers.controller import Controller
from neuroevo.controllers.spaces import Space
from neuroevo.errors import UserError
from neuroevo.evaluation.results import Evaluation
from neuroevo.tasks.task import Task

MAX_LAYER_WIDTH = 2**17  # a layer's values are on a thread's stack


class Unsupported(Exception):
    """A simulator does not implement this very task. The text says what it lacks."""


@dataclass(frozen=True)
class Simulation:
    """What a simulator is opened for."""

    task: Task
    device: torch.device
    worlds: int  # how many will be played at once, as a rule
    measured: bool = False  # whether measures beyond the survival bonus are wanted


@dataclass(frozen=True, kw_only=True)
class Setup(Simulation):
    """A simulation, and the controller that acts in it."""

    controller: Controller
    tracks_moments: bool = False
    actions: Space | None = None  # to scale and clip to, if not the task's own

    def __post_init__(self) -> None:
        widest = max(self.controller.widths)
        if widest > MAX_LAYER_WIDTH:
            raise UserError(
                f"a layer of {widest:,} values is wider than the {MAX_LAYER_WIDTH:,} supported"
            )

    @property
    def bounds(self) -> np.ndarray:
        return self.controller.action_bounds(self.actions or self.task.info.actions)

    @property
    def kernel_source(self) -> str:
        return self.controller.kernel_source(self.tracks_moments)

    @property
    def tracked(self) -> int:
        """The inputs whose moments are summed."""
        return self.controller.inputs if self.tracks_moments else 0


@dataclass(frozen=True)
class Batch:
    """Members to be played. A group, such as an island, shares a normalizer and start states."""

    genes: Tensor  # float32 [members, genes]
    groups: Tensor  # int32 [members]
    observation_scaling: Tensor  # float32 [groups, 2, inputs]
    seeds: np.ndarray  # int64 [groups, episodes], as for env.reset(seed=seed)
    horizon: int = 0  # above 0, cuts episodes short of the task's own limit
    # Under low-rank noise, each group's genome, as float32 [groups, genes]. A row of `genes` is
    # then a member's factors, which change that genome; see `Network.factor_layout`.
    shared: Tensor | None = None
    measured: bool = True  # if not, a backend may leave out the measures that its setup asks for
    with_info: bool = False  # whether to gather the numbers in a Gymnasium env's `info`

    @property
    def episodes(self) -> int:
        return self.seeds.shape[1]


class Backend(abc.ABC):
    """A member's results depend only on its genome, normalizer and seeds."""

    device: torch.device  # where the episodes really run
    overflow: str | None = None  # as in `Worlds`

    @abc.abstractmethod
    def play(self, batch: Batch) -> Evaluation:
        """Plays every episode of every member. The results are on the batch's device."""

    def expect(self, seeds: Callable[[], np.ndarray]) -> None:  # noqa: B027
        """Hears of a later batch's seeds, and may prepare their starts while the device works."""

    def close(self) -> None:  # noqa: B027
        """Ends the processes that the backend started."""


OpenBackend = Callable[[Setup], Backend]
