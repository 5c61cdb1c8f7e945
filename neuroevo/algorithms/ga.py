"""A real-valued genetic algorithm: elites, selection, uniform crossover and Gaussian mutation."""

from typing import Any

import torch
from torch import Tensor

from neuroevo.algorithms.base import as_center
from neuroevo.algorithms.population import Arrays, PopulationAlgorithm
from neuroevo.kernels.random import Key
from neuroevo.settings.config import GASettings


class GeneticAlgorithm(PopulationAlgorithm[Tensor, GASettings]):
    """The first population is `center` itself, and others around it."""

    Settings = GASettings
    PARTS = ("members",)

    def __init__(self, center: Tensor, *, seed: int | Key = 0, **settings: Any) -> None:
        center = as_center(center)
        super().__init__(seed, center.device, settings)
        others = center + self.settings.sigma * self.key("first").normal(
            self.settings.population - 1, len(center)
        )
        self._populate((torch.cat([center[None], others]),))

    def genomes(self, arrays: Arrays) -> Tensor:
        return arrays[0]

    def _breed(self, pool: Arrays, parents: Tensor, mates: Tensor, crossed: Tensor) -> Arrays:
        (members,), settings = pool, self.settings
        shape = len(parents), members.shape[1]
        children = torch.where(
            crossed[:, None] & (self.key("genes").uniform(*shape) < 0.5),
            members[mates],
            members[parents],
        )
        # Each child has its own step size, so that some explore while others refine.
        sigma = settings.sigma * settings.sigma_range ** -self.key("scale").uniform(len(parents), 1)
        mutated = self.key("mutated").uniform(*shape) < settings.mutation_rate
        return (children + mutated * sigma * self.key("noise").normal(*shape),)
