"""The lock-step route: one loop that steps every world of a batched simulator together."""

from collections.abc import Callable

import torch
from torch import Tensor

from neuroevo.controllers.module import member_outputs
from neuroevo.errors import UserError
from neuroevo.kernels import cpu, ops
from neuroevo.kernels.launch import torch_threads
from neuroevo.sims.batched import BatchedTask
from neuroevo.sims.simulator import Entrants, Rollouts, Setup, Simulator
from neuroevo.sims.task import endless_episode

ENDED, LIVE, FAILED = range(3)  # see cuda/act.cu
GPU_CHECK_INTERVAL = 32  # asking whether any world is live makes the host wait for the GPU

Actor = Callable[[Tensor], Tensor]


class LockstepSimulator(Simulator):
    def __init__(self, setup: Setup, name: str, worlds: BatchedTask) -> None:
        self.setup, self.name, self.device, self.worlds = setup, name, setup.device, worlds
        self.bounds = torch.from_numpy(setup.bounds).to(setup.device)

    def _kernel_actor(self, entrants: Entrants, status: Tensor, moments: Tensor) -> Actor:
        memory = self.bounds.new_zeros(len(status), self.setup.controller.memory)
        fixed = (self.setup.specialization, entrants.genomes, entrants.groups, entrants.normalizers, self.bounds)
        return lambda observations: ops.act(*fixed, observations, status, memory, moments)

    def _module_actor(self, entrants: Entrants, status: Tensor, moments: Tensor) -> Actor:
        """What cuda/act.cu does, around a user's module."""
        assert self.setup.network is not None
        run = member_outputs(self.setup.network, entrants.genomes)
        mean, inverse = entrants.normalizers[entrants.groups].repeat_interleave(entrants.episodes, 0).unbind(1)

        def act(observations: Tensor) -> Tensor:
            inputs = observations
            if self.setup.network and self.setup.network.normalize:
                deviations = torch.where((status == LIVE)[:, None], observations.double() - mean, 0.0)
                moments.add_(torch.stack([deviations, deviations.square()], 1)[..., : self.setup.tracked])
                inputs = self.setup.network.normalized(observations, mean, inverse)
            outputs = run(inputs)
            finite = observations.isfinite().all(1) & outputs.isfinite().all(1)
            status.masked_fill_((status == LIVE) & ~finite, FAILED)
            return torch.where((status == LIVE)[:, None], outputs, 0.0).clamp(self.bounds[2], self.bounds[3])

        return act

    def _checked(self, value: Tensor, what: str, *shape: int) -> Tensor:
        if not isinstance(value, Tensor) or value.shape != shape or value.device != self.device:
            found = f"{list(value.shape)} on {value.device}" if isinstance(value, Tensor) else type(value).__name__
            raise UserError(
                f"{self.setup.task.info.env} must give {what} as a tensor {list(shape)} on {self.device}, not {found}"
            )
        return value

    def play(self, entrants: Entrants) -> Rollouts:
        # Only a user's own tasks do much work in torch. The others need its sums to be repeatable.
        with torch.no_grad(), torch_threads(cpu.thread_count() if self.name == "torch" else 1):
            return self._play(entrants)

    def _play(self, entrants: Entrants) -> Rollouts:
        task, members = self.setup.task, len(entrants.genomes)
        seeds = torch.tensor(entrants.seeds, device=self.device)[entrants.groups].flatten()
        count, space = len(seeds), task.info.action_space
        status = torch.full_like(seeds, LIVE, dtype=torch.uint8)
        lengths = torch.zeros_like(seeds, dtype=torch.int32)
        returns, bonuses = torch.zeros(2, count, dtype=torch.float64, device=self.device)
        moments = returns.new_zeros(count, 2, self.setup.tracked)
        act = (self._module_actor if self.setup.network else self._kernel_actor)(entrants, status, moments)
        check_interval = GPU_CHECK_INTERVAL if self.device.type == "cuda" else 1

        observations = self.worlds.reset(seeds)
        self._checked(observations, "observations", count, *task.info.observation_space["shape"])
        for step in range(task.horizon):
            outputs = act(observations.reshape(count, -1).float().contiguous())
            live = status == LIVE
            if step % check_interval == 0 and not live.any():
                break
            actions = (
                outputs.argmax(1) + space["starts"][0] if "starts" in space else outputs.view(count, *space["shape"])
            )
            observations, rewards, endings, *bonus = self.worlds.step(actions, live)
            if step == 0:
                self._checked(rewards, "rewards", count)
                self._checked(endings, "endings", count)
            returns += rewards.where(live, 0)
            if bonus:
                bonuses += bonus[0].where(live, 0)
            lengths += live
            status.masked_fill_(live.logical_and(endings.logical_or(returns.isnan())), ENDED)
        else:
            if task.info.max_episode_steps is None and (status == LIVE).any():
                raise endless_episode(task.info.env)

        returns = returns.where(returns.isfinite() & (status != FAILED), torch.nan)
        return Rollouts(*(tensor.unflatten(0, (members, -1)) for tensor in (returns, bonuses, lengths, moments)))
