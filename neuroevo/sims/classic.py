"""The classic control tasks that have fused dynamics in envs/."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClassicTask:
    header: str
    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    arguments: dict[str, str]  # the env arguments that the header honors, with the env's attribute for each
    step_cost: int = 50


_PACKAGE = "gymnasium.envs.classic_control."
CLASSIC_TASKS = {
    _PACKAGE + "cartpole:CartPoleEnv": ClassicTask(
        "cartpole.h",
        ("cart_position", "cart_velocity", "pole_angle", "pole_angular_velocity"),
        ("push_left", "push_right"),
        {"sutton_barto_reward": "_sutton_barto_reward"},
    ),
    _PACKAGE + "pendulum:PendulumEnv": ClassicTask(
        "pendulum.h", ("cos_angle", "sin_angle", "angular_velocity"), ("torque",), {"g": "g"}
    ),
    _PACKAGE + "acrobot:AcrobotEnv": ClassicTask(
        "acrobot.h",
        ("cos_shoulder", "sin_shoulder", "cos_elbow", "sin_elbow", "shoulder_velocity", "elbow_velocity"),
        ("negative_torque", "no_torque", "positive_torque"),
        {},
        step_cost=400,
    ),
    _PACKAGE + "mountain_car:MountainCarEnv": ClassicTask(
        "mountain_car.h",
        ("position", "velocity"),
        ("push_left", "coast", "push_right"),
        {"goal_velocity": "goal_velocity"},
    ),
    _PACKAGE + "continuous_mountain_car:Continuous_MountainCarEnv": ClassicTask(
        "mountain_car.h", ("position", "velocity"), ("force",), {"goal_velocity": "goal_velocity"}
    ),
}
