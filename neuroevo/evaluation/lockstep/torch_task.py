"""A user's BatchedTask, whose first results are checked."""

from typing import Any

import torch
from torch import Tensor

from neuroevo.errors import UserError
from neuroevo.evaluation.lockstep.worlds import Step
from neuroevo.tasks.measures import SURVIVAL_BONUS, declared_measures
from neuroevo.tasks.task import Task


class TorchWorlds:
    def __init__(self, task: Task, device: torch.device, count: int, measured: bool) -> None:
        self.env = task.env
        self.task = task.info
        self.device = device
        self.measured = measured and callable(getattr(self.env, "measures", None))

    def _require(self, value: Any, what: str, *shape: int) -> None:
        if not isinstance(value, Tensor):
            found = type(value).__name__
        elif value.shape != shape or value.device != self.device:
            found = f"{list(value.shape)} on {value.device}"
        else:
            return
        raise UserError(
            f"{self.task.env} must give {what} as a tensor {list(shape)} on {self.device}, "
            f"not {found}"
        )

    def _require_observations(self, observations: Any, worlds: int) -> None:
        self._require(observations, "observations", worlds, *self.task.observation_space["shape"])

    def reset(self, seeds: Tensor) -> Tensor:
        observations = self.env.reset(seeds)
        self._require_observations(observations, len(seeds))
        self.is_checked = False
        return observations

    def step(self, actions: Tensor, live: Tensor) -> Step:
        observations, rewards, terminated, *bonus = self.env.step(actions, live)
        measures = {SURVIVAL_BONUS: bonus[0]} if bonus else {}
        if self.measured:
            measures |= declared_measures(self.env.measures())
        if not self.is_checked:
            self.is_checked = True
            worlds = len(live)
            self._require_observations(observations, worlds)
            self._require(rewards, "rewards", worlds)
            self._require(terminated, "endings", worlds)
            for name, values in measures.items():
                shape = () if name == SURVIVAL_BONUS else getattr(values, "shape", ())[1:]
                self._require(values, name, worlds, *shape)
        return Step(observations, rewards, terminated, measures)
