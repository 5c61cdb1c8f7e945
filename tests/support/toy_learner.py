"""A learner with no ask and tell, written as a new file of the package would be."""

from dataclasses import dataclass

import numpy as np
import torch

from neuroevo.controllers.groups import Groups
from neuroevo.controllers.population import DensePopulation
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.settings.fields import option
from neuroevo.training.learner import Learner


@dataclass(frozen=True)
class AscentSettings(AlgorithmSettings):
    stride: float = option(0.1, "length of each step", above=0)


class Ascent(Learner):
    """Follows the return's finite differences, with a momentum that it updates in place."""

    Settings = AscentSettings

    def start(self, islands):
        super().start(islands)
        first = self.context.problem.first_genome
        self.weights = [first(island.learner_key) for island in islands]
        self.momenta = [torch.zeros_like(weights) for weights in self.weights]

    def step(self, generation):
        return [self._step_island(slot, generation) for slot in range(len(self.islands))]

    def _step_island(self, slot, generation):
        weights = self.weights[slot]
        stride = self.islands[slot].settings.algorithm.stride
        nudges = stride * torch.eye(len(weights))
        probes = Groups.of([DensePopulation(torch.cat([weights + nudges, weights - nudges]))])
        seeds = 1000 * (self.islands[slot].index + 1) * generation + np.arange(8)[None]
        evaluation = self.context.simulator.evaluate(probes, self.normalizers.scaling[:1], seeds)
        returns = evaluation.returns.mean(1)
        above, below = returns.float().chunk(2)
        self.momenta[slot].mul_(0.5).add_(above - below)
        weights.add_(stride * self.momenta[slot] / self.momenta[slot].norm())
        return {
            "island": self.islands[slot].index,
            "env_steps": int(evaluation.lengths.sum()),
            "failed": 0,
            "return_mean": float(returns.mean()),
            "return_max": float(returns.max()),
            "return_min": float(returns.min()),
            "diagnostics": {"momentum": float(self.momenta[slot].norm())},
        }

    def candidates(self):
        return Groups.singles(DensePopulation(torch.stack(self.weights)))

    def snapshot(self):
        states = [
            {"weights": weights.clone(), "momentum": momentum.clone()}
            for weights, momentum in zip(self.weights, self.momenta, strict=True)
        ]
        return lambda: states

    def load(self, states):
        self.weights = [state["weights"].clone() for state in states]
        self.momenta = [state["momentum"].clone() for state in states]
