"""The steps of a replay, saved as NumPy arrays."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neuroevo.controllers.spaces import Box, Choices, Space
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.system.files import write_atomically


class Transition(NamedTuple):
    seed: int  # of its episode
    observation: np.ndarray
    action: np.ndarray
    reward: float
    next_observation: np.ndarray
    terminated: bool


def as_array(space: Space, value: Any) -> np.ndarray:
    """A copy of an observation or an action. One that is not an array already is flattened."""
    if isinstance(space, Box | Choices):
        return np.array(value)
    flat = np.empty(space.inputs, np.float32)
    space.flatten(value, flat)
    return flat


def save_trajectories(path: Path, transitions: list[Transition], task: TaskInfo) -> None:
    """Writes an .npz file whose arrays have a row per step."""
    seeds = np.array([step.seed for step in transitions])
    terminated = np.array([step.terminated for step in transitions])
    ends_episode = np.append(np.diff(seeds) != 0, True)
    file = io.BytesIO()
    np.savez_compressed(
        file,
        seeds=seeds,
        observations=np.array([step.observation for step in transitions]),
        actions=np.array([step.action for step in transitions]),
        rewards=np.array([step.reward for step in transitions]),
        next_observations=np.array([step.next_observation for step in transitions]),
        terminated=terminated,
        truncated=ends_episode & ~terminated,
        observation_names=task.observation_names,
    )
    write_atomically(path, file.getvalue())
