"""robot/hover: a multirotor reaches a point and holds it, from a tilted, moving start."""

import math
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces

from neuroevo.system.console import say
from neuroevo.tasks.measures import Measures
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.robots.collisions import without_collisions
from neuroevo.tasks.robots.loading import Source, compile_robot, read_robot
from neuroevo.tasks.robots.onboard_task import Output
from neuroevo.tasks.robots.robot_task import RobotTask
from neuroevo.tasks.robots.rotors import Rotors
from neuroevo.tasks.robots.settings import HoverSettings

NEAR = 0.1  # m from the point
LOST = 2.0  # m beyond the farthest start
FARTHEST_SEEN = 0.5  # m; a farther point pulls no harder
AXES = ("forward", "left", "up")


def _in_ball(random: np.random.Generator, radius: float) -> np.ndarray:
    direction = random.normal(size=3)
    return direction / np.linalg.norm(direction) * radius * random.random() ** (1 / 3)


class Hover(RobotTask):
    """A hovering task whose policy gives thrust and torques. docs/robots.md has its arguments."""

    settings: HoverSettings
    fields = ("qpos", "qvel", "time")
    survival_bonus = 5.0  # more than a poor step costs, so that crashing never pays
    action_names = ["thrust", "roll", "pitch", "yaw"]  # noqa: RUF012
    action_space = spaces.Box(-1.0, 1.0, (4,))
    observation_names = tuple(
        f"{part}_{axis}" for part in ("offset", "drift", "speed", "down", "rate") for axis in AXES
    )

    def __init__(self, model: Source | None = None, **others: Any) -> None:
        settings = HoverSettings.from_arguments(others)
        spec = read_robot(model or "drone")
        super().__init__(compile_robot(spec), settings)

    def _fit(self, is_new_model: bool) -> None:
        super()._fit(is_new_model)
        settings = self.settings
        self.base.orient(self.model.qpos0, settings.forward)
        self.rotors = Rotors(self.base, self.model.qpos0, settings.actuators == "exact")
        self.rest_controls = self.rotors.hover
        self.reach = settings.distance + LOST
        self.point = np.array([0.0, 0.0, self.base.floor_height + self.reach])
        hover = ", ".join(f"{control:.3g}" for control in self.rotors.hover)
        say(f"base: {self.base.name}; {self.base.mass:.3g} kg in all; hovering takes {hover}")
        if is_new_model and settings.collisions == "reduced":
            self.fused_model = without_collisions(self.model)

    # The simulation

    def start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(seed)
        settings = self.settings
        base = self.base
        qpos = self.model.qpos0.copy()
        qpos[base.position_in_qpos] = self.point + _in_ball(random, settings.distance)
        direction = random.uniform(0, 2 * np.pi)
        axis = base.axes @ [np.cos(direction), np.sin(direction), 0]
        tilt = math.radians(random.uniform(0, settings.tilt))
        mujoco.mju_quatIntegrate(qpos[base.quaternion_in_qpos], axis, tilt)
        qvel = np.zeros(self.model.nv)
        qvel[base.velocity_in_qvel] = _in_ball(random, settings.speed)
        return qpos, qvel

    def offset(self, xp: Any, data: Any) -> Array:
        """Returns the vector from the base to the point, in the base's frame."""
        return self.base.from_world(xp, data, xp.asarray(self.point) - self.base.position(data))

    def distance(self, xp: Any, data: Any) -> Array:
        return xp.linalg.norm(xp.asarray(self.point) - self.base.position(data), axis=1)

    def sense(self, xp: Any, data: Any) -> Mapping[str, Array]:
        """Reads the sensors. Offset and velocity come from motion capture or a state estimator."""
        return {
            "offset": self.noisy(data, self.offset(xp, data), 0.01),
            "velocity": self.noisy(data, self.base.velocity(xp, data), 0.05),
            **self.sense_base(xp, data),
        }

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Mapping[str, Array]:
        return {
            "distance": -xp.sqrt(self.distance(xp, data) + 0.01),
            "spin": -0.02 * xp.linalg.norm(self.base.gyro(data), axis=1),
            "effort": -0.1 * xp.square(action).sum(1),
        }

    def healthy(self, xp: Any, data: Any) -> Array:
        is_clear = self.base.clearance(xp, data) > 0.0
        is_upright = self.base.uprightness(xp, data) > 0.0
        return is_clear & is_upright & (self.distance(xp, data) < self.reach)

    def measures(self, xp: Any, data: Any, action: Array) -> Measures:
        distance = self.distance(xp, data)
        return {
            "distance": distance,
            "ended_near": xp.where(self.is_last_step(xp, data) & (distance < NEAR), 1.0, 0.0),
            "crashed": xp.where(self.healthy(xp, data), 0.0, 1.0),
        }

    def summarize_episodes(
        self, measures: Mapping[str, np.ndarray], lengths: np.ndarray
    ) -> Mapping[str, float]:
        crashed = measures["crashed"] > 0
        metrics = {"crashes": np.mean(crashed), "mean_distance": measures["distance"].mean()}
        if (lengths[~crashed] == self.max_episode_steps).all():
            metrics["ended_near"] = np.mean(measures["ended_near"] > 0)
        return metrics

    def video_caption(self, data: Any) -> str:
        return f"{np.linalg.norm(self.point - self.base.position(data)[0]):.2f} m from the point"

    # The code that runs on the robot

    def onboard_memory(self) -> Mapping[str, Any]:
        return {"drift": np.zeros(3)}

    def observe_onboard(self, xp: Any, readings: Any, memory: Any) -> Array:
        """Builds the observation. `drift` integrates the offset, for a wrong mass or weak rotor."""
        offset, *others = (
            self.base.along_axes(xp, vector)
            for vector in (readings.offset, readings.velocity, readings.gravity, readings.gyro)
        )
        offset = xp.clip(offset, -FARTHEST_SEEN, FARTHEST_SEEN)
        return xp.concatenate([offset, memory.drift, *others], axis=1)

    def act_onboard(self, xp: Any, observation: Array, action: Array, memory: Any) -> Output:
        controls = xp.asarray(self.rotors.hover) + action @ xp.asarray(self.rotors.mixer)
        drift = memory.drift + xp.clip(observation[:, :3], -NEAR, NEAR) * self.dt
        changes = {"drift": xp.clip(drift, -1.0, 1.0)}
        return Output(xp.clip(controls, *map(xp.asarray, self.rotors.limits.T)), changes)

    def onboard_constants(self) -> Mapping[str, np.ndarray]:
        return {"hover_controls": self.rotors.hover}
