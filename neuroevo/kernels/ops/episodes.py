"""Operators that run controllers and tasks."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.nvrtc import BARRIER_BLOCK
from neuroevo.kernels.source import Kernel, defines

SIDE_BY_SIDE = 32  # rows; as in cuda/core/platform.h
WIDE = 64  # inputs; as in cuda/controllers/controller.h


def _or_nothing(shared: Tensor | None, genomes: Tensor) -> Tensor:
    """Without low-rank noise, a group's members share no genes."""
    return genomes.new_empty(0, 0) if shared is None else shared


def _interleaved_rows(like: Tensor, rows: int, width: int) -> Tensor:
    return launcher.uninitialized(like, math.ceil(rows / SIDE_BY_SIDE), width, SIDE_BY_SIDE)


def new_workspace(states: Tensor, threads: int, observed: int, more: int = 0) -> Tensor:
    """Allocates what cuda/core/storage.h hands out: a wide world's arrays, and `more` floats."""
    width = more + (states.shape[-1] + observed if observed > WIDE else 0)
    launched = math.ceil(threads / BARRIER_BLOCK) * BARRIER_BLOCK
    return _interleaved_rows(states, launched, width if launcher.uses_cuda(states.device) else 0)


@operator()
def interleave(genomes: Tensor) -> Tensor:
    """From [members, genes] to [members / 32 rounded up, genes, 32]."""
    members, genes = genomes.shape
    interleaved = _interleaved_rows(genomes, members, genes)
    launch(Kernel("interleave"), locals(), interleaved.numel(), 10)
    return interleaved


class RolloutResult(NamedTuple):
    """Each is [members, episodes, ...]; see cuda/rollout/rollout.cu."""

    returns: Tensor
    lengths: Tensor
    measures: Tensor
    moments: Tensor
    final_observations: Tensor
    terminated: Tensor
    contact_overflow: Tensor


@operator()
def rollout(
    specialization: str,
    genomes: Tensor,
    groups: Tensor,
    scaling: Tensor,
    bounds: Tensor,
    assets: Tensor,
    initial_states: Tensor,
    horizon: int,
    tracked: int,
    measure_width: int,
    wants_finals: bool,
    step_cost: int,
    grain: int,
    shared: Tensor | None = None,
    workspace_width: int = 0,
) -> list[Tensor]:
    """Returns the fields of `RolloutResult`. It sums the moments of `tracked` inputs."""
    members = len(groups)
    genes = genomes.shape[1]  # interleaved or not
    shared = _or_nothing(shared, genomes)
    episodes = initial_states.shape[1]
    final_width = scaling.shape[2] if wants_finals else 0
    returns = launcher.uninitialized(genomes, members, episodes, dtype=torch.float64)
    lengths = launcher.uninitialized(genomes, members, episodes, dtype=torch.int32)
    terminated = launcher.uninitialized(genomes, members, episodes, dtype=torch.bool)
    may_overflow = "NE_MAY_OVERFLOW" in specialization
    contact_overflow = launcher.uninitialized(genomes, members, episodes if may_overflow else 0)
    measures = launcher.uninitialized(
        genomes, members, episodes, measure_width, dtype=torch.float64
    )
    moments = launcher.uninitialized(genomes, members, episodes, 2, tracked, dtype=torch.float64)
    finals = launcher.uninitialized(genomes, members, episodes, final_width)
    more = workspace_width + (3 * tracked if tracked > WIDE else 0)  # see cuda/rollout/moments.h
    workspace = new_workspace(initial_states, members * episodes, scaling.shape[2], more)
    launch(
        Kernel("rollout", specialization),
        locals() | {"finals": finals if wants_finals else None},
        members * episodes,
        horizon * (step_cost + genes + shared.shape[1]),
        grain,
    )
    return [returns, lengths, measures, moments, finals, terminated, contact_overflow]


@operator("states", "results")
def transition(
    specialization: str,
    assets: Tensor,
    states: Tensor,
    actions: Tensor,
    commands: Tensor,
    results: list[Tensor],
    step_cost: int,
) -> None:
    """Steps the states in place, and fills in the results of the worlds that are not skipped."""
    observations, rewards, terminated, measures, contact_overflow = results
    workspace = new_workspace(states, len(states), observations.shape[1])
    shape = defines(actions=actions.shape[1])
    launch(Kernel("transition", shape + specialization), locals(), len(states), step_cost)


@operator("status", "memory", "moments")
def act(
    specialization: str,
    genomes: Tensor,
    groups: Tensor,
    scaling: Tensor,
    bounds: Tensor,
    observations: Tensor,
    status: Tensor,
    memory: Tensor,
    moments: Tensor,
    shared: Tensor | None = None,
) -> Tensor:
    worlds = len(observations)
    shared = _or_nothing(shared, genomes)
    actions = launcher.uninitialized(genomes, worlds, bounds.shape[1])
    launch(
        Kernel("act", specialization),
        locals(),
        worlds,
        (genomes.shape[1] + shared.shape[1]) // 2 + 4 * observations.shape[1],
        episodes=worlds // len(genomes),
    )
    return actions


@operator()
def dense(specialization: str, weights: Tensor, inputs: Tensor, width: int) -> Tensor:
    """From [members, rows, inputs] to [members, rows, width]."""
    members, rows, _ = inputs.shape
    outputs = launcher.uninitialized(weights, members, rows, width)
    launch(
        Kernel("dense", specialization),
        locals(),
        members * rows,
        weights.shape[1] // 2 + 1,
        rows_per_member=rows,
    )
    return outputs


@operator("status", "live", "totals")
def tally(signals: Tensor, status: Tensor, live: Tensor, totals: Tensor) -> None:
    worlds, width = signals.shape
    launch(Kernel("tally"), locals(), worlds, 10)
