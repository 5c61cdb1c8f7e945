"""cfrc_ext: what contacts, connects, welds and spatial tendons do to each body.

The wrenches are about the anchor of `Mechanism.origin`.
"""

from collections.abc import Iterator

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import each, when
from neuroevo.codegen.memory import Array, Table
from neuroevo.physics.constraints.equalities import TENDON, attachments, joined_objects
from neuroevo.physics.forward import Forward
from neuroevo.physics.sensors.contact import GeomRange
from neuroevo.physics.spatial import six, wrench_from
from neuroevo.physics.tendons import passive_tension
from neuroevo.physics.vectors import ZERO, vector


def _tendon_forces(forward: Forward) -> np.ndarray:
    """Sums the forces that lengthen each tendon."""
    model = forward.pose.mechanism.model
    paths = enumerate(forward.tendons)
    forces = vector(*(-passive_tension(model, *path, forward.qvel).force for path in paths))
    for index, actuator in enumerate(forward.actuators):
        if model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_TENDON:
            forces[model.actuator_trnid[index, 0]] += actuator.force * model.actuator_gear[index, 0]
    for tendon, force in forward.joints.tendon_forces():
        forces[tendon] += force
    for equality, loads in forward.equalities.final_loads():
        if model.eq_type[equality] == TENDON:
            for tendon, force in zip(joined_objects(model, equality), loads, strict=False):
                forces[tendon] += force
    return forces


def _tie_wrenches(forward: Forward) -> Iterator[tuple[int, np.ndarray]]:
    """Yields a body and a wrench for each end of a connect, a weld or a piece of a tendon."""
    pose = forward.pose
    mechanism = pose.mechanism
    for equality, wrench in forward.equalities.final_loads():
        for side, (body, place) in zip((1, -1), attachments(mechanism, equality), strict=False):
            yield body, wrench_from(wrench * side, pose.position(place, mechanism.origin))
    for path, force in zip(forward.tendons, _tendon_forces(forward), strict=True):
        for start_body, site, gradient in path.pieces:
            position = pose.position(mechanism.site(site), mechanism.origin)
            wrench = wrench_from(six(ZERO, gradient * force), position)
            yield mechanism.model.site_bodyid[site], wrench
            yield start_body, -wrench


def add_external_wrenches(forward: Forward, totals: Array) -> None:
    """Adds to each body's item of `totals`. As in MuJoCo, the world gets nothing."""
    model = forward.pose.mechanism.model
    for body, wrench in _tie_wrenches(forward):
        if body:
            totals.add(body, wrench)

    bodies = [body for body in range(1, model.nbody) if model.body_geomnum[body]]
    if not bodies:
        return
    geom_ranges = Table([GeomRange.of(model, range(body, body + 1)) for body in bodies])
    numbers = Table(bodies)
    for contact in forward.contacts():
        force, torque = contact.force.reshape(2, 3) @ contact.frame
        wrench = wrench_from(six(torque, force), contact.position)
        for index in each(len(bodies)):
            first, second = map(geom_ranges[index].has, contact.geoms)
            share = xp.where(second, 1.0, 0.0) - xp.where(first, 1.0, 0.0)
            with when(xp.logical_and(contact.present, xp.not_equal(share, 0.0))):
                totals.add(numbers[index], wrench * share)
