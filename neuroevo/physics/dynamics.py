"""The mass matrix and the smooth forces: everything but constraints."""

import mujoco
import numpy as np

from neuroevo.codegen.symbols import is_zero
from neuroevo.physics.kinematics import Motion, Pose
from neuroevo.physics.links import WORLD, Inertia
from neuroevo.physics.vectors import cross, zeros


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    """Mirrors the upper triangle, so that the lower one is never computed."""
    return np.where(np.triu(np.ones((3, 3), bool)), matrix, matrix.T)


def world_inertias(pose: Pose) -> list[Inertia]:
    """Each link's inertia, turned into the world's axes."""
    turned = []
    for link, own in enumerate(pose.mechanism.inertias):
        rotation = pose.frames[link].rotation
        moment = rotation @ own.moment
        tensor = _symmetric(rotation @ own.tensor @ rotation.T)
        turned.append(Inertia(own.mass, moment, tensor))
    return turned


def _with_child(parent: Inertia, child: Inertia, offset: np.ndarray) -> Inertia:
    """Adds a child whose anchor is at `offset`, by the parallel axis theorem."""
    products = np.outer(child.moment * 2.0 + offset * child.mass, offset)
    shift = (products + products.T) * -0.5
    for i in range(3):
        shift[i, i] = products[i - 1, i - 1] + products[i - 2, i - 2]
    tensor = _symmetric(parent.tensor + child.tensor + shift)
    moment = parent.moment + child.moment + offset * child.mass
    return Inertia(parent.mass + child.mass, moment, tensor)


def mass_matrix(pose: Pose, inertias: list[Inertia]) -> np.ndarray:
    """mj_crb, the composite rigid body algorithm. Gives the lower triangle."""
    mechanism = pose.mechanism
    composites = list(inertias)
    matrix = np.diag(mechanism.model.dof_armature).astype(object)
    for index, link in reversed(list(enumerate(mechanism.links))):
        whole = composites[index]
        axis = pose.frames[index].axis
        if link.parent != WORLD:
            offset = pose.frames[index].offset
            composites[link.parent] = _with_child(composites[link.parent], whole, offset)

        # The momentum of everything beyond this joint when it alone moves, felt at each joint on
        # the way to the root.
        if link.kind == "slide":
            linear = axis * whole.mass
            angular = cross(whole.moment, axis)
        else:
            linear = cross(axis, whole.moment)
            angular = whole.tensor @ axis
        for above in mechanism.lineage(index):
            frame = pose.frames[above]
            momentum = linear if mechanism.links[above].kind == "slide" else angular
            matrix[index, above] += frame.axis @ momentum
            angular = angular + cross(frame.offset, linear)
    return matrix


def _inertial_wrench(inertia: Inertia, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """The force, and the torque about its anchor, that it takes to give a link this motion."""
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
    return force, torque


def _fluid_wrench(pose: Pose, body: int, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """The fluid's force on a body, and its torque about the anchor of the body's link.

    MuJoCo's inertia-box model: viscous and quadratic drag on the box that has the body's inertia.
    """
    model = pose.mechanism.model
    density = model.opt.density
    viscosity = model.opt.viscosity
    moments = model.body_inertia[body]
    excess = np.maximum(moments.sum() - 2 * moments, mujoco.mjMINVAL)
    sides = np.sqrt(excess * 6 / model.body_mass[body])
    diameter = sides.mean()
    fourths = sides**4

    center = pose.mechanism.centers[body]
    arm = pose.arm(center)
    rotation = pose.rotation(center)
    # These two are in the box's axes.
    velocity = (motion.velocity + cross(motion.spin, arm) - model.opt.wind) @ rotation
    spin = motion.spin @ rotation

    quadratic_drag = density / 2 * sides.prod() / sides
    quadratic_twist = density / 64 * sides * (fourths.sum() - fourths)
    drag = 3 * np.pi * diameter * viscosity + quadratic_drag * abs(velocity)
    twist = np.pi * diameter**3 * viscosity + quadratic_twist * abs(spin)
    force = rotation @ (-drag * velocity)
    torque = rotation @ (-twist * spin) + cross(arm, force)
    return force, torque


def smooth_force(
    pose: Pose, inertias: list[Inertia], qpos: np.ndarray, qvel: np.ndarray, applied: np.ndarray
) -> np.ndarray:
    """qfrc_smooth: `applied`, springs, dampers and fluid, less the bias of mj_rne."""
    mechanism = pose.mechanism
    model = mechanism.model
    motions = pose.motions(qvel)

    # What it would take to move each link with qacc = 0.
    forces = []
    torques = []
    for index, inertia in enumerate(inertias):
        force, torque = _inertial_wrench(inertia, motions[index])
        forces.append(force)
        torques.append(torque)
    if model.opt.density or model.opt.viscosity:
        for body, center in enumerate(mechanism.centers):
            if center.link != WORLD and model.body_mass[body] >= mujoco.mjMINVAL:
                force, torque = _fluid_wrench(pose, body, motions[center.link])
                forces[center.link] = forces[center.link] - force
                torques[center.link] = torques[center.link] - torque

    # The inward pass of Newton-Euler.
    result = applied - model.dof_damping * qvel
    for index, link in reversed(list(enumerate(mechanism.links))):
        frame = pose.frames[index]
        stiffness = model.jnt_stiffness[model.dof_jntid[index]]
        load = forces[index] if link.kind == "slide" else torques[index]
        result[index] -= frame.axis @ load
        result[index] -= stiffness * (qpos[link.address] - model.qpos_spring[link.address])
        if link.parent != WORLD:
            forces[link.parent] = forces[link.parent] + forces[index]
            torques[link.parent] = (
                torques[link.parent] + torques[index] + cross(frame.offset, forces[index])
            )
    return result


def actuator_force(model: mujoco.MjModel, controls: np.ndarray) -> np.ndarray:
    """qfrc_actuator, for motors whose controls are within their ranges."""
    force = zeros(model.nv)
    for motor, control in enumerate(controls):
        strength = model.actuator_gear[motor, 0] * model.actuator_gainprm[motor, 0]
        joint = model.actuator_trnid[motor, 0]
        force[model.jnt_dofadr[joint]] += strength * control
    return force


def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """mj_factorM and mj_solveM, given a lower triangle.

    It eliminates from the leaves, which keeps a tree's zeros.
    """
    matrix = matrix.copy()
    result = right.copy()
    size = len(right)
    for row in reversed(range(size)):
        inverse = 1 / matrix[row, row]
        for above in reversed(range(row)):
            if not is_zero(matrix[row, above]):
                factor = matrix[row, above] * inverse
                matrix[above, : above + 1] -= matrix[row, : above + 1] * factor
                result[above] -= result[row] * factor
                matrix[row, above] = factor
        result[row] *= inverse
    for row in range(size):
        for above in range(row):
            result[row] -= matrix[row, above] * result[above]
    return result
