"""Any task as one env with Gymnasium's reset and step, for work that follows single steps."""

from typing import Any

import numpy as np
import torch

from neuroevo.evaluation.lockstep.worlds import Worlds
from neuroevo.settings.registry import SIMULATORS
from neuroevo.system.lazy import find
from neuroevo.tasks.task import POSE_FIELDS, Drawable, Task


class OneWorld:
    """A batch of one, in the task's reference simulator."""

    def __init__(self, task: Task) -> None:
        open_worlds = find(SIMULATORS[task.reference].worlds)
        self.worlds: Worlds = open_worlds(task, torch.device("cpu"), 1, False)
        self.unwrapped = self
        self.live = torch.ones(1, dtype=torch.bool)

    def reset(self, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
        return self.worlds.reset(torch.tensor([seed]))[0].numpy().copy(), {}

    @torch.no_grad()
    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        actions = torch.tensor(np.array([action]))
        if actions.is_floating_point():
            actions = actions.float()
        step = self.worlds.step(actions, self.live)
        observation = step.observations[0].numpy().copy()
        return observation, float(step.rewards[0]), bool(step.terminated[0]), False, {}


def single_env(task: Task) -> Any:
    return task.env if task.reference == "gymnasium" else OneWorld(task)


def drawable(env: Any) -> Drawable | None:
    """Returns what to draw of a `single_env`, or None if it runs no MuJoCo model."""
    if isinstance(env, OneWorld):
        return env.worlds.drawable() if hasattr(env.worlds, "drawable") else None
    import mujoco

    inner = env.unwrapped
    model = getattr(inner, "model", None)
    if not hasattr(inner, "mujoco_renderer") or not isinstance(model, mujoco.MjModel):
        return None

    def pose() -> dict[str, Any]:
        return {name: getattr(inner.data, name) for name in POSE_FIELDS}

    return Drawable(model, pose, inner.dt, inner.mujoco_renderer.default_cam_config or {})
