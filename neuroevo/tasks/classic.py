"""The classic control tasks that have fused dynamics in envs/."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ClassicTask:
    header: str
    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    arguments: dict[
        str, str
    ]  # the env arguments that the header honors, with the env's attribute for each
    start_ranges: tuple[tuple[float, float], ...]
    step_cost: int = 50

    def starts(self, seeds: tuple[int, ...]) -> np.ndarray:
        """The states that env.reset(seed=seed) draws, in a third of its time."""
        low, high = np.array(self.start_ranges).T
        return low + (high - low) * np.array(
            [np.random.default_rng(seed).random(len(low)) for seed in seeds]
        )


_PACKAGE = "gymnasium.envs.classic_control."
_CAR = ("position", "velocity")
CLASSIC_TASKS = {
    _PACKAGE + "cartpole:CartPoleEnv": ClassicTask(
        "cartpole.h",
        ("cart_position", "cart_velocity", "pole_angle", "pole_angular_velocity"),
        ("push_left", "push_right"),
        {"sutton_barto_reward": "_sutton_barto_reward"},
        ((-0.05, 0.05),) * 4,
    ),
    _PACKAGE + "pendulum:PendulumEnv": ClassicTask(
        "pendulum.h",
        ("cos_angle", "sin_angle", "angular_velocity"),
        ("torque",),
        {"g": "g"},
        ((-math.pi, math.pi), (-1, 1)),
    ),
    _PACKAGE + "acrobot:AcrobotEnv": ClassicTask(
        "acrobot.h",
        (
            "cos_shoulder",
            "sin_shoulder",
            "cos_elbow",
            "sin_elbow",
            "shoulder_velocity",
            "elbow_velocity",
        ),
        ("negative_torque", "no_torque", "positive_torque"),
        {},
        ((-0.1, 0.1),) * 4,
        step_cost=400,
    ),
    _PACKAGE + "mountain_car:MountainCarEnv": ClassicTask(
        "mountain_car.h",
        _CAR,
        ("push_left", "coast", "push_right"),
        {"goal_velocity": "goal_velocity"},
        ((-0.6, -0.4), (0, 0)),
    ),
    _PACKAGE + "continuous_mountain_car:Continuous_MountainCarEnv": ClassicTask(
        "mountain_car.h",
        _CAR,
        ("force",),
        {"goal_velocity": "goal_velocity"},
        ((-0.6, -0.4), (0, 0)),
    ),
}
