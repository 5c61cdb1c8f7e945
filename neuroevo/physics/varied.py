"""Elements of a model's fields that differ from world to world. All others stay constants."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import mujoco
import numpy as np

from neuroevo.physics.model import Model


@dataclass(frozen=True)
class VariedFields:
    # By the name of one of `model.VARIABLE_FIELDS`: a mask of that field's shape.
    masks: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(int(mask.sum()) for mask in self.masks.values())

    def values_in(self, compiled: mujoco.MjModel) -> np.ndarray:
        """One world's [size] values, from a model that has them."""
        parts = [getattr(compiled, name)[mask] for name, mask in self.masks.items()]
        return np.concatenate([np.empty(0), *parts])

    def model(self, compiled: mujoco.MjModel, values: np.ndarray) -> Model:
        """The model with these [size] values, which may be symbols."""
        arrays = {}
        start = 0
        for name, mask in self.masks.items():
            end = start + mask.sum()
            arrays[name] = getattr(compiled, name).astype(object)
            arrays[name][mask] = values[start:end]
            start = end
        return Model(compiled, arrays)
