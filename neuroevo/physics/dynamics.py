"""The mass matrix and the smooth forces: everything but constraints."""

import mujoco
import numpy as np

from neuroevo.codegen.symbols import cross, is_zero
from neuroevo.physics.kinematics import Motion, Pose
from neuroevo.physics.links import WORLD, Inertia


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    """Mirrors the upper triangle, so that the lower one is never computed."""
    return np.where(np.triu(np.ones((3, 3), bool)), matrix, matrix.T)


def world_inertias(pose: Pose) -> list[Inertia]:
    turned = []
    for link, own in enumerate(pose.mechanism.inertias):
        rotation = pose.frames[link].rotation
        turned.append(
            Inertia(own.mass, rotation @ own.moment, _symmetric(rotation @ own.tensor @ rotation.T))
        )
    return turned


def _with_child(parent: Inertia, child: Inertia, offset: np.ndarray) -> Inertia:
    """The parallel axis theorem."""
    products = np.outer(child.moment * 2.0 + offset * child.mass, offset)
    shift = (products + products.T) * -0.5
    for i in range(3):
        shift[i, i] = products[i - 1, i - 1] + products[i - 2, i - 2]
    tensor = _symmetric(parent.tensor + child.tensor + shift)
    return Inertia(
        parent.mass + child.mass, parent.moment + child.moment + offset * child.mass, tensor
    )


def mass_matrix(pose: Pose, inertias: list[Inertia]) -> np.ndarray:
    """mj_crb, the composite rigid body algorithm. Gives the lower triangle."""
    mechanism, composites = pose.mechanism, list(inertias)
    matrix = np.diag(mechanism.model.dof_armature).astype(object)
    for index, link in reversed(list(enumerate(mechanism.links))):
        whole, axis = composites[index], pose.frames[index].axis
        if link.parent != WORLD:
            composites[link.parent] = _with_child(
                composites[link.parent], whole, pose.frames[index].offset
            )
        # The momentum of everything beyond this joint when it alone moves, felt at each joint on the way to the root.
        if link.kind == "slide":
            linear, angular = axis * whole.mass, cross(whole.moment, axis)
        else:
            linear, angular = cross(axis, whole.moment), whole.tensor @ axis
        for above in mechanism.lineage(index):
            frame = pose.frames[above]
            matrix[index, above] += frame.axis @ (
                linear if mechanism.links[above].kind == "slide" else angular
            )
            angular = angular + cross(frame.offset, linear)
    return matrix


def _fluid_wrench(pose: Pose, body: int, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """MuJoCo's inertia-box model: viscous and quadratic drag on the box that has the body's inertia."""
    model, center = pose.mechanism.model, pose.mechanism.centers[body]
    moments, density, viscosity = model.body_inertia[body], model.opt.density, model.opt.viscosity
    sides = np.sqrt(
        np.maximum(moments.sum() - 2 * moments, mujoco.mjMINVAL) * 6 / model.body_mass[body]
    )
    diameter, fourths = sides.mean(), sides**4
    arm, rotation = pose.arm(center), pose.rotation(center)
    velocity, spin = (
        (motion.velocity + cross(motion.spin, arm) - model.opt.wind) @ rotation,
        motion.spin @ rotation,
    )
    drag = 3 * np.pi * diameter * viscosity + density / 2 * sides.prod() / sides * abs(velocity)
    twist = np.pi * diameter**3 * viscosity + density / 64 * sides * (
        fourths.sum() - fourths
    ) * abs(spin)
    force = rotation @ (-drag * velocity)
    return force, rotation @ (-twist * spin) + cross(arm, force)


def smooth_force(
    pose: Pose, inertias: list[Inertia], qpos: np.ndarray, qvel: np.ndarray, applied: np.ndarray
) -> np.ndarray:
    """qfrc_smooth: `applied`, springs, dampers and fluid, less the bias of mj_rne."""
    mechanism, model, motions = pose.mechanism, pose.mechanism.model, pose.motions(qvel)
    forces, torques = [], []  # what it would take to move each link with qacc = 0
    for index, own in enumerate(inertias):
        acceleration, spin, spin_rate = (
            motions[index].acceleration,
            motions[index].spin,
            motions[index].spin_rate,
        )
        forces.append(
            acceleration * own.mass
            + cross(spin_rate, own.moment)
            + cross(spin, cross(spin, own.moment))
        )
        torques.append(
            own.tensor @ spin_rate
            + cross(spin, own.tensor @ spin)
            + cross(own.moment, acceleration)
        )
    for body, center in enumerate(mechanism.centers):
        if (
            (model.opt.density or model.opt.viscosity)
            and center.link != WORLD
            and model.body_mass[body] >= mujoco.mjMINVAL
        ):
            force, torque = _fluid_wrench(pose, body, motions[center.link])
            forces[center.link], torques[center.link] = (
                forces[center.link] - force,
                torques[center.link] - torque,
            )

    result = applied - model.dof_damping * qvel
    for index, link in reversed(list(enumerate(mechanism.links))):
        frame, stiffness = pose.frames[index], model.jnt_stiffness[model.dof_jntid[index]]
        result[index] -= frame.axis @ (forces if link.kind == "slide" else torques)[index]
        result[index] -= stiffness * (qpos[link.address] - model.qpos_spring[link.address])
        if link.parent != WORLD:
            forces[link.parent] = forces[link.parent] + forces[index]
            torques[link.parent] = (
                torques[link.parent] + torques[index] + cross(frame.offset, forces[index])
            )
    return result


def actuator_force(model: mujoco.MjModel, controls: np.ndarray) -> np.ndarray:
    """qfrc_actuator, for motors whose controls are within their ranges."""
    force = np.full(model.nv, 0.0, object)
    for motor, control in enumerate(controls):
        strength = model.actuator_gear[motor, 0] * model.actuator_gainprm[motor, 0]
        force[model.jnt_dofadr[model.actuator_trnid[motor, 0]]] += strength * control
    return force


def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """mj_factorM and mj_solveM, given a lower triangle. Eliminating from the leaves keeps a tree's zeros."""
    matrix, result, size = matrix.copy(), right.copy(), len(right)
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
