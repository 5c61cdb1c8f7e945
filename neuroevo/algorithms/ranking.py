"""Ranks, so that algorithms do not depend on the scale of fitness."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.kernels.lazy import ops
from neuroevo.kernels.transfer import upload
from neuroevo.system.lazy import Tensor, torch


def centered_ranks(members: int) -> np.ndarray:
    """Returns weights from 0.5 for the best rank to -0.5 for the worst."""
    return np.linspace(0.5, -0.5, members)


def log_weights(members: int, first_without: float) -> np.ndarray:
    """Returns weights that sum to 1, and fall with the rank's log to 0 at `first_without`."""
    falling = [max(math.log(first_without / place), 0) for place in range(1, members + 1)]
    return np.array(falling) / math.fsum(falling)


def nes_utilities(members: int) -> np.ndarray:
    """Returns the utilities of Wierstra et al. (2014), section 3.1, best first. They sum to 0."""
    return log_weights(members, members / 2 + 1) - 1 / members


class Ranking(NamedTuple):
    """Each island's members in order, padded at the end. Both are [islands, widest]."""

    rows: Tensor
    costs: Tensor  # by which they are ordered, rising


def rank(
    values: Tensor, rows: Tensor, *, highest_first: bool = True, partners: Tensor | None = None
) -> Ranking:
    """Orders the members in each of `rows` by their float64 `values`. Ties keep their order.

    With `partners`, which is like `rows`, each member has the higher value of its pair.
    """
    unordered = ops.rank_costs(values, rows, partners, -1.0 if highest_first else 1.0)
    costs, places = unordered.sort(dim=1, stable=True)
    return Ranking(rows.gather(1, places), costs)


class RankWeights:
    """Gives each member the weight of its rank, from each island's weights with the best first.

    Ties share their mean. If a whole island ties, its weights are zero.
    """

    def __init__(self, weights: Sequence[np.ndarray], device: "torch.device") -> None:
        sizes = np.array(list(map(len, weights)), np.int64)
        running = np.zeros((len(weights), sizes.max() + 1))
        for row, island_weights in zip(running, weights, strict=True):
            row[1 : len(island_weights) + 1] = island_weights.cumsum()
        self.sizes = upload(sizes, device)
        self.running = upload(running, device)

    def of(self, fitness: Tensor, rows: Tensor) -> Tensor:
        """Returns the members' float64 weights. Only those in `rows` are set."""
        ranking = rank(fitness, rows)
        return ops.rank_weights(ranking.costs, ranking.rows, self.sizes, self.running, len(fitness))

    def of_one_island(self, fitness: Tensor) -> Tensor:
        everyone = torch.arange(len(fitness), device=fitness.device)[None]
        return self.of(fitness.contiguous(), everyone)


def with_failures_last(fitness: Tensor) -> Tensor:
    """Replaces each failed member's -inf by a number a little below the worst."""
    finite = fitness.isfinite()
    worst = fitness.where(finite, torch.inf).min()
    below_worst = worst - (fitness.max() - worst + 1) / len(fitness)
    # Beside a huge return, that gap is lost in rounding.
    below_worst = below_worst.minimum(worst.nextafter(worst - torch.inf))
    return fitness.where(finite, below_worst).nan_to_num(0, 0, 0)
