"""Small envs that each provoke one kind of fault."""

import os
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Toy(gym.Env):
    """Pays for matching a random observation. The other envs change one thing each."""

    observation_space = spaces.Box(-1, 1, (2,), np.float32)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, length=10, gain=1.0, delay=0.0):
        self.length = length
        self.gain = gain
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed = seed
        self.steps = 0
        self.state = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.state, {}

    def reward(self, action):
        return -self.gain * float(action[0] - self.state[0] / 2) ** 2

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        if self.delay:
            time.sleep(self.delay)
        reward = self.reward(action)
        return self.state, reward, self.steps >= self.length, False, {}


class Unseeded(Toy):
    """Pays most for an action near its limit, with noise that no seed repeats."""

    def reward(self, action):
        return -(float(action[0] - 0.9) ** 2) + 1e-3 * np.random.default_rng().normal()


class Fragile(Toy):
    """Pays -1 a step, and breaks once the action passes a limit."""

    def __init__(self, limit=0.9, fault="nan", where="reward"):
        super().__init__()
        self.limit = limit
        self.fault = float(fault)
        self.where = where

    def reward(self, action):
        if action[0] <= self.limit:
            return -1.0
        self.state = np.full(2, 1e6 if self.where == "reward" else self.fault, np.float32)
        return self.fault if self.where == "reward" else 100.0


class Doomed(Toy):
    """Fails for every member, in the chosen way, while a file exists."""

    def __init__(self, flag, how):
        super().__init__(length=60)
        self.flag = flag
        self.how = how

    def reward(self, action):
        if self.steps == 50 and os.path.exists(self.flag):  # noqa: PTH110
            if self.how == "raise":
                raise ZeroDivisionError("the gearbox seized")
            if self.how == "die":
                os._exit(7)
            return np.nan
        return super().reward(action)


class Constant(Toy):
    def reward(self, action):
        return 1.0


class Staggered(Toy):
    """Ends after 3, 5 or 9 steps by seed, paying 1 a step and 10 more on the last."""

    def reward(self, action):
        self.length = (3, 5, 9)[self.seed % 3]
        return 1.0 + 10.0 * (self.steps == self.length)


class Recording(Toy):
    def __init__(self, log):
        super().__init__(length=1)
        self.log = log

    def reward(self, action):
        with open(self.log, "a") as file:  # noqa: PTH123
            file.write(f"{self.state[0]}\n")
        return super().reward(action)


class Reporting(Toy):
    """Succeeds from even seeds, and says so in its last step's info."""

    def step(self, action):
        *outcome, info = super().step(action)
        info = {"step": np.int64(self.steps), "note": "text", "pose": np.zeros(3)}
        if self.steps == self.length:
            info["is_success"] = self.seed % 2 == 0
        return *outcome, info


class Lucky(Toy):
    """Pays by its seed alone, so there is nothing to learn."""

    def reward(self, action):
        return float(self.state[0])


class Noisy(Toy):
    """Draws from the global generator, and prints."""

    def reward(self, action):
        print("a line from the env")
        return super().reward(action) + np.random.normal(0, 0.01)


SPACES = {
    "box": spaces.Box(
        np.float32([100, -1e-3, -np.inf, 5]), np.float32([200, 1e-3, np.inf, np.inf])
    ),
    "matrix": spaces.Box(-0.1, 0.3, (2, 2), np.float64),
    "scalar": spaces.Box(-3, 7, (), np.float32),
    "half": spaces.Box(0.1, 0.7, (2,), np.float16),
    "integers": spaces.Box(-2, 3, (2,), np.int16),
    "bytes": spaces.Box(0, 255, (1, 2), np.uint8),
    "huge": spaces.Box(np.iinfo(np.int64).min, np.iinfo(np.int64).max, (1,), np.int64),
    "discrete": spaces.Discrete(4, start=-7),
    "multi_discrete": spaces.MultiDiscrete(
        [[2, 3], [4, 1]], start=[[5, -1], [0, 9]], dtype=np.int32
    ),
    "binary": spaces.MultiBinary([2, 2]),
    "text": spaces.Text(3, min_length=1, charset="ab'"),
    "tuple": spaces.Tuple([spaces.Discrete(2), spaces.Box(1, 2, (1,))]),
    "dict": spaces.Dict(
        {"b": spaces.MultiBinary(1), "a": spaces.Dict({"z": spaces.Discrete(3, start=1)})}
    ),
    "one_of": spaces.OneOf([spaces.Discrete(2), spaces.Box(3, 4, (2,))]),
}
UNSUPPORTED_SPACES = {
    "Sequence": spaces.Tuple([spaces.Sequence(spaces.Discrete(2))]),
    "Graph": spaces.Graph(spaces.Box(0, 1), None),
}


class Spaced(gym.Env):
    """Observes and acts in a space of SPACES, and checks each action."""

    def __init__(self, space):
        self.observation_space = self.action_space = (SPACES | UNSUPPORTED_SPACES)[space]

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), float(len(repr(action))), False, False, {}


if "Toy-v0" not in gym.registry:
    gym.register("Toy-v0", Toy, max_episode_steps=100)
