"""The code that runs on a walker around its policy: the gait's clock, estimates and a history."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.mujoco.mujoco_task import actuator_names
from neuroevo.tasks.robots.legged.gait import Gait, holding_torques
from neuroevo.tasks.robots.legged.legs import Legs
from neuroevo.tasks.robots.onboard_task import Output
from neuroevo.tasks.robots.servos import Servos
from neuroevo.trees.text import variable_names

JOINT_SPEED_NOISE = 1.5  # rad/s
SERVO_LAG = 0.03  # s
# What makes a standing robot step. Speeds and rates are for a pace of 1.
LEAST_COMMAND = 0.02  # m/s or rad/s
LEAST_SPEED = 0.2  # m/s, by its legs
LEAST_TILT = 0.33  # its sine, beyond what a slope of 15 degrees and noise give
LEAST_LEAN = 0.15  # of a biped's base from over its feet, as a share of its hips' height
LEAST_RATE = 1.6  # rad/s of a biped's tilting
STANDING_LAG = 0.25  # s, with which the targets follow while it stands
CYCLES_TO_STOP = 2.0  # that end after the last reason to step, the present one included

COMMAND = ("command_forward", "command_left", "command_turn")
_MODULATED = (*COMMAND, "error_forward", "error_left", "tilt_forward", "tilt_left")
_RATES = ("rate_forward", "rate_left", "error_turn")
_FLIPPED = {"command_left", "command_turn", "error_left", "error_turn", "tilt_left", "rate_forward"}


def _as_variables(mirror: dict[str, str]) -> dict[str, str]:
    """Spells the names as a task's are spelled once it is opened."""
    spelled = dict(zip(mirror, variable_names(list(mirror), len(mirror)), strict=True))
    spelled |= {f"-{name}": f"-{variable}" for name, variable in spelled.items()}
    return {spelled[name]: spelled[image] for name, image in mirror.items()}


class WalkController:
    """`pace` is the robot's speed relative to that of one whose hips are 0.28 m high."""

    def __init__(
        self,
        legs: Legs,
        gait: Gait,
        servos: Servos,
        pace: float,
        stands: bool,
        history: int,
        is_level: bool,
    ) -> None:
        self.legs = legs
        self.gait = gait
        self.servos = servos
        self.joint_names = joint_names = actuator_names(legs.model)
        self.pace = pace
        self.stands = stands
        self.history = history
        self._height = legs.height
        self.is_biped = len(legs.feet) == 2
        self._stands_stiffly = is_level and not self.is_biped  # its pose alone holds it up
        # The gait's own rest leaves out the legs' weight, so the base would sag aside from there.
        self._to_stand = legs.angles + holding_torques(legs) / servos.kp - gait.rest
        self._keeps_targets = stands or np.isfinite(servos.speed_limits).any()
        self.in_legs = sorted(actuator for foot in legs.feet for actuator in foot.actuators)
        self._present = [
            *COMMAND,
            *(
                "error_forward",
                "error_left",
                "swing",
                "stride",
                "lift",
                "tilt_forward",
                "tilt_left",
            ),
            *_RATES,
            *(f"{wave}_{name}" for wave in ("swing", "stride") for name in _MODULATED),
        ]
        self.names = self.observation_names(joint_names)
        self._angles = len(self._present)  # where they start in the observation
        self._end = self._angles + 2 * len(joint_names)

    def observation_names(self, joints: Sequence[str]) -> list[str]:
        names = [
            *self._present,
            *(f"{name}_{part}" for part in ("angle", "speed") for name in joints),
        ]
        if self.stands:
            names.append("cycles_left")
        frame = [f"{joints[each]}_{part}" for part in ("angle", "action") for each in self.in_legs]
        for age in range(1, self.history + 1):
            names += [f"{name}_{age}" for name in (*_RATES, *frame)]
        return names

    def mirrors(self, partners: np.ndarray, signs: np.ndarray) -> tuple[dict[str, str], ...]:
        """Returns the observations' and the actions' mirror images, given the actuators'.

        In the mirror the other group of feet swings, so the gait's waves change their signs.
        """
        joints = [
            f"{'-' if sign < 0 else ''}{self.joint_names[each]}"
            for each, sign in zip(partners, signs, strict=True)
        ]
        observations = dict(zip(self.names, self.observation_names(joints), strict=True))
        for name in self._present:
            wave, _, rest = name.partition("_")
            is_flipped = rest not in _FLIPPED if wave in ("swing", "stride") else name in _FLIPPED
            observations[name] = "-" * is_flipped + name
        for age in range(1, self.history + 1):
            observations |= {f"{name}_{age}": f"{observations[name]}_{age}" for name in _RATES}
        actions = dict(zip(self.joint_names, joints, strict=True))
        return _as_variables(observations), _as_variables(actions)

    def memory(self) -> dict[str, np.ndarray]:
        sizes = {"phase": 1, "eased_command": 3, "odometry": 2}
        sizes["cycles_left"] = int(self.stands)
        sizes["history"] = self.history * (len(_RATES) + 2 * len(self.in_legs))
        entries = {name: np.zeros(size) for name, size in sizes.items() if size}
        return entries | ({"targets": self.gait.rest} if self._keeps_targets else {})

    def stepping(self, xp: Any, observation: Array) -> Any:
        """Returns 1 while the gait runs and 0 while it stands, as [worlds, 1]."""
        return xp.clip(observation[:, self._end, None], 0.0, 1.0) if self.stands else 1.0

    def observe(self, xp: Any, readings: Any, memory: Any, dt: float, lag: float) -> Array:
        """Builds the observation. Products with the gait's waves let a linear policy place feet."""
        base, gait = self.legs.base, self.gait
        easing = gait.frequency * dt
        command = memory.eased_command + (readings.command - memory.eased_command) * easing
        angles = readings.joint_positions - xp.asarray(self.legs.angles)
        spin = base.along_axes(xp, readings.gyro)
        tilt = base.along_axes(xp, readings.gravity)[:, :2]
        stepping = xp.clip(memory.cycles_left, 0.0, 1.0) if self.stands else 1.0
        carrying = gait.swing(xp, memory.phase - lag) * stepping
        speed = gait.odometry(xp, carrying, readings.joint_velocities, spin)
        speed = memory.odometry + (speed - memory.odometry) * 3 * easing
        extras = [memory.history] if self.history else []
        if self.stands:
            must_step = xp.any(xp.abs(readings.command) > LEAST_COMMAND, 1)
            must_step = must_step | self._is_pushed(xp, speed, 3 * easing)
            must_step = must_step | self._is_tipping(xp, angles, tilt, spin * (1 - stepping))
            extras.insert(0, xp.where(must_step[:, None], CYCLES_TO_STOP, memory.cycles_left))
            stepping = xp.clip(extras[0], 0.0, 1.0)

        error = speed - command[:, :2]
        swing = gait.swing(xp, memory.phase)
        stride = gait.stride(xp, memory.phase) * stepping
        modulated = xp.concatenate([command, error, tilt], axis=1)
        parts = [command, error, swing, stride, xp.abs(swing), tilt, spin[:, :2]]
        parts += [spin[:, 2:] - command[:, 2:], swing * modulated, stride * modulated]
        return xp.concatenate([*parts, angles, readings.joint_velocities, *extras], axis=1)

    def _is_pushed(self, xp: Any, speed: Array, gain: float) -> Array:
        """Tells a push from the noise that is left in `speed`, whose filter has this gain."""
        noise = self.gait.odometry_noise(JOINT_SPEED_NOISE / 3**0.5) * (gain / (2 - gain)) ** 0.5
        return xp.any(xp.abs(speed) > max(LEAST_SPEED * self.pace, 5 * noise), 1)

    def _is_tipping(self, xp: Any, angles: Array, tilt: Array, spin: Array) -> Array:
        """A biped must step sooner than others: once its base moves away from over its feet."""
        if not self.is_biped:
            return xp.any(xp.abs(tilt) > LEAST_TILT, 1)
        turn = xp.stack([-tilt[:, 1], tilt[:, 0], xp.zeros_like(tilt[:, 0])], 1)
        lean = self.gait.odometry(xp, 0.0 * tilt[:, :1], angles, turn)
        is_leaning = xp.any(xp.abs(lean) > LEAST_LEAN * self._height, 1)
        return is_leaning | xp.any(xp.abs(spin[:, :2]) > LEAST_RATE / self.pace, 1)

    def act(self, xp: Any, observation: Array, action: Array, memory: Any, dt: float) -> Output:
        command = observation[:, :3]
        stepping = self.stepping(xp, observation)
        correction = action
        if self.stands and self._stands_stiffly:
            correction = action * stepping + xp.asarray(self._to_stand) * (1.0 - stepping)
        targets = self.gait.targets(xp, memory.phase, command * stepping) + correction
        targets = xp.clip(targets, *map(xp.asarray, self.servos.target_limits.T))
        phase = memory.phase + self.gait.frequency * dt * stepping
        has_ended = phase >= 1.0
        changes: dict[str, Array] = {
            "phase": xp.where(has_ended, phase - 1.0, phase),
            "eased_command": command,
            "odometry": observation[:, 3:5] + command[:, :2],
        }
        if self.stands:  # it stops between two steps, with all feet down
            changes["cycles_left"] = observation[:, self._end, None] - xp.where(has_ended, 1.0, 0.0)
            changes["phase"] = changes["phase"] * xp.clip(changes["cycles_left"], 0.0, 1.0)
        if self.history:
            changes["history"] = self._next_history(xp, observation, action, memory.history)
        if self._keeps_targets:
            targets = changes["targets"] = self._steadied(xp, targets, memory.targets, stepping, dt)
        return Output(targets, changes)

    def _steadied(self, xp: Any, targets: Array, last: Array, stepping: Any, dt: float) -> Array:
        """Holds the targets to the speed limits, and keeps the sensors' noise out of a stand."""
        change = targets - last
        if self.stands and not self.is_biped:  # which must keep its balance
            change = change * xp.clip(stepping, min(dt * self.pace / STANDING_LAG, 1.0), 1.0)
        most = xp.asarray(self.servos.speed_limits * dt)
        return last + xp.clip(change, -most, most)

    def _next_history(self, xp: Any, observation: Array, action: Array, history: Array) -> Array:
        columns = [*map(self.names.index, _RATES), *(self._angles + each for each in self.in_legs)]
        parts = [observation[:, columns], action[:, self.in_legs], history]
        return xp.concatenate(parts, axis=1)[:, : history.shape[1]]
