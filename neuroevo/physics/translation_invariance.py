"""The coordinates on which nothing in the dynamics depends: a root's slides along the floor."""

import numpy as np

from neuroevo.codegen.symbols import is_zero
from neuroevo.physics.actuators import actuate, force_law
from neuroevo.physics.collision.pairs import colliding_pairs
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import WORLD, Mechanism


def _held_by_forces(mechanism: Mechanism, pose: Pose) -> np.ndarray:
    """Marks each dof whose position a spring, a limit, a tendon or a servo reads."""
    model = mechanism.model
    joints = model.dof_jntid
    held = (model.jnt_stiffness[joints] != 0) | (model.jnt_limited[joints] != 0)
    for tendon in range(model.ntendon):
        held |= model.tendon_moment(tendon) != 0
    actuators = actuate(pose, model.qpos0, np.zeros(model.nv), np.zeros(model.nu))
    for index, actuator in enumerate(actuators):
        gain, bias = force_law(model, index)
        if not (is_zero(gain[1]) and is_zero(bias[1])):
            held |= actuator.moment != 0
    return held


def free_slides(mechanism: Mechanism) -> list[int]:
    """Returns the links that carry the whole model, and along which it feels no change."""
    if mechanism.origin == WORLD or mechanism.model.ntree > 1:
        return []
    pose = Pose(mechanism, mechanism.model.qpos0)
    held = _held_by_forces(mechanism, pose)
    pairs = list(colliding_pairs(mechanism.model))
    free = []
    for link in mechanism.ancestry(mechanism.origin):
        for pair in pairs:
            first, second = map(mechanism.geom, pair.geoms)
            moves_first, moves_second = (
                each.link in mechanism.branch(link) for each in (first, second)
            )
            is_along = pair.is_with_plane and first.rotation[:, 2] @ pose.frames[link].axis == 0
            held[link] |= moves_first != moves_second and not is_along
        if not held[link] and len(mechanism.branch(link)) == len(mechanism.links) - link:
            free.append(link)
    return free
