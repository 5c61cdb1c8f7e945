"""Gymnasium's eleven MuJoCo v5 tasks over batched arrays. Models, arguments and start states are the stock env's."""

import inspect
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from neuroevo.tasks.mujoco_task import Array, MujocoTask

_PLAIN_NAMES = {
    "rootx": "x",
    "rootz": "height",
    "rooty": "pitch",
    "slider": "cart",
    "hinge": "pole",
    "hinge2": "pole2",
}
_FREE_POSITIONS = ("x", "y", "height", "quat_w", "quat_x", "quat_y", "quat_z")
_FREE_VELOCITIES = ("x_velocity", "y_velocity", "z_velocity", "roll_rate", "pitch_rate", "yaw_rate")
_FOR_RENDERING = (
    "default_camera_config",
    "width",
    "height",
    "camera_id",
    "camera_name",
    "max_geom",
    "visual_options",
)
_MOVING = "forward_reward_weight ctrl_cost_weight exclude_current_positions_from_observation"
_FALLING = _MOVING + " healthy_reward terminate_when_unhealthy healthy_z_range"
_HUMANOID_PARTS = ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")
_HUMANOID_OBSERVATIONS = "".join(f" include_{part}_in_observation" for part in _HUMANOID_PARTS)


def _flat(array: Array) -> Array:
    return array.reshape(len(array), -1)


def _squares(array: Array) -> Array:
    return _flat(array * array).sum(1)


def _inside(xp: Any, values: Array, limits: Any) -> Array:
    return xp.greater(values, limits[0]) & xp.less(values, limits[1])


class StockTask(MujocoTask):
    honored = ""  # the env's arguments that this definition implements, besides those that all do
    hidden_positions = 0  # leading qpos that `exclude_current_positions_from_observation` drops
    velocity_limit: float | None = None  # observed velocities are clipped to this

    def __init__(self, env: Any, given: dict[str, Any]) -> None:
        super().__init__(env.model)
        self.env, self.frame_skip = env, env.frame_skip
        parameters = inspect.signature(type(env).__init__).parameters
        self.args = SimpleNamespace(
            **{name: parameter.default for name, parameter in parameters.items()} | given
        )
        self.survival_bonus = getattr(self.args, "healthy_reward", self.survival_bonus)
        self.ends_when_unhealthy = getattr(self.args, "terminate_when_unhealthy", True)
        self.skipped = self.hidden_positions * getattr(
            self.args, "exclude_current_positions_from_observation", 0
        )
        self.observation_names = self.names()
        self.lacks = sorted(
            given.keys()
            - {
                "xml_file",
                "frame_skip",
                "reset_noise_scale",
                *_FOR_RENDERING,
                *self.honored.split(),
            }
        )
        if (
            "cfrc_ext" in self.fields and self.model.nsensor
        ):  # they would change the first observation
            self.lacks.append("sensors")

    def start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        self.env.reset(seed=seed)
        return self.env.data.qpos.copy(), self.env.data.qvel.copy()

    def observe(self, xp: Any, data: Any) -> Array:
        velocities = (
            xp.clip(data.qvel, -self.velocity_limit, self.velocity_limit)
            if self.velocity_limit
            else data.qvel
        )
        return xp.concatenate(
            [data.qpos[:, self.skipped :], velocities, *self.extras(xp, data)], axis=1
        )

    def extras(self, xp: Any, data: Any) -> list[Array]:
        return []

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        return self.args.forward_reward_weight * velocity - self.args.ctrl_cost_weight * _squares(
            action
        )

    def joint_names(self) -> tuple[list[str], list[str]]:
        positions: list[str] = []
        velocities: list[str] = []
        for joint in map(self.model.joint, range(self.model.njnt)):
            if joint.type[0] == mujoco.mjtJoint.mjJNT_FREE:
                positions += _FREE_POSITIONS
                velocities += _FREE_VELOCITIES
                continue
            name = _PLAIN_NAMES.get(joint.name, joint.name.removesuffix("_joint"))
            unit = "_angle" if joint.type[0] == mujoco.mjtJoint.mjJNT_HINGE else "_position"
            positions.append(name if joint.name.startswith("root") else name + unit)
            velocities.append(name + "_velocity")
        return positions, velocities

    def names(self) -> list[str]:
        """Of the leading observations; the rest go by number."""
        positions, velocities = self.joint_names()
        return positions[self.skipped :] + velocities

    def body(self, name: int | str) -> int:
        return self.model.body(name).id


class HalfCheetah(StockTask):
    honored, hidden_positions = _MOVING, 1


class Swimmer(StockTask):
    honored, hidden_positions = _MOVING, 2


class Walker2d(StockTask):
    honored, hidden_positions, velocity_limit = _FALLING + " healthy_angle_range", 1, 10.0

    def healthy(self, xp: Any, data: Any) -> Array:
        height, pitch = data.qpos[:, 1], data.qpos[:, 2]
        return _inside(xp, height, self.args.healthy_z_range) & _inside(
            xp, pitch, self.args.healthy_angle_range
        )


class Hopper(Walker2d):
    honored = Walker2d.honored + " healthy_state_range"

    def healthy(self, xp: Any, data: Any) -> Array:
        state = xp.concatenate([data.qpos[:, 2:], data.qvel], axis=1)
        return super().healthy(xp, data) & xp.all(
            _inside(xp, state, self.args.healthy_state_range), 1
        )


class Ant(StockTask):
    honored = (
        _FALLING
        + " contact_cost_weight contact_force_range main_body include_cfrc_ext_in_observation"
    )
    fields, hidden_positions = ("qpos", "qvel", "xpos", "cfrc_ext"), 2

    def contact_forces(self, xp: Any, data: Any) -> Array:
        return xp.clip(data.cfrc_ext, *self.args.contact_force_range)

    def extras(self, xp: Any, data: Any) -> list[Array]:
        return (
            [_flat(self.contact_forces(xp, data)[:, 1:])]
            if self.args.include_cfrc_ext_in_observation
            else []
        )

    def position(self, xp: Any, data: Any) -> Array:
        return data.xpos[:, self.body(self.args.main_body), 0]

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        contact_cost = self.args.contact_cost_weight * _squares(self.contact_forces(xp, data))
        return super().reward(xp, data, action, velocity) - contact_cost

    def healthy(self, xp: Any, data: Any) -> Array:
        low, high = self.args.healthy_z_range
        return xp.greater_equal(data.qpos[:, 2], low) & xp.less_equal(data.qpos[:, 2], high)


class HumanoidStandup(StockTask):
    # Gymnasium takes uph_cost_weight and does not use it.
    honored = "uph_cost_weight ctrl_cost_weight impact_cost_weight impact_cost_range"
    honored += " exclude_current_positions_from_observation" + _HUMANOID_OBSERVATIONS
    fields: tuple[str, ...] = ("qpos", "qvel", *_HUMANOID_PARTS)
    hidden_positions, survival_bonus = 2, 1.0

    def extras(self, xp: Any, data: Any) -> list[Array]:
        """Without the world body's row, or the free joint's six forces."""
        included = [
            part
            for part in _HUMANOID_PARTS
            if getattr(self.args, f"include_{part}_in_observation") is True
        ]
        return [
            _flat(getattr(data, part)[:, 6 if part == "qfrc_actuator" else 1 :])
            for part in included
        ]

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        impact = xp.clip(
            self.args.impact_cost_weight * _squares(data.cfrc_ext), *self.args.impact_cost_range
        )
        return (
            data.qpos[:, 2] / self.model.opt.timestep
            - self.args.ctrl_cost_weight * _squares(action)
            - impact
        )


class Humanoid(HumanoidStandup):
    honored = _FALLING + " contact_cost_weight contact_cost_range" + _HUMANOID_OBSERVATIONS
    fields = (*HumanoidStandup.fields, "subtree_com")

    def position(self, xp: Any, data: Any) -> Array:
        return data.subtree_com[:, 0, 0]  # the world's subtree is everything

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        contact_cost = xp.clip(
            self.args.contact_cost_weight * _squares(data.cfrc_ext), *self.args.contact_cost_range
        )
        return StockTask.reward(self, xp, data, action, velocity) - contact_cost

    def healthy(self, xp: Any, data: Any) -> Array:
        return _inside(xp, data.qpos[:, 2], self.args.healthy_z_range)


class InvertedPendulum(StockTask):
    survival_bonus = 1.0

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        return xp.zeros_like(velocity)

    def healthy(self, xp: Any, data: Any) -> Array:
        return xp.less_equal(xp.abs(data.qpos[:, 1]), 0.2)


class InvertedDoublePendulum(StockTask):
    honored, fields = "healthy_reward", ("qpos", "qvel", "site_xpos", "qfrc_constraint")

    def observe(self, xp: Any, data: Any) -> Array:
        angles, stop = data.qpos[:, 1:], xp.clip(data.qfrc_constraint[:, :1], -10.0, 10.0)
        return xp.concatenate(
            [
                data.qpos[:, :1],
                xp.sin(angles),
                xp.cos(angles),
                xp.clip(data.qvel, -10.0, 10.0),
                stop,
            ],
            axis=1,
        )

    def names(self) -> list[str]:
        (cart, *angles), velocities = self.joint_names()
        return [
            cart,
            *(f"{function}_{angle}" for function in ("sin", "cos") for angle in angles),
            *velocities,
            "stop_force",
        ]

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        sideways, sag = data.site_xpos[:, 0, 0], data.site_xpos[:, 0, 2] - 2.0
        first, second = data.qvel[:, 1], data.qvel[:, 2]
        return -(
            0.01 * sideways * sideways + sag * sag + 1e-3 * first * first + 5e-3 * second * second
        )

    def healthy(self, xp: Any, data: Any) -> Array:
        return xp.greater(data.site_xpos[:, 0, 2], 1.0)


class Reacher(StockTask):
    honored, fields = "reward_dist_weight reward_control_weight", ("qpos", "qvel", "xpos")

    def between(self, data: Any, one: str, other: str) -> Array:
        return data.xpos[:, self.body(one)] - data.xpos[:, self.body(other)]

    def observe(self, xp: Any, data: Any) -> Array:
        angles, miss = data.qpos[:, :2], self.between(data, "fingertip", "target")
        return xp.concatenate(
            [xp.cos(angles), xp.sin(angles), data.qpos[:, 2:], data.qvel[:, :2], miss[:, :2]],
            axis=1,
        )

    def names(self) -> list[str]:
        angles = ["cos_shoulder", "cos_elbow", "sin_shoulder", "sin_elbow"]
        return [
            *angles,
            "target_x",
            "target_y",
            "shoulder_velocity",
            "elbow_velocity",
            "miss_x",
            "miss_y",
        ]

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        distance = xp.sqrt(_squares(self.between(data, "fingertip", "target")))
        return (
            -self.args.reward_dist_weight * distance
            - self.args.reward_control_weight * _squares(action)
        )


class Pusher(Reacher):
    honored = Reacher.honored + " reward_near_weight"
    watched = ("tips_arm", "object", "goal")

    def observe(self, xp: Any, data: Any) -> Array:
        places = [data.xpos[:, self.body(name)] for name in self.watched]
        return xp.concatenate([data.qpos[:, :7], data.qvel[:, :7], *places], axis=1)

    def names(self) -> list[str]:
        positions, velocities = self.joint_names()
        return (
            positions[:7]
            + velocities[:7]
            + [f"{name}_{axis}" for name in self.watched for axis in "xyz"]
        )

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        near, far = (
            xp.sqrt(_squares(self.between(data, "object", other))) for other in ("tips_arm", "goal")
        )
        weights = self.args
        return (
            -weights.reward_near_weight * near
            - weights.reward_dist_weight * far
            - weights.reward_control_weight * _squares(action)
        )


_TASKS = (
    *(
        Ant,
        HalfCheetah,
        Hopper,
        Humanoid,
        HumanoidStandup,
        InvertedDoublePendulum,
        InvertedPendulum,
    ),
    *(Pusher, Reacher, Swimmer, Walker2d),
)
BY_CLASS_NAME = {f"{task.__name__}Env": task for task in _TASKS}
