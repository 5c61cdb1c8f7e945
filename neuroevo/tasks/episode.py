"""Plays one episode of a Gymnasium env."""

import contextlib
import math
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from neuroevo.controllers.controller import TaskInfo
from neuroevo.controllers.policy import Policy
from neuroevo.tasks.task import endless_episode

FAILED: Any = object()  # what an actor gives in place of an action when its member has diverged


class Episode(NamedTuple):
    total: float  # NaN if the episode failed
    bonus: float
    length: int


def _mujoco_blew_up(env: Any) -> bool:
    """MuJoCo resets a world whose state is no longer finite, and only counts a warning."""
    mujoco, data = sys.modules.get("mujoco"), getattr(env.unwrapped, "data", None)
    if mujoco is None or not isinstance(data, mujoco.MjData):
        return False
    kinds = mujoco.mjtWarning
    return any(
        data.warning[kind].number
        for kind in (kinds.mjWARN_BADQPOS, kinds.mjWARN_BADQVEL, kinds.mjWARN_BADQACC)
    )


def seed_global_generators(seed: int) -> None:
    """Makes envs that draw from the global generators repeatable too."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


@contextlib.contextmanager
def keeping_global_generators() -> Iterator[None]:
    """For episodes that are played in the user's own process."""
    import torch

    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def play_episode(env: Any, task: TaskInfo, seed: int, act: Callable[[Any], Any]) -> Episode:
    observation, _ = env.reset(seed=seed)
    total = bonus = 0.0
    for length in range(1, task.horizon + 1):
        action = act(observation)
        if action is FAILED:
            return Episode(math.nan, 0.0, length - 1)
        observation, reward, terminated, truncated, info = env.step(action)
        total += float(reward.item() if isinstance(reward, np.ndarray) else reward)
        if "reward_survive" in info:
            bonus += float(info["reward_survive"])
        if not math.isfinite(total):
            return Episode(math.nan, 0.0, length)
        if terminated or truncated:
            break
    else:
        if task.max_episode_steps is None:
            raise endless_episode(task.env)
    return Episode(math.nan if _mujoco_blew_up(env) else total, bonus, length)


def play_policy(
    policy: Policy, env: Any, task: TaskInfo, seed: int, going: Callable[[], Any] = lambda: True
) -> Episode:
    """From a fresh memory. The episode fails as soon as `going()` is false."""
    policy.reset()
    seed_global_generators(seed)
    return play_episode(
        env, task, seed, lambda observation: policy(observation) if going() else FAILED
    )
