"""The lock-step route: one loop that steps every world of a batched simulator together."""

from collections.abc import Callable

import torch
from torch import Tensor

from neuroevo.controllers.module import member_outputs
from neuroevo.errors import UserError
from neuroevo.evaluation.simulator import Entrants, Rollouts, Setup, Simulator
from neuroevo.kernels import cpu, ops
from neuroevo.kernels.launch import prepared, torch_threads
from neuroevo.tasks.batched import BatchedTask
from neuroevo.tasks.task import endless_episode

ENDED, LIVE, FAILED = range(3)  # see cuda/platform.h
GPU_CHECK_INTERVAL = 32  # asking whether any world is live makes the host wait for the GPU
_RESULTS = ("observations", "rewards", "endings", "bonuses")

Actor = tuple[
    Tensor, Callable[[], None]
]  # the outputs, and a call that fills them from the observations


class LockstepSimulator(Simulator):
    def __init__(self, setup: Setup, name: str, worlds: BatchedTask) -> None:
        self.setup, self.name, self.device, self.worlds = setup, name, setup.device, worlds
        self.bounds = torch.from_numpy(setup.bounds).to(setup.device)

    def _kernel_actor(
        self, entrants: Entrants, observations: Tensor, status: Tensor, moments: Tensor
    ) -> Actor:
        memory = self.bounds.new_zeros(len(status), self.setup.controller.memory)
        fixed = (
            self.setup.specialization,
            entrants.genomes,
            entrants.groups,
            entrants.normalizers,
            self.bounds,
        )
        return prepared(ops.act, *fixed, observations, status, memory, moments)

    def _module_actor(
        self, entrants: Entrants, observations: Tensor, status: Tensor, moments: Tensor
    ) -> Actor:
        """What cuda/act.cu does, around a user's module."""
        assert self.setup.network is not None
        run = member_outputs(self.setup.network, entrants.genomes)
        mean, inverse = (
            entrants.normalizers[entrants.groups].repeat_interleave(entrants.episodes, 0).unbind(1)
        )

        actions = self.bounds.new_empty(len(status), self.setup.controller.outputs)

        def act() -> None:
            inputs = observations
            if self.setup.network and self.setup.network.normalize:
                deviations = torch.where(
                    (status == LIVE)[:, None], observations.double() - mean, 0.0
                )
                moments.add_(
                    torch.stack([deviations, deviations.square()], 1)[..., : self.setup.tracked]
                )
                inputs = self.setup.network.normalized(observations, mean, inverse)
            outputs = run(inputs)
            finite = observations.isfinite().all(1) & outputs.isfinite().all(1)
            status.masked_fill_((status == LIVE) & ~finite, FAILED)
            torch.clamp(
                outputs.where((status == LIVE)[:, None], 0.0),
                self.bounds[2],
                self.bounds[3],
                out=actions,
            )

        return actions, act

    def _checked(self, value: Tensor, what: str, *shape: int) -> Tensor:
        if not isinstance(value, Tensor) or value.shape != shape or value.device != self.device:
            found = (
                f"{list(value.shape)} on {value.device}"
                if isinstance(value, Tensor)
                else type(value).__name__
            )
            raise UserError(
                f"{self.setup.task.info.env} must give {what} as a tensor {list(shape)} on {self.device}, not {found}"
            )
        return value

    def play(self, entrants: Entrants) -> Rollouts:
        # Only a user's own tasks do much work in torch. The others need its sums to be repeatable.
        with torch.no_grad(), torch_threads(cpu.thread_count() if self.name == "torch" else 1):
            return self._play(entrants)

    def _play(self, entrants: Entrants) -> Rollouts:
        task, members = self.setup.task.info.cut_at(entrants.horizon), len(entrants.genomes)
        seeds = torch.tensor(entrants.seeds, device=self.device)[entrants.groups].flatten()
        count, space = len(seeds), task.action_space
        first = self._checked(
            self.worlds.reset(seeds), "observations", count, *task.observation_space["shape"]
        )
        observations = first.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        status, live = (
            torch.full_like(seeds, LIVE, dtype=torch.uint8),
            torch.ones_like(seeds, dtype=torch.bool),
        )
        signals, totals = torch.zeros(2, 3, count, dtype=torch.float64, device=self.device)
        moments = totals.new_zeros(count, 2, self.setup.tracked)

        # The buffers stay the same throughout, so that a step costs little beyond the simulator's own work.
        actor = self._module_actor if self.setup.network else self._kernel_actor
        outputs, act = actor(entrants, observations.view(count, -1), status, moments)
        _, tally = prepared(ops.tally, signals, status, live, totals)
        buffers, shaped = (observations, *signals), outputs.view(count, *space.get("shape", [-1]))
        any_live, interval = (
            (live.any, GPU_CHECK_INTERVAL) if self.device.type == "cuda" else (live.numpy().any, 1)
        )
        for step in range(task.horizon):
            act()
            results = self.worlds.step(
                outputs.argmax(1) + space["starts"][0] if "starts" in space else shaped, live
            )
            for buffer, result, name in zip(buffers, results, _RESULTS, strict=False):
                buffer.copy_(result if step else self._checked(result, name, *buffer.shape))
            tally()
            if step % interval == 0 and not any_live():
                break
        if task.max_episode_steps is None and any_live():
            raise endless_episode(task.env)

        returns, lengths, bonuses = totals
        results = returns.where(status != FAILED, torch.nan), bonuses, lengths.int(), moments
        return Rollouts(*(tensor.unflatten(0, (members, -1)) for tensor in results))
