"""Augmented Random Search (Mania, Guy and Recht, 2018); see ars_weights.cu and step_ars.h."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroevo.algorithms.base import State
from neuroevo.algorithms.es.distribution import MirroredSettings
from neuroevo.algorithms.es.gaussians import Gaussian, Gaussians, OneGaussian, powers
from neuroevo.algorithms.ranking import rank
from neuroevo.controllers.groups import padded_rows
from neuroevo.kernels.lazy import ops
from neuroevo.kernels.source import island_table
from neuroevo.kernels.transfer import upload
from neuroevo.settings.conditions import below_one
from neuroevo.settings.fields import option
from neuroevo.system.lazy import Tensor


@dataclass(frozen=True)
class ARSSettings(MirroredSettings):
    sigma: float = option(
        0.05, "size of the noise that makes members differ, at the start", above=0
    )
    learning_rate: float = option(0.03, "step size", above=0)
    top_share: float = option(
        0.5, "share of the directions, taken from the best, that make the step", above=0, high=1
    )
    anneal: float = option(1.0, "factor on sigma and the step size per generation", above=0, high=1)
    anneal_floor: float = option(
        0.2,
        "share of the first sigma and step size at which annealing stops",
        low=0,
        high=1,
        when=[below_one("anneal")],
    )


class ARSSearches(Gaussians[ARSSettings]):
    STEP = "es/step_ars.h"
    MIRRORED = True
    ADAPTS_DEVIATION = False

    def _annealed(self, generations: np.ndarray) -> np.ndarray:
        return np.maximum(
            powers(self.setting_values("anneal"), generations), self.setting_values("anneal_floor")
        )

    def sigmas(self, generations: np.ndarray) -> np.ndarray:
        return self.setting_values("sigma") * self._annealed(generations)

    @functools.cached_property
    def _pairs(self) -> tuple[Tensor, Tensor, Tensor]:
        """The islands of ars_weights.cu, then each pair's two members as [islands, most pairs]."""
        pairs = self.setting_values("population") // 2
        top = np.maximum(1, (self.setting_values("top_share") * pairs).round())
        table = island_table("es/ars_weights.cu", first=self.grouping.firsts, pairs=pairs, top=top)
        halves = [np.split(self.grouping.members(slot), 2) for slot in range(len(self.keys))]
        firsts, mirrors = (padded_rows(half, self.device) for half in zip(*halves, strict=True))
        return upload(table, self.device), firsts, mirrors

    def _weights(self, fitness: Tensor) -> Tensor:
        """Weighs the noise by returns, and not by ranks."""
        table, firsts, mirrors = self._pairs
        best_first = rank(fitness, firsts, partners=mirrors)  # Algorithm 2, line 6
        return ops.ars_weights(table, fitness, best_first.rows)

    def _step_settings(self) -> dict[str, Any]:
        return {
            "learning_rate": self.setting_values("learning_rate")
            * self._annealed(self.generations),
            "next_sigma": self.sigmas(self.generations + 1),
        }

    def _state(self, slot: int) -> State:
        return {"center": self.gaussians.center[slot]}

    def _restored(self, state: State, fresh: Gaussian) -> Gaussian:
        return fresh


class ARS(OneGaussian[ARSSettings]):
    """The paper's V2-t. It is the trainer's normalizer that makes it V2.

    Settings: population, sigma, learning_rate, top_share, anneal, anneal_floor.
    """

    Settings = ARSSettings
    Batched = ARSSearches
