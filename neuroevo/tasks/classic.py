"""The classic control tasks that have fused dynamics in envs/."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Seed = int | np.random.Generator  # a generator goes on from its last draw


@dataclass(frozen=True)
class ClassicTask:
    header: str
    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    arguments: dict[str, str]  # the env arguments that the header honors, and each one's attribute
    start_ranges: tuple[tuple[float, float], ...]
    constants: dict[str, Any]  # the env's attributes that the header has as fixed numbers
    step_cost: int = 50

    def initial_states(self, seeds: Sequence[Seed]) -> np.ndarray:
        """Draws what env.reset would, in a third of its time. A fixed value takes no draw."""
        low, high = np.array(self.start_ranges).T
        drawn = low < high
        count = int(drawn.sum())
        shares = np.zeros((len(seeds), len(low)))
        shares[:, drawn] = [np.random.default_rng(seed).random(count) for seed in seeds]
        return low + (high - low) * shares


_PACKAGE = "gymnasium.envs.classic_control."
_HILL = {"min_position": -1.2, "max_position": 0.6, "max_speed": 0.07}
CLASSIC_TASKS = {
    _PACKAGE + "cartpole:CartPoleEnv": ClassicTask(
        header="cartpole.h",
        observation_names=("cart_position", "cart_velocity", "pole_angle", "pole_angular_velocity"),
        action_names=("push_left", "push_right"),
        arguments={"sutton_barto_reward": "_sutton_barto_reward"},
        start_ranges=((-0.05, 0.05),) * 4,
        constants={
            "gravity": 9.8,
            "masspole": 0.1,
            "total_mass": 1.1,
            "length": 0.5,
            "polemass_length": 0.05,
            "force_mag": 10,
            "tau": 0.02,
            "kinematics_integrator": "euler",
            "theta_threshold_radians": 12 * 2 * math.pi / 360,
            "x_threshold": 2.4,
        },
    ),
    _PACKAGE + "pendulum:PendulumEnv": ClassicTask(
        header="pendulum.h",
        observation_names=("cos_angle", "sin_angle", "angular_velocity"),
        action_names=("torque",),
        arguments={"g": "g"},
        start_ranges=((-math.pi, math.pi), (-1, 1)),
        constants={"max_speed": 8, "max_torque": 2, "dt": 0.05, "m": 1, "l": 1},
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
        constants={
            "dt": 0.2,
            "LINK_LENGTH_1": 1,
            "LINK_MASS_1": 1,
            "LINK_MASS_2": 1,
            "LINK_COM_POS_1": 0.5,
            "LINK_COM_POS_2": 0.5,
            "LINK_MOI": 1,
            "MAX_VEL_1": 4 * math.pi,
            "MAX_VEL_2": 9 * math.pi,
            "AVAIL_TORQUE": [-1, 0, 1],
            "torque_noise_max": 0,
            "book_or_nips": "book",
        },
        step_cost=400,
    ),
    _PACKAGE + "mountain_car:MountainCarEnv": ClassicTask(
        header="mountain_car.h",
        observation_names=("position", "velocity"),
        action_names=("push_left", "coast", "push_right"),
        constants=_HILL | {"goal_position": 0.5, "force": 0.001, "gravity": 0.0025},
        arguments={"goal_velocity": "goal_velocity"},
        start_ranges=((-0.6, -0.4), (0, 0)),
    ),
    _PACKAGE + "continuous_mountain_car:Continuous_MountainCarEnv": ClassicTask(
        header="mountain_car.h",
        observation_names=("position", "velocity"),
        action_names=("force",),
        constants=_HILL
        | {"goal_position": 0.45, "power": 0.0015, "min_action": -1, "max_action": 1},
        arguments={"goal_velocity": "goal_velocity"},
        start_ranges=((-0.6, -0.4), (0, 0)),
    ),
}
