"""Plays one episode of a Gymnasium env."""

import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from neuroevo.controllers.policy import Policy
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.system.generators import seed_global_generators
from neuroevo.tasks.task import endless_episode

FAILED: Any = object()  # what an actor gives in place of an action when its member has diverged

# From a step's action and `info` to the values of that step's measures.
Meter = Callable[[Any, Mapping[str, Any]], Mapping[str, Any]]


class Episode(NamedTuple):
    total: float  # NaN if the episode failed
    length: int
    sums: dict[str, Any]  # of each measure, over the steps
    final_observation: Any


def blew_up(data: Any) -> bool:
    """Whether this is an MjData that MuJoCo has reset, with only a warning, as it diverged."""
    mujoco = sys.modules.get("mujoco")
    if mujoco is None or not isinstance(data, mujoco.MjData):
        return False
    kinds = mujoco.mjtWarning
    faults = (kinds.mjWARN_BADQPOS, kinds.mjWARN_BADQVEL, kinds.mjWARN_BADQACC)
    return any(data.warning[kind].number for kind in faults)


def play_episode(
    env: Any, task: TaskInfo, seed: int, act: Callable[[Any], Any], meter: Meter | None = None
) -> Episode:
    observation, _ = env.reset(seed=seed)
    total = 0.0
    sums: dict[str, Any] = {}
    for length in range(1, task.horizon + 1):
        action = act(observation)
        if action is FAILED:
            return Episode(math.nan, length - 1, sums, observation)
        observation, reward, terminated, truncated, info = env.step(action)
        total += float(reward.item() if isinstance(reward, np.ndarray) else reward)
        if meter:
            for name, value in meter(action, info).items():
                sums[name] = sums.get(name, 0.0) + value
        if not math.isfinite(total):
            return Episode(math.nan, length, sums, observation)
        if terminated or truncated:
            break
    else:
        if task.max_episode_steps is None:
            raise endless_episode(task.env)
    if blew_up(getattr(env.unwrapped, "data", None)):
        total = math.nan
    return Episode(total, length, sums, observation)


def play_policy(
    policy: Policy, env: Any, task: TaskInfo, seed: int, going: Callable[[], Any] = lambda: True
) -> Episode:
    """From a fresh memory. The episode fails as soon as `going()` is false."""

    def act(observation: Any) -> Any:
        return policy(observation) if going() else FAILED

    policy.reset()
    seed_global_generators(seed)
    return play_episode(env, task, seed, act)
