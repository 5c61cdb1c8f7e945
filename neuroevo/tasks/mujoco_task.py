"""A task on a MuJoCo model, written once for every engine."""

import abc
import functools
import os
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import mujoco
import numpy as np
from gymnasium import spaces

from neuroevo.tasks.arrays import NUMPY, Array
from neuroevo.tasks.measures import SURVIVAL_BONUS, Measures, declared_measures

# mj_step leaves these fields to mj_rnePostConstraint. They are zero at an episode's start.
AFTER_CONSTRAINTS = frozenset({"cfrc_ext", "cfrc_int", "cacc"})


class MujocoTask(abc.ABC):
    """Subclass this for a model of your own.

    `data` has the MjData arrays that are named in `fields`, with a leading axis of worlds. `xp` is
    the engine's array module (NumPy, jax.numpy or torch) with `cross`, `rotate` and
    `rotate_inverse` added. So use functions that all three spell alike, and do not branch on
    values.
    """

    fields: Sequence[str] = ("qpos", "qvel")
    measure_fields: Sequence[str] = ()  # further fields that only `measures` reads
    frame_skip = 1  # physics steps per action
    max_episode_steps: int | None = 1000
    reset_noise = 0.01
    survival_bonus = 0.0  # added to the reward of each healthy step
    ends_when_unhealthy = True
    observation_names: Sequence[str] | None = None

    def __init__(self, model: mujoco.MjModel | str | os.PathLike[str]) -> None:
        """`model` is a compiled model, MJCF text or the path of an MJCF file."""
        if isinstance(model, mujoco.MjModel):
            self.model = model
        elif isinstance(model, str) and model.lstrip().startswith("<"):
            self.model = mujoco.MjModel.from_xml_string(model)
        else:
            self.model = mujoco.MjModel.from_xml_path(os.fspath(model))

    def start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """One world's first qpos and qvel."""
        model = self.model
        generator = np.random.default_rng(seed)
        noise = generator.uniform(-self.reset_noise, self.reset_noise, model.nq + model.nv)
        return model.qpos0 + noise[: model.nq], noise[model.nq :]

    def observe(self, xp: Any, data: Any) -> Array:
        return xp.concatenate([data.qpos, data.qvel], axis=1)

    def position(self, xp: Any, data: Any) -> Array:
        """The quantity whose rate of change over a step is the reward's `velocity`."""
        return data.qpos[:, 0]

    @abc.abstractmethod
    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        """After the step, without the survival bonus."""

    def healthy(self, xp: Any, data: Any) -> Array | None:
        """Which worlds may go on; None for all."""
        return None

    def measures(self, xp: Any, data: Any, action: Array) -> Measures:
        """Arrays [worlds, ...] by name, after the step. An Evaluator gives each episode's mean."""
        return {}

    @functools.cached_property
    def dt(self) -> float:
        return self.model.opt.timestep * self.frame_skip

    @property
    def action_names(self) -> list[str]:
        names = []
        for actuator in map(self.model.actuator, range(self.model.nu)):
            if actuator.name:
                names.append(actuator.name)
            elif actuator.trntype[0] == mujoco.mjtTrn.mjTRN_JOINT:
                names.append(self.model.joint(actuator.trnid[0]).name)
            else:
                names.append(f"action{actuator.id}")
        return [name.removesuffix("_joint") for name in names]

    @property
    def action_space(self) -> spaces.Box:
        low, high = control_limits(self.model).astype(np.float32).T
        return spaces.Box(low, high)

    @property
    def observation_space(self) -> spaces.Box:
        one_world = self.as_batch(mujoco.MjData(self.model), self.fields)
        return spaces.Box(-np.inf, np.inf, self.observe(NUMPY, one_world).shape[1:])

    @staticmethod
    def as_batch(data: mujoco.MjData, fields: Iterable[str]) -> SimpleNamespace:
        """Views of one world's fields as a batch of one."""
        return SimpleNamespace(**{name: np.asarray(getattr(data, name))[None] for name in fields})

    def starts(self, seeds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Qpos and qvel for each seed, drawn once for each distinct one."""
        distinct, places = np.unique(seeds, return_inverse=True)
        qpos, qvel = zip(*(self.start(seed) for seed in distinct.tolist()), strict=True)
        return np.array(qpos)[places], np.array(qvel)[places]

    def outcome(
        self, xp: Any, data: Any, action: Array, velocity: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Observations, rewards, endings and survival bonuses."""
        reward = self.reward(xp, data, action, velocity)
        healthy = self.healthy(xp, data)
        nothing = xp.zeros_like(reward)
        if healthy is None:
            bonus = nothing + self.survival_bonus
        else:
            bonus = xp.where(healthy, self.survival_bonus, nothing)
        observation = self.observe(xp, data)
        total = reward + bonus
        if healthy is not None and self.ends_when_unhealthy:
            return observation, total, xp.logical_not(healthy), bonus
        return observation, total, xp.less(nothing, 0.0), bonus

    def transition(
        self, xp: Any, data: Any, action: Array, position_before: Array
    ) -> tuple[Array, ...]:
        """The outcome of a step that an engine has just made, and the position for the next."""
        position = self.position(xp, data) + 0.0  # a copy, since engines write over their arrays
        return *self.outcome(xp, data, action, (position - position_before) / self.dt), position


def control_limits(model: mujoco.MjModel) -> np.ndarray:
    """Each actuator's lowest and highest control, as [actuators, 2]."""
    limited = model.actuator_ctrllimited.astype(bool)[:, None]
    return np.where(limited, model.actuator_ctrlrange, [-np.inf, np.inf])


class Transition(NamedTuple):
    observations: Array
    rewards: Array
    terminated: Array
    measures: Measures
    position: Array  # for the next step's velocity


class Reading:
    """What an engine reads of a task after each step. Its own measures are read only if wanted."""

    def __init__(self, task: MujocoTask, measured: bool) -> None:
        self.task = task
        self.measured = measured and callable(task.measures)
        further = task.measure_fields if self.measured else ()
        self.fields = tuple(dict.fromkeys([*task.fields, *further]))

    def measures(self, xp: Any, data: Any, action: Array, bonus: Array) -> Measures:
        if not self.measured:
            return {SURVIVAL_BONUS: bonus}
        return {SURVIVAL_BONUS: bonus, **declared_measures(self.task.measures(xp, data, action))}

    def transition(self, xp: Any, data: Any, action: Array, position_before: Array) -> Transition:
        observations, rewards, terminated, bonus, position = self.task.transition(
            xp, data, action, position_before
        )
        measures = self.measures(xp, data, action, bonus)
        return Transition(observations, rewards, terminated, measures, position)
