"""Operators that turn episodes into fitness, totals and normalizers, and fitness into ranks."""

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel, defines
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
    """Computes each member's fitness, and its row of totals."""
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
    """Returns the first `kept` totals, the mean deviation and the step's length; None is -inf."""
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
    """Returns every island's normalizer state and scaling, updated by its totals' moments."""
    islands, _, inputs = states.shape
    new_states = launcher.uninitialized(states, *states.shape, dtype=torch.float64)
    new_scaling = launcher.uninitialized(scaling, *scaling.shape)
    launch(Kernel("normalize"), locals(), islands * inputs, 50, width=totals.shape[1])
    return new_states, new_scaling


@operator()
def renormalize(
    genomes: Tensor, old_scaling: Tensor, new_scaling: Tensor, rows: int, neurons: int
) -> Tensor:
    """Rewrites networks for the new scaling. Their first layer has `rows` x `neurons` weights."""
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


@operator()
def rank_costs(fitness: Tensor, rows: Tensor, partners: Tensor | None, sign: float) -> Tensor:
    costs = launcher.uninitialized(fitness, *rows.shape, dtype=torch.float64)
    launch(Kernel("rank_costs"), locals(), rows.numel(), 5)
    return costs


@operator()
def rank_weights(
    costs: Tensor, rows: Tensor, sizes: Tensor, running: Tensor, members: int
) -> Tensor:
    """Weighs the members by rank. The weights of those that are not in `rows` are left unset."""
    weights = launcher.uninitialized(costs, members, dtype=torch.float64)
    launch(Kernel("rank_weights"), locals(), rows.numel(), 20, widest=rows.shape[1])
    return weights


@operator()
def ars_weights(islands: Tensor, fitness: Tensor, rows: Tensor) -> Tensor:
    weights = launcher.uninitialized(fitness, len(fitness), dtype=torch.float64)
    launch(
        Kernel("ars_weights"),
        locals(),
        len(islands) * launcher.warp_size(fitness),
        50 * rows.shape[1],
        widest=rows.shape[1],
    )
    return weights


@operator()
def roulette(costs: Tensor) -> Tensor:
    islands, widest = costs.shape
    wheels = launcher.uninitialized(costs, islands, widest, dtype=torch.float64)
    launch(Kernel("roulette"), locals(), islands, 5 * widest)
    return wheels


@operator()
def select_parents(
    islands: Tensor,
    keys: Tensor,
    fitness: Tensor,
    pools: Tensor,
    ranked: Tensor | None,
    costs: Tensor | None,
    wheels: Tensor | None,
    children: Tensor,
    count: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Draws the parents and mates of `count` children, and returns the parents' fitness too."""
    parents = launcher.uninitialized(fitness, count, dtype=torch.int64)
    mates = launcher.uninitialized(fitness, count, dtype=torch.int64)
    parent_fitness = launcher.uninitialized(fitness, count, dtype=torch.float64)
    launch(
        Kernel("select_parents", defines(vectors=0)),
        locals(),
        children.numel(),
        600,
        widest_pool=pools.shape[1],
        widest=children.shape[1],
    )
    return parents, mates, parent_fitness
