"""Puts right the frame of a walker's base, where a CAD model has it aside or on its back."""

import mujoco
import numpy as np

from neuroevo.system.console import say
from neuroevo.tasks.robots.base import Base, posed
from neuroevo.tasks.robots.legged.limbs import Limb, find_limbs
from neuroevo.tasks.robots.servos import driven_joints

ASIDE = 0.3  # share of the robot's size, beyond which an origin is not in its trunk
HANGING = 0.5  # share of their length that legs reach one way, if that is to count as down


def _center_origin(spec: mujoco.MjSpec, body: mujoco.MjsBody, base: Base) -> None:
    """Moves the origin to the middle of the trunk's joints, as if from a link `base_footprint`."""
    model = base.model
    data = posed(model, model.qpos0)
    carriers = model.body_weldid[model.body_parentid[model.jnt_bodyid]]
    anchors = data.xanchor[carriers == base.body]
    if not len(anchors):
        return
    middle = anchors.mean(0)
    size = np.linalg.norm(data.geom_xpos[np.isin(model.geom_bodyid, base.bodies)] - middle, axis=1)
    in_world = middle - data.xpos[base.body]
    if np.linalg.norm(in_world) <= ASIDE * size.max(initial=0):
        return
    offset = in_world @ data.xmat[base.body].reshape(3, 3)
    parts = [*body.geoms, *body.sites, *body.bodies, *body.cameras, *body.lights, *body.frames]
    frame = body.add_frame(pos=-offset)
    for part in parts:
        if part.frame is None:
            part.set_frame(frame)
    body.ipos -= offset
    body.pos += in_world
    for key in spec.keys:
        qpos = model.key_qpos[key.id].copy()
        qpos[base.position_in_qpos] += posed(model, qpos).xmat[base.body].reshape(3, 3) @ offset
        key.qpos = qpos
    say(f"the origin of {base.name} is moved to its trunk, by {(offset.round(3) + 0.0).tolist()}")


def _up(limbs: list[Limb]) -> np.ndarray | None:
    """Returns the axis of the world that is against the legs, if they clearly hang along one."""
    families = (
        [
            each
            for each in limbs
            if len(each.tip.actuators) == len(limb.tip.actuators)
            and np.isclose(each.length, limb.length, rtol=0.1)
        ]
        for limb in limbs
    )
    legs = max(families, key=lambda family: sum(each.length for each in family), default=[])
    if len(legs) < 2:
        return None
    upward = np.mean([(leg.hip - leg.place) / leg.length for leg in legs], axis=0)
    axis = abs(upward).argmax()
    spreads = np.ptp([leg.hip for leg in legs], axis=0)
    if abs(upward[axis]) < HANGING or spreads[axis] > 0.1 * spreads.max():
        return None
    return np.eye(3)[axis] * np.sign(upward[axis])


def right_base_frame(spec: mujoco.MjSpec, base: Base) -> None:
    """`base` must be of the model that `spec` last compiled to. A keyframe is upright."""
    body = next(each for each in spec.bodies if each.id == base.body)
    up = None if base.model.nkey else _up(find_limbs(base, driven_joints(base.model)))
    _center_origin(spec, body, base)
    if up is not None and up[2] < 1:
        turn = np.zeros(4)
        mujoco.mju_quatZ2Vec(turn, up)
        mujoco.mju_negQuat(turn, turn.copy())
        mujoco.mju_mulQuat(body.quat, turn, base.model.body_quat[base.body])
        body.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        say(f"the legs hang along {(0.0 - up).tolist()}, so the robot is turned upright")
