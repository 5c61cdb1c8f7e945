"""Operators that rank each island's members, and weigh or select them by that."""

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel, defines


@operator()
def rank_costs(fitness: Tensor, rows: Tensor, partners: Tensor | None, sign: float) -> Tensor:
    costs = launcher.uninitialized(fitness, *rows.shape, dtype=torch.float64)
    launch(Kernel("rank_costs"), locals(), rows.numel(), 5)
    return costs


@operator()
def rank_weights(
    costs: Tensor, rows: Tensor, sizes: Tensor, running: Tensor, members: int
) -> Tensor:
    """The weights of members that are not in `rows` are left unset."""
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
    """The parents, mates and parent_fitness of `count` children."""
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
