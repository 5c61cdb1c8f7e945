"""Gymnasium's eleven MuJoCo v5 tasks over batched arrays.

Models, arguments and initial states are the stock env's own.
"""

import inspect
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, ClassVar

import mujoco
import numpy as np

from neuroevo.tasks.measures import Measures
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.mujoco.feet import Feet
from neuroevo.tasks.mujoco.field_mirrors import field_mirror
from neuroevo.tasks.mujoco.mujoco_task import MujocoTask

Seed = int | np.random.Generator  # a generator goes on from its last draw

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

_ACROSS_THE_MIRROR = ("y", "quat_x", "quat_z", "y_velocity", "roll_rate", "yaw_rate")

_FOR_RENDERING = "default_camera_config width height camera_id camera_name max_geom visual_options"
_ALWAYS_HONORED = f"xml_file frame_skip reset_noise_scale {_FOR_RENDERING}"
_MOVING = "forward_reward_weight ctrl_cost_weight exclude_current_positions_from_observation"
_FALLING = f"{_MOVING} healthy_reward terminate_when_unhealthy healthy_z_range"
_HUMANOID_PARTS = ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")
_HUMANOID_OBSERVATIONS = " ".join(f"include_{part}_in_observation" for part in _HUMANOID_PARTS)


def _flat(array: Array) -> Array:
    return array.reshape(len(array), -1)


def _squares(array: Array) -> Array:
    return _flat(array * array).sum(1)


def _inside(xp: Any, values: Array, limits: Any) -> Array:
    return xp.greater(values, limits[0]) & xp.less(values, limits[1])


class _StartRecorder:
    """Stands in for the env in its own `reset_model`, and keeps the state without simulating it."""

    def __init__(self, env: Any, generator: np.random.Generator) -> None:
        self._env = env
        self.np_random = generator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def set_state(self, qpos: np.ndarray, qvel: np.ndarray) -> None:
        self.state = (qpos.copy(), qvel.copy())  # Pusher gives the same array every time

    def _get_obs(self) -> None:
        """Does nothing, since the engines make the first observation themselves."""


class StockTask(MujocoTask):
    honored = ""  # the env's arguments that this definition implements, besides those that all do
    hidden_positions = 0  # leading qpos that `exclude_current_positions_from_observation` drops
    velocity_limit: float | None = None  # observed velocities are clipped to this
    foot_geoms: tuple[str, ...] = ()
    # Each joint's mirror image, from left to right. A minus changes the angle's sign.
    joint_mirror: ClassVar[Mapping[str, str]] = {}

    def __init__(self, env: Any, given: dict[str, Any]) -> None:
        super().__init__(env.model)
        self.env = env
        self.frame_skip = env.frame_skip
        parameters = inspect.signature(type(env).__init__).parameters
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        arguments = defaults | given
        self.args = SimpleNamespace(**arguments)
        self.survival_bonus = arguments.get("healthy_reward", self.survival_bonus)
        self.ends_when_unhealthy = arguments.get("terminate_when_unhealthy", True)
        self.skipped = 0
        if arguments.get("exclude_current_positions_from_observation"):
            self.skipped = self.hidden_positions
        self.observation_names = self.names()
        if self.joint_mirror and "xml_file" not in given:
            self.observation_mirror, self.action_mirror = self._mirrors()
        self.feet = Feet.find(self.model, self.foot_geoms)
        self.measure_fields = Feet.fields if self.feet else ()

        self.lacks = tuple(sorted(given.keys() - f"{_ALWAYS_HONORED} {self.honored}".split()))
        if "cfrc_ext" in self.fields and self.model.nsensor:
            self.lacks += ("sensors",)  # they would change the first observation

    def start(self, seed: Seed) -> tuple[np.ndarray, np.ndarray]:
        recorder = _StartRecorder(self.env, np.random.default_rng(seed))
        type(self.env).reset_model(recorder)
        return recorder.state

    def observe(self, xp: Any, data: Any) -> Array:
        velocities = data.qvel
        if self.velocity_limit:
            velocities = xp.clip(velocities, -self.velocity_limit, self.velocity_limit)
        parts = [data.qpos[:, self.skipped :], velocities, *self.extras(xp, data)]
        return xp.concatenate(parts, axis=1)

    def extras(self, xp: Any, data: Any) -> list[Array]:
        return []

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        args = self.args
        return args.forward_reward_weight * velocity - args.ctrl_cost_weight * _squares(action)

    def measures(self, xp: Any, data: Any, action: Array) -> Measures:
        return {"foot_contact": self.feet.touching(xp, data)} if self.feet else {}

    def joint_names(self) -> tuple[list[str], list[str]]:
        """Returns the names of qpos, and those of qvel."""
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
        """Returns the names of the leading observations. The rest go by number."""
        positions, velocities = self.joint_names()
        return positions[self.skipped :] + velocities

    def _mirrors(self) -> tuple[dict[str, str], dict[str, str]]:
        """Returns the mirrors of the observations and of the actions, which swap y and -y."""
        observations = {name: f"-{name}" for name in _ACROSS_THE_MIRROR}
        for joint, image in self.joint_mirror.items():
            observations |= {joint + unit: image + unit for unit in ("_angle", "_velocity")}
        names = self.names()
        observations = {name: image for name, image in observations.items() if name in names}
        first = len(names)
        for field in self.observed_fields():
            partners, signs = field_mirror(self.model, field, self.joint_mirror)
            for index, (partner, sign) in enumerate(zip(partners, signs, strict=True), first):
                observations[f"x{index}"] = f"{'-' if sign < 0 else ''}x{first + partner}"
            first += len(partners)
        return observations, dict(self.joint_mirror)

    def observed_fields(self) -> list[str]:
        """Returns the fields of MjData that follow the velocities in an observation."""
        return []

    def body(self, name: int | str) -> int:
        return self.model.body(name).id


class HalfCheetah(StockTask):
    honored = _MOVING
    hidden_positions = 1
    foot_geoms = ("bfoot", "ffoot")


class Swimmer(StockTask):
    honored = _MOVING
    hidden_positions = 2


class Walker2d(StockTask):
    honored = f"{_FALLING} healthy_angle_range"
    hidden_positions = 1
    velocity_limit = 10.0
    foot_geoms: tuple[str, ...] = ("foot_geom", "foot_left_geom")
    joint_mirror: ClassVar = {"thigh": "thigh_left", "leg": "leg_left", "foot": "foot_left"}

    def healthy(self, xp: Any, data: Any) -> Array:
        is_high = _inside(xp, data.qpos[:, 1], self.args.healthy_z_range)
        is_upright = _inside(xp, data.qpos[:, 2], self.args.healthy_angle_range)
        return is_high & is_upright


class Hopper(Walker2d):
    honored = f"{Walker2d.honored} healthy_state_range"
    foot_geoms = ("foot_geom",)
    joint_mirror: ClassVar = {}

    def healthy(self, xp: Any, data: Any) -> Array:
        state = xp.concatenate([data.qpos[:, 2:], data.qvel], axis=1)
        is_standing = super().healthy(xp, data)
        return is_standing & xp.all(_inside(xp, state, self.args.healthy_state_range), 1)


class Ant(StockTask):
    honored = (
        f"{_FALLING} contact_cost_weight contact_force_range main_body "
        "include_cfrc_ext_in_observation"
    )
    fields = ("qpos", "qvel", "xpos", "cfrc_ext")
    hidden_positions = 2
    foot_geoms = ("left_ankle_geom", "right_ankle_geom", "third_ankle_geom", "fourth_ankle_geom")
    joint_mirror: ClassVar = {
        "hip_1": "-hip_4",
        "hip_2": "-hip_3",
        "ankle_1": "ankle_4",
        "ankle_2": "ankle_3",
    }

    def observed_fields(self) -> list[str]:
        return ["cfrc_ext"] if self.args.include_cfrc_ext_in_observation else []

    def contact_forces(self, xp: Any, data: Any) -> Array:
        return xp.clip(data.cfrc_ext, *self.args.contact_force_range)

    def extras(self, xp: Any, data: Any) -> list[Array]:
        if not self.args.include_cfrc_ext_in_observation:
            return []
        return [_flat(self.contact_forces(xp, data)[:, 1:])]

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
    honored = (
        "uph_cost_weight ctrl_cost_weight impact_cost_weight impact_cost_range "
        f"exclude_current_positions_from_observation {_HUMANOID_OBSERVATIONS}"
    )
    fields: tuple[str, ...] = ("qpos", "qvel", *_HUMANOID_PARTS)
    hidden_positions = 2
    survival_bonus = 1.0
    foot_geoms = ("right_foot", "left_foot")
    joint_mirror: ClassVar = {
        **{f"abdomen_{axis}": f"-abdomen_{axis}" for axis in "zx"},
        **{
            f"right_{name}": f"left_{name}" for name in ("hip_x", "hip_z", "hip_y", "knee", "elbow")
        },
        **{f"right_shoulder{number}": f"-left_shoulder{number}" for number in (1, 2)},
    }

    def observed_fields(self) -> list[str]:
        arguments = vars(self.args)
        return [
            part for part in _HUMANOID_PARTS if arguments[f"include_{part}_in_observation"] is True
        ]

    def extras(self, xp: Any, data: Any) -> list[Array]:
        """Returns the further observations, without the world body or the free joint's forces."""
        parts = []
        for part in self.observed_fields():
            first = 6 if part == "qfrc_actuator" else 1
            parts.append(_flat(getattr(data, part)[:, first:]))
        return parts

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        args = self.args
        impact = xp.clip(args.impact_cost_weight * _squares(data.cfrc_ext), *args.impact_cost_range)
        rise = data.qpos[:, 2] / self.model.opt.timestep
        return rise - args.ctrl_cost_weight * _squares(action) - impact


class Humanoid(HumanoidStandup):
    honored = f"{_FALLING} contact_cost_weight contact_cost_range {_HUMANOID_OBSERVATIONS}"
    fields = (*HumanoidStandup.fields, "subtree_com")

    def position(self, xp: Any, data: Any) -> Array:
        return data.subtree_com[:, 0, 0]  # the world's subtree is everything

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        impact = self.args.contact_cost_weight * _squares(data.cfrc_ext)
        contact_cost = xp.clip(impact, *self.args.contact_cost_range)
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
    honored = "healthy_reward"
    fields = ("qpos", "qvel", "site_xpos", "qfrc_constraint")

    def observe(self, xp: Any, data: Any) -> Array:
        angles = data.qpos[:, 1:]
        stop_force = xp.clip(data.qfrc_constraint[:, :1], -10.0, 10.0)
        poles = [xp.sin(angles), xp.cos(angles)]
        velocities = xp.clip(data.qvel, -10.0, 10.0)
        return xp.concatenate([data.qpos[:, :1], *poles, velocities, stop_force], axis=1)

    def names(self) -> list[str]:
        (cart, *angles), velocities = self.joint_names()
        poles = [f"{function}_{angle}" for function in ("sin", "cos") for angle in angles]
        return [cart, *poles, *velocities, "stop_force"]

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        sideways = data.site_xpos[:, 0, 0]
        sag = data.site_xpos[:, 0, 2] - 2.0
        first = data.qvel[:, 1]
        second = data.qvel[:, 2]
        distance_cost = 0.01 * sideways * sideways + sag * sag
        return -(distance_cost + 1e-3 * first * first + 5e-3 * second * second)

    def healthy(self, xp: Any, data: Any) -> Array:
        return xp.greater(data.site_xpos[:, 0, 2], 1.0)


class Reacher(StockTask):
    honored = "reward_dist_weight reward_control_weight"
    fields = ("qpos", "qvel", "xpos")

    def between(self, data: Any, one: str, other: str) -> Array:
        return data.xpos[:, self.body(one)] - data.xpos[:, self.body(other)]

    def observe(self, xp: Any, data: Any) -> Array:
        angles = data.qpos[:, :2]
        miss = self.between(data, "fingertip", "target")
        parts = [xp.cos(angles), xp.sin(angles), data.qpos[:, 2:], data.qvel[:, :2], miss[:, :2]]
        return xp.concatenate(parts, axis=1)

    def names(self) -> list[str]:
        angles = ["cos_shoulder", "cos_elbow", "sin_shoulder", "sin_elbow"]
        velocities = ["shoulder_velocity", "elbow_velocity"]
        return [*angles, "target_x", "target_y", *velocities, "miss_x", "miss_y"]

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        args = self.args
        distance = xp.sqrt(_squares(self.between(data, "fingertip", "target")))
        return -args.reward_dist_weight * distance - args.reward_control_weight * _squares(action)


class Pusher(Reacher):
    honored = f"{Reacher.honored} reward_near_weight"
    watched = ("tips_arm", "object", "goal")

    def observe(self, xp: Any, data: Any) -> Array:
        places = [data.xpos[:, self.body(name)] for name in self.watched]
        return xp.concatenate([data.qpos[:, :7], data.qvel[:, :7], *places], axis=1)

    def names(self) -> list[str]:
        positions, velocities = self.joint_names()
        places = [f"{name}_{axis}" for name in self.watched for axis in "xyz"]
        return positions[:7] + velocities[:7] + places

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        near = xp.sqrt(_squares(self.between(data, "object", "tips_arm")))
        far = xp.sqrt(_squares(self.between(data, "object", "goal")))
        return (
            -self.args.reward_near_weight * near
            - self.args.reward_dist_weight * far
            - self.args.reward_control_weight * _squares(action)
        )


_TASKS = (
    Ant,
    HalfCheetah,
    Hopper,
    Humanoid,
    HumanoidStandup,
    InvertedDoublePendulum,
    InvertedPendulum,
    Pusher,
    Reacher,
    Swimmer,
    Walker2d,
)
BY_CLASS_NAME = {f"{task.__name__}Env": task for task in _TASKS}
