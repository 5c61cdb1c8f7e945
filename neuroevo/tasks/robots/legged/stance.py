"""What follows from how a robot's legs stand: which way is forward, and its mirror symmetry."""

import mujoco
import numpy as np

from neuroevo.tasks.robots.base import posed
from neuroevo.tasks.robots.legged.legs import Legs

SPRAWLING = 0.7  # a leg's reach to the side, over its height, from which it swings like an insect's
CLEAR = 1.3  # ratio of two spreads that tells their directions apart
ALONG = 0.98  # cosine within which a direction is taken for one of the base's axes
SYMMETRIC = 0.03  # share of the hips' height, and rad, by which the two sides may differ


def _main_direction(vectors: np.ndarray) -> np.ndarray | None:
    """Returns the level direction along which the vectors mostly lie, if there clearly is one."""
    level = vectors[:, :2]
    (least, most), directions = np.linalg.eigh(level.T @ level)
    return np.append(directions[:, 1], 0.0) if most > CLEAR * least + 1e-12 else None


def find_forward(legs: Legs) -> list[float]:
    """Returns forward in the base's axes, or nothing if that is its x axis or cannot be told."""
    data = posed(legs.model, legs.qpos)
    hips = data.xanchor[legs.hips]
    feet = np.array([legs.place(foot, data) for foot in legs.feet])
    joints = [legs.joints[foot.actuators] for foot in legs.feet]
    if np.linalg.norm((feet - hips)[:, :2], axis=1).mean() > SPRAWLING * legs.height:
        forward = _main_direction(hips - hips.mean(0))
    else:  # most of an upright leg's joints swing it forward and back
        left = _main_direction(
            hips[:1] - hips[1:] if len(hips) == 2 else data.xaxis[np.concatenate(joints)]
        )
        forward = None if left is None else np.cross(left, [0, 0, 1])
    rotation = data.xmat[legs.base.body].reshape(3, 3)
    if forward is None or abs(forward @ rotation @ legs.base.axes[:, 0]) > 0.7:
        return []

    # A biped's knees point forward, and most others' back.
    anchors = [data.xanchor[each] for each in joints]
    bend = sum(
        ((each - (hip + foot) / 2) @ forward).sum()
        for each, hip, foot in zip(anchors, hips, feet, strict=True)
    )
    forward = (forward if (bend > 0) == (len(hips) == 2) else -forward) @ rotation
    return (forward.round() if abs(forward).max() > ALONG else forward).tolist()


def mirrored_actuators(legs: Legs) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns each actuator's partner on the other side and the sign of its angle there.

    Returns None unless the standing robot is its own mirror image.
    """
    model, base = legs.model, legs.base
    data = posed(model, legs.qpos)
    axes = data.xmat[base.body].reshape(3, 3) @ base.axes
    middle = np.mean([legs.place(foot, data) for foot in legs.feet], axis=0)
    flip = np.array([1, -1, 1])
    places = (data.xanchor[legs.joints] - middle) @ axes / legs.height
    directions = data.xaxis[legs.joints] @ axes
    is_hinge = model.jnt_type[legs.joints] == mujoco.mjtJoint.mjJNT_HINGE
    images = directions * flip * np.where(is_hinge, -1, 1)[:, None]
    cosines = images @ directions.T
    distances = np.linalg.norm(places[:, None] * flip - places, axis=2) + 1 - abs(cosines)
    partners = distances.argmin(1)
    own = np.arange(model.nu)
    sideways = (data.subtree_com[base.body] - middle) @ axes[:, 1] / legs.height
    gains = model.actuator_gainprm[:, 0]
    is_symmetric = (
        max(distances[own, partners].max(), abs(sideways)) < SYMMETRIC
        and (partners[partners] == own).all()
        and np.allclose(gains, gains[partners], rtol=SYMMETRIC)
    )
    return (partners, np.sign(cosines[own, partners])) if is_symmetric else None
