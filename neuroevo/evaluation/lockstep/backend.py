"""The lock-step backend: one loop that steps every world of a batched simulator together.

The buffers stay the same throughout, and the launches are prepared once, so that a step costs
little beyond the simulator's own work.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from neuroevo.evaluation.backend import Backend, Batch, Setup
from neuroevo.evaluation.lockstep.worlds import Step, Worlds
from neuroevo.evaluation.results import Evaluation
from neuroevo.kernels import cpu, ops
from neuroevo.kernels.launch import prepared, torch_threads
from neuroevo.kernels.status import Status
from neuroevo.system import activity
from neuroevo.tasks.measures import MeasureLayout
from neuroevo.tasks.task import endless_episode

GPU_CHECK_INTERVAL = 32  # steps; asking whether any world is live makes the host wait for the GPU


class _Actor(NamedTuple):
    act: Callable[[], Tensor]  # gives the actions for the latest observations
    moments: Tensor


class _Tally:
    """Adds up each live world's steps, and ends the worlds that are over; see cuda/rollout/tally.cu."""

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


class LockstepBackend(Backend):
    def __init__(self, setup: Setup, worlds: Worlds) -> None:
        self.setup = setup
        self.worlds = worlds
        self.device = setup.device
        self.bounds = torch.from_numpy(setup.bounds).to(setup.device)
        self.kernel_source = setup.kernel_source

    def play(self, batch: Batch) -> Evaluation:
        # Only a user's own task does much work in torch. The rest need its sums to be repeatable.
        threads = cpu.thread_count() if "torch" in self.setup.task.forms else 1
        with torch.no_grad(), torch_threads(threads):
            evaluation = self._play(batch)
        self.overflow = self.worlds.overflow
        return evaluation

    def _actor(self, batch: Batch, observations: Tensor, status: Tensor) -> _Actor:
        """`observations` is [worlds, inputs]. A world whose controller diverges fails."""
        controller = self.setup.controller
        worlds = len(status)
        feed = controller.feed(batch.genes, batch.observation_scaling[batch.groups], observations)
        groups = batch.groups.repeat_interleave(len(feed.rows) // len(batch.groups))
        memory = observations.new_zeros(worlds, controller.memory)
        moments = observations.new_zeros(worlds, 2, self.setup.tracked, dtype=torch.float64)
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
        space = self.setup.task.info.action_space
        is_discrete = space["type"] == "Discrete"
        shaped = outputs if is_discrete else outputs.view(worlds, *space["shape"])

        def act() -> Tensor:
            feed.refresh()
            launch()
            return outputs.argmax(1) + space["starts"][0] if is_discrete else shaped

        return _Actor(act, moments)

    def _play(self, batch: Batch) -> Evaluation:
        task = self.setup.task.info.cut_at(batch.horizon)
        seeds = torch.tensor(batch.seeds, device=self.device)[batch.groups].flatten()
        first = self.worlds.reset(seeds)
        observations = first.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        flat_observations = observations.view(len(seeds), -1)
        finals = flat_observations.clone() if self.setup.measured else None
        status = torch.full_like(seeds, Status.LIVE, dtype=torch.uint8)
        live = torch.ones_like(seeds, dtype=torch.bool)
        actor = self._actor(batch, flat_observations, status)
        on_gpu = self.device.type == "cuda"
        any_live = live.any if on_gpu else live.numpy().any
        check_interval = GPU_CHECK_INTERVAL if on_gpu else 1

        for count in range(task.horizon):
            step = self.worlds.step(actor.act(), live)
            observations.copy_(step.observations)
            if finals is not None:
                torch.where(live[:, None], flat_observations, finals, out=finals)
            if count == 0:
                tally = _Tally(step, status, live)
            tally.add(step)
            if count % check_interval == 0:
                if not any_live():
                    break
                activity.report_share(count / task.horizon)
        if task.max_episode_steps is None and any_live():
            raise endless_episode(task.env)

        by_member = (len(batch.genes), batch.episodes)
        totals = tally.totals.unflatten(0, by_member)
        return Evaluation.from_sums(
            returns=totals[..., 0].where(status.view(by_member) != Status.FAILED, torch.nan),
            lengths=totals[..., 1].int(),
            sums=tally.layout.split(totals[..., 2:]),
            moments=actor.moments.unflatten(0, by_member),
            final_observations=None if finals is None else finals.unflatten(0, by_member),
        )
