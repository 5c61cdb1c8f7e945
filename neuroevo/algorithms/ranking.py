"""Ranks, so that algorithms do not depend on the scale of fitness."""

import math

from neuroevo.system.lazy import Tensor, torch


def ranks(fitness: Tensor) -> Tensor:
    """From 0 for the worst to n - 1 for the best. Ties share their mean rank."""
    ordered = fitness.sort().values
    first = torch.searchsorted(ordered, fitness)
    end = torch.searchsorted(ordered, fitness, right=True)
    return (first + end - 1) / 2


def centered_ranks(fitness: Tensor) -> Tensor:
    """From -0.5 to 0.5; all zero if all tie."""
    return ranks(fitness) / (len(fitness) - 1) - 0.5


def best_first(fitness: Tensor) -> Tensor:
    """Member indices; ties keep their order."""
    return fitness.argsort(descending=True, stable=True)


def with_failures_last(fitness: Tensor) -> Tensor:
    """With a number a little below the worst in place of each failed member's -inf."""
    worked = fitness.isfinite()
    worst = fitness.where(worked, torch.inf).min()
    below_worst = worst - (fitness.max() - worst + 1) / len(fitness)
    return fitness.where(worked, below_worst).nan_to_num(0, 0, 0)


def weights_by_rank(fitness: Tensor, weights: Tensor) -> Tensor:
    """Each member's weight, given those from the best rank to the worst. Ties share their mean."""
    cost = -fitness
    ordered = cost.sort().values
    first = torch.searchsorted(ordered, cost)
    end = torch.searchsorted(ordered, cost, right=True)
    totals = torch.nn.functional.pad(weights.cumsum(0), (1, 0))
    return (totals[end] - totals[first]) / (end - first)


def nes_utilities(fitness: Tensor) -> Tensor:
    """Wierstra et al. (2014), section 3.1. They sum to zero, and are all zero if all tie."""
    places = torch.arange(1, len(fitness) + 1, dtype=torch.float64, device=fitness.device)
    weights = (math.log(len(fitness) / 2 + 1) - places.log()).clamp(min=0)
    utilities = weights_by_rank(fitness, weights / weights.sum()) - 1 / len(fitness)
    return (utilities * (fitness.min() < fitness.max())).float()
