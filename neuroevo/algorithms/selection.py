"""How population algorithms choose parents."""

import math
from dataclasses import dataclass

from neuroevo.algorithms.ranking import best_first, ranks
from neuroevo.kernels.random import Key
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.settings.fields import option
from neuroevo.system.lazy import Tensor, torch


@dataclass(frozen=True)
class SelectionSettings(AlgorithmSettings):
    population: int = option(256, "members per generation, on each island", low=2)
    selection: str = option(
        "tournament",
        "how parents are chosen",
        choices=("tournament", "truncation", "roulette", "rank", "cellular"),
    )
    tournament_size: int = option(4, "members that compete to be a parent", low=1, high=1024)
    truncation_share: float = option(
        0.2, "share of the members that may be parents under truncation", above=0, high=1
    )


def _winners(fitness: Tensor, entrants: Tensor) -> Tensor:
    """The fittest of each row of members; of equals, the first."""
    return entrants.gather(1, fitness.take(entrants).argmax(1, keepdim=True))[:, 0]


def _in_proportion(weights: Tensor, count: int, key: Key) -> Tensor:
    cumulative = weights.double().cumsum(0)
    draws = key.uniform(count) * cumulative[-1]
    return torch.searchsorted(cumulative, draws).clamp(max=len(weights) - 1)


def _neighbors(cells: int, layers: int, count: int, key: Key) -> Tensor:
    """For each cell of a square grid that wraps around, `count` draws from its 3 x 3 block.

    Under aging, a cell has a member in each of `layers` generations.
    """
    rows, columns = (key / "steps").below(3, 2, cells, count) - 1
    places = torch.arange(cells, device=key.device)[:, None] + rows * math.isqrt(cells) + columns
    return places % cells + cells * (key / "layer").below(layers, cells, count)


def select_parents(fitness: Tensor, count: int, settings: SelectionSettings, key: Key) -> Tensor:
    """`count` member indices, drawn with replacement. Failed members have a fitness of -inf."""
    members = len(fitness)
    if settings.selection == "tournament":
        return _winners(fitness, key.below(members, count, settings.tournament_size))
    if settings.selection == "cellular":
        return _winners(fitness, _neighbors(count, members // count, settings.tournament_size, key))
    if settings.selection == "truncation":
        shuffled = (key / "ties").uniform(members).argsort(stable=True)
        survivors = max(1, round(settings.truncation_share * members))
        return shuffled[best_first(fitness[shuffled])[key.below(survivors, count)]]
    if settings.selection == "rank":
        return _in_proportion(ranks(fitness) + 1, count, key)
    # Roulette, on how far each member is above the worst; evenly if all tie.
    worked = fitness.isfinite()
    worst = torch.where(worked, fitness, torch.inf).min()
    margins = torch.where(worked, fitness - worst, 0.0)
    return _in_proportion(torch.where(margins.max() > 0, margins, worked + 1e-30), count, key)
