"""Separable NES (Wierstra et al., 2014, Algorithm 6); see cuda/es/step_snes.h."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from neuroevo.algorithms.base import State
from neuroevo.algorithms.es.distribution import DistributionSettings
from neuroevo.algorithms.es.gaussians import Gaussian, Gaussians, OneGaussian
from neuroevo.algorithms.ranking import nes_utilities
from neuroevo.settings.fields import option


@dataclass(frozen=True)
class SNESSettings(DistributionSettings):
    learning_rate: float = option(1.0, "step size", above=0)
    sigma_learning_rate: float | None = option(
        None, "step size of sigma; by default the paper's", low=0
    )

    def _usual_rate(self, parameters: int) -> float:
        return (3 + math.log(parameters)) / (5 * math.sqrt(parameters))

    def resolved(self, parameters: int) -> Self:
        if self.sigma_learning_rate is not None:
            return self
        return replace(self, sigma_learning_rate=self._usual_rate(parameters))


class SNESSearches(Gaussians[SNESSettings]):
    STEP = "es/step_snes.h"

    def _rank_weights(self, members: int) -> np.ndarray:
        return nes_utilities(members)

    def _step_settings(self) -> dict[str, Any]:
        return {
            name: self.setting_values(name) for name in ("learning_rate", "sigma_learning_rate")
        }

    def _state(self, slot: int) -> State:
        center, sigma, _ = self.gaussian(slot)
        return {"center": center, "sigma": sigma}

    def _restored(self, state: State, fresh: Gaussian) -> Gaussian:
        return fresh._replace(deviation=state["sigma"])


class SNES(OneGaussian[SNESSettings]):
    """Follows the natural gradient, with one sigma per parameter.

    Settings: population, sigma, learning_rate, sigma_learning_rate.
    """

    Settings = SNESSettings
    Batched = SNESSearches
