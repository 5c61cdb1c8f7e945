"""OpenAI-ES (Salimans et al., 2017); see cuda/es/step_openes.h."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroevo.algorithms.base import State
from neuroevo.algorithms.es.distribution import MirroredSettings
from neuroevo.algorithms.es.gaussians import Gaussian, Gaussians, OneGaussian, powers
from neuroevo.settings.conditions import below_one
from neuroevo.settings.fields import option
from neuroevo.system.lazy import torch


@dataclass(frozen=True)
class OpenESSettings(MirroredSettings):
    learning_rate: float = option(0.05, "step size", above=0)
    weight_decay: float = option(
        0.005, "each step shrinks the parameters by the learning rate times this", low=0
    )
    sigma_decay: float = option(1.0, "factor on sigma per generation", above=0, high=1)
    min_sigma: float = option(
        0.01,
        "smallest deviation that the search shrinks to",
        low=0,
        when=[below_one("sigma_decay")],
    )


class OpenESSearches(Gaussians[OpenESSettings]):
    STEP = "es/step_openes.h"
    MEMORY_VECTORS = 2  # Adam's moments
    MIRRORED = True
    ADAPTS_DEVIATION = False

    def sigmas(self, generations: np.ndarray) -> np.ndarray:
        first = self.setting_values("sigma")
        decayed = first * powers(self.setting_values("sigma_decay"), generations)
        return np.maximum(decayed, np.minimum(self.setting_values("min_sigma"), first))

    def _step_settings(self) -> dict[str, Any]:
        return {
            **{
                name: self.setting_values(name)
                for name in ("population", "learning_rate", "weight_decay")
            },
            **self._adam_weights(np.full(len(self.keys), 0.9)),
            "next_sigma": self.sigmas(self.generations + 1),
        }

    def _state(self, slot: int) -> State:
        center, _, memory = self.gaussian(slot)
        steps = torch.tensor(int(self.steps[slot]))
        return {"center": center, "moments": memory.float(), "steps": steps}

    def _restored(self, state: State, fresh: Gaussian) -> Gaussian:
        return fresh._replace(memory=state["moments"].double())


class OpenES(OneGaussian[OpenESSettings]):
    """Mirrored sampling, centered ranks, Adam and weight decay.

    Settings: population, sigma, learning_rate, weight_decay, sigma_decay, min_sigma.
    """

    Settings = OpenESSettings
    Batched = OpenESSearches
