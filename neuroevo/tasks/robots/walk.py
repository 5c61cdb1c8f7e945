"""robot/walk: a legged robot follows a command of forward speed, sideways speed and turn rate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces

from neuroevo.errors import UserError
from neuroevo.system.console import say, warn
from neuroevo.system.resources import data_folder
from neuroevo.tasks.measures import Measures
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.mujoco.mujoco_task import overridable_property
from neuroevo.tasks.robots.collisions import with_collisions_of
from neuroevo.tasks.robots.gait import Gait
from neuroevo.tasks.robots.legs import Legs
from neuroevo.tasks.robots.loading import Source
from neuroevo.tasks.robots.robot_task import Output, RobotTask
from neuroevo.tasks.robots.servos import make_servos
from neuroevo.tasks.robots.settings import WalkSettings

# For hips at this height. Other sizes move alike at the same Froude number, v^2 / (g height).
HEIGHT = 0.28
SPEEDS = np.array([1.5, 0.8, 1.2])
BIPED_SHARES = (0.25, 0.25, 0.5)  # of those speeds
FREQUENCY = 3.6
STEP_HEIGHT = 0.05

LARGEST_CORRECTION = 0.5  # rad, by which the policy may change the gait's targets
SERVO_LAG = 0.03  # s
SETTLING_SECONDS = 2.0  # the miss is measured after these
COMMAND = ("command_forward", "command_left", "command_turn")
_MODULATED = (*COMMAND, "error_forward", "error_left", "tilt_forward", "tilt_left")


class Walk(RobotTask):
    """A walking task whose policy corrects a gait generator. docs/robots.md has its arguments."""

    settings: WalkSettings
    fields = ("qpos", "qvel", "time", "geom_xpos")
    survival_bonus = 4.0  # more than a poor step costs, so that falling never pays

    def __init__(
        self, model: Source | None = None, pose: Any = None, feet: Sequence[str] = (), **others: Any
    ) -> None:
        settings = WalkSettings.from_arguments(others)
        self._given_pose = pose
        self._given_feet = feet
        super().__init__(model or data_folder("envs") / "robots/quadruped.xml", settings)

    def _fit(self, is_new_model: bool) -> None:
        super()._fit(is_new_model)
        settings = self.settings
        self.legs = legs = Legs(self.base, self._given_pose, self._given_feet)
        self.base.orient(legs.qpos, settings.forward)
        self.height = legs.height
        self.base_height = legs.base_height
        say(
            f"base: {self.base.name}; {self.base.mass:.3g} kg in all, hips {self.height:.2f} m high"
        )
        say(f"feet: {', '.join(foot.name for foot in legs.feet)}; standing pose: {legs.origin}")
        if not is_new_model:  # it has the given gains already, and they may have been edited
            settings = replace(settings, kp=(), kd=())
        self.servos = make_servos(self.model, self.base.weight * self.height, settings)

        pace = round(math.sqrt(self.height / HEIGHT), 1)
        is_biped = len(legs.feet) == 2
        self.units = np.array([pace, pace, 1 / pace]) * (BIPED_SHARES if is_biped else 1)
        self.spin_unit = 1 / pace
        self.speeds = np.array(settings.speeds or (SPEEDS * self.units).round(2))
        self.frequency = settings.frequency or round(FREQUENCY / pace, 2)
        usual_height = STEP_HEIGHT * self.height / HEIGHT
        if is_biped:
            usual_height /= 2
        step_height = settings.step_height or usual_height
        self.gait = Gait(legs, self.servos.kp, self.frequency, step_height)
        self.rest_controls = self.gait.rest
        say(f"gait: {self.frequency:g} Hz, steps {step_height:.3f} m high")
        say(f"speeds: up to {self.speeds.tolist()} forward, left and turning")
        if settings.command and (np.abs(settings.command) > self.speeds).any():
            warn(f"the command {list(settings.command)} is beyond the speeds of training")

        if is_new_model and settings.collisions == "reduced":
            self.fused_model = with_collisions_of(self.model, legs.soles, mutual=is_biped)
        self.action_space = spaces.Box(-LARGEST_CORRECTION, LARGEST_CORRECTION, (self.model.nu,))
        self.observation_names = [
            *COMMAND,
            *("error_forward", "error_left", "swing", "stride", "lift"),
            *(f"{part}_{axis}" for part in ("tilt", "rate") for axis in ("forward", "left")),
            "error_turn",
            *(f"{wave}_{name}" for wave in ("swing", "stride") for name in _MODULATED),
            *(f"{name}_{part}" for part in ("angle", "speed") for name in self.action_names),
        ]

    def _check_timing(self) -> None:
        super()._check_timing()
        longest = 0.25 / self.frequency
        if self.dt > longest:
            raise UserError(
                f"a gait of {self.frequency:g} Hz needs a control_period under {longest:.3g}"
            )

    @overridable_property
    def lag(self) -> float:
        """The share of a cycle by which the legs follow their targets."""
        return (SERVO_LAG + self.settings.latency * self.dt) * self.frequency

    # The simulation

    def start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(seed)
        qpos = self.legs.qpos.copy()
        qpos[self.legs.addresses] += random.uniform(-0.05, 0.05, self.model.nu)
        qpos[self.base.position_in_qpos][2] += 0.02 * self.height
        qvel = np.zeros(self.model.nv)
        qvel[self.base.velocity_in_qvel] = random.uniform(-0.1, 0.1, 3) * self.units[0]
        return qpos, qvel

    def start_memory(self, random: np.random.Generator) -> Mapping[str, Any]:
        """Draws the episode's command. Some are along one axis alone, as from a joystick."""
        command = random.uniform(-self.speeds, self.speeds) * (random.random(3) < [0.9, 0.5, 0.5])
        entries = {"command": self.settings.command or command, "velocity": np.zeros(3)}
        return {**super().start_memory(random), **entries}

    def vary_model(self, model: mujoco.MjModel, random: np.random.Generator) -> None:
        super().vary_model(model, random)
        if self.settings.friction:
            friction = random.uniform(min(self.settings.friction), max(self.settings.friction))
            floor = self.base.floor
            model.geom_friction[[floor, *self.legs.soles], 0] = friction
            with_floor = (model.pair_geom1 == floor) | (model.pair_geom2 == floor)
            model.pair_friction[with_floor, :2] = friction

    def sense(self, xp: Any, data: Any) -> Mapping[str, Array]:
        return {
            "joint_positions": self.noisy(data, data.qpos[:, self.legs.addresses], 0.03),
            "joint_velocities": self.noisy(data, data.qvel[:, self.legs.dofs], 1.5),
            **self.sense_base(xp, data),
            "command": data.memory.command,
        }

    def velocity(self, xp: Any, data: Any) -> Array:
        """Returns the true forward speed, sideways speed and turn rate, as [worlds, 3]."""
        linear = self.base.along_axes(xp, self.base.velocity(xp, data))
        angular = self.base.along_axes(xp, self.base.gyro(data))
        return xp.concatenate([linear[:, :2], angular[:, 2:]], axis=1)

    def observe_for_critic(self, xp: Any, data: Any) -> Array:
        """Returns the true velocities and height, which the robot's sensors do not give."""
        parts = [self.velocity(xp, data), self.base.velocity(xp, data)[:, 2:], data.memory.velocity]
        return xp.concatenate([*parts, self.base.height(data)[:, None]], axis=1)

    def mean_velocity(self, xp: Any, data: Any) -> Array:
        """Averages the velocity over about one step of the gait, within which it always varies."""
        before = data.memory.velocity
        return before + (self.velocity(xp, data) - before) * (2 * self.frequency * self.dt)

    def next_memory(self, xp: Any, data: Any, action: Array) -> Mapping[str, Array]:
        return {**super().next_memory(xp, data, action), "velocity": self.mean_velocity(xp, data)}

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Mapping[str, Array]:
        """Penalizes errors in proportion. With a bell curve, standing still would be a trap."""
        miss = (self.mean_velocity(xp, data) - data.memory.command) / xp.asarray(self.units)
        spin = self.base.along_axes(xp, self.base.gyro(data)) / self.spin_unit
        feet = self.gait.foot_errors(xp, data.memory.phase - self.lag, data.geom_xpos)
        return {
            "speed": -xp.sqrt(xp.square(miss[:, :2]).sum(1) + 1e-4),
            "turn": -0.7 * xp.abs(miss[:, 2]),
            "tilt": -4.0 * (1.0 - self.base.uprightness(xp, data)),
            "rocking": -0.01 * xp.square(spin[:, :2]).sum(1),
            "height": -5.0 * xp.square(self.base.height(data) / self.base_height - 1.0),
            "feet": -0.5 * xp.abs(feet).sum(1) / (self.gait.step_height * feet.shape[1]),
            "smoothness": -10.0
            * xp.square(self.control_change(xp, data, action)).sum(1)
            / self.model.nu,
        }

    def healthy(self, xp: Any, data: Any) -> Array:
        is_upright = self.base.uprightness(xp, data) > math.cos(math.radians(60))
        is_up = self.base.height(data) > 0.5 * self.base_height  # knees may not collide
        return is_upright & is_up & (self.base.clearance(xp, data) > 0.0)

    def measures(self, xp: Any, data: Any, action: Array) -> Measures:
        settled = xp.where(data.time > SETTLING_SECONDS + self.dt / 2, 1.0, 0.0)
        return {
            "settled": settled,
            "settled_error": (self.velocity(xp, data) - data.memory.command) * settled[:, None],
            "fell": xp.where(self.healthy(xp, data), 0.0, 1.0),
            "target_change": xp.abs(self.control_change(xp, data, action)).sum(1) / self.model.nu,
        }

    def summarize_episodes(
        self, measures: Mapping[str, np.ndarray], lengths: np.ndarray
    ) -> Mapping[str, float]:
        """Computes the metrics. A miss is the mean velocity's error, in episodes that settled."""
        metrics = {
            "falls": np.mean(measures["fell"] > 0),
            "target_change": measures["target_change"].mean(),
        }
        counted = measures["settled"] > 0
        if counted.any():
            errors = measures["settled_error"][counted] / measures["settled"][counted, None]
            metrics["speed_miss"] = np.linalg.norm(errors[:, :2], axis=1).mean()
            metrics["turn_miss"] = np.abs(errors[:, 2]).mean()
        return metrics

    def video_caption(self, data: Any) -> str:
        line = "{:<8} forward {:+.2f}  left {:+.2f}  turn {:+.2f}"
        rows = {"command": data.memory.command[0], "real": data.memory.velocity[0]}
        return "\n".join(line.format(name, *values) for name, values in rows.items())

    # The code that runs on the robot

    def onboard_memory(self) -> Mapping[str, Any]:
        return {"phase": np.zeros(1), "eased_command": np.zeros(3), "odometry": np.zeros(2)}

    def observe_onboard(self, xp: Any, readings: Any, memory: Any) -> Array:
        """Builds the observation. Products with the gait's waves let a linear policy place feet."""
        easing = self.frequency * self.dt
        command = memory.eased_command + (readings.command - memory.eased_command) * easing
        spin = self.base.along_axes(xp, readings.gyro)
        tilt = self.base.along_axes(xp, readings.gravity)[:, :2]
        speed = self.gait.odometry(xp, memory.phase - self.lag, readings.joint_velocities, spin)
        error = memory.odometry + (speed - memory.odometry) * 3 * easing - command[:, :2]
        swing = self.gait.swing(xp, memory.phase)
        stride = self.gait.stride(xp, memory.phase)
        modulated = xp.concatenate([command, error, tilt], axis=1)
        parts = [command, error, swing, stride, xp.abs(swing), tilt, spin[:, :2]]
        parts += [spin[:, 2:] - command[:, 2:], swing * modulated, stride * modulated]
        parts += [
            readings.joint_positions - xp.asarray(self.legs.angles),
            readings.joint_velocities,
        ]
        return xp.concatenate(parts, axis=1)

    def act_onboard(self, xp: Any, observation: Array, action: Array, memory: Any) -> Output:
        command = observation[:, :3]
        targets = self.gait.targets(xp, memory.phase, command) + action
        phase = memory.phase + self.frequency * self.dt
        changes = {
            "phase": xp.where(phase >= 1.0, phase - 1.0, phase),
            "eased_command": command,
            "odometry": observation[:, 3:5] + command[:, :2],
        }
        return Output(xp.clip(targets, *map(xp.asarray, self.servos.target_limits.T)), changes)

    def onboard_constants(self) -> Mapping[str, np.ndarray]:
        """Returns the gains. `kd` includes the joints' damping, which a real servo must give."""
        servos = self.servos
        return {
            "default_pose": self.legs.angles,
            "kp": servos.kp,
            "kd": servos.kd + servos.joint_damping,
            "model_damping": servos.joint_damping,
        }
