"""MuJoCo itself, in float64 on threads. Only live worlds are stepped."""

import contextlib
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch, SimulationError
from torch import Tensor

from neuroevo.kernels import cpu
from neuroevo.sims.engines.sensing_batch import SensingBatch
from neuroevo.sims.mujoco_task import MujocoTask
from neuroevo.sims.task import quiet_mujoco

# After one of these MuJoCo has reset the world, or has dropped contacts from it.
_FAULTS = [
    int(getattr(mujoco.mjtWarning, f"mjWARN_{name}"))
    for name in ("BADQPOS", "BADQVEL", "BADQACC", "CONTACTFULL", "CNSTRFULL")
]
_AFTER_CONSTRAINTS = {"cfrc_ext", "cfrc_int", "cacc"}  # mj_step leaves these to mj_rnePostConstraint


class MujocoWorlds:
    def __init__(self, task: MujocoTask) -> None:
        quiet_mujoco()
        self.task, self.batches = task, dict[int, Any]()
        self.observation_space, self.action_space = task.observation_space, task.action_space

    def reset(self, seeds: Tensor) -> Tensor:
        task, count = self.task, len(seeds)
        sensed = _AFTER_CONSTRAINTS.intersection(task.fields)
        if count not in self.batches:
            self.batches[count] = (SensingBatch if sensed else Batch)(task.model, count, min(count, cpu.thread_count()))
        self.batch = batch = self.batches[count]
        self.data = SimpleNamespace(**{name: batch.bind(name) for name in task.fields})
        self.controls = batch.bind("ctrl")
        batch.reset(stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        batch.bind("qpos")[:], batch.bind("qvel")[:] = task.starts(seeds.tolist())
        batch.forward()
        for name in sensed:  # not computed yet, so they hold what another world left
            getattr(self.data, name)[:] = 0
        self.position = task.position(np, self.data).copy()
        return torch.from_numpy(task.observe(np, self.data))

    def step(self, actions: Tensor, live: Tensor) -> tuple[Tensor, ...]:
        batch = self.batch
        self.controls[:] = actions.numpy()
        with contextlib.suppress(SimulationError):  # `status` says where
            batch.step(live.numpy(), self.task.frame_skip)
        with np.errstate(all="ignore"):
            *results, self.position = self.task.transition(np, self.data, self.controls, self.position)
        if batch.warning.any() or batch.status.any():
            results[1] = np.where(batch.warning[:, _FAULTS, 1].any(1) | (batch.status != 0), np.nan, results[1])
        return tuple(map(torch.from_numpy, results))
