"""The acceleration of a step that takes damping implicitly: (M + h B) a' = M a.

Euler's B is the joints' damping. implicitfast adds that of tendons, actuators and the fluid. As in
MuJoCo, a tendon that spans two branches of the tree stays explicit.
"""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value, is_zero
from neuroevo.physics.actuators import actuator_force
from neuroevo.physics.forward import Forward
from neuroevo.physics.links import Mechanism
from neuroevo.physics.model import Flag
from neuroevo.physics.passive import drags
from neuroevo.physics.spatial import six
from neuroevo.physics.tendons import passive_tension
from neuroevo.physics.vectors import cross, nonzero, zeros


class _Damper(NamedTuple):
    """A part of h B: damping x moment moment'."""

    damping: Value
    moment: np.ndarray


def _actuator_dampers(forward: Forward) -> Iterator[_Damper]:
    """Yields each actuator's damper, which is 0 while its joint is at its actuatorfrcrange."""
    model = forward.pose.mechanism.model
    totals = actuator_force(forward.pose, forward.actuators)
    for index, actuator in enumerate(forward.actuators):
        damping = actuator.damping
        joint = model.actuator_trnid[index, 0]
        is_on_joint = model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_JOINT
        if is_on_joint and model.jnt_actfrclimited[joint]:
            total = totals[model.jnt_dofadr[joint]]
            low, high = model.jnt_actfrcrange[joint]
            damping = xp.where(xp.greater(total, low) & xp.less(total, high), damping, 0.0)
        yield _Damper(damping, actuator.moment)


def _dampers(forward: Forward, is_fast: bool) -> Iterator[_Damper]:
    mechanism = forward.pose.mechanism
    model = mechanism.model
    candidates = list(map(_Damper, model.dof_damping, np.eye(model.nv)))
    if is_fast:
        for tendon, path in enumerate(forward.tendons):
            damping = passive_tension(model, tendon, path, forward.qvel).damping
            candidates.append(_Damper(damping, path.moment))
        candidates += _actuator_dampers(forward)
    for damping, moment in candidates:
        dofs = nonzero(moment)
        if dofs and not is_zero(damping) and set(dofs) <= set(mechanism.ancestry(dofs[-1])):
            yield _Damper(damping * model.opt.timestep, moment)


def _lone_bodies(mechanism: Mechanism) -> Iterator[range]:
    """Yields the dofs of each free body that has no joints below it."""
    model = mechanism.model
    for joint in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE):
        dofs = mechanism.branch(model.jnt_dofadr[joint])
        if len(dofs) == 6:
            yield dofs


def _eliminate(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Gauss and Jordan's method, for a matrix whose diagonal makes safe pivots."""
    rows = np.column_stack([matrix, right])
    for pivot in range(len(rows)):
        rows[pivot] = rows[pivot] * (1 / rows[pivot, pivot])
        for other in range(len(rows)):
            if other != pivot:
                rows[other] = rows[other] - rows[pivot] * rows[other, pivot]
    return rows[:, -1]


def _lone_body_loss(
    forward: Forward, dofs: range, dampers: list[_Damper], fluid: np.ndarray
) -> np.ndarray:
    """Computes a - a' for a lone free body, whose B includes its gyroscopic forces' derivative."""
    pose = forward.pose
    model = pose.mechanism.model
    inertia = forward.inertias[dofs[-1]]
    spin = forward.motions[dofs[-1]].spin
    gyroscopic = zeros(6, 6)
    for column, axis in enumerate(np.eye(3)):
        torque = cross(axis, inertia.tensor @ spin) + cross(spin, inertia.tensor @ axis)
        force = cross(axis, cross(spin, inertia.moment)) + cross(spin, cross(axis, inertia.moment))
        gyroscopic[:, column] = six(torque, force) * model.opt.timestep

    axes = np.array([pose.joint_motion(dof) for dof in dofs])
    damping = axes @ (gyroscopic + fluid) @ axes.T
    for damper in dampers:
        damping = damping + np.outer(damper.moment[dofs] * damper.damping, damper.moment[dofs])
    mass = axes @ inertia.matrix @ axes.T + np.diag(model.dof_armature[dofs])
    return _eliminate(mass + damping, damping @ forward.qacc[dofs])


def implicit_acceleration(forward: Forward) -> np.ndarray:
    pose = forward.pose
    model = pose.mechanism.model
    is_fast = model.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    if not is_fast and model.disables(Flag.mjDSBL_EULERDAMP):
        return forward.qacc

    # a' = a - (M + h B)^-1 h B a
    dampers = list(_dampers(forward, is_fast))
    couplings = sum(len(nonzero(damper.moment)) > 1 for damper in dampers)
    system = forward.system
    system.reset(zeros(model.nv), zeros(model.nv), couplings)
    for damping, moment in dampers:
        system.add_along(moment, damping, damping * (moment @ forward.qacc))
    if not is_fast:
        return forward.qacc - system.solve().joints

    fluid = zeros(model.nv, 6, 6)
    for drag in drags(pose, forward.motions):
        fluid[drag.link] += drag.damping * model.opt.timestep
    accelerations = pose.link_motions(forward.qacc)
    for link, damping in enumerate(fluid):
        system.add_on_link(link, damping, damping @ accelerations[link])
    loss = system.solve().joints
    for dofs in _lone_bodies(pose.mechanism):
        loss[dofs] = _lone_body_loss(forward, dofs, dampers, fluid[dofs[-1]])
    return forward.qacc - loss
