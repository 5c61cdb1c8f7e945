"""Operators that rank each island's members, and weigh or select them by that."""

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel, defines


@operator()
def rank_costs(fitness: Tensor, rows: Tensor, partners: Tensor | None, sign: float) -> Tensor:
    costs = launcher.uninitialized(fitness, *rows.shape, dtype=torch.float64)
    launch(
        Kernel("rank_costs"),
        rows.numel(),
        5,
        fitness=fitness,
        rows=rows,
        partners=partners,
        costs=costs,
        sign=sign,
    )
    return costs


@operator()
def rank_weights(
    costs: Tensor, rows: Tensor, sizes: Tensor, running: Tensor, members: int
) -> Tensor:
    """The weights of members that are not in `rows` are left unset."""
    weights = launcher.uninitialized(costs, members, dtype=torch.float64)
    launch(
        Kernel("rank_weights"),
        rows.numel(),
        20,
        costs=costs,
        rows=rows,
        sizes=sizes,
        running=running,
        weights=weights,
        widest=rows.shape[1],
    )
    return weights


@operator()
def ars_weights(islands: Tensor, fitness: Tensor, rows: Tensor) -> Tensor:
    weights = launcher.uninitialized(fitness, len(fitness), dtype=torch.float64)
    launch(
        Kernel("ars_weights"),
        len(islands) * launcher.team_size(fitness),
        50 * rows.shape[1],
        islands=islands,
        fitness=fitness,
        rows=rows,
        weights=weights,
        widest=rows.shape[1],
    )
    return weights


@operator()
def roulette(costs: Tensor) -> Tensor:
    islands, widest = costs.shape
    wheels = launcher.uninitialized(costs, islands, widest, dtype=torch.float64)
    launch(Kernel("roulette"), islands, 5 * widest, costs=costs, wheels=wheels, widest=widest)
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
    """The parents, mates and promises of `count` children."""
    parents = launcher.uninitialized(fitness, count, dtype=torch.int64)
    mates = launcher.uninitialized(fitness, count, dtype=torch.int64)
    promises = launcher.uninitialized(fitness, count, dtype=torch.float64)
    launch(
        Kernel("select_parents", defines(vectors=0)),
        children.numel(),
        600,
        islands=islands,
        keys=keys,
        fitness=fitness,
        pools=pools,
        ranked=ranked,
        costs=costs,
        wheels=wheels,
        children=children,
        parents=parents,
        mates=mates,
        promises=promises,
        widest_pool=pools.shape[1],
        widest=children.shape[1],
    )
    return parents, mates, promises
