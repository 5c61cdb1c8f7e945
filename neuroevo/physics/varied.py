"""Elements of a model's fields that differ from world to world. All others stay constants."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import mujoco
import numpy as np

from neuroevo.physics.collision.pairs import colliding_pairs
from neuroevo.physics.constraints.equalities import (
    JOINT,
    TENDON,
    active_equalities,
    attachments,
    joined_objects,
)
from neuroevo.physics.links import Mechanism
from neuroevo.physics.model import Model


def used_inverse_weights(compiled: mujoco.MjModel) -> dict[str, np.ndarray]:
    """Returns masks of the elements of `model.INVERSE_WEIGHTS` that some constraint reads."""
    model = Model(compiled)
    mechanism = Mechanism(model)
    bodies = np.zeros((model.nbody, 2), bool)
    joints = compiled.jnt_limited > 0
    tendons = compiled.tendon_limited + compiled.tendon_frictionloss > 0
    for pair in colliding_pairs(model):
        bodies[model.geom_bodyid[list(pair.geoms)], 0] = True
    for equality in active_equalities(model):
        bodies[[end.body for end in attachments(mechanism, equality)]] = True
        coupled = {JOINT: joints, TENDON: tendons}.get(model.eq_type[equality])
        if coupled is not None:
            coupled[joined_objects(model, equality)] = True
    bodies[model.body_weldid == 0] = False
    return {
        "body_invweight0": bodies,
        "dof_invweight0": joints[model.dof_jntid] | (compiled.dof_frictionloss > 0),
        "tendon_invweight0": tendons,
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
