"""Collects segments one step at a time, from a batched simulator or from worker processes.

Such worlds cannot be saved. Their state is each episode's seed and its actions so far, which a
resumed run takes again. That is exact wherever the simulator repeats itself, so a GPU's skips it.
"""

import functools
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from neuroevo.controllers.segment import Segment, StochasticPolicy
from neuroevo.evaluation.collector import Collector, WorldsState
from neuroevo.evaluation.lockstep.worlds import Step, Worlds
from neuroevo.evaluation.seeds import TRAINING_SEEDS, seeds_from
from neuroevo.kernels import ops
from neuroevo.kernels.random import Key, generation_keys
from neuroevo.kernels.source import defines
from neuroevo.kernels.status import Event
from neuroevo.kernels.transfer import upload

LEAST_LIVE_SHARE = 0.25  # below this, an engine that can only reset all of its worlds does so


@runtime_checkable
class Restartable(Protocol):
    """Worlds that can start new episodes one by one."""

    def restart(self, worlds: Tensor, seeds: Tensor) -> Tensor:
        """Resets the worlds of this mask from their seeds, and returns every observation."""


class SteppedCollector(Collector):
    seeds: Tensor  # of each world's episode
    lengths: Tensor  # its steps so far
    live: Tensor
    actions: Tensor  # [steps, worlds, outputs]: the latest, back to the start of every episode

    def __init__(self, worlds: Worlds, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.worlds = worlds
        self.source = defines(vectors=1) + self.policy_source
        self.on_cpu = self.device.type == "cpu"
        self.contact_overflow: str | None = None
        self._state: WorldsState | None = None  # the one that the worlds are in

    def collect(
        self, policy: StochasticPolicy, state: WorldsState, steps: int, key: Key, generation: int
    ) -> tuple[Segment, WorldsState]:
        in_place = state is self._state
        self._state = None
        with torch.no_grad():
            if not in_place:
                self._replay(state)
            segment, actions = self._run(policy, steps, key / generation)
        self._state = {"seeds": self.seeds, "lengths": self.lengths, "live": self.live}
        if self.on_cpu:
            self.actions = torch.cat([self.actions, actions])[-self.horizon :]
            self._state["actions"] = self.actions
        return segment, self._state

    def until_contacts_fit(self, iteration: Callable[[], None]) -> str | None:
        self.contact_overflow = None
        iteration()
        return self.contact_overflow

    def _run(self, policy: StochasticPolicy, steps: int, key: Key) -> tuple[Segment, Tensor]:
        zeros = functools.partial(torch.zeros, device=self.device)
        segment = Segment(
            observations=zeros(steps + 1, self.count, self.observed),
            samples=zeros(steps, self.count, len(policy.log_std)),
            log_probabilities=zeros(steps, self.count),
            rewards=zeros(steps, self.count),
            events=zeros(steps, self.count, dtype=torch.uint8),
        )
        first_seeds = generation_keys([key], [0], "starts")
        seeds = seeds_from(first_seeds, steps * self.count, TRAINING_SEEDS).reshape(steps, -1)
        noise_key = int(key / "actions")
        actions = []
        for step, new_seeds in enumerate(upload(seeds + self.seed_offset, self.device)):
            restarting = self._choose_restarts(may_wait=self.on_cpu or step == 0)
            observations, samples, log_probabilities, rewards, events = (
                each[step] for each in segment
            )
            observations.copy_(self.observations)
            action = ops.explore(
                self.source,
                policy,
                self.bounds,
                observations,
                samples,
                log_probabilities,
                noise_key,
                step,
            )
            actions.append(action)
            if restarting is None or isinstance(self.worlds, Restartable):
                self._step(action, log_probabilities, rewards, events)
            if restarting is not None:
                self._restart(restarting, new_seeds)
        segment.observations[steps] = self.observations
        return segment, torch.stack(actions)

    def _choose_restarts(self, may_wait: bool) -> Tensor | None:
        """Returns the worlds that idle in this row and then start new episodes, if any do."""
        if isinstance(self.worlds, Restartable):
            return None if self.live.all() else ~self.live
        if may_wait and self.live.sum() < LEAST_LIVE_SHARE * self.count:
            return torch.ones_like(self.live)
        return None

    def _restart(self, worlds: Tensor, seeds: Tensor) -> None:
        if isinstance(self.worlds, Restartable):
            observations = self.worlds.restart(worlds, seeds)
        else:
            observations = self.worlds.reset(seeds)
        self.observations = observations.reshape(self.count, -1)
        self.seeds = seeds.where(worlds, self.seeds)
        self.lengths = self.lengths.masked_fill(worlds, 0)
        self.live = self.live | worlds

    def _step(
        self, action: Tensor, log_probabilities: Tensor, rewards: Tensor, events: Tensor
    ) -> None:
        """Steps the live worlds, and fills in a row's rewards and events."""
        step = self._advance(action)
        rewards.copy_(step.rewards)
        worked = (rewards + log_probabilities + (0 * self.observations).sum(1)).isfinite()
        terminated = step.terminated.bool()
        event = torch.where(worked, Event.STEPPED + terminated, Event.BROKE)
        events.copy_(event * self.live)
        self.live = self.live & worked & ~terminated & (self.lengths < self.horizon)
        if step.truncated is not None:
            self.live &= ~step.truncated

    def _advance(self, action: Tensor) -> Step:
        space = self.task.info.action_space
        if not isinstance(self.worlds, Restartable):  # which decode the outputs themselves
            is_discrete = space["type"] == "Discrete"
            shape = (self.count, *space.get("shape", ()))
            action = action.argmax(1) + space["starts"][0] if is_discrete else action.view(shape)
        step = self.worlds.step(action, self.live)
        self.observations = step.observations.reshape(self.count, -1)
        self.lengths = self.lengths + self.live
        self.contact_overflow = self.contact_overflow or step.contact_overflow
        return step

    def _replay(self, state: WorldsState) -> None:
        """Brings the worlds to a saved state, by taking each live episode's actions again."""
        self.seeds = torch.zeros(self.count, dtype=torch.int64, device=self.device)
        self.lengths = torch.zeros_like(self.seeds)
        self.live = torch.zeros_like(self.seeds, dtype=torch.bool)
        self.observations = torch.zeros(self.count, self.observed, device=self.device)
        self.actions = torch.zeros(0, self.count, self.task.info.actions.outputs)
        saved = state.get("actions")
        if not self.on_cpu or saved is None or saved.shape[1:] != self.actions.shape[1:]:
            return
        self.actions = saved
        lengths = state["lengths"].where(state["live"] & (state["lengths"] <= len(saved)), -1)
        for left in range(int(lengths.max()), -1, -1):
            starting = lengths == left
            if starting.any():
                self._restart(starting, state["seeds"])
            if left:
                step = self._advance(saved[-left])
                self.live &= ~step.terminated.bool()  # as an env that does not repeat itself may
