"""Finds a robot's feet and legs."""

from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from neuroevo.errors import UserError, unknown
from neuroevo.tasks.robots.base import Base, posed
from neuroevo.tasks.robots.collisions import collides_with, fixed_geoms

# Shares of the base's height over the robot's lowest point.
FOOT_LEVEL = 0.2  # a limb that reaches this low is a leg
SOLE_LEVEL = 0.02  # the geoms that reach this near to a foot's lowest point are its sole


@dataclass(frozen=True)
class Foot:
    name: str
    body: int
    geoms: list[int]
    actuators: list[int]  # of its leg: those that move this foot and no other


def lineage(model: mujoco.MjModel, body: int) -> list[int]:
    """Lists the body and its ancestors."""
    return [body, *lineage(model, int(model.body_parentid[body]))] if body else []


def heights(base: Base, qpos: np.ndarray, geoms: Sequence[int]) -> np.ndarray:
    """Returns the height of each geom's lowest point over the floor, as if that were level."""
    model = base.model
    data = posed(model, qpos)
    data.geom_xmat[base.floor] = np.eye(3).ravel()
    far = 1e3 * model.stat.extent
    return np.array([mujoco.mj_geomDistance(model, data, base.floor, g, far, None) for g in geoms])


def far_end(model: mujoco.MjModel, data: mujoco.MjData, geom: int, joint: np.ndarray) -> np.ndarray:
    """Returns the center of a long geom's end that is away from a joint, in the geom's frame."""
    center, halves = model.geom_aabb[geom].reshape(2, 3)
    axis = halves.argmax()
    outward = (data.geom_xpos[geom] - joint) @ data.geom_xmat[geom].reshape(3, 3)
    if abs(outward[axis]) < 0.5 * np.linalg.norm(
        outward
    ):  # it lies across the limb, as a sole does
        return np.zeros(3)
    return center + np.eye(3)[axis] * np.sign(outward[axis]) * (halves[axis] - halves.min())


def touching_geoms(base: Base) -> list[int]:
    """Lists the robot's geoms that can touch the ground."""
    model = base.model
    ground = fixed_geoms(model)
    can_touch = collides_with(model, base.floor)
    can_touch[model.pair_geom1[np.isin(model.pair_geom2, ground)]] = True
    can_touch[model.pair_geom2[np.isin(model.pair_geom1, ground)]] = True
    return np.flatnonzero(can_touch & np.isin(model.geom_bodyid, base.bodies)).tolist()


def _named_groups(base: Base, names: Sequence[str]) -> list[list[int]]:
    model = base.model
    touching = touching_geoms(base)
    known: dict[str, list[int]] = {}
    for geom in touching:
        known.setdefault(model.body(model.geom_bodyid[geom]).name, []).append(geom)
    known |= {model.geom(geom).name: [geom] for geom in touching}
    known.pop("", None)
    for name in names:
        if name not in known:
            raise unknown("foot (a body or geom that collides with the floor)", name, known)
    return [known[name] for name in names]


def _lowest_groups(base: Base, qpos: np.ndarray) -> list[list[int]]:
    """Lists the geoms near the ground, by limb."""
    model = base.model
    geoms = touching_geoms(base)
    if not geoms:
        return []
    levels = heights(base, qpos, geoms)
    span = qpos[base.position_in_qpos][2] - base.floor_height - levels.min()
    groups: dict[int, list[int]] = {}  # by the limb's first low body; MuJoCo puts parents first
    for geom in np.array(geoms)[levels <= levels.min() + FOOT_LEVEL * max(span, 0)].tolist():
        line = lineage(model, int(model.geom_bodyid[geom]))
        limb = next((body for body in line if body in groups), line[0])
        groups.setdefault(limb, []).append(geom)
    return list(groups.values())


def find_feet(base: Base, joints: np.ndarray, qpos: np.ndarray, names: Sequence[str]) -> list[Foot]:
    """Finds the feet that `names` lists, or else the lowest limbs in this pose, if any.

    `joints` has the joint that each actuator drives.
    """
    model = base.model
    groups = _named_groups(base, names) if names else _lowest_groups(base, qpos)
    soles = []
    for geoms in groups:
        levels = heights(base, qpos, geoms)
        span = abs(qpos[base.position_in_qpos][2] - base.floor_height - levels.min())
        order = np.argsort(levels, kind="stable")
        soles.append([geoms[i] for i in order if levels[i] <= levels.min() + SOLE_LEVEL * span])

    bodies = [int(model.geom_bodyid[sole[0]]) for sole in soles]
    moves = np.array([np.isin(model.jnt_bodyid[joints], lineage(model, b)) for b in bodies])
    feet = []
    for body, sole, moved_by in zip(bodies, soles, moves, strict=True):
        actuators = np.flatnonzero(moved_by & (moves.sum(0) == 1)).tolist()
        geom_name = model.geom(sole[0]).name if len(sole) == 1 else ""
        name = geom_name or model.body(body).name or f"body {body}"
        if actuators:
            feet.append(Foot(name, body, sole, actuators))
        elif names:
            raise UserError(f"the foot {name} has no actuator of its own; name one foot per leg")
    return feet
