"""MuJoCo itself, in float64 on threads. Only live worlds are stepped."""

import ctypes
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch, SimulationError
from torch import Tensor

from neuroevo.errors import UserError
from neuroevo.evaluation.lockstep.sensing_batch import SensingBatch
from neuroevo.evaluation.lockstep.worlds import Step
from neuroevo.evaluation.variation import Variation
from neuroevo.kernels import cpu
from neuroevo.physics.support.blockers import installed_callbacks
from neuroevo.system.console import warn
from neuroevo.tasks.mujoco.arrays import FieldShapes, TaskMath
from neuroevo.tasks.mujoco.hooks import Hooks, TaskState, Transition
from neuroevo.tasks.mujoco.keyframe import keyframe_fields
from neuroevo.tasks.mujoco.mujoco_task import AFTER_CONSTRAINTS
from neuroevo.tasks.task import POSE_FIELDS, Drawable, Task, quiet_mujoco

_Warning = mujoco.mjtWarning
# After one of these MuJoCo has dropped contacts from the world, or has reset it.
_OVERFLOWS = [int(_Warning.mjWARN_CONTACTFULL), int(_Warning.mjWARN_CNSTRFULL)]
_RESETS = [int(_Warning.mjWARN_BADQPOS), int(_Warning.mjWARN_BADQVEL), int(_Warning.mjWARN_BADQACC)]


class _QuickNumpy:
    """NumPy without the Python wrappers that, on a few worlds, cost more than the arithmetic."""

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(np, name))

    @staticmethod
    def all(array: np.ndarray, axis: int | None = None) -> np.ndarray:
        return np.logical_and.reduce(array, axis)

    @staticmethod
    def clip(array: np.ndarray, low: float, high: float) -> np.ndarray:
        return np.minimum(np.maximum(array, low), high)

    @staticmethod
    def zeros_like(array: np.ndarray) -> np.ndarray:
        return np.zeros(array.shape, array.dtype)


def _refuse_python_callbacks() -> None:
    for name, callback in installed_callbacks().items():
        if not isinstance(callback, ctypes._CFuncPtr):  # type: ignore[attr-defined]
            raise UserError(
                f"{name} is a Python function, which MuJoCo cannot call while it steps many "
                "worlds; move its work into the task's hooks, install a C function through "
                "ctypes, or write the task as a Gymnasium env"
            )


class MujocoWorlds:
    xp = TaskMath(_QuickNumpy())

    def __init__(self, task: Task, device: torch.device, count: int, measured: bool) -> None:
        quiet_mujoco()
        _refuse_python_callbacks()
        self.task = task.mujoco_task
        self.hooks = Hooks(self.task, measured)
        self.variation = Variation(self.task)
        self.model = self.variation.shared_model()
        self.batches: dict[int, Any] = {}  # by their numbers of worlds

    def reset(self, seeds: Tensor) -> Tensor:
        count = len(seeds)
        sensed = AFTER_CONSTRAINTS.intersection(self.hooks.fields)
        if count not in self.batches:
            batch_class = SensingBatch if sensed else Batch
            self.batches[count] = batch_class(self.model, count, min(count, cpu.thread_count()))
        batch = self.batches[count]
        self.batch = batch
        self.data = FieldShapes(self.model, self.hooks.fields).batch(count, batch.bind)
        self.controls = batch.bind("ctrl")
        self.qpos = batch.bind("qpos")
        self.qvel = batch.bind("qvel")
        for name, values in self.variation.arrays(seeds.tolist()).items():
            batch.expand(name)[:] = values
        batch.reset(stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        for name, values in keyframe_fields(self.task).items():
            batch.bind(name)[:] = values
        self.qpos[:], self.qvel[:] = self.task.starts(seeds.tolist())
        batch.forward()
        for name in sensed:  # not computed yet, so they hold what another world left
            getattr(self.data, name)[:] = 0

        first = self.hooks.begin_on_host(self.data, seeds.tolist())
        self.task_state = first._replace(observation=first.observation.astype(np.float32))
        self.rewards = np.zeros(count)
        self.terminated = np.zeros(count)
        self.measures: dict[str, np.ndarray] = {}
        self.latest = Step(  # views of those arrays
            torch.from_numpy(self.task_state.observation),
            torch.from_numpy(self.rewards),
            torch.from_numpy(self.terminated),
            {},
        )
        return self.latest.observations

    @np.errstate(all="ignore")
    def step(self, actions: Tensor, live: Tensor) -> Step:
        batch = self.batch
        mask = live.numpy()
        action = actions.numpy().astype(np.float64)
        drive = self.hooks.drive(self.xp, self.qpos, self.qvel, self.task_state, action)
        self.controls[:] = drive.ctrl
        if drive.qvel is not self.qvel:
            self.qvel[:] = drive.qvel
        try:
            batch.step(mask, self.task.frame_skip)
            faulty = bool(np.count_nonzero(batch.warning))
        except SimulationError:
            faulty = True

        # Picking out the live worlds costs more than it saves until there are few of them.
        rows: Any = mask.nonzero()[0]
        data = self.data
        task_state = self.task_state
        if len(rows) < len(mask) // 2:
            data = SimpleNamespace(
                **{name: each.take(rows, 0) for name, each in vars(data).items()}
            )
            task_state = TaskState(*(each.take(rows, 0) for each in task_state))
        else:
            rows = slice(None)
        after = self.hooks.transition(self.xp, data, task_state, action[rows])
        self._keep(after, rows)
        if faulty:
            self._fail_faulty_worlds()
        return self.latest

    def _fail_faulty_worlds(self) -> None:
        counts = self.batch.warning[:, :, 1]
        self.rewards[counts[:, _OVERFLOWS + _RESETS].any(1) | (self.batch.status != 0)] = np.nan
        if counts[:, _OVERFLOWS].any():
            failure = (
                f"the contacts of some worlds did not fit the model's {self.model.narena:,} bytes "
                "of memory, so they fail. Raise <size memory>, or let fewer geoms collide"
            )
            warn(failure)
            self.latest = self.latest._replace(contact_overflow=failure)

    def _keep(self, after: Transition, rows: Any) -> None:
        if not self.measures:
            for name, values in after.measures.items():
                self.measures[name] = np.zeros((len(self.rewards), *np.shape(values)[1:]))
            views = {name: torch.from_numpy(values) for name, values in self.measures.items()}
            self.latest = self.latest._replace(measures=views)
        self.rewards[rows] = after.rewards
        self.terminated[rows] = after.terminated
        for name, values in after.measures.items():
            self.measures[name][rows] = values
        # Last, since the rewards and measures may be views of what is task_state.
        for whole, values in zip(self.task_state, after.task_state, strict=True):
            whole[rows] = values

    def drawable(self) -> Drawable:
        """Returns the first world, for a video."""

        def pose() -> dict[str, np.ndarray]:
            fields = keyframe_fields(self.task) | {"qpos": self.qpos[0]}
            return {name: values for name, values in fields.items() if name in POSE_FIELDS}

        def caption() -> str:
            data = self.hooks.data("video_caption", self.xp, self.data, self.task_state)
            return self.task.video_caption(data)

        return Drawable(self.task.model, pose, self.task.dt, caption=caption)
