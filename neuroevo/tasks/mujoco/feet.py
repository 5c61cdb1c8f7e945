"""Which feet touch the floor, worked out from where they are, so that every engine agrees."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from neuroevo.tasks.mujoco.arrays import Array

_ROUND = (mujoco.mjtGeom.mjGEOM_SPHERE, mujoco.mjtGeom.mjGEOM_CAPSULE)


class Feet:
    """Sphere or capsule geoms over a level plane."""

    fields = ("geom_xpos", "geom_xmat")

    def __init__(self, model: mujoco.MjModel, floor: int, geoms: Sequence[int]) -> None:
        self.model = model
        self.floor = floor
        self.geoms = geoms

    @classmethod
    def find(cls, model: mujoco.MjModel, names: Sequence[str]) -> "Feet | None":
        """Finds the feet, or None if the model lacks them or a level floor, as a user's may."""
        floor, *geoms = (
            mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_GEOM, name) for name in ("floor", *names)
        )
        if not geoms or min(floor, *geoms) < 0:
            return None
        is_plane = model.geom_type[floor] == mujoco.mjtGeom.mjGEOM_PLANE
        is_level = model.geom_bodyid[floor] == 0 and not model.geom_quat[floor, 1:3].any()
        are_round = np.isin(model.geom_type[geoms], [int(kind) for kind in _ROUND]).all()
        return cls(model, floor, geoms) if is_plane and is_level and are_round else None

    def touching(self, xp: Any, data: Any) -> Array:
        """Returns 1 or 0 as [worlds, feet]. As in MuJoCo, contact begins within the margins."""
        model = self.model
        rotations = data.geom_xmat.reshape(len(data.geom_xmat), -1, 9)
        columns = []
        for geom in self.geoms:
            radius, half_length, _ = model.geom_size[geom].tolist()
            if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_SPHERE:
                half_length = 0.0
            margin = model.geom_margin[geom] + model.geom_margin[self.floor]
            lowest_center = data.geom_xpos[:, geom, 2] - half_length * xp.abs(rotations[:, geom, 8])
            reach = float(model.geom_pos[self.floor, 2] + radius + margin)
            columns.append(xp.where(xp.less(lowest_center, reach), 1.0, 0.0))
        return xp.stack(columns, 1)
