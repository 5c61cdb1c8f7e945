"""Compares the fused engine with MuJoCo, one control step at a time.

Both start each step from the same state, one that MuJoCo visited, so chaos plays no part.
"""

import copy
import itertools
import time
from collections import Counter
from dataclasses import dataclass

import mujoco
import numpy as np
import torch

from neuroevo.errors import UserError
from neuroevo.evaluation.fused.dynamics import Dynamics
from neuroevo.evaluation.fused.worlds import FusedWorlds
from neuroevo.kernels import cpu
from neuroevo.physics.collision.colliders import COLLIDERS
from neuroevo.tasks.episode import blew_up
from neuroevo.tasks.mujoco.keyframe import reset_data
from neuroevo.tasks.mujoco.mujoco_task import MujocoTask, control_limits
from neuroevo.tasks.task import Task, quiet_mujoco

EPISODE_STEPS = 100
VIGORS = (0.1, 0.3, 1.0)  # shares of the controls' ranges over which episodes act at random
LARGE_ERROR = 1e-2  # in qvel
NUDGE = 1e-6  # of a state, about what float32 loses in a few steps
NUDGES = 16


@dataclass(frozen=True)
class Visits:
    """Float32 [states, ...], in random order, and the qvel that MuJoCo made of each."""

    qpos: np.ndarray
    qvel: np.ndarray
    act: np.ndarray
    ctrl: np.ndarray
    next_qvel: np.ndarray
    contacts: np.ndarray  # how many it found

    def restore(self, index: int, data: mujoco.MjData) -> None:
        data.qpos = self.qpos[index]
        data.qvel = self.qvel[index]
        data.act = self.act[index]
        data.ctrl = self.ctrl[index]


@dataclass(frozen=True)
class Agreement:
    """Errors are the largest in a state's qvel. Rates are control steps per second on one core."""

    states: int
    failed: int  # states from which the fused step broke down; their error counts as infinite
    overflow: str | None  # as in `Evaluation.contact_overflow`
    # The other states whose error is large:
    sensitive: int  # a nudge moves MuJoCo's result too, as when a hard contact is about to close
    searched: int  # MuJoCo finds one of their contacts by iteration
    wrong: int  # the rest
    median_error: float
    error_at_99_percent: float
    largest_error: float
    mean_contacts: float  # of the states, on which the rates depend
    fused_rate: float
    mujoco_rate: float


def converged(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy whose solver runs to the end."""
    result = copy.copy(model)
    result.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    result.opt.iterations = 200
    result.opt.ls_iterations = 100
    result.opt.tolerance = 1e-14
    return result


def visit(task: MujocoTask, count: int, seed: int = 0) -> Visits:
    """Random controls, around those of the first keyframe. Episodes go on after a fall."""
    quiet_mujoco()
    model = converged(task.model)
    data = mujoco.MjData(model)
    generator = np.random.default_rng(seed)
    limits = control_limits(model)
    low, high = np.where(np.isfinite(limits), limits, [-1.0, 1.0]).T
    rest = np.clip(model.key_ctrl[0] if model.nkey else 0.0, low, high)
    rows: list[tuple[np.ndarray | int, ...]] = []
    for episode in range(count):
        reset_data(task, data)
        data.qpos, data.qvel = task.start(seed + episode)
        vigor = VIGORS[episode % len(VIGORS)]
        for _ in range(EPISODE_STEPS):
            ctrl = rest + vigor * (generator.uniform(low, high) - rest)
            start = [part.astype(np.float32) for part in (data.qpos, data.qvel, data.act, ctrl)]
            data.qpos, data.qvel, data.act, data.ctrl = start
            mujoco.mj_step(model, data, task.frame_skip)
            if blew_up(data):
                break
            rows.append((*start, data.qvel.copy(), data.ncon))
        if len(rows) >= count:
            order = generator.permutation(count)
            return Visits(*(np.array(column)[order] for column in zip(*rows, strict=True)))
    raise UserError("the model is unstable in MuJoCo itself; try a smaller <option timestep>")


def _explain_errors(task: MujocoTask, visits: Visits, errors: dict[int, float]) -> Counter[str]:
    """Counts large errors, given by their states' numbers, by the field of `Agreement` for each."""
    model = converged(task.model)
    data = mujoco.MjData(model)
    generator = np.random.default_rng(0)

    def nudged_change(index: int) -> float:
        reset_data(task, data)
        visits.restore(index, data)
        data.qpos += generator.uniform(-NUDGE, NUDGE, model.nq)
        mujoco.mj_step(model, data, task.frame_skip)
        return abs(data.qvel - visits.next_qvel[index]).max()

    def has_searched_contact(index: int) -> bool:
        reset_data(task, data)
        visits.restore(index, data)
        for _ in range(task.frame_skip):
            mujoco.mj_step(model, data)
            types = model.geom_type[data.contact.geom].tolist()
            if any(COLLIDERS[tuple(each)].searches for each in types):
                return True
        return False

    def cause(index: int, error: float) -> str:
        if any(nudged_change(index) > error / 10 for _ in range(NUDGES)):
            return "sensitive"
        return "searched" if has_searched_contact(index) else "wrong"

    return Counter(itertools.starmap(cause, errors.items()))


def _mujoco_rate(task: MujocoTask, visits: Visits) -> float:
    """With the model's own solver options."""
    data = mujoco.MjData(task.model)
    count = min(len(visits.qpos), 500)
    began = time.thread_time()
    for index in range(count):
        visits.restore(index, data)
        mujoco.mj_step(task.model, data, task.frame_skip)
    return count / max(time.thread_time() - began, 1e-9)


def measure_agreement(task: Task, dynamics: Dynamics, states: int, seed: int = 0) -> Agreement:
    model = task.mujoco_task.model
    visits = visit(task.mujoco_task, states, seed)
    starts = np.tile(dynamics.initial_states([seed]), (states, 1))
    starts[:, : model.nq + model.nv + model.na] = np.hstack([visits.qpos, visits.qvel, visits.act])
    worlds = FusedWorlds(task, dynamics, torch.device("cpu"))
    with cpu.using_threads(1):
        worlds.resize(states)
        for _ in range(2):  # the first may compile a kernel with more slots
            worlds.place(slice(None), starts)
            began = time.perf_counter()
            step = worlds.step(torch.from_numpy(visits.ctrl), torch.ones(states, dtype=torch.bool))
            seconds = time.perf_counter() - began

    qvel = worlds.states[:, model.nq : model.nq + model.nv].numpy()
    failed = step.rewards.isnan().numpy() | ~np.isfinite(qvel).all(1)
    errors = np.where(failed, np.inf, abs(qvel - visits.next_qvel).max(1))
    median, tail = np.quantile(errors, [0.5, 0.99], method="higher").tolist()
    large = {index: error for index, error in enumerate(errors) if LARGE_ERROR < error < np.inf}
    causes = _explain_errors(task.mujoco_task, visits, large)
    return Agreement(
        states=states,
        failed=int(failed.sum()),
        overflow=step.contact_overflow,
        sensitive=causes["sensitive"],
        searched=causes["searched"],
        wrong=causes["wrong"],
        median_error=median,
        error_at_99_percent=tail,
        largest_error=float(errors.max()),
        mean_contacts=float(visits.contacts.mean()),
        fused_rate=states / seconds,
        mujoco_rate=_mujoco_rate(task.mujoco_task, visits),
    )
