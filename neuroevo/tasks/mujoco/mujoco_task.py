"""A task on a MuJoCo model, written once for every engine."""

import abc
import copy
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import mujoco
import mujoco.batch  # its import compiles a model, which fails once a Python callback is installed
import numpy as np
from gymnasium import spaces

from neuroevo.errors import UserError
from neuroevo.tasks.measures import Bound, Measures, mean_measures
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.mujoco.model_edits import recompute_constants, with_edits
from neuroevo.tasks.mujoco.task_data import element_id
from neuroevo.tasks.mujoco.timing import check_frame_skip, check_timestep

# mj_step leaves these fields to mj_rnePostConstraint. They are zero at an episode's start.
AFTER_CONSTRAINTS = frozenset({"cfrc_ext", "cfrc_int", "cacc"})

Value = TypeVar("Value")


class overridable_property(Generic[Value]):
    """A property that is computed at every read, unless the instance is assigned its own value."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        return self if instance is None else self.compute(instance)  # type: ignore[return-value]


class MujocoTask(abc.ABC):
    """Subclass this for a model of your own.

    `data` has the MjData arrays that are named in `fields`, with a leading axis of worlds. `xp` is
    the engine's array module (NumPy, jax.numpy or torch) with `cross`, `rotate` and
    `rotate_inverse` added. So use functions that all three spell alike, and do not branch on
    values.

    One object serves all worlds, so a hook must not change it. What a world remembers is in
    `data.memory`, and random numbers come from `data.random`. A step calls `action_to_controls`
    and `velocity_push`, simulates, and calls `reward`, `healthy`, `measures`, `next_memory` and
    `observe`.
    """

    fields: Sequence[str] = ("qpos", "qvel")
    measure_fields: Sequence[str] = ()  # further fields that only `measures` reads
    frame_skip = 1  # physics steps per action
    max_episode_steps: int | None = 1000
    reset_noise = 0.01
    start_keyframe: str | None = None  # the name of the state to start from, in place of qpos0
    survival_bonus = 0.0  # added to the reward of each healthy step
    ends_when_unhealthy = True
    observation_space: spaces.Box  # set from what `observe` gives, when the task is opened
    observation_names: Sequence[str] | None = None
    # For PPO: each name's mirror image, with a minus if that changes its sign.
    observation_mirror: Mapping[str, str] | None = None
    action_mirror: Mapping[str, str] | None = None
    fused_model: mujoco.MjModel | None = None  # a copy with fewer collisions, for --sim fused
    judged_episodes = 16  # the least that a run's final test plays, by default
    metric_bounds: Mapping[str, Bound] = {}  # a test or a replay warns of a metric beyond its own
    has_curriculum = False  # whether `start` goes by `difficulty_of(seed)`; see curriculum.py

    # The hooks that get all worlds at once.
    _batched_hooks: tuple[str, ...] = (
        *("action_to_controls", "velocity_push", "position", "reward"),
        *("healthy", "measures", "next_memory", "observe", "observe_for_critic"),
    )
    _policy_inputs: int | None = None  # set in a copy whose observations go on with the critic's
    _unedited_model: mujoco.MjModel | None = None  # as it was when a subclass could first edit it

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("outcome", "transition"):
            if callable(getattr(cls, name, None)):
                raise UserError(
                    f"{cls.__name__} defines {name}, which no simulator calls; a step's results "
                    "come from the hooks reward, healthy, observe and next_memory"
                )

    def __init__(self, model: mujoco.MjModel | mujoco.MjSpec | str | os.PathLike[str]) -> None:
        """`model` is a compiled model, an MjSpec, MJCF text or the path of an MJCF file."""
        if isinstance(model, mujoco.MjModel):
            self.model = model
        elif isinstance(model, mujoco.MjSpec):
            self.model = model.compile()
        elif isinstance(model, str) and model.lstrip().startswith("<"):
            self.model = mujoco.MjModel.from_xml_string(model)
        else:
            self.model = mujoco.MjModel.from_xml_path(os.fspath(model))
        check_timestep(self.model.opt.timestep)
        self._unedited_model = copy.copy(self.model)

    def follow_edits(self) -> None:
        """Updates all that derives from what a subclass or a factory has changed since `__init__`.

        neuroevo calls it when it opens the task.
        """
        self._check_timing()
        before = self._unedited_model
        if before is None or model_bytes(before) == model_bytes(self.model):
            return
        recompute_constants(self.model)
        self._refit()
        if self.fused_model:
            self.fused_model = with_edits(self.fused_model, before, self.model)
        self._unedited_model = copy.copy(self.model)

    def _refit(self) -> None:  # noqa: B027
        """Derives again whatever the task has worked out from its model, which was edited."""

    def _check_timing(self) -> None:
        check_timestep(self.model.opt.timestep)
        check_frame_skip(self.frame_skip)
        period = self.model.opt.timestep * self.frame_skip
        if not math.isclose(self.dt, period):
            raise UserError(
                f"the task sets dt to {self.dt:g}, but an action lasts {period:g} s; "
                "set frame_skip or the model's timestep, and dt follows"
            )

    def start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """One world's first qpos and qvel."""
        model = self.model
        generator = np.random.default_rng(seed)
        noise = generator.uniform(-self.reset_noise, self.reset_noise, model.nq + model.nv)
        if self.start_keyframe is None:
            return model.qpos0 + noise[: model.nq], noise[model.nq :]
        key = model.key(element_id(model, "key", self.start_keyframe))
        return key.qpos + noise[: model.nq], key.qvel + noise[model.nq :]

    def start_memory(self, random: np.random.Generator) -> Mapping[str, Any]:
        """What one world remembers at an episode's start: numbers or NumPy arrays, by name."""
        return {}

    def vary_model(self, model: mujoco.MjModel, random: np.random.Generator) -> None:  # noqa: B027
        """Changes a copy of the model, for one episode of one world."""

    def action_to_controls(self, xp: Any, data: Any, action: Array) -> Array:
        """`ctrl` as [worlds, actuators]. An action of another size needs its own `action_space`."""
        return action

    def velocity_push(self, xp: Any, data: Any) -> Array | None:
        """[worlds, n], which is added to the first n of qvel before the step."""
        return None

    def next_memory(self, xp: Any, data: Any, action: Array) -> Mapping[str, Array]:
        """The entries of `data.memory` that a step changes. `observe` is the first to see them."""
        return {}

    def observe(self, xp: Any, data: Any) -> Array:
        return xp.concatenate([data.qpos, data.qvel], axis=1)

    def observe_for_critic(self, xp: Any, data: Any) -> Array | None:
        """Returns [worlds, n] that only PPO's critic sees, such as the true velocity."""
        return None

    def position(self, xp: Any, data: Any) -> Array:
        """The quantity whose rate of change over a step is the reward's `velocity`."""
        return data.qpos[:, 0]

    @abc.abstractmethod
    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Any:
        """[worlds] after the step, without the survival bonus; or a dict of such terms to add."""

    def healthy(self, xp: Any, data: Any) -> Array | None:
        """Which worlds may go on; None for all."""
        return None

    def measures(self, xp: Any, data: Any, action: Array) -> Measures:
        """Arrays [worlds, ...] by name, after the step. An Evaluator gives each episode's mean."""
        return {}

    def summarize_episodes(
        self, measures: Mapping[str, np.ndarray], lengths: np.ndarray
    ) -> Mapping[str, float]:
        """The metrics to log and print, from each measure's means as [episodes, ...]."""
        return mean_measures(measures)

    def video_caption(self, data: Any) -> str:
        """Text for a video's frame. `data` has one world, in NumPy."""
        return ""

    @overridable_property
    def dt(self) -> float:
        """Seconds per action."""
        return self.model.opt.timestep * self.frame_skip

    @overridable_property
    def fused_frame_skip(self) -> int:
        """The physics steps that the fused engine divides `dt` into."""
        return self.frame_skip

    @overridable_property
    def action_names(self) -> list[str]:
        return actuator_names(self.model)

    @overridable_property
    def action_space(self) -> spaces.Box:
        low, high = control_limits(self.model).astype(np.float32).T
        return spaces.Box(low, high)

    @staticmethod
    def as_batch(data: mujoco.MjData, fields: Iterable[str]) -> SimpleNamespace:
        """Views of one world's fields as a batch of one."""
        return SimpleNamespace(**{name: np.asarray(getattr(data, name))[None] for name in fields})

    def starts(self, seeds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Qpos and qvel for each seed, drawn once for each distinct one."""
        distinct, places = np.unique(seeds, return_inverse=True)
        qpos, qvel = zip(*(self.start(seed) for seed in distinct.tolist()), strict=True)
        return np.array(qpos)[places], np.array(qvel)[places]


def actuator_names(model: mujoco.MjModel) -> list[str]:
    names = []
    for actuator in map(model.actuator, range(model.nu)):
        if actuator.name:
            names.append(actuator.name)
        elif actuator.trntype[0] == mujoco.mjtTrn.mjTRN_JOINT:
            names.append(model.joint(actuator.trnid[0]).name)
        else:
            names.append(f"action{actuator.id}")
    return [name.removesuffix("_joint") for name in names]


def limits_of(limited: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """MuJoCo's ranges [n, 2], infinite where their flag is off."""
    return np.where(limited.astype(bool)[:, None], ranges, [-np.inf, np.inf])


def model_bytes(model: mujoco.MjModel) -> bytes:
    """All of a compiled model, as in an .mjb file."""
    buffer = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, buffer)
    return buffer.tobytes()


def control_limits(model: mujoco.MjModel) -> np.ndarray:
    """Each actuator's lowest and highest control, as [actuators, 2]."""
    return limits_of(model.actuator_ctrllimited, model.actuator_ctrlrange)
