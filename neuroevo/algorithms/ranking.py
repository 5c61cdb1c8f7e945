"""Ranks, so that algorithms do not depend on the scale of fitness."""

import torch
from torch import Tensor


def ranks(fitness: Tensor) -> Tensor:
    """From 0 for the worst to n - 1 for the best. Ties share their mean rank."""
    ordered = fitness.sort().values
    return (torch.searchsorted(ordered, fitness) + torch.searchsorted(ordered, fitness, right=True) - 1) / 2


def centered_ranks(fitness: Tensor) -> Tensor:
    """From -0.5 to 0.5; all zero if all tie."""
    return ranks(fitness) / (len(fitness) - 1) - 0.5


def best_first(fitness: Tensor) -> Tensor:
    """Member indices; ties keep their order."""
    return fitness.argsort(descending=True, stable=True)
