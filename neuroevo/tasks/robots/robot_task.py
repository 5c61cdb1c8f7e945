"""A task whose controller is meant to leave the simulator."""

import abc
import copy
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.console import say
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.mujoco.mujoco_task import MujocoTask, overridable_property
from neuroevo.tasks.robots.base import Base
from neuroevo.tasks.robots.loading import Source, load_robot
from neuroevo.tasks.robots.settings import RobotSettings

EPISODE_SECONDS = 10.0
GYRO_NOISE = 0.2  # rad/s
GRAVITY_NOISE = 0.05


class Output(NamedTuple):
    controls: Array  # [worlds, actuators]
    memory: Mapping[str, Array]  # the entries of the onboard memory that change


class RobotTask(MujocoTask):
    """A MujocoTask with sensor noise, latency, pushes and varied masses and gains.

    The hooks with `onboard` in their names are the robot's own code. They see only the readings
    of `sense` and their own memory, and an export contains them.
    """

    judged_episodes = 100
    _batched_hooks = (*MujocoTask._batched_hooks, "sense", "observe_onboard", "act_onboard")

    def __init__(self, model: Source, settings: RobotSettings) -> None:
        super().__init__(load_robot(model))
        self.settings = settings
        self._fit(is_new_model=True)
        self._unedited_model = copy.copy(self.model)
        self._fitted = dict(vars(self))

    def _fit(self, is_new_model: bool) -> None:
        """Works out from the model what the task needs. It runs again if the model is edited."""
        self.base = Base(self.model, self.settings.base)
        self.rest_controls = np.zeros(self.model.nu)  # until the first ones arrive

    def _refit(self) -> None:
        """Fits the task again, but keeps the attributes that a subclass has assigned since."""
        say("the task has edited its model, which gives:")
        assigned = {
            name: value for name, value in vars(self).items() if self._fitted.get(name) is not value
        }
        self._fit(is_new_model=self.model is not self.base.model)
        fitted = {name: value for name, value in vars(self).items() if name not in assigned}
        vars(self).update(assigned, _fitted=fitted)

    @overridable_property
    def frame_skip(self) -> int:
        return self._steps_in(self.settings.control_period)

    @overridable_property
    def max_episode_steps(self) -> int | None:
        return max(1, round(EPISODE_SECONDS / self.dt))

    @property
    def _push_steps(self) -> int:
        return max(1, round(self.settings.push_every / self.dt))

    def _steps_in(self, period: float) -> int:
        return max(1, round(period / self.model.opt.timestep))

    def _check_timing(self) -> None:
        super()._check_timing()
        period = self.settings.control_period
        if period != RobotSettings.control_period and self.frame_skip != self._steps_in(period):
            raise UserError(
                f"control_period={period:g} conflicts with the task's frame_skip of "
                f"{self.frame_skip}, which gives {self.dt:g} s; leave out one of them"
            )

    @abc.abstractmethod
    def sense(self, xp: Any, data: Any) -> Mapping[str, Array]:
        """Returns readings [worlds, n] by name: the arguments of an export's `control`."""

    def onboard_memory(self) -> Mapping[str, Any]:
        """Returns what the controller remembers after a reset."""
        return {}

    @abc.abstractmethod
    def observe_onboard(self, xp: Any, readings: Any, memory: Any) -> Array:
        """Returns the policy's inputs, as [worlds, observations]."""

    @abc.abstractmethod
    def act_onboard(self, xp: Any, observation: Array, action: Array, memory: Any) -> Output:
        """Returns the controls for the policy's action, and what to remember."""

    def onboard_constants(self) -> Mapping[str, np.ndarray]:
        """Returns what else a control loop must know, with a number for each actuator."""
        return {}

    def noisy(self, data: Any, values: Array, bound: float) -> Array:
        """Adds uniform noise of up to `bound`, times the `noise` setting."""
        bound *= self.settings.noise
        return values + data.random.uniform(-bound, bound, values.shape[1]) if bound else values

    def sense_base(self, xp: Any, data: Any) -> dict[str, Array]:
        """Returns the readings of the base's inertial sensor."""
        return {
            "gyro": self.noisy(data, self.base.gyro(data), GYRO_NOISE),
            "gravity": self.noisy(data, self.base.gravity(xp, data), GRAVITY_NOISE),
        }

    def output(self, xp: Any, data: Any, action: Array) -> Output:
        """Returns what the onboard code makes of this step's action."""
        return Output(*self.act_onboard(xp, data.observation, action, data.memory))

    def control_change(self, xp: Any, data: Any, action: Array) -> Array:
        """Returns the change in the controls since the step before."""
        return self.output(xp, data, action).controls - data.memory.sent[:, 0]

    def start_memory(self, random: np.random.Generator) -> Mapping[str, Any]:
        return {
            **self.onboard_memory(),
            "sent": np.tile(self.rest_controls, (max(1, self.settings.latency), 1)),  # newest first
            "steps_to_push": random.integers(self._push_steps),
        }

    def vary_model(self, model: mujoco.MjModel, random: np.random.Generator) -> None:
        bodies = self.base.bodies
        masses = 1 + self.settings.mass_spread * random.uniform(-1, 1, len(bodies))
        model.body_mass[bodies] *= masses
        model.body_inertia[bodies] *= masses[:, None]
        gains = 1 + self.settings.gain_spread * random.uniform(-1, 1, (model.nu, 1))
        model.actuator_gainprm[:] *= gains
        model.actuator_biasprm[:] *= gains

    def observe(self, xp: Any, data: Any) -> Array:
        return self.observe_onboard(xp, SimpleNamespace(**self.sense(xp, data)), data.memory)

    def action_to_controls(self, xp: Any, data: Any, action: Array) -> Array:
        if self.settings.latency:
            return data.memory.sent[:, -1]
        return self.output(xp, data, action).controls

    def velocity_push(self, xp: Any, data: Any) -> Array | None:
        if not self.settings.push:
            return None
        is_due = xp.less(data.memory.steps_to_push, 0.5)
        speed = data.random.uniform(0.0, self.settings.push)
        speed = xp.where(is_due, speed, xp.zeros_like(speed))
        angle = data.random.uniform(0.0, 2 * np.pi)
        others = [xp.zeros_like(speed)] * self.base.velocity_in_qvel.start
        return xp.stack([*others, speed * xp.cos(angle), speed * xp.sin(angle)], 1)

    def next_memory(self, xp: Any, data: Any, action: Array) -> Mapping[str, Array]:
        output = self.output(xp, data, action)
        left = data.memory.steps_to_push - 1.0
        return {
            **output.memory,
            "sent": xp.concatenate([output.controls[:, None], data.memory.sent[:, :-1]], axis=1),
            "steps_to_push": xp.where(xp.less(left, -0.5), left + self._push_steps, left),
        }
