"""Collects segments of experience for a gradient learner, from worlds that keep running."""

import abc
from collections.abc import Callable

import torch
from torch import Tensor

from neuroevo.controllers.controller import Controller
from neuroevo.controllers.segment import Segment, StochasticPolicy, distribution_defines
from neuroevo.kernels.random import Key
from neuroevo.tasks.task import Task

WorldsState = dict[str, Tensor]  # all that it takes to go on, or nothing for new worlds


class Collector(abc.ABC):
    """The worlds of one island. A segment depends only on the policy, their state and the key.

    Its task's observations may go on past the controller's inputs, with those of the critic.
    """

    def __init__(
        self, task: Task, controller: Controller, device: torch.device, worlds: int, horizon: int
    ) -> None:
        self.task = task
        self.device = device
        self.count = worlds
        self.horizon = horizon
        self.seed_offset = 0  # of the episodes that start from now on; see tasks/curriculum.py
        self.observed = task.info.observations.inputs
        actions = task.info.actions
        self.bounds = torch.from_numpy(controller.action_bounds(actions)).to(device)
        self.policy_source = distribution_defines(actions) + controller.kernel_source(False)

    @abc.abstractmethod
    def collect(
        self, policy: StochasticPolicy, state: WorldsState, steps: int, key: Key, generation: int
    ) -> tuple[Segment, WorldsState]:
        """Returns a segment, and the state after it. It does not change `state`."""

    def until_contacts_fit(self, iteration: Callable[[], None]) -> str | None:
        """Runs an iteration that calls `collect`, and again if that had too few contact slots.

        Asking afterwards spares a GPU's host from waiting in between. Returns the cause if worlds
        have failed for lack of room.
        """
        iteration()
        return None

    def staggered_lengths(self) -> Tensor:
        """Returns lengths for new episodes to count from, so that their time limits are spread."""
        return (torch.arange(self.count, device=self.device) * self.horizon // self.count).int()
