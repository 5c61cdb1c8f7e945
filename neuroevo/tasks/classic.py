"""Gymnasium's classic control tasks as equations, which are fused in their place."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from neuroevo.tasks.equations.numpy_task import NumpyTask

Entries = Mapping[str, Any]


class ClassicTask(NumpyTask):
    """The state's first entries are those of the env, in its order."""

    start_ranges: ClassVar[dict[str, tuple[float, float]]]  # of each entry, which is uniform in it
    arguments: ClassVar[dict[str, str]] = {}  # those that it honors, and each one's attribute
    constants: ClassVar[dict[str, Any]]  # the env's attributes that it has as fixed numbers

    def __init__(self, env: Any) -> None:
        self.action_space = env.action_space
        vars(self).update({name: getattr(env, each) for name, each in self.arguments.items()})

    def start(self, random: np.random.Generator) -> Entries:
        """Draws what the env's reset would. A fixed value takes no draw."""
        ranges = self.start_ranges.items()
        return {
            name: random.uniform(low, high) if low < high else low for name, (low, high) in ranges
        }


def _wrapped(angle: Any) -> Any:
    """Keeps an angle within half a turn of 0, where float32 is precise."""
    return angle - 2 * np.pi * np.rint(angle / (2 * np.pi))


class CartPole(ClassicTask):
    observation_names = ("cart_position", "cart_velocity", "pole_angle", "pole_angular_velocity")
    action_names = ("push_left", "push_right")
    start_ranges = dict.fromkeys(["position", "velocity", "angle", "spin"], (-0.05, 0.05))
    arguments = {"sutton_barto_reward": "_sutton_barto_reward"}
    constants = {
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
    }
    sutton_barto_reward: bool

    def next_state(self, state: Any, action: Any, random: Any) -> Entries:
        dt = 0.02
        lever = 0.05 / 1.1  # the pole's mass and half length, over the whole mass
        sine, cosine = np.sin(state.angle), np.cos(state.angle)
        drive = lever * state.spin**2 * sine + np.where(action == 1, 10 / 1.1, -10 / 1.1)
        mobility = 1 / (2 / 3 - lever * cosine * cosine)
        angular_acceleration = (9.8 * sine - cosine * drive) * mobility
        return {
            "position": state.position + dt * state.velocity,
            "velocity": state.velocity + dt * (drive - lever * cosine * angular_acceleration),
            "angle": state.angle + dt * state.spin,
            "spin": state.spin + dt * angular_acceleration,
        }

    def terminated(self, state: Any) -> Any:
        return (abs(state.position) > 2.4) | (abs(state.angle) > math.radians(12))

    def reward(self, state: Any, action: Any) -> Any:
        return np.where(self.terminated(state), -1.0, 0.0) if self.sutton_barto_reward else 1.0


class Pendulum(ClassicTask):
    """Its mass and length are 1, and its angle is from upright."""

    action_names = ("torque",)
    observation_names = ("cos_angle", "sin_angle", "angular_velocity")
    start_ranges = {"angle": (-math.pi, math.pi), "spin": (-1, 1), "cost": (0.0, 0.0)}
    arguments = {"g": "g"}
    constants = {"max_speed": 8, "max_torque": 2, "dt": 0.05, "m": 1, "l": 1}
    g: float

    def next_state(self, state: Any, action: Any, random: Any) -> Entries:
        dt = 0.05
        torque = np.clip(action[0], -2, 2)
        spin = state.spin + 1.5 * self.g * dt * np.sin(state.angle) + 3 * dt * torque
        spin = np.clip(spin, -8, 8)
        angle = state.angle + dt * spin
        return {
            "angle": angle - np.where(abs(angle) > np.pi, np.copysign(2 * np.pi, angle), 0),
            "spin": spin,
            "cost": state.angle**2 + 0.1 * state.spin**2 + 0.001 * torque**2,  # before the step
        }

    def reward(self, state: Any, action: Any) -> Any:
        return -state.cost

    def observe(self, state: Any, random: Any) -> Any:
        return [np.cos(state.angle), np.sin(state.angle), state.spin]


class Acrobot(ClassicTask):
    """Two links of unit length, mass and inertia, with their centers of mass halfway."""

    observation_names = (
        *("cos_shoulder", "sin_shoulder", "cos_elbow", "sin_elbow"),
        *("shoulder_velocity", "elbow_velocity"),
    )
    action_names = ("negative_torque", "no_torque", "positive_torque")
    start_ranges = dict.fromkeys(["shoulder", "elbow", "shoulder_spin", "elbow_spin"], (-0.1, 0.1))
    constants = {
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
    }

    @staticmethod
    def _rates(x: np.ndarray, torque: Any) -> np.ndarray:
        """Solves M(q) q'' = (0, torque) - bias(q, q'), where x holds q and q'."""
        (sin1, sin2), (cos1, cos2), (spin1, spin2) = np.sin(x[:2]), np.cos(x[:2]), x[2:]
        gravity, elbow_inertia = 9.8, 1.25
        shoulder_inertia = cos2 + 3.5
        coupling = 0.5 * cos2 + elbow_inertia
        elbow_weight = 0.5 * gravity * (sin1 * cos2 + cos1 * sin2)
        bias = 1.5 * gravity * sin1 + elbow_weight - sin2 * spin2 * (0.5 * spin2 + spin1)
        force = torque - (0.5 * spin1**2 * sin2 + elbow_weight)
        inverse = 1 / (elbow_inertia * shoulder_inertia - coupling**2)
        shoulder = -(elbow_inertia * bias + coupling * force) * inverse
        elbow = (shoulder_inertia * force + coupling * bias) * inverse
        return np.array([spin1, spin2, shoulder, elbow])

    def next_state(self, state: Any, action: Any, random: Any) -> Entries:
        dt, torque = 0.2, action - 1
        x = np.array([state.shoulder, state.elbow, state.shoulder_spin, state.elbow_spin])
        k1 = self._rates(x, torque)
        k2 = self._rates(x + dt / 2 * k1, torque)
        k3 = self._rates(x + dt / 2 * k2, torque)
        k4 = self._rates(x + dt * k3, torque)
        x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        fastest = np.array([4 * np.pi, 9 * np.pi])
        values = [*_wrapped(x[:2]), *np.clip(x[2:], -fastest, fastest)]
        return dict(zip(self.start_ranges, values, strict=True))

    def observe(self, state: Any, random: Any) -> Any:
        waves = [
            wave(angle) for angle in (state.shoulder, state.elbow) for wave in (np.cos, np.sin)
        ]
        return [*waves, state.shoulder_spin, state.elbow_spin]

    def terminated(self, state: Any) -> Any:
        cos1, sin1, cos2, sin2, *_ = self.observe(state, None)
        return sin1 * sin2 - (cos1 * cos2 + cos1) > 1  # the tip's height

    def reward(self, state: Any, action: Any) -> Any:
        return np.where(self.terminated(state), 0.0, -1.0)


_HILL = {"min_position": -1.2, "max_position": 0.6, "max_speed": 0.07}


class MountainCar(ClassicTask):
    observation_names = ("position", "velocity")
    action_names: tuple[str, ...] = ("push_left", "coast", "push_right")
    start_ranges = {"position": (-0.6, -0.4), "velocity": (0.0, 0.0)}
    arguments = {"goal_velocity": "goal_velocity"}
    constants = _HILL | {"goal_position": 0.5, "force": 0.001, "gravity": 0.0025}
    goal_velocity: float

    def _push(self, action: Any) -> Any:
        return (action - 1) * 0.001

    def next_state(self, state: Any, action: Any, random: Any) -> Entries:
        wall, edge = -1.2, 0.6
        acceleration = self._push(action) - 0.0025 * np.cos(3 * state.position)
        velocity = np.clip(state.velocity + acceleration, -0.07, 0.07)
        position = np.clip(state.position + velocity, wall, edge)
        is_stopped = (position == wall) & (velocity < 0)
        return {"position": position, "velocity": np.where(is_stopped, 0.0, velocity)}

    def terminated(self, state: Any) -> Any:
        is_there = state.position >= self.constants["goal_position"]
        return is_there & (state.velocity >= self.goal_velocity)

    def reward(self, state: Any, action: Any) -> Any:
        return -1.0


class ContinuousMountainCar(MountainCar):
    action_names = ("force",)
    constants = _HILL | {"goal_position": 0.45, "power": 0.0015, "min_action": -1, "max_action": 1}

    def _push(self, action: Any) -> Any:
        return np.clip(action[0], -1, 1) * 0.0015

    def reward(self, state: Any, action: Any) -> Any:
        return np.where(self.terminated(state), 100.0, 0.0) - 0.1 * action[0] ** 2


_PACKAGE = "gymnasium.envs.classic_control."
CLASSIC_TASKS: dict[str, type[ClassicTask]] = {
    _PACKAGE + "cartpole:CartPoleEnv": CartPole,
    _PACKAGE + "pendulum:PendulumEnv": Pendulum,
    _PACKAGE + "acrobot:AcrobotEnv": Acrobot,
    _PACKAGE + "mountain_car:MountainCarEnv": MountainCar,
    _PACKAGE + "continuous_mountain_car:Continuous_MountainCarEnv": ContinuousMountainCar,
}
