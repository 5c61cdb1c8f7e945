"""MuJoCo itself, in float64 on threads. Only live worlds are stepped."""

from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch, SimulationError
from torch import Tensor

from neuroevo.evaluation.engines.sensing_batch import SensingBatch
from neuroevo.evaluation.route import Simulation
from neuroevo.evaluation.worlds import Step
from neuroevo.kernels import cpu
from neuroevo.tasks.arrays import NUMPY, FieldShapes, TaskMath
from neuroevo.tasks.mujoco_task import AFTER_CONSTRAINTS, Reading
from neuroevo.tasks.task import quiet_mujoco

# After one of these MuJoCo has reset the world, or has dropped contacts from it.
_FAULTS = [
    int(getattr(mujoco.mjtWarning, f"mjWARN_{name}"))
    for name in ("BADQPOS", "BADQVEL", "BADQACC", "CONTACTFULL", "CNSTRFULL")
]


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
    xp = TaskMath(_QuickNumpy())

    def __init__(self, simulation: Simulation) -> None:
        quiet_mujoco()
        self.task = simulation.task.mujoco_task
        self.reading = Reading(self.task, simulation.measured)
        self.batches: dict[int, Any] = {}  # by their numbers of worlds

    def reset(self, seeds: Tensor) -> Tensor:
        task = self.task
        count = len(seeds)
        sensed = AFTER_CONSTRAINTS.intersection(self.reading.fields)
        if count not in self.batches:
            batch_class = SensingBatch if sensed else Batch
            self.batches[count] = batch_class(task.model, count, min(count, cpu.thread_count()))
        batch = self.batches[count]
        self.batch = batch
        self.data = FieldShapes(task.model, self.reading.fields).batch(count, batch.bind)
        self.controls = batch.bind("ctrl")
        batch.reset(stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        batch.bind("qpos")[:], batch.bind("qvel")[:] = task.starts(seeds.tolist())
        batch.forward()
        for name in sensed:  # not computed yet, so they hold what another world left
            getattr(self.data, name)[:] = 0

        self.position = task.position(NUMPY, self.data).copy()
        self.observations = task.observe(NUMPY, self.data).astype(np.float32)
        self.rewards = np.zeros(count)
        self.terminated = np.zeros(count)
        with np.errstate(all="ignore"):
            examples = self.reading.measures(self.xp, self.data, self.controls, self.rewards)
        self.measures = {name: np.zeros(np.shape(values)) for name, values in examples.items()}
        self.latest = Step(  # views of those arrays
            torch.from_numpy(self.observations),
            torch.from_numpy(self.rewards),
            torch.from_numpy(self.terminated),
            {name: torch.from_numpy(values) for name, values in self.measures.items()},
        )
        return self.latest.observations

    def step(self, actions: Tensor, live: Tensor) -> Step:
        batch = self.batch
        mask = live.numpy()
        self.controls[:] = actions.numpy()
        try:
            batch.step(mask, self.task.frame_skip)
            faulty = bool(np.count_nonzero(batch.warning))
        except SimulationError:
            faulty = True

        # Picking out the live worlds costs more than it saves until there are few of them.
        rows: Any = mask.nonzero()[0]
        data = self.data
        if len(rows) < len(mask) // 2:
            data = SimpleNamespace(
                **{name: each.take(rows, 0) for name, each in vars(data).items()}
            )
        else:
            rows = slice(None)
        with np.errstate(all="ignore"):
            after = self.reading.transition(self.xp, data, self.controls[rows], self.position[rows])
            self.observations[rows] = after.observations
        self.rewards[rows] = after.rewards
        self.terminated[rows] = after.terminated
        self.position[rows] = after.position
        for name, values in after.measures.items():
            self.measures[name][rows] = values
        if faulty:
            self.rewards[batch.warning[:, _FAULTS, 1].any(1) | (batch.status != 0)] = np.nan
        return self.latest
