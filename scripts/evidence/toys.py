"""One-step tasks for the study of the defaults: one for each kind of action space.

Each shows a cue, and pays minus the distance from the cue's right action. So the best return is 0.
"""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

CUES = 2
_LOPSIDED = spaces.Box(np.float32([-1, 100, -0.002]), np.float32([9, 300, 0.001]))
SPACES: dict[str, gym.Space[Any]] = {
    "Box": _LOPSIDED,
    "whole-Box": spaces.Box(-2, 9, (2,), np.int64),
    "Discrete": spaces.Discrete(7, start=-3),
    "MultiDiscrete": spaces.MultiDiscrete([3, 5, 4]),
    "MultiBinary": spaces.MultiBinary(6),
    "Text": spaces.Text(3, min_length=3, charset="abcd"),
    "Tuple": spaces.Tuple([spaces.Discrete(3), _LOPSIDED]),
    "Dict": spaces.Dict({"gear": spaces.Discrete(4), "thrust": spaces.Box(0, 50, (1,))}),
    "OneOf": spaces.OneOf([spaces.Discrete(3), spaces.Box(3, 4, (2,))]),
}


def _distance(space: Any, action: Any, right: Any) -> float:
    """From 0 to 1. A Box's is the mean share of its range, and a choice is right or wrong."""
    if isinstance(space, spaces.Box):
        return float(np.mean(abs(action - right) / (space.high - space.low)))
    if isinstance(space, spaces.OneOf):
        return _distance(space[right[0]], action[1], right[1]) if action[0] == right[0] else 1.0
    if isinstance(space, spaces.Tuple | spaces.Dict):
        keys = range(len(space)) if isinstance(space, spaces.Tuple) else space.keys()
        return float(np.mean([_distance(space[key], action[key], right[key]) for key in keys]))
    if isinstance(space, spaces.Text):
        return float(np.mean([own != theirs for own, theirs in zip(action, right, strict=True)]))
    return float(np.mean(action != right))


class Cued(gym.Env[Any, Any]):
    def __init__(self, space: str) -> None:
        self.observation_space = spaces.Discrete(CUES)
        self.action_space = copy.deepcopy(SPACES[space])
        self.action_space.seed(1)
        self.right_actions = [self.action_space.sample() for _ in range(CUES)]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(CUES))
        return self.cue, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        distance = _distance(self.action_space, action, self.right_actions[self.cue])
        return self.cue, -distance, True, False, {}
