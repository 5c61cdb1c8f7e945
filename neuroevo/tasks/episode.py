"""Runs one episode of a Gymnasium env."""

import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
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
    terminated: bool = False  # by the task itself, and not by a time limit


def blew_up(data: Any) -> bool:
    """Whether this is an MjData that MuJoCo has reset, with only a warning, as it diverged."""
    mujoco = sys.modules.get("mujoco")
    if mujoco is None or not isinstance(data, mujoco.MjData):
        return False
    kinds = mujoco.mjtWarning
    faults = (kinds.mjWARN_BADQPOS, kinds.mjWARN_BADQVEL, kinds.mjWARN_BADQACC)
    return any(data.warning[kind].number for kind in faults)


def first_observation(env: Any, task: TaskInfo, seed: int) -> Any:
    try:
        start = env.reset(seed=seed)
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise UserError(
            f"{task.env} has the old gym API ({error}); "
            "write `def reset(self, *, seed=None, options=None)`"
        ) from None
    if not isinstance(start, tuple) or len(start) != 2 or not isinstance(start[1], Mapping | None):
        raise UserError(
            f"{task.env}'s reset gave {start!r:.60}, as in the old gym API; "
            "end it with `return observation, {}`"
        )
    return start[0]


def _bad_step(task: TaskInfo, step: Any) -> UserError:
    count = len(step) if isinstance(step, tuple | list) else 1
    if count == 5:
        return UserError(
            f"{task.env}'s step gave the reward {step[1]!r:.60}; it must be one number"
        )
    gave = "4 values, as in the old gym API" if count == 4 else f"{step!r:.60}"
    return UserError(
        f"{task.env}'s step gave {gave}; "
        "end it with `return observation, reward, terminated, truncated, info`"
    )


def checked_step(env: Any, task: TaskInfo, action: Any) -> tuple[Any, float, bool, bool, Any]:
    """Steps an env, and says what to change if the result is not in Gymnasium's form."""
    step = env.step(action)
    try:
        observation, reward, terminated, truncated, info = step
        reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise _bad_step(task, step) from None
    return observation, reward, bool(terminated), bool(truncated), info


def ignores_its_seed(env: Any, task: TaskInfo) -> bool:
    """Whether resets with one seed differ. Calling it seeds the global generators."""
    observations = np.zeros((3, task.observations.inputs), np.float32)
    for observation in observations:
        seed_global_generators(0)
        task.observations.flatten(first_observation(env, task, 0), observation)
    return not all(np.array_equal(each, observations[0], equal_nan=True) for each in observations)


def run_episode(
    env: Any, task: TaskInfo, seed: int, act: Callable[[Any], Any], meter: Meter | None = None
) -> Episode:
    observation = first_observation(env, task, seed)
    total = 0.0
    sums: dict[str, Any] = {}
    for length in range(1, task.horizon + 1):
        action = act(observation)
        if action is FAILED:
            return Episode(math.nan, length - 1, sums, observation)
        observation, reward, terminated, truncated, info = checked_step(env, task, action)
        total += reward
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
    return Episode(total, length, sums, observation, bool(terminated))


def run_policy(
    policy: Policy,
    env: Any,
    task: TaskInfo,
    seed: int,
    may_go_on: Callable[[], Any] = lambda: True,
    meter: Meter | None = None,
) -> Episode:
    """Runs an episode from a fresh memory. It fails as soon as `may_go_on()` is false."""

    def act(observation: Any) -> Any:
        return policy(observation) if may_go_on() else FAILED

    policy.reset()
    seed_global_generators(seed)
    return run_episode(env, task, seed, act, meter)
