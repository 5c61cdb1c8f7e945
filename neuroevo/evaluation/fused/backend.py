"""The fused backend: controller and dynamics in one kernel, whole episodes in one launch."""

from collections.abc import Callable

import numpy as np
import torch

from neuroevo.controllers.controller import Controller
from neuroevo.evaluation.backend import Backend, Batch, OpenBackend, Setup, Unsupported
from neuroevo.evaluation.fused.dynamics import CHEAP_STEP, OUT_OF_SLOTS, Dynamics
from neuroevo.evaluation.fused.initial_states import Starts
from neuroevo.evaluation.fused.worlds import FusedWorlds
from neuroevo.evaluation.lockstep.backend import LockstepBackend
from neuroevo.evaluation.results import Evaluation
from neuroevo.kernels import launch, ops
from neuroevo.kernels.source import defines, include
from neuroevo.tasks.classic import CLASSIC_TASKS
from neuroevo.tasks.measures import SURVIVAL_BONUS
from neuroevo.tasks.task import Task


def fused_dynamics(task: Task) -> Dynamics:
    if task.definition:
        from neuroevo.evaluation.fused.mujoco_step import mujoco_dynamics

        return mujoco_dynamics(task.definition)
    classic = CLASSIC_TASKS[task.stock or ""]
    ignored = task.env.spec.kwargs.keys() - classic.arguments.keys()
    if ignored:
        raise Unsupported(f"the fused dynamics do not honor {min(ignored)}")
    for name, value in classic.constants.items():
        found = getattr(task.env.unwrapped, name, value)
        if not np.array_equal(found, value):
            raise Unsupported(f"the fused dynamics do not honor {name} = {found!r}")
    constants = {
        name: float(getattr(task.env.unwrapped, attribute))
        for name, attribute in classic.arguments.items()
    }
    continuous = task.info.action_space["type"] == "Box"
    source = defines(**constants, continuous=continuous) + include(classic.header)
    return Dynamics(source, classic.starts, classic.step_cost, start_ranges=classic.start_ranges)


def fused_backend(task: Task, controller: Controller) -> OpenBackend:
    """A controller that cannot run in the kernel steps the same dynamics in lock-step."""
    dynamics = fused_dynamics(task)
    if controller.fuses:
        return lambda setup: FusedBackend(setup, dynamics)
    return lambda setup: LockstepBackend(setup, FusedWorlds(setup, dynamics))


class FusedBackend(Backend):
    def __init__(self, setup: Setup, dynamics: Dynamics) -> None:
        self.setup = setup
        self.device = setup.device
        self.bounds = torch.from_numpy(setup.bounds).to(setup.device)
        self.starts = Starts(dynamics, setup.device)
        self._specialize(dynamics)

    def _specialize(self, dynamics: Dynamics) -> None:
        setup = self.setup
        self.dynamics = dynamics
        is_cheap = dynamics.step_cost < CHEAP_STEP
        vectors = setup.controller.vectors_for_cheap_steps if is_cheap else 1
        self.grain = 16 if is_cheap else 1
        # A cheap step is left alone: its code fits the cache, and its weights often fit registers.
        self.interleaves = setup.controller.interleaves and not is_cheap
        tuning = defines(vectors=vectors)
        if not is_cheap:
            tuning += defines(meets=True)
        if self.interleaves:
            tuning += defines(interleaved=True)
        self.specialization = tuning + dynamics.source + setup.kernel_source

    def expect(self, seeds: Callable[[], np.ndarray]) -> None:
        self.starts.expect(seeds)

    def play(self, batch: Batch) -> Evaluation:
        setup = self.setup
        measured = setup.measured and batch.measured
        genes = batch.genes
        on_cuda = launch.uses_cuda(self.device)
        if self.interleaves and on_cuda:
            genes = ops.interleave(genes)
        returns, lengths, measures, moments, final_observations = ops.rollout(
            self.specialization,
            genes,
            batch.groups,
            batch.observation_scaling,
            self.bounds,
            self.starts.of(batch.seeds),
            setup.task.info.cut_at(batch.horizon).horizon,
            setup.tracked,
            self.dynamics.measures.width,
            measured,
            self.dynamics.step_cost,
            min(batch.episodes, self.grain),  # episodes taken together share their member's program
            batch.shared,
            setup.controller.workspace if on_cuda else 0,
        )
        sums = self.dynamics.measures.split(measures)
        room = self.dynamics.room
        if room and (codes := sums.pop(OUT_OF_SLOTS)).any():
            roomier = room.more(codes)
            if roomier:
                self._specialize(roomier)
                return self.play(batch)
            self.overflow = room.failure(codes)
        if not measured:
            sums = {name: total for name, total in sums.items() if name == SURVIVAL_BONUS}
            final_observations = None
        return Evaluation.from_sums(returns, lengths, sums, moments, final_observations)
