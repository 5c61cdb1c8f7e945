"""A task on a MuJoCo model, written once for every engine."""

import abc
import functools
import os
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces

Array = Any  # of NumPy, JAX or torch, with worlds along its first axis


class MujocoTask(abc.ABC):
    """Subclass this for a model of your own.

    `data` has the MjData arrays named in `fields`, with a leading axis of worlds. `xp` is the engine's array module
    (NumPy, jax.numpy or torch), so use functions that all three spell alike, and do not branch on values.
    """

    fields: Sequence[str] = ("qpos", "qvel")
    frame_skip = 1  # physics steps an action
    max_episode_steps: int | None = 1000
    reset_noise = 0.01
    survival_bonus = 0.0  # added to the reward of each healthy step
    ends_when_unhealthy = True
    observation_names: Sequence[str] | None = None

    def __init__(self, model: mujoco.MjModel | str | os.PathLike[str]) -> None:
        """`model` is a compiled model, MJCF text or the path of an MJCF file."""
        if isinstance(model, str) and model.lstrip().startswith("<"):
            model = mujoco.MjModel.from_xml_string(model)
        self.model = (
            model
            if isinstance(model, mujoco.MjModel)
            else mujoco.MjModel.from_xml_path(os.fspath(model))
        )

    def start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """One world's first qpos and qvel."""
        noise = np.random.default_rng(seed).uniform(
            -self.reset_noise, self.reset_noise, self.model.nq + self.model.nv
        )
        return self.model.qpos0 + noise[: self.model.nq], noise[self.model.nq :]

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

    @functools.cached_property
    def dt(self) -> float:
        return self.model.opt.timestep * self.frame_skip

    @property
    def action_names(self) -> list[str]:
        def name(actuator: Any) -> str:
            drives_joint = actuator.trntype[0] == mujoco.mjtTrn.mjTRN_JOINT
            return actuator.name or (
                self.model.joint(actuator.trnid[0]).name if drives_joint else f"action{actuator.id}"
            )

        return [
            name(self.model.actuator(index)).removesuffix("_joint")
            for index in range(self.model.nu)
        ]

    @property
    def action_space(self) -> spaces.Box:
        limited = self.model.actuator_ctrllimited.astype(bool)[:, None]
        low, high = (
            np.where(limited, self.model.actuator_ctrlrange, [-np.inf, np.inf]).astype(np.float32).T
        )
        return spaces.Box(low, high)

    @property
    def observation_space(self) -> spaces.Box:
        data = mujoco.MjData(self.model)
        one_world = SimpleNamespace(**{name: getattr(data, name)[None] for name in self.fields})
        return spaces.Box(-np.inf, np.inf, self.observe(np, one_world).shape[1:])

    def starts(self, seeds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Qpos and qvel for each seed, drawn once for each distinct one."""
        distinct, places = np.unique(seeds, return_inverse=True)
        qpos, qvel = zip(*(self.start(seed) for seed in distinct.tolist()), strict=True)
        return np.array(qpos)[places], np.array(qvel)[places]

    def outcome(
        self, xp: Any, data: Any, action: Array, velocity: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Observations, rewards, endings and survival bonuses."""
        reward, healthy = self.reward(xp, data, action, velocity), self.healthy(xp, data)
        nothing = xp.zeros_like(reward)
        bonus = (
            nothing + self.survival_bonus
            if healthy is None
            else xp.where(healthy, self.survival_bonus, nothing)
        )
        ends = healthy is not None and self.ends_when_unhealthy
        return (
            self.observe(xp, data),
            reward + bonus,
            xp.logical_not(healthy) if ends else xp.less(nothing, 0.0),
            bonus,
        )

    def transition(
        self, xp: Any, data: Any, action: Array, position_before: Array
    ) -> tuple[Array, ...]:
        """The outcome of a step that an engine has just made, and the position for the next."""
        position = self.position(xp, data) + 0.0  # a copy, since engines write over their arrays
        return *self.outcome(xp, data, action, (position - position_before) / self.dt), position
