"""A NumpyTask as a Gymnasium env."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np

from neuroevo.errors import UserError
from neuroevo.tasks.equations.hooks import Hooks, World
from neuroevo.tasks.equations.numpy_task import NumpyTask


class EquationsEnv(gym.Env[np.ndarray, Any]):
    """Runs the task's methods in float64. A step's `info` has its measures and reward terms."""

    def __init__(self, task: NumpyTask, max_episode_steps: int | None = None) -> None:
        self.hooks = Hooks(task)
        self.action_space = task.action_space
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (self.hooks.inputs,), np.float64)
        self.observation_names = self.hooks.observation_names
        self.action_names = task.action_names
        self.max_episode_steps = max_episode_steps or task.max_episode_steps
        self.dt = task.dt
        self.world: World | None = None

    @functools.cached_property
    def measure_names(self) -> tuple[str, ...]:
        space = self.action_space
        action = getattr(space, "start", None)
        if isinstance(space, gym.spaces.Box):
            action = np.zeros(space.shape).clip(space.low, space.high)
        return tuple(self.hooks.step(self.hooks.start(0), action).measures)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is None:  # as the fused vector env goes on
            seed = int(self.np_random.integers(2**31))
        self.world = self.hooks.start(seed)
        return self.hooks.observe(self.world), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self.world is None:
            raise gym.error.ResetNeeded("call reset before step")
        with np.errstate(all="ignore"):  # an episode that meets a NaN is counted as failed
            after = self.hooks.step(self.world, self._typed(action))
            observation = self.hooks.observe(after.world)
        self.world = after.world
        truncated = bool(self.max_episode_steps and after.world.steps >= self.max_episode_steps)
        return observation, float(after.reward), bool(after.terminated), truncated, after.measures

    def _typed(self, action: Any) -> Any:
        space = self.action_space
        is_discrete = isinstance(space, gym.spaces.Discrete)
        try:
            return np.array(action, int if is_discrete else float).reshape(space.shape or ())[()]
        except (TypeError, ValueError):
            raise UserError(f"{action!r:.60} is no action of {space}") from None
