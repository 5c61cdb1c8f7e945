"""The links' inertias, and the forces that their motion and gravity call for: mj_rne."""

import numpy as np

from neuroevo.physics.kinematics import Motion, Pose
from neuroevo.physics.links import Inertia
from neuroevo.physics.spatial import six
from neuroevo.physics.vectors import cross, symmetric


def world_inertias(pose: Pose) -> list[Inertia]:
    """Each link's inertia, turned into the world's axes."""
    turned = []
    for link, own in enumerate(pose.mechanism.inertias):
        rotation = pose.frames[link].rotation
        moment = rotation @ own.moment
        tensor = symmetric(rotation @ own.tensor @ rotation.T)
        turned.append(Inertia(own.mass, moment, tensor))
    return turned


def inertial_wrench(inertia: Inertia, motion: Motion) -> np.ndarray:
    """What it takes to give a link this motion, about its anchor."""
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
    """qfrc_bias: what it would take to move with qacc = 0."""
    wrenches = {link: inertial_wrench(own, motions[link]) for link, own in enumerate(inertias)}
    return pose.joint_forces(wrenches)
