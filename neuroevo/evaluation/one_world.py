"""Any task as one env with Gymnasium's reset and step, for the work that follows an episode step by step."""

from typing import Any

import numpy as np
import torch

from neuroevo.evaluation.choose import open_worlds
from neuroevo.tasks.task import Task


class OneWorld:
    """A batch of one, in the task's reference simulator."""

    def __init__(self, task: Task) -> None:
        self.worlds, self.unwrapped = (
            open_worlds(task.reference, task, torch.device("cpu"), 1),
            self,
        )
        self.live = torch.ones(1, dtype=torch.bool)

    def reset(self, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
        return self.worlds.reset(torch.tensor([seed]))[0].numpy().copy(), {}

    @torch.no_grad()
    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        actions = torch.tensor(np.array([action]))
        observation, reward, ended, *_ = self.worlds.step(
            actions.float() if actions.is_floating_point() else actions, self.live
        )
        return observation[0].numpy().copy(), float(reward[0]), bool(ended[0]), False, {}


def single_env(task: Task) -> Any:
    return task.env if task.reference == "gymnasium" else OneWorld(task)
