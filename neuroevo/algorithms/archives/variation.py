"""Makes children of an archive's entries, for all islands at once."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.archives.settings import ArchiveSettings
from neuroevo.algorithms.base import Problem
from neuroevo.algorithms.genetic.gp import first_forest, for_problem, variation_of
from neuroevo.algorithms.searches import Parts, joined
from neuroevo.controllers.groups import Grouping
from neuroevo.kernels.random import Key
from neuroevo.kernels.transfer import upload
from neuroevo.trees.breeding import Breeding

SIGMA_RANGE = 30.0  # each child mutates by a deviation from sigma / this up to sigma


class Variation(Protocol):
    def first(self, key: Key) -> Parts:
        """Returns the children of the first generation, which have no parents."""

    def children(self, parents: Parts, key: Key, random: np.random.Generator) -> Parts:
        """Takes a parent for each child, and then a mate for each."""


class LineVariation:
    """Iso+LineDD (Vassiliades and Mouret, 2018): noise, and a random step along the parents' line.

    Each child has its own size of noise, so that some explore while others refine.
    """

    def __init__(
        self, problem: Problem, settings: Sequence[ArchiveSettings], grouping: Grouping
    ) -> None:
        self.problem = problem
        self.sigmas = np.repeat([each.sigma for each in settings], grouping.sizes)
        self.line_sigmas = np.repeat([each.line_sigma for each in settings], grouping.sizes)

    def _column(self, values: np.ndarray, key: Key) -> Tensor:
        return upload(values.astype(np.float32)[:, None], key.device)

    def first(self, key: Key) -> Parts:
        """The first child is the starting policy itself."""
        center = self.problem.first_genome(key)
        noise = (key / "first").normal(len(self.sigmas), len(center))
        sigmas = self.sigmas * (np.arange(len(self.sigmas)) > 0)
        return (center + noise * self._column(sigmas, key),)

    def children(self, parents: Parts, key: Key, random: np.random.Generator) -> Parts:
        count = len(self.sigmas)
        first, second = parents[0][:count], parents[0][count:]
        sigmas = self.sigmas * np.exp(-math.log(SIGMA_RANGE) * random.random(count))
        steps = self.line_sigmas * random.standard_normal(count)
        children = key.normal(*first.shape).mul_(self._column(sigmas, key))
        return (children.add_(first.lerp_(second, self._column(steps, key))),)


class TreeVariation:
    """The crossover and the mutations of genetic programming."""

    def __init__(
        self, problem: Problem, settings: Sequence[ArchiveSettings], grouping: Grouping
    ) -> None:
        self.problem = problem
        self.grouping = grouping
        names, self.settings = for_problem(problem, settings)
        self.variations = [variation_of(names, each, grouping.device) for each in self.settings]
        self.breeding = Breeding(self.variations, grouping.firsts)
        self.crossover_rates = np.repeat([each.crossover_rate for each in settings], grouping.sizes)

    def first(self, key: Key) -> Parts:
        controller = self.problem.controller
        start = self.problem.first_genome(key)
        islands = zip(self.settings, self.variations, self.grouping.sizes, strict=True)
        forests = [
            first_forest(
                size,
                controller.outputs + controller.memory,
                controller.memory,
                [start] if start else [],
                settings,
                variation,
                key / island,
            )
            for island, (settings, variation, size) in enumerate(islands)
        ]
        return joined([forest.arrays for forest in forests])

    def children(self, parents: Parts, key: Key, random: np.random.Generator) -> Parts:
        own = np.arange(self.grouping.total)
        mates = np.where(random.random(len(own)) < self.crossover_rates, own + len(own), -1)
        no_elites = torch.zeros(len(own), dtype=torch.float64, device=key.device)
        parentage = (upload(own, key.device), upload(mates, key.device), no_elites)
        keys = upload(random.integers(2**63, size=len(self.settings)), key.device)
        return tuple(self.breeding.children(parents, parentage, keys, self.grouping.groups))
