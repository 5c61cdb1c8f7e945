"""Collects a whole segment of a fused task in one launch; see cuda/rollout/collect.cu."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from neuroevo.controllers.segment import Segment, StochasticPolicy
from neuroevo.evaluation.collector import Collector, WorldsState
from neuroevo.evaluation.fused.dynamics import CHEAP_STEP, Dynamics
from neuroevo.evaluation.fused.initial_states import InitialStates
from neuroevo.evaluation.seeds import TRAINING_SEEDS, seeds_from
from neuroevo.kernels import ops
from neuroevo.kernels.random import Key, generation_keys
from neuroevo.kernels.source import defines

INITIAL_STATES = 512  # that are on the device at a time
# The host makes a MuJoCo task's, so they serve this many generations. A kernel draws the others.
GENERATIONS_PER_DRAW = 64


class FusedCollector(Collector):
    def __init__(self, dynamics: Dynamics, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.dynamics = dynamics
        self.assets = dynamics.assets_on(self.device)
        self.initial_states = InitialStates(dynamics, self.device)
        self.tuning = defines(vectors=1)
        if dynamics.step_cost >= CHEAP_STEP:
            self.tuning += defines(barriers=True)
        # Saved states mean nothing to other dynamics, as after an edit of the model or an upgrade.
        self.checksum = torch.tensor(dynamics.checksum)

    def collect(
        self, policy: StochasticPolicy, state: WorldsState, steps: int, key: Key, generation: int
    ) -> tuple[Segment, WorldsState]:
        draw = generation if self.dynamics.start_ranges else generation // GENERATIONS_PER_DRAW
        seeds = seeds_from(generation_keys([key], [draw], "starts"), INITIAL_STATES, TRAINING_SEEDS)
        (initial_states,) = self.initial_states.of(seeds + self.seed_offset)
        if state.get("dynamics") == self.checksum and len(state["states"]) == self.count:
            states, lengths = (state[name].to(self.device) for name in ("states", "lengths"))
        else:
            states = initial_states[torch.arange(self.count, device=self.device) % INITIAL_STATES]
            lengths = self.staggered_lengths()
        *tensors, states, lengths, self.contact_overflow = ops.collect(
            self.tuning + self.dynamics.source + self.policy_source,
            policy,
            self.bounds,
            self.assets,
            initial_states,
            states,
            lengths,
            [int(key / generation / purpose) for purpose in ("actions", "restarts")],
            steps,
            self.horizon,
            self.observed,
            self.dynamics.step_cost,
        )
        return Segment(*tensors), {"dynamics": self.checksum, "states": states, "lengths": lengths}

    def until_contacts_fit(self, iteration: Callable[[], None]) -> str | None:
        def run() -> Tensor:
            iteration()
            return self.contact_overflow

        return self.dynamics.run_until_contacts_fit(run)
