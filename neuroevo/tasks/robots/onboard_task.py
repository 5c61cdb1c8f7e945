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
from neuroevo.tasks.robots.settings import OnboardSettings


class Output(NamedTuple):
    controls: Array  # [worlds, actuators]
    memory: Mapping[str, Array]  # the entries of the onboard memory that change


def add_payload(model: mujoco.MjModel, body: int, mass: float, offset: np.ndarray) -> None:
    """Adds a load of the body's own shape, at an offset from its center of mass."""
    total = model.body_mass[body] + mass
    model.body_ipos[body] += offset * mass / total
    model.body_inertia[body] *= total / model.body_mass[body]
    model.body_mass[body] = total


class OnboardTask(MujocoTask):
    """A MujocoTask with sensor noise, latency, and varied masses, gains and damping.

    The hooks with `onboard` in their names are the robot's own code. They see only the readings
    of `sense` and their own memory, and an export contains them.
    """

    judged_episodes = 100
    episode_seconds = 10.0
    bodies: np.ndarray  # the robot's
    _batched_hooks = (*MujocoTask._batched_hooks, "sense", "observe_onboard", "act_onboard")

    def __init__(self, model: mujoco.MjModel, settings: OnboardSettings) -> None:
        super().__init__(model)
        self.settings = settings
        self._fit(is_new_model=True)
        self._fitted_model = self.model
        self._unedited_model = copy.copy(self.model)
        self._fitted = dict(vars(self))

    @classmethod
    def has_users_hook(cls, name: str) -> bool:
        """Says whether this method comes from a user's subclass, and not from a built-in robot."""
        return not getattr(cls, name).__module__.startswith(__package__)

    def _fit(self, is_new_model: bool) -> None:
        """Works out from the model what the task needs. It runs again if the model is edited."""
        self.rest_controls = np.zeros(self.model.nu)  # until the first ones arrive

    def _refit(self) -> None:
        """Fits the task again, but keeps the attributes that a subclass has assigned since."""
        say("the task has edited its model, which gives:")
        assigned = {
            name: value for name, value in vars(self).items() if self._fitted.get(name) is not value
        }
        self._fit(is_new_model=self.model is not self._fitted_model)
        self._fitted_model = self.model
        fitted = {name: value for name, value in vars(self).items() if name not in assigned}
        vars(self).update(assigned, _fitted=fitted)

    @overridable_property
    def frame_skip(self) -> int:
        return self._steps_in(self.settings.control_period)

    @overridable_property
    def max_episode_steps(self) -> int | None:
        return max(1, round(self.episode_seconds / self.dt))

    def _steps_in(self, period: float) -> int:
        return max(1, round(period / self.model.opt.timestep))

    def _check_timing(self) -> None:
        super()._check_timing()
        period = self.settings.control_period
        if period != OnboardSettings.control_period and self.frame_skip != self._steps_in(period):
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

    def output(self, xp: Any, data: Any, action: Array) -> Output:
        """Returns what the onboard code makes of this step's action."""
        return Output(*self.act_onboard(xp, data.observation, action, data.memory))

    def control_change(self, xp: Any, data: Any, action: Array) -> Array:
        """Returns the change in the controls since the step before."""
        return self.output(xp, data, action).controls - data.memory.sent[:, 0]

    def is_last_step(self, xp: Any, data: Any) -> Array:
        """Knows only the task's own limit, and not that of --max-episode-steps."""
        return xp.abs(data.time - (self.max_episode_steps or 0) * self.dt) < self.dt / 2

    def start_memory(self, random: np.random.Generator) -> Mapping[str, Any]:
        latencies = self.settings.latencies
        entries = {"sent": np.tile(self.rest_controls, (max(1, latencies[-1]), 1))}  # newest first
        if len(latencies) > 1:
            entries["latency"] = np.array(random.choice(latencies))
        return {**self.onboard_memory(), **entries}

    def vary_model(self, model: mujoco.MjModel, random: np.random.Generator) -> None:
        settings = self.settings
        masses = 1 + settings.mass_spread * random.uniform(-1, 1, len(self.bodies))
        model.body_mass[self.bodies] *= masses
        model.body_inertia[self.bodies] *= masses[:, None]
        gains = 1 + settings.gain_spread * random.uniform(-1, 1, (model.nu, 1))
        model.actuator_gainprm[:] *= gains
        model.actuator_biasprm[:] *= gains
        if settings.damping_spread:
            damping = 1 + settings.damping_spread * random.uniform(-1, 1)
            model.dof_damping[np.isin(model.dof_bodyid, self.bodies)] *= damping
            model.actuator_biasprm[:, 2] *= damping

    def observe(self, xp: Any, data: Any) -> Array:
        return self.observe_onboard(xp, SimpleNamespace(**self.sense(xp, data)), data.memory)

    def action_to_controls(self, xp: Any, data: Any, action: Array) -> Array:
        def sent(steps_ago: int) -> Array:
            if steps_ago:
                return data.memory.sent[:, steps_ago - 1]
            return self.output(xp, data, action).controls

        least, *others = self.settings.latencies
        controls = sent(least)
        for latency in others:
            controls = xp.where(
                data.memory.latency[:, None] > latency - 0.5, sent(latency), controls
            )
        return controls

    def next_memory(self, xp: Any, data: Any, action: Array) -> Mapping[str, Array]:
        output = self.output(xp, data, action)
        sent = xp.concatenate([output.controls[:, None], data.memory.sent[:, :-1]], axis=1)
        return {**output.memory, "sent": sent}
