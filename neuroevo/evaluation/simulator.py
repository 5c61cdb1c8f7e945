"""The interface of a simulator, which rolls out the episodes of a batch of members."""

import abc
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.controllers.controller import Controller
from neuroevo.controllers.groups import Groups
from neuroevo.controllers.population import Population
from neuroevo.controllers.spaces import Space
from neuroevo.errors import UserError
from neuroevo.evaluation.collector import Collector
from neuroevo.evaluation.results import Evaluation
from neuroevo.kernels.transfer import upload
from neuroevo.tasks.task import Task

MAX_LAYER_WIDTH = 2**17  # a layer's values are on a thread's stack


class Unsupported(Exception):
    """A simulator does not implement this very task. The text says what it lacks."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} ({remedy})" if remedy else cause)
        self.cause = cause
        self.remedy = remedy


@dataclass(frozen=True)
class SimulatorRequest:
    """What `open_simulator` opens a simulator for."""

    task: Task
    controller: Controller
    worlds: int  # how many episodes will run at once, as a rule
    sim: str = "auto"
    device: str = "auto"
    # Whether measures beyond the survival bonus are wanted. None wants them unless they would be
    # worked out in every batch, as the lock-step backend does.
    measured: bool | None = False
    tracks_moments: bool = False  # whether to sum the observations, for a normalizer
    actions: Space | None = None  # to scale and clip to, if not the task's own
    # What --device auto goes by.
    total_steps: float = 0  # that all batches will take; 0 for one batch
    time_limit: float = math.inf
    gpu: int | None = None  # the one to consider, if not torch's current one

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
        """The number of inputs whose moments are summed."""
        return self.controller.inputs if self.tracks_moments else 0


@dataclass(frozen=True)
class Batch:
    """Members to roll out. A group, such as an island, shares its scaling and its seeds."""

    genomes: Tensor  # float32 [members, genes]
    group_index: Tensor  # int32 [members]
    observation_scaling: Tensor  # float32 [groups, 2, inputs]: the mean, and 1 / std
    seeds: np.ndarray  # int64 [groups, episodes], as for env.reset(seed=seed)
    horizon: int = 0  # above 0, cuts episodes short of the task's own limit
    # Under low-rank noise, each group's genome, as float32 [groups, genes]. A row of `genomes` is
    # then a member's factors, which change that genome; see `Network.factor_layout`.
    shared: Tensor | None = None
    measured: bool = True  # if not, a simulator may leave out the measures of its request
    with_info: bool = False  # whether to gather the numbers in a Gymnasium env's `info`

    @property
    def episodes(self) -> int:
        return self.seeds.shape[1]


class Simulator(abc.ABC):
    """Rolls out episodes of one task with one controller, on one of the three backends.

    Its `request` names the simulator and the device that were chosen. A member's results depend
    only on its genome, observation scaling and seeds.
    """

    suits_ppo = True  # whether a run may try PPO without being asked to
    has_cheap_steps = False  # whether PPO's update takes far longer than its env steps

    def __init__(self, request: SimulatorRequest) -> None:
        self.request = request
        self.task = request.task
        self.controller = request.controller
        self.sim = request.sim
        self.device = torch.device(request.device)

    @functools.cached_property
    def bounds(self) -> Tensor:
        """The actions' bounds, on the device. Opening a simulator leaves the device untouched."""
        return torch.from_numpy(self.request.bounds).to(self.device)

    @abc.abstractmethod
    def roll_out(self, batch: Batch) -> Evaluation:
        """Runs every episode of every member. The results are on the batch's device."""

    def evaluate(
        self, groups: Groups, scaling: Tensor, seeds: np.ndarray, **options: Any
    ) -> Evaluation:
        """Rolls out groups that each have a scaling and a row of seeds. See `Batch` for options."""
        groups = self.controller.kernel_input(groups)
        genomes = groups.population.genes()
        group_index = groups.grouping.groups
        return self.roll_out(
            Batch(genomes, group_index, scaling, seeds, shared=groups.shared, **options)
        )

    def evaluate_one_group(
        self, members: Population, scaling: np.ndarray, seeds: Sequence[int], **options: Any
    ) -> Evaluation:
        on_device = upload(np.array([scaling], np.float32), self.device)
        rows = np.array([seeds], np.int64)
        return self.evaluate(Groups.of([members]), on_device, rows, **options)

    @abc.abstractmethod
    def open_collector(self, task: Task, worlds: int, horizon: int) -> Collector:
        """Opens worlds of their own for a gradient learner. `task` may add the critic's inputs."""

    def prefetch(self, seeds: Callable[[], np.ndarray]) -> None:  # noqa: B027
        """Takes a later batch's seeds, to prepare their initial states while the device works."""

    def reopened(self, request: SimulatorRequest) -> "Simulator":
        """Closes this simulator, and returns its like for another controller or batch size."""
        self.close()
        return type(self)(request)

    def close(self) -> None:  # noqa: B027
        """Ends any processes that it has started."""
