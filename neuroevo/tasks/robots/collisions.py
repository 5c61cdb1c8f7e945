"""What in a robot's model collides with the floor, and copies in which less collides."""

import copy

import mujoco
import numpy as np

from neuroevo.errors import UserError


def floor_of(model: mujoco.MjModel) -> int:
    """Returns the index of the first plane among the geoms."""
    planes = np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)
    if not len(planes):
        raise UserError("the task has replaced its model with one that has no floor; add a plane")
    return int(planes[0])


def collides_with_floor(model: mujoco.MjModel) -> np.ndarray:
    """Returns a mask of the geoms whose contype and conaffinity let them collide with the floor."""
    floor = floor_of(model)
    one_way = model.geom_contype & model.geom_conaffinity[floor]
    other_way = model.geom_conaffinity & model.geom_contype[floor]
    return (one_way | other_way) > 0


def with_collisions_of(model: mujoco.MjModel, geoms: list[int], mutual: bool) -> mujoco.MjModel:
    """Returns a copy in which only these geoms hit the floor, and if `mutual` each other.

    The pairs that the model lists by name stay too.
    """
    result = copy.copy(model)
    floor = floor_of(model)
    dropped = np.ones(model.ngeom, bool)
    dropped[[floor, *geoms]] = False
    result.geom_contype[dropped] = 0
    result.geom_conaffinity[dropped] = 0
    if not mutual:
        result.geom_contype[geoms] = 0
        result.geom_conaffinity[geoms] = collides_with_floor(model)[geoms]
        result.geom_contype[floor] = 1
        result.geom_conaffinity[floor] = 0
    for name in ("contype", "conaffinity"):  # a body's bits are those of all its geoms
        bodies = getattr(result, f"body_{name}")
        bodies[:] = 0
        np.bitwise_or.at(bodies, model.geom_bodyid, getattr(result, f"geom_{name}"))
    return result
