"""The links' inertias, and the forces that their motion and gravity call for: mj_rne."""

import numpy as np

from neuroevo.physics.kinematics import Motion, Pose
from neuroevo.physics.links import Inertia
from neuroevo.physics.spatial import six
from neuroevo.physics.vectors import clean, cross, nonzero, symmetric


def _rotated_tensor(rotation: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    """Computes R tensor R' for a rotation R.

    In three dimensions a known tensor is cheaper as its middle moment in every direction, plus
    what the other two principal axes differ by. For a rod or a disc, one of those is 0.
    """
    if tensor.dtype == object or len(nonzero(rotation.ravel())) < 9:
        return symmetric(rotation @ tensor @ rotation.T)
    moments, axes = np.linalg.eigh(tensor)
    excess = clean(moments - moments[1], moments[2] or 1.0)
    result = np.eye(3).astype(object) * moments[1]
    for amount, axis in zip(excess, (rotation @ clean(axes)).T, strict=True):
        result = result + np.outer(axis * amount, axis)
    return symmetric(result)


def world_inertias(pose: Pose) -> list[Inertia]:
    """Rotates each link's inertia into the world's axes."""
    rotated = []
    for link, inertia in enumerate(pose.mechanism.inertias):
        rotation = pose.frames[link].rotation
        moment = rotation @ inertia.moment
        rotated.append(Inertia(inertia.mass, moment, _rotated_tensor(rotation, inertia.tensor)))
    return rotated


def inertial_wrench(inertia: Inertia, motion: Motion) -> np.ndarray:
    """Returns the wrench that gives a link this motion, about its anchor."""
    force = (
        motion.acceleration * inertia.mass
        + cross(motion.spin_rate, inertia.moment)
        + cross(motion.spin, cross(motion.spin, inertia.moment))
    )
    torque = (
        inertia.tensor @ motion.spin_rate
        + cross(motion.spin, inertia.tensor @ motion.spin)
        + cross(inertia.moment, motion.acceleration)
    )
    return six(torque, force)


def bias_force(pose: Pose, inertias: list[Inertia], motions: dict[int, Motion]) -> np.ndarray:
    """Computes qfrc_bias, the force that it would take to move with qacc = 0."""
    wrenches = {
        link: inertial_wrench(inertia, motions[link]) for link, inertia in enumerate(inertias)
    }
    return pose.joint_forces(wrenches)
