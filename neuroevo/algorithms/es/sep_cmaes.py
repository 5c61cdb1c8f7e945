"""CMA-ES with a diagonal covariance (Ros and Hansen, 2008). step_sep_cmaes.h has its step."""

import functools
from typing import Any

import numpy as np

from neuroevo.algorithms.base import State
from neuroevo.algorithms.es.cmaes import CMARates, cma_weights
from neuroevo.algorithms.es.distribution import DistributionSettings
from neuroevo.algorithms.es.gaussians import Gaussian, Gaussians, OneGaussian, powers
from neuroevo.kernels.transfer import download, upload
from neuroevo.system.lazy import Tensor, torch


class SepCMASearches(Gaussians[DistributionSettings]):
    STEP = "es/step_sep_cmaes.h"
    MEMORY_VECTORS = 4  # sigma, its path, the covariance's path, and the covariance

    def _rank_weights(self, members: int) -> np.ndarray:
        return cma_weights(members)

    def _first_memories(self) -> np.ndarray:
        return np.array([[sigma, 0.0, 0.0, 1.0] for sigma in self.setting_values("sigma")])

    @functools.cached_property
    def _rates(self) -> dict[str, np.ndarray]:
        rates = [CMARates.of(self.genes, size, separable=True) for size in self.grouping.sizes]
        return dict(zip(CMARates._fields, np.array(rates).T, strict=True))

    def _step_settings(self) -> dict[str, Any]:
        warmed_up = np.sqrt(1 - powers(1 - self._rates["c_sigma"], 2 * self.generations + 2))
        return self._rates | {"steady_length": warmed_up * (1.4 + 2 / (self.genes + 1))}

    def _state(self, slot: int) -> State:
        center, _, (sigmas, sigma_path, path, covariance) = self.gaussian(slot)
        return {
            "center": center,
            "sigma": sigmas[0],
            "sigma_path": sigma_path,
            "path": path,
            "covariance": covariance,
            "root": covariance.sqrt(),
        }

    def _restored(self, state: State, fresh: Gaussian) -> Gaussian:
        covariance = state["covariance"]
        sigmas = state["sigma"].expand_as(covariance)
        # NumPy's root is correctly rounded, as the kernel's is.
        deviation = (download(sigmas) * np.sqrt(download(covariance))).astype(np.float32)
        memory = torch.stack([sigmas, state["sigma_path"], state["path"], covariance])
        return Gaussian(fresh.center, upload(deviation, self.device), memory)


class SepCMAES(OneGaussian[DistributionSettings]):
    """Adapts only the covariance's diagonal, so it suits many parameters.

    Settings: population, sigma.
    """

    Settings = DistributionSettings
    Batched = SepCMASearches

    @property
    def covariance(self) -> Tensor:
        """The covariance's diagonal."""
        return self._state()["covariance"]
