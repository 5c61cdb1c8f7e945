"""NumpyTask: the class that a user subclasses to write a task as equations."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np


class NumpyTask:
    """A task that is written for one world, in plain NumPy. docs/equations.md describes it.

    A subclass sets `action_space`, and defines `start`, `next_state` and `reward`. A step calls
    `next_state`, and then `reward`, `terminated`, `measures` and `observe` on the new state.
    All that changes belongs in the state: the methods must have no side effects.
    """

    action_space: gym.spaces.Space[Any]  # a Box of floats, or Discrete
    max_episode_steps: int | None = 1000
    dt: float | None = None  # the time that a step takes, for plots
    action_names: Sequence[str] = ()
    observation_names: Sequence[str] = ()  # if `observe` gives an array

    def start(self, random: np.random.Generator) -> Mapping[str, Any]:
        """Returns an episode's first state, as a dict of numbers and arrays."""
        raise NotImplementedError

    def next_state(self, state: Any, action: Any, random: Any) -> Mapping[str, Any]:
        """Returns the entries that a step changes. `state.NAME` reads one."""
        raise NotImplementedError

    def observe(self, state: Any, random: Any) -> Any:
        """Returns what the policy reads, as a dict of named numbers or as an array."""
        return vars(state)

    def reward(self, state: Any, action: Any) -> Any:
        """Returns a number, or a dict of named terms that are added."""
        raise NotImplementedError

    def terminated(self, state: Any) -> Any:
        """Returns whether the episode ends in this state."""
        return False

    def measures(self, state: Any, action: Any) -> Mapping[str, Any]:
        """Returns named numbers or arrays, whose means over an episode are reported."""
        return {}

    def as_env(self) -> gym.Env[Any, Any]:
        """Returns a Gymnasium env that runs the same methods in float64."""
        from neuroevo.tasks.equations.env import EquationsEnv

        return EquationsEnv(self)
