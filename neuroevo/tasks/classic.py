"""The classic control tasks that have fused dynamics in envs/."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Seed = int | np.random.Generator  # a generator goes on from its last draw


@dataclass(frozen=True)
class ClassicTask:
    header: str
    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    arguments: dict[str, str]  # the env arguments that the header honors, and each one's attribute
    start_ranges: tuple[tuple[float, float], ...]
    step_cost: int = 50

    def starts(self, seeds: Sequence[Seed]) -> np.ndarray:
        """The states that env.reset draws, in a third of its time. A fixed value takes no draw."""
        low, high = np.array(self.start_ranges).T
        drawn = low < high
        count = int(drawn.sum())
        shares = np.zeros((len(seeds), len(low)))
        shares[:, drawn] = [np.random.default_rng(seed).random(count) for seed in seeds]
        return low + (high - low) * shares


_PACKAGE = "gymnasium.envs.classic_control."
CLASSIC_TASKS = {
    _PACKAGE + "cartpole:CartPoleEnv": ClassicTask(
        header="cartpole.h",
        observation_names=("cart_position", "cart_velocity", "pole_angle", "pole_angular_velocity"),
        action_names=("push_left", "push_right"),
        arguments={"sutton_barto_reward": "_sutton_barto_reward"},
        start_ranges=((-0.05, 0.05),) * 4,
    ),
    _PACKAGE + "pendulum:PendulumEnv": ClassicTask(
        header="pendulum.h",
        observation_names=("cos_angle", "sin_angle", "angular_velocity"),
        action_names=("torque",),
        arguments={"g": "g"},
        start_ranges=((-math.pi, math.pi), (-1, 1)),
    ),
    _PACKAGE + "acrobot:AcrobotEnv": ClassicTask(
        header="acrobot.h",
        observation_names=(
            "cos_shoulder",
            "sin_shoulder",
            "cos_elbow",
            "sin_elbow",
            "shoulder_velocity",
            "elbow_velocity",
        ),
        action_names=("negative_torque", "no_torque", "positive_torque"),
        arguments={},
        start_ranges=((-0.1, 0.1),) * 4,
        step_cost=400,
    ),
    _PACKAGE + "mountain_car:MountainCarEnv": ClassicTask(
        header="mountain_car.h",
        observation_names=("position", "velocity"),
        action_names=("push_left", "coast", "push_right"),
        arguments={"goal_velocity": "goal_velocity"},
        start_ranges=((-0.6, -0.4), (0, 0)),
    ),
    _PACKAGE + "continuous_mountain_car:Continuous_MountainCarEnv": ClassicTask(
        header="mountain_car.h",
        observation_names=("position", "velocity"),
        action_names=("force",),
        arguments={"goal_velocity": "goal_velocity"},
        start_ranges=((-0.6, -0.4), (0, 0)),
    ),
}
