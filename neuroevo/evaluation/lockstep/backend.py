"""The lock-step backend: one loop that steps every world of a batched simulator together.

The buffers stay the same throughout, and the launches are prepared once, so that a step costs
little beyond the simulator's own work.
"""

import copy
import functools
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from neuroevo.evaluation.collector import Collector
from neuroevo.evaluation.lockstep.worlds import Step, Worlds
from neuroevo.evaluation.results import Evaluation
from neuroevo.evaluation.simulator import Batch, Simulator, SimulatorRequest
from neuroevo.evaluation.stepped_collector import SteppedCollector
from neuroevo.kernels import cpu, ops
from neuroevo.kernels.launch import prepared, torch_threads
from neuroevo.kernels.status import Status
from neuroevo.kernels.transfer import upload
from neuroevo.settings.registry import SIMULATORS
from neuroevo.system import activity
from neuroevo.system.lazy import find
from neuroevo.tasks.effort import effort_scaling
from neuroevo.tasks.measures import ACTION_EFFORT, MeasureLayout
from neuroevo.tasks.task import Task, endless_episode

GPU_CHECK_INTERVAL = 32  # steps; asking whether any world is live makes the host wait for the GPU


class _Tally:
    """Adds up each live world's steps, and ends the worlds that are over; see tally.cu."""

    def __init__(self, first: Step, status: Tensor, live: Tensor) -> None:
        self.layout = MeasureLayout.of(first.measures)
        shape = (len(status), 2 + self.layout.width)
        signals = status.new_zeros(shape, dtype=torch.float64)
        self.totals = torch.zeros_like(signals)
        self.rewards = signals[:, 0]
        self.terminated = signals[:, 1]
        self.measures = self.layout.split(signals[:, 2:])
        _, self.launch = prepared(ops.tally, signals, status, live, self.totals)

    def add(self, step: Step) -> None:
        self.rewards.copy_(step.rewards)
        self.terminated.copy_(step.terminated)
        for name, buffer in self.measures.items():
            buffer.copy_(step.measures[name])
        self.launch()


class LockstepSimulator(Simulator):
    def __init__(self, request: SimulatorRequest, worlds: Worlds | None = None) -> None:
        super().__init__(request)
        self.worlds: Worlds = worlds or find(SIMULATORS[self.sim].worlds)(
            self.task, self.device, request.worlds, bool(request.measured)
        )
        self.kernel_source = request.kernel_source

    def reopened(self, request: SimulatorRequest) -> Simulator:
        """Keeps its engine, unless that is compiled for a number of worlds."""
        is_sized = SIMULATORS[self.sim].uses_jax
        return LockstepSimulator(request, None if is_sized else self.worlds)

    def open_collector(self, task: Task, worlds: int, horizon: int) -> Collector:
        if "torch" in task.forms:  # such an env holds its worlds itself, and validation resets them
            env = task.make()
            task = replace(task, env=copy.deepcopy(env) if env is task.env else env)
        engine = find(SIMULATORS[self.sim].worlds)(task, self.device, worlds, False)
        return SteppedCollector(engine, task, self.controller, self.device, worlds, horizon)

    def roll_out(self, batch: Batch) -> Evaluation:
        # Only a user's own task does much work in torch. The rest need its sums to be repeatable.
        threads = cpu.thread_count() if "torch" in self.task.forms else 1
        with torch.no_grad(), torch_threads(threads):
            return self._roll_out(batch)

    def _actor(
        self, batch: Batch, observations: Tensor, status: Tensor
    ) -> tuple[Callable[[], Tensor], Tensor]:
        """Returns a call that gives the actions for `observations`, and the moments that it sums.

        A world whose controller diverges fails.
        """
        controller = self.controller
        worlds = len(status)
        feed = controller.step_input(
            batch.genomes, batch.observation_scaling[batch.group_index], observations
        )
        groups = batch.group_index.repeat_interleave(len(feed.rows) // len(batch.group_index))
        memory = observations.new_zeros(worlds, controller.memory)
        moments = observations.new_zeros(worlds, 2, self.request.tracked, dtype=torch.float64)
        outputs, launch = prepared(
            ops.act,
            self.kernel_source,
            feed.rows,
            groups,
            batch.observation_scaling,
            self.bounds,
            observations,
            status,
            memory,
            moments,
            batch.shared,
        )
        space = self.task.info.action_space
        is_discrete = space["type"] == "Discrete"
        shaped = outputs if is_discrete else outputs.view(worlds, *space["shape"])

        def act() -> Tensor:
            feed.refresh()
            launch()
            return outputs.argmax(1) + space["starts"][0] if is_discrete else shaped

        return act, moments

    @functools.cached_property
    def _effort_scaling(self) -> list[Tensor]:
        return [upload(each, self.device) for each in effort_scaling(self.task.info.actions)]

    def _effort(self, actions: Tensor) -> Tensor:
        middle, scale = self._effort_scaling
        scaled = (actions.reshape(len(actions), -1) - middle) * scale
        return scaled.square().cumsum(1)[:, -1] / len(scale)  # cumsum adds in one order

    def _roll_out(self, batch: Batch) -> Evaluation:
        task = self.task.info.cut_at(batch.horizon)
        seeds = torch.tensor(batch.seeds, device=self.device)[batch.group_index].flatten()
        first = self.worlds.reset(seeds)
        observations = first.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        flat_observations = observations.view(len(seeds), -1)
        finals = flat_observations.clone() if self.request.measured else None
        status = torch.full_like(seeds, Status.LIVE, dtype=torch.uint8)
        live = torch.ones_like(seeds, dtype=torch.bool)
        act, moments = self._actor(batch, flat_observations, status)
        on_gpu = self.device.type == "cuda"
        any_live = live.any if on_gpu else live.numpy().any
        check_interval = GPU_CHECK_INTERVAL if on_gpu else 1

        measures_effort = self.request.measured and batch.measured
        contact_overflow = None
        for count in range(task.horizon):
            actions = act()
            effort = {ACTION_EFFORT: self._effort(actions)} if measures_effort else {}
            step = self.worlds.step(actions, live)
            step = step._replace(measures={**step.measures, **effort})
            observations.copy_(step.observations)
            if finals is not None:
                torch.where(live[:, None], flat_observations, finals, out=finals)
            if count == 0:
                tally = _Tally(step, status, live)
            tally.add(step)
            contact_overflow = contact_overflow or step.contact_overflow
            if count % check_interval == 0:
                if not any_live():
                    break
                activity.report_share(count / task.horizon)
        if task.max_episode_steps is None and any_live():
            raise endless_episode(task.env)

        by_member = (len(batch.genomes), batch.episodes)
        totals = tally.totals.unflatten(0, by_member)
        return Evaluation.from_sums(
            returns=totals[..., 0].where(status.view(by_member) != Status.FAILED, torch.nan),
            lengths=totals[..., 1].int(),
            terminated=status.view(by_member) == Status.ENDED,
            sums=tally.layout.split(totals[..., 2:]),
            moments=moments.unflatten(0, by_member),
            final_observations=None if finals is None else finals.unflatten(0, by_member),
            contact_overflow=contact_overflow,
        )
