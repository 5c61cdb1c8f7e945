"""Augmented Random Search (Mania, Guy and Recht, 2018), V2-t. The trainer's normalizer is what makes it V2."""

import torch
from torch import Tensor

from neuroevo.algorithms.base import Distribution
from neuroevo.algorithms.ranking import best_first
from neuroevo.settings.config import ARSSettings


class ARS(Distribution[ARSSettings]):
    Settings = ARSSettings
    STATE = ("center",)

    def _sample(self) -> Tensor:
        self._noise, population = self._mirrored(self.settings.sigma * self._annealed())
        return population

    def _annealed(self) -> float:
        return max(self.settings.anneal**self.generation, self.settings.anneal_floor)

    def _update(self, population: Tensor, fitness: Tensor) -> None:
        # ARS uses returns and not ranks, so a failed member needs a number: a little below the worst.
        worked = fitness.isfinite()
        worst = fitness.where(worked, torch.inf).min()
        pairs = (
            fitness.where(worked, worst - (fitness.max() - worst + 1) / len(fitness))
            .nan_to_num(0, 0, 0)
            .view(2, -1)
        )
        top = best_first(pairs.amax(0))[
            : max(1, round(self.settings.top_share * pairs.shape[1]))
        ]  # Algorithm 2, line 6
        plus, minus = pairs[:, top]
        weights = (plus - minus) / (
            len(top) * pairs[:, top].std(correction=0).clamp(min=1e-30)
        )  # line 7
        self.center = self.center + self.settings.learning_rate * self._annealed() * (
            weights.float() @ self._noise[top]
        )
