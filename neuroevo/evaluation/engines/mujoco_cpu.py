"""MuJoCo itself, in float64 on threads. Only live worlds are stepped."""

from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch, SimulationError
from torch import Tensor

from neuroevo.evaluation.engines.sensing_batch import SensingBatch
from neuroevo.kernels import cpu
from neuroevo.tasks.mujoco_task import MujocoTask
from neuroevo.tasks.task import quiet_mujoco

# After one of these MuJoCo has reset the world, or has dropped contacts from it.
_FAULTS = [
    int(getattr(mujoco.mjtWarning, f"mjWARN_{name}"))
    for name in ("BADQPOS", "BADQVEL", "BADQACC", "CONTACTFULL", "CNSTRFULL")
]
_AFTER_CONSTRAINTS = {
    "cfrc_ext",
    "cfrc_int",
    "cacc",
}  # mj_step leaves these to mj_rnePostConstraint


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


class MujocoWorlds:
    xp = _QuickNumpy()

    def __init__(self, task: MujocoTask) -> None:
        quiet_mujoco()
        self.task, self.batches = task, dict[int, Any]()
        self.observation_space, self.action_space = task.observation_space, task.action_space

    def reset(self, seeds: Tensor) -> Tensor:
        task, count = self.task, len(seeds)
        sensed = _AFTER_CONSTRAINTS.intersection(task.fields)
        if count not in self.batches:
            self.batches[count] = (SensingBatch if sensed else Batch)(
                task.model, count, min(count, cpu.thread_count())
            )
        self.batch = batch = self.batches[count]
        self.data = SimpleNamespace(**{name: batch.bind(name) for name in task.fields})
        self.controls = batch.bind("ctrl")
        batch.reset(stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        batch.bind("qpos")[:], batch.bind("qvel")[:] = task.starts(seeds.tolist())
        batch.forward()
        for name in sensed:  # not computed yet, so they hold what another world left
            getattr(self.data, name)[:] = 0
        self.position, observations = (
            task.position(np, self.data).copy(),
            task.observe(np, self.data),
        )
        self.results = [observations.astype(np.float32), *np.zeros((3, count))]
        self.tensors = tuple(map(torch.from_numpy, self.results))
        return self.tensors[0]

    def step(self, actions: Tensor, live: Tensor) -> tuple[Tensor, ...]:
        batch, mask = self.batch, live.numpy()
        self.controls[:] = actions.numpy()
        try:
            batch.step(mask, self.task.frame_skip)
            faulty = bool(np.count_nonzero(batch.warning))
        except SimulationError:
            faulty = True
        # Picking out the live worlds costs more than it saves until there are few of them.
        ids = mask.nonzero()[0]
        rows, data = slice(None), self.data
        if len(ids) < len(mask) // 2:
            rows, data = (
                ids,
                SimpleNamespace(**{name: array.take(ids, 0) for name, array in vars(data).items()}),
            )  # type: ignore[assignment]
        with np.errstate(all="ignore"):
            results = self.task.transition(self.xp, data, self.controls[rows], self.position[rows])
            for array, result in zip([*self.results, self.position], results, strict=True):
                array[rows] = result
        if faulty:
            self.results[1][batch.warning[:, _FAULTS, 1].any(1) | (batch.status != 0)] = np.nan
        return self.tensors
