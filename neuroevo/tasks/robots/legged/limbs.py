"""Finds a robot's limbs in its kinematic tree, and which of them are legs, in whatever pose."""

from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.tasks.robots.base import Base, posed
from neuroevo.tasks.robots.feet import Foot, far_end, heights, lineage, touching_geoms

ALIKE = 0.2  # share of their length by which two legs may differ, in that or in their hips' height


@dataclass(frozen=True)
class Limb:
    """A chain of two joints or more, as it is in the model's rest pose."""

    tip: Foot
    hip: np.ndarray
    place: np.ndarray  # of its tip
    length: float

    def is_like(self, other: "Limb") -> bool:
        differences = (self.length - other.length, self.hip[2] - other.hip[2])
        has_same_joints = len(self.tip.actuators) == len(other.tip.actuators)
        return has_same_joints and max(map(abs, differences)) < ALIKE * self.length


def find_limbs(base: Base, joints: np.ndarray) -> list[Limb]:
    """Lists the limbs that can touch the ground. `joints` has the joint of each actuator."""
    model = base.model
    data = posed(model, model.qpos0)
    driven = model.jnt_bodyid[joints]
    lines = {body: lineage(model, body) for body in driven.tolist()}
    ends = [body for body in sorted(lines) if not any(body in line[1:] for line in lines.values())]
    moves = np.array([np.isin(driven, lines[end]) for end in ends])
    limbs = []
    for end, moved_by in zip(ends, moves, strict=True):
        actuators = sorted(np.flatnonzero(moved_by & (moves.sum(0) == 1)), key=joints.__getitem__)
        geoms = [g for g in touching_geoms(base) if end in lineage(model, model.geom_bodyid[g])]
        if len(actuators) < 2 or not geoms:
            continue
        anchors = data.xanchor[joints[actuators]]
        tip = max(geoms, key=lambda geom: np.linalg.norm(data.geom_xpos[geom] - anchors[-1]))
        offset = data.geom_xmat[tip].reshape(3, 3) @ far_end(model, data, tip, anchors[-1])
        place = data.geom_xpos[tip] + offset
        links = np.diff([*anchors, place], axis=0)
        foot = Foot("", int(model.geom_bodyid[tip]), [tip], list(map(int, actuators)))
        limbs.append(Limb(foot, anchors[0], place, float(np.linalg.norm(links, axis=1).sum())))
    return limbs


def carries(limb: Limb, feet: Sequence[Foot]) -> bool:
    return any(set(limb.tip.actuators) & set(foot.actuators) for foot in feet)


def legs_among(limbs: Sequence[Limb], feet: Sequence[Foot]) -> list[Limb]:
    """Picks the limbs that carry these feet, and those like them; or else the largest family."""
    standing = [limb for limb in limbs if carries(limb, feet)]
    if standing:
        alike = [limb for limb in limbs if any(map(limb.is_like, standing))]
        has_tail = len(alike) % 2 and not len(standing) % 2
        return standing if has_tail else alike
    families = ([other for other in limbs if other.is_like(limb)] for limb in limbs)
    return max(families, key=lambda family: (len(family), -family[0].hip[2]), default=[])


def refuse_wheels(base: Base, qpos: np.ndarray, feet: Sequence[Foot]) -> None:
    """A wheel is a foot on a level hinge that turns without end, and no higher or lower for it."""
    model = base.model
    data = posed(model, qpos)
    for foot in feet:
        joint = model.dof_jntid[model.body_dofadr[model.body_weldid[foot.body]]]
        joint += model.body_jntnum[model.body_weldid[foot.body]] - 1
        is_endless = not model.jnt_limited[joint] or np.ptp(model.jnt_range[joint]) > 2 * np.pi
        is_hinge = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE
        if not (is_hinge and is_endless and abs(data.xaxis[joint, 2]) < 0.7):
            continue
        step = np.eye(model.nq)[model.jnt_qposadr[joint]]
        levels = [heights(base, qpos + turn * step, foot.geoms).min() for turn in range(6)]
        radius = data.xanchor[joint, 2] - base.floor_height - levels[0]
        if np.ptp(levels) < 0.1 * radius:
            raise UserError(
                f"the joint {model.joint(joint).name or joint} turns a wheel, and robot/walk is "
                "for feet; fix that joint in the model, or write a MujocoTask that drives it"
            )
