"""Elements of a model's fields that differ from world to world. All others stay constants."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import mujoco
import numpy as np

from neuroevo.physics.collision.pairs import colliding_pairs
from neuroevo.physics.model import Model


def used_inverse_weights(compiled: mujoco.MjModel) -> dict[str, np.ndarray]:
    """Returns masks of the elements of `model.INVERSE_WEIGHTS` that some constraint reads."""
    bodies = np.zeros((compiled.nbody, 2), bool)
    for pair in colliding_pairs(Model(compiled)):
        bodies[compiled.geom_bodyid[list(pair.geoms)], 0] = True
    bodies[compiled.body_weldid == 0] = False
    return {
        "body_invweight0": bodies,
        "dof_invweight0": compiled.jnt_limited[compiled.dof_jntid] + compiled.dof_frictionloss > 0,
        "tendon_invweight0": compiled.tendon_limited + compiled.tendon_frictionloss > 0,
    }


@dataclass(frozen=True)
class VariedFields:
    # By the name of a field that `Model` lets vary: a mask of that field's shape.
    masks: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(int(mask.sum()) for mask in self.masks.values())

    def values_in(self, arrays: Mapping[str, np.ndarray], worlds: int) -> np.ndarray:
        """Picks the [worlds, size] values out of whole fields, each as [worlds, ...]."""
        parts = [arrays[name][:, mask] for name, mask in self.masks.items()]
        return np.hstack([np.empty((worlds, 0)), *parts])

    def model(self, compiled: mujoco.MjModel, values: np.ndarray) -> Model:
        """Returns the model with these [size] values, which may be symbols."""
        arrays = {}
        start = 0
        for name, mask in self.masks.items():
            end = start + mask.sum()
            arrays[name] = getattr(compiled, name).astype(object)
            arrays[name][mask] = values[start:end]
            start = end
        return Model(compiled, arrays)
