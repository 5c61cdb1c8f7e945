"""Policy gradients with parameter-based exploration (Sehnke et al., 2010); see step_pgpe.h."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from neuroevo.algorithms.base import State
from neuroevo.algorithms.es.distribution import MirroredSettings
from neuroevo.algorithms.es.gaussians import Gaussian, Gaussians, OneGaussian
from neuroevo.settings.conditions import above_zero, chosen
from neuroevo.settings.fields import option
from neuroevo.system.lazy import torch


@dataclass(frozen=True)
class PGPESettings(MirroredSettings):
    optimizer: str = option(
        "clipup",
        "rule by which the search's center follows the gradient",
        choices=("clipup", "adam"),
    )
    learning_rate: float | None = option(
        None,
        "step size of the search's center; for ClipUp, by default half of --max-speed",
        above=0,
    )
    max_speed: float | None = option(
        None,
        "ClipUp's longest step; by default sigma x sqrt(parameters) / 15",
        above=0,
        when=[chosen("optimizer", "clipup")],
    )
    momentum: float = option(0.9, "share of the last step that is kept", low=0, high=0.999)
    sigma_learning_rate: float = option(0.1, "step size of sigma", low=0)
    max_sigma_change: float = option(
        0.2,
        "largest relative change of sigma per generation",
        above=0,
        high=0.9,
        when=[above_zero("sigma_learning_rate")],
    )
    weight_decay: float = option(
        0.0, "each step shrinks the parameters by the learning rate times this", low=0
    )

    def resolved(self, parameters: int) -> Self:
        if self.max_speed:
            speed = self.max_speed
        elif self.learning_rate:
            speed = 2 * self.learning_rate
        else:  # ClipUp's rule of thumb: the search starts 15 of its longest steps wide
            speed = self.sigma * math.sqrt(parameters) / 15
        usual_rate = speed / 2 if self.optimizer == "clipup" else 0.03
        return replace(self, max_speed=speed, learning_rate=self.learning_rate or usual_rate)


class PGPESearches(Gaussians[PGPESettings]):
    STEP = "es/step_pgpe.h"
    MEMORY_VECTORS = 2  # Adam's moments, or ClipUp's velocity and zeros
    MIRRORED = True

    def _step_settings(self) -> dict[str, Any]:
        names = (
            "population",
            "learning_rate",
            "max_speed",
            "momentum",
            "sigma_learning_rate",
            "max_sigma_change",
            "weight_decay",
        )
        return {
            **{name: self.setting_values(name) for name in names},
            **self._adam_weights(self.setting_values("momentum")),
            "uses_adam": self.setting_values("optimizer") == "adam",
        }

    def _state(self, slot: int) -> State:
        center, sigma, memory = self.gaussian(slot)
        moments = 2 if self.settings[slot].optimizer == "adam" else 1
        return {
            "center": center,
            "sigma": sigma,
            "moments": memory[:moments].float(),
            "steps": torch.tensor(int(self.steps[slot])),
        }

    def _restored(self, state: State, fresh: Gaussian) -> Gaussian:
        moments = state["moments"].double()
        memory = torch.cat([moments, fresh.memory[len(moments) :]])
        return Gaussian(fresh.center, state["sigma"], memory)


class PGPE(OneGaussian[PGPESettings]):
    """Symmetric sampling, one sigma per parameter, and ClipUp or Adam.

    Settings: population, sigma, optimizer, learning_rate, max_speed, momentum,
    sigma_learning_rate, max_sigma_change, weight_decay.
    """

    Settings = PGPESettings
    Batched = PGPESearches
