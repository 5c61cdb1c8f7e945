"""The coordinates on which nothing in the dynamics depends: a root's slides along the floor."""

from collections.abc import Iterator

import numpy as np

from neuroevo.codegen.symbols import is_zero
from neuroevo.physics.actuators import actuate, force_law
from neuroevo.physics.collision.pairs import colliding_pairs
from neuroevo.physics.constraints.equalities import (
    JOINT,
    active_equalities,
    attachments,
    joined_objects,
)
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import WORLD, Mechanism
from neuroevo.physics.tendons import is_spatial, path_links, tendon_paths


def _held_by_forces(mechanism: Mechanism, pose: Pose) -> np.ndarray:
    """Marks each dof whose position a spring, a limit, a fixed tendon, a gear or a servo reads."""
    model = mechanism.model
    joints = model.dof_jntid
    held = (model.jnt_stiffness[joints] != 0) | (model.jnt_limited[joints] != 0)
    tendons = tendon_paths(pose)
    for tendon, path in enumerate(tendons):
        if not is_spatial(model, tendon):
            held |= path.moment != 0
    for equality in active_equalities(model):
        if model.eq_type[equality] == JOINT:
            held |= np.isin(joints, joined_objects(model, equality))
    actuators = actuate(pose, tendons, *map(np.zeros, (model.nv, model.na, model.nu)))
    for index, actuator in enumerate(actuators):
        gain, bias = force_law(model, index)
        if not (is_zero(gain[1]) and is_zero(bias[1])):
            held |= actuator.moment != 0
    return held


def _tied_links(mechanism: Mechanism) -> Iterator[list[int]]:
    """Yields each set of links that a spatial tendon, a connect or a weld ties together."""
    model = mechanism.model
    for tendon in range(model.ntendon):
        if is_spatial(model, tendon):
            yield list(path_links(mechanism, tendon))
    for equality in active_equalities(model):
        yield [end.place.link for end in attachments(mechanism, equality)]


def free_slides(mechanism: Mechanism) -> list[int]:
    """Returns the links that carry the whole model, and along which it feels no change."""
    if mechanism.origin == WORLD or mechanism.model.ntree > 1:
        return []
    pose = Pose(mechanism, mechanism.model.qpos0)
    held = _held_by_forces(mechanism, pose)
    pairs = list(colliding_pairs(mechanism.model))
    free = []
    for link in mechanism.ancestry(mechanism.origin):
        for tied in _tied_links(mechanism):
            held[link] |= len({each in mechanism.branch(link) for each in tied}) > 1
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
