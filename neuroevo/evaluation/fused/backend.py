"""The fused backend: controller and dynamics in one kernel, whole episodes in one launch."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from neuroevo.evaluation.collector import Collector
from neuroevo.evaluation.fused.collector import FusedCollector
from neuroevo.evaluation.fused.dynamics import CHEAP_STEP, Dynamics
from neuroevo.evaluation.fused.initial_states import InitialStates
from neuroevo.evaluation.fused.numpy_task import classic_dynamics, numpy_dynamics
from neuroevo.evaluation.fused.worlds import FusedWorlds
from neuroevo.evaluation.lockstep.backend import LockstepSimulator
from neuroevo.evaluation.results import Evaluation
from neuroevo.evaluation.simulator import Batch, Simulator, SimulatorRequest
from neuroevo.kernels import launch, ops
from neuroevo.kernels.source import defines
from neuroevo.tasks.measures import SURVIVAL_BONUS
from neuroevo.tasks.task import Task


def fused_dynamics(task: Task) -> Dynamics:
    if task.definition:
        from neuroevo.evaluation.fused.mujoco_task import mujoco_dynamics

        return mujoco_dynamics(task.definition)
    return classic_dynamics(task) if task.stock else numpy_dynamics(task)


def open_fused(request: SimulatorRequest) -> Simulator:
    """A controller that cannot run in the kernel steps the same dynamics in lock-step."""
    dynamics = fused_dynamics(request.task)
    if request.controller.fuses:
        return FusedSimulator(request, dynamics)
    device = torch.device(request.device)
    return LockstepSimulator(
        request, FusedWorlds(request.task, dynamics, device, bool(request.measured))
    )


class FusedSimulator(Simulator):
    def __init__(self, request: SimulatorRequest, dynamics: Dynamics) -> None:
        super().__init__(request)
        self.dynamics = dynamics
        self._critics_task: Task | None = None
        self.initial_states = InitialStates(dynamics, self.device)
        is_cheap = dynamics.step_cost < CHEAP_STEP
        self.has_cheap_steps = is_cheap
        self.grain = 16 if is_cheap else 1
        # A cheap step is left alone: its code fits the cache, and its weights often fit registers.
        self.interleaves = self.controller.interleaves and not is_cheap
        self.tuning = defines(vectors=self.controller.vectors_for_cheap_steps if is_cheap else 1)
        if not is_cheap:
            self.tuning += defines(barriers=True)
        if self.interleaves:
            self.tuning += defines(interleaved=True)
        self.controller_source = request.kernel_source

    @cached_property
    def assets(self) -> torch.Tensor:
        return self.dynamics.assets_on(self.device)

    @property
    def specialization(self) -> str:
        return self.tuning + self.dynamics.source + self.controller_source

    def reopened(self, request: SimulatorRequest) -> Simulator:
        return FusedSimulator(request, self.dynamics)

    def open_collector(self, task: Task, worlds: int, horizon: int) -> Collector:
        if task is not self.task and task is not self._critics_task:
            self._critics_task = task
            self._critics_dynamics = fused_dynamics(task)
        dynamics = self.dynamics if task is self.task else self._critics_dynamics
        return FusedCollector(dynamics, task, self.controller, self.device, worlds, horizon)

    def prefetch(self, seeds: Callable[[], np.ndarray]) -> None:
        self.initial_states.prefetch(seeds)

    def roll_out(self, batch: Batch) -> Evaluation:
        measured = bool(self.request.measured) and batch.measured
        on_cuda = launch.uses_cuda(self.device)
        genomes = ops.interleave(batch.genomes) if self.interleaves and on_cuda else batch.genomes
        results: list[Tensor] = []

        def run_kernel() -> Tensor:
            outputs = ops.rollout(
                self.specialization,
                genomes,
                batch.group_index,
                batch.observation_scaling,
                self.bounds,
                self.assets,
                self.initial_states.of(batch.seeds),
                self.task.info.cut_at(batch.horizon).horizon,
                self.request.tracked,
                self.dynamics.measures.width,
                measured,
                self.dynamics.step_cost,
                min(batch.episodes, self.grain),  # those taken together share a member's program
                batch.shared,
                self.controller.workspace,
            )
            results[:] = outputs
            return ops.RolloutResult(*outputs).contact_overflow

        contact_overflow = self.dynamics.run_until_contacts_fit(run_kernel)
        result = ops.RolloutResult(*results)
        sums = self.dynamics.measures.split(result.measures)
        return Evaluation.from_sums(
            result.returns,
            result.lengths,
            result.terminated,
            {name: each for name, each in sums.items() if measured or name == SURVIVAL_BONUS},
            result.moments,
            result.final_observations if measured else None,
            contact_overflow=contact_overflow,
        )
