"""What collides in a robot's model, and copies in which less does."""

import copy
import itertools
from collections.abc import Callable

import mujoco
import numpy as np

from neuroevo.errors import UserError

_BITS = 31  # of contype and conaffinity


def fixed_geoms(model: mujoco.MjModel) -> np.ndarray:
    """Lists the geoms that cannot move and may collide."""
    can_collide = (model.geom_contype | model.geom_conaffinity) > 0
    can_collide[[*model.pair_geom1, *model.pair_geom2]] = True
    return np.flatnonzero(can_collide & (model.body_treeid[model.geom_bodyid] < 0))


def floor_of(model: mujoco.MjModel) -> int:
    """Returns the plane that faces up most, of those that collide if any does."""
    planes = np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)
    if not len(planes):
        raise UserError("the task has replaced its model with one that has no floor; add a plane")
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    collides = np.isin(planes, fixed_geoms(model))
    return int(planes[(data.geom_xmat[planes, 8] + 2 * collides).argmax()])


def collides_with(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Returns a mask of the geoms whose contype and conaffinity let them collide with this one."""
    one_way = model.geom_contype & model.geom_conaffinity[geom]
    other_way = model.geom_conaffinity & model.geom_contype[geom]
    return (one_way | other_way) > 0


def with_fewer_collisions(
    model: mujoco.MjModel, roles: np.ndarray, may_collide: Callable[[str, str], bool]
) -> mujoco.MjModel:
    """Returns a copy in which two geoms collide only if they did, and if their roles allow it.

    `may_collide` is asked in both orders. The pairs that the model lists by name stay too.
    """
    result = copy.copy(model)
    kinds = list(zip(roles, model.geom_contype, model.geom_conaffinity, strict=True))
    examples = {kind: geom for geom, kind in enumerate(kinds) if any(kind[1:])}
    if len(examples) > _BITS:
        return result
    bits = {kind: 1 << index for index, kind in enumerate(examples)}
    affinities = dict.fromkeys(examples, 0)
    for one, other in itertools.product(examples, repeat=2):
        if may_collide(one[0], other[0]) and collides_with(model, examples[one])[examples[other]]:
            affinities[one] |= bits[other]
    wanted = np.bitwise_or.reduce([0, *affinities.values()])
    result.geom_contype[:] = [bits.get(kind, 0) & wanted for kind in kinds]
    result.geom_conaffinity[:] = [affinities.get(kind, 0) for kind in kinds]
    for name in ("contype", "conaffinity"):  # a body's bits are those of all its geoms
        bodies = getattr(result, f"body_{name}")
        bodies[:] = 0
        np.bitwise_or.at(bodies, model.geom_bodyid, getattr(result, f"geom_{name}"))
    return result


def without_collisions(model: mujoco.MjModel) -> mujoco.MjModel:
    return with_fewer_collisions(model, np.full(model.ngeom, ""), lambda *roles: False)
