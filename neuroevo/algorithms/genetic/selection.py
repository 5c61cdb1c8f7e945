"""How population algorithms choose parents."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.algorithms.genetic.settings import SELECTIONS, GeneticSettings
from neuroevo.algorithms.ranking import rank
from neuroevo.controllers.groups import padded_rows
from neuroevo.kernels.lazy import ops
from neuroevo.kernels.random import Key
from neuroevo.kernels.source import island_table
from neuroevo.kernels.transfer import upload
from neuroevo.system.lazy import Tensor, torch


class Pool(NamedTuple):
    """Who may be a parent on one island, and how many children they have."""

    settings: GeneticSettings
    members: np.ndarray  # under aging, one generation after another
    children: int
    elites: int = 0  # children that are copies of the best members
    crossover_rate: float = 0.0


class Parentage(NamedTuple):
    """The parents of a generation. Each field is [children]."""

    parents: Tensor
    mates: Tensor  # -1 for a child with one parent
    parent_fitness: Tensor  # the parent's fitness, or infinity for an elite


class Selection:
    """Draws parents with replacement, for all islands at once; see select_parents.cu."""

    def __init__(self, pools: Sequence[Pool], device: "torch.device") -> None:
        children = np.array([pool.children for pool in pools])
        kinds = [pool.settings.selection for pool in pools]
        table = island_table(
            "selection/select_parents.cu",
            first=children.cumsum() - children,
            children=children,
            pool=[len(pool.members) for pool in pools],
            elites=[pool.elites for pool in pools],
            survivors=[
                max(1, round(pool.settings.truncation_share * len(pool.members))) for pool in pools
            ],
            grid_width=[math.isqrt(pool.children) for pool in pools],
            selection=list(map(SELECTIONS.index, kinds)),
            tournament_size=[pool.settings.tournament_size for pool in pools],
            crossover_rate=[pool.crossover_rate for pool in pools],
        )
        self.table = upload(table, device)
        self.pools = padded_rows([pool.members for pool in pools], device)
        self.children = int(children.sum())
        self.needs_ranks = not {"tournament", "cellular"}.issuperset(kinds)
        self.needs_wheels = "roulette" in kinds

    def choose(self, fitness: Tensor, order: Tensor, keys: Tensor) -> Parentage:
        """Draws each child's parents. `order` has each island's children, its elites first."""
        ranked = None
        costs = None
        if self.needs_ranks:
            ranked, costs = rank(fitness, self.pools)
        wheels = ops.roulette(costs) if self.needs_wheels else None
        return Parentage(
            *ops.select_parents(
                self.table, keys, fitness, self.pools, ranked, costs, wheels, order, self.children
            )
        )


def select_parents(fitness: Tensor, count: int, settings: GeneticSettings, key: Key) -> Tensor:
    """Draws `count` indices into one population. Failed members have a fitness of -inf."""
    device = fitness.device
    selection = Selection([Pool(settings, np.arange(len(fitness)), count)], device)
    keys = upload(np.array([int(key)], np.int64), device)
    children = torch.arange(count, device=device)[None]
    return selection.choose(fitness.double().contiguous(), children, keys).parents
