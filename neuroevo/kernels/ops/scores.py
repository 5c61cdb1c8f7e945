"""Operators that turn episodes into fitness, totals and normalizers."""

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel
from neuroevo.kernels.status import Total


@operator()
def score_members(
    returns: Tensor,
    lengths: Tensor,
    bonuses: Tensor,
    moments: Tensor | None,
    statistics: Tensor | None,
    groups: Tensor,
    survival_scales: Tensor,
) -> tuple[Tensor, Tensor]:
    """Each member's fitness, and its row of totals."""
    members, episodes = returns.shape
    moment_count = 0 if moments is None else moments.numel() // returns.numel()
    statistic_count = 0 if statistics is None else statistics.numel() // members
    width = len(Total) + statistic_count + moment_count
    fitness = launcher.uninitialized(returns, members, dtype=torch.float64)
    totals = launcher.uninitialized(returns, members, width, dtype=torch.float64)
    parts = max(moment_count, 1) if launcher.uses_cuda(returns.device) else 1
    launch(
        Kernel("score_members"),
        locals(),
        members * parts,
        episodes * width,
        returns=returns.contiguous(),
        lengths=lengths.contiguous(),
        bonuses=bonuses.contiguous(),
        moments=None if moments is None else moments.contiguous(),
    )
    return fitness, totals


@operator()
def score_runs(rows: Tensor, edges: Tensor) -> Tensor:
    """Combines the rows of totals between each two edges into one."""
    runs = len(edges) - 1
    width = rows.shape[1]
    totals = launcher.uninitialized(rows, runs, width, dtype=torch.float64)
    launch(Kernel("score_runs"), locals(), runs * width, 2 * len(rows) // runs + 10)
    return totals


@operator()
def island_report(
    totals: Tensor,
    kept: int,
    deviations: Tensor | None,
    before: Tensor | None,
    after: Tensor | None,
) -> Tensor:
    """The first `kept` totals, the mean deviation and the step's length; -inf for what is None."""
    islands, width = totals.shape
    genes = 0 if after is None else after.shape[1]
    reports = launcher.uninitialized(totals, islands, kept + 2, dtype=torch.float64)
    launch(
        Kernel("island_report"),
        locals(),
        islands * launcher.warp_size(totals),
        100 + 4 * genes,
        deviation_count=0 if deviations is None else deviations.shape[1],
    )
    return reports


@operator()
def normalize(states: Tensor, scaling: Tensor, totals: Tensor) -> tuple[Tensor, Tensor]:
    """Every island's state and table, with the moments in its totals taken in."""
    islands, _, inputs = states.shape
    new_states = launcher.uninitialized(states, *states.shape, dtype=torch.float64)
    new_scaling = launcher.uninitialized(scaling, *scaling.shape)
    launch(Kernel("normalize"), locals(), islands * inputs, 50, width=totals.shape[1])
    return new_states, new_scaling


@operator()
def renormalize(
    genomes: Tensor, old_scaling: Tensor, new_scaling: Tensor, rows: int, neurons: int
) -> Tensor:
    """Networks whose first layer has `rows` x `neurons` weights, rewritten for the new scaling."""
    members, _, inputs = old_scaling.shape
    result = genomes.clone(memory_format=torch.contiguous_format)
    launch(
        Kernel("renormalize"),
        locals(),
        members * neurons,
        10 * inputs,
        genomes=result,
        genes=genomes.shape[1],
    )
    return result
