"""Operators that fill a segment of experience. controllers/segment.py describes one."""

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.ops.episodes import new_workspace
from neuroevo.kernels.source import Kernel, defines

_PACK = 16  # worlds that a thread takes at a time, which fill the widest SIMD register


@operator()
def collect(
    specialization: str,
    policy: list[Tensor],
    bounds: Tensor,
    assets: Tensor,
    initial_states: Tensor,
    states: Tensor,
    lengths: Tensor,
    keys: list[int],
    steps: int,
    horizon: int,
    observed: int,
    step_cost: int,
) -> list[Tensor]:
    """Returns a segment's tensors, then the new states and lengths, then the contact overflow."""
    genome, log_std, scaling = policy
    key, restart_key = keys
    worlds = len(states)
    initial_count = len(initial_states)
    observations = launcher.uninitialized(states, steps + 1, worlds, observed)
    samples = launcher.uninitialized(states, steps, worlds, len(log_std))
    log_probabilities = launcher.uninitialized(states, steps, worlds)
    rewards = launcher.uninitialized(states, steps, worlds)
    events = launcher.uninitialized(states, steps, worlds, dtype=torch.uint8)
    new_states = launcher.uninitialized(states, *states.shape)
    new_lengths = launcher.uninitialized(states, worlds, dtype=torch.int32)
    contact_overflow = launcher.uninitialized(states, worlds)
    workspace = new_workspace(states, worlds, observed)
    kernel = Kernel("collect", specialization)
    launch(kernel, locals(), worlds, steps * (step_cost + len(genome)), _PACK)
    segment = [observations, samples, log_probabilities, rewards, events]
    return [*segment, new_states, new_lengths, contact_overflow]


@operator("samples", "log_probabilities")
def explore(
    specialization: str,
    policy: list[Tensor],
    bounds: Tensor,
    observations: Tensor,
    samples: Tensor,
    log_probabilities: Tensor,
    key: int,
    step: int,
) -> Tensor:
    """Fills in one step's samples and log-probabilities, and returns the actions."""
    genome, log_std, scaling = policy
    worlds, observed = observations.shape
    actions = launcher.uninitialized(samples, *samples.shape)
    launch(Kernel("explore", specialization), locals(), worlds, len(genome) // 8 + 100, _PACK)
    return actions


@operator("events")
def count_episodes(rewards: Tensor, events: Tensor, counts: Tensor, horizon: int) -> Tensor:
    """Returns each world's new counts, and makes the steps of broken episodes idle."""
    steps, worlds = rewards.shape
    new_counts = launcher.uninitialized(counts, *counts.shape, dtype=torch.float64)
    launch(Kernel("count_episodes", defines(vectors=0)), locals(), worlds, 10 * steps)
    return new_counts
