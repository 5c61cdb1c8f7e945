"""mj_passive: springs, dampers, the fluid and gravity compensation."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.physics.kinematics import Motion, Pose
from neuroevo.physics.links import WORLD, Mechanism
from neuroevo.physics.model import Model
from neuroevo.physics.rotations import conjugate, product, rotation_vector
from neuroevo.physics.spatial import inertia_from, motion_at, six, wrench_from
from neuroevo.physics.tendons import Transmission, passive_tension
from neuroevo.physics.vectors import ZERO, cross, vector, zeros


def _spring_force(mechanism: Mechanism, qpos: np.ndarray) -> np.ndarray:
    model = mechanism.model
    stretch = vector(
        *(qpos[link.address] - model.qpos_spring[link.address] for link in mechanism.links)
    )
    for each in mechanism.quaternions:
        relative = product(conjugate(model.qpos_spring[each.in_qpos]), qpos[each.in_qpos])
        stretch[each.in_qvel] = rotation_vector(relative)
    return -model.jnt_stiffness[model.dof_jntid] * stretch


def _tendon_force(model: Model, tendons: list[Transmission], qvel: np.ndarray) -> np.ndarray:
    force = zeros(model.nv)
    for tendon, path in enumerate(tendons):
        force = force - path.moment * passive_tension(model, tendon, path, qvel).force
    return force


class Drag(NamedTuple):
    """The fluid on one body: -(viscous + quadratic) x speed, along and around each axis."""

    link: int
    arm: np.ndarray  # to the center of mass
    axes: np.ndarray  # [6, 6]: from the body's principal axes to the world's
    speeds: np.ndarray  # [6]
    viscous: np.ndarray
    quadratic: np.ndarray  # with one factor of the speed in it

    @property
    def wrench(self) -> np.ndarray:
        return wrench_from(self.axes @ (-(self.viscous + self.quadratic) * self.speeds), self.arm)

    @property
    def damping(self) -> np.ndarray:
        """Minus the wrench's derivative by the link's motion."""
        slopes = self.viscous + self.quadratic * 2.0
        return inertia_from((self.axes * slopes) @ self.axes.T, self.arm)


def drags(pose: Pose, motions: dict[int, Motion]) -> Iterator[Drag]:
    """Yields the drag on the box that has each body's inertia: MuJoCo's inertia-box model."""
    model = pose.mechanism.model
    if not (model.density or model.viscosity):
        return
    for body, center in enumerate(pose.mechanism.centers):
        if center.link == WORLD or model.compiled.body_mass[body] < mujoco.mjMINVAL:
            continue
        moments = model.body_inertia[body]
        excess = xp.maximum(moments.sum() - moments * 2.0, mujoco.mjMINVAL)
        sides = np.asarray(xp.sqrt(excess * (6 / model.body_mass[body])))
        diameter = sides.sum() / 3
        fourths = sides**4
        around = sides * (fourths.sum() - fourths) * (model.density / 64)
        along = np.roll(sides, 1) * np.roll(sides, 2) * (model.density / 2)
        viscous = np.repeat(vector(diameter**3, 3 * diameter), 3) * (np.pi * model.viscosity)

        arm = pose.arm(center)
        axes = np.kron(np.eye(2), pose.rotation(center))
        speeds = (motion_at(motions[center.link].rate, arm) - six(ZERO, model.opt.wind)) @ axes
        yield Drag(center.link, arm, axes, speeds, viscous, six(around, along) * abs(speeds))


def gravity_compensation(pose: Pose) -> np.ndarray:
    """Computes qfrc_gravcomp."""
    model = pose.mechanism.model
    wrenches: dict[int, np.ndarray] = defaultdict(lambda: zeros(6))
    for body in np.flatnonzero(model.body_gravcomp):
        center = pose.mechanism.centers[body]
        lift = model.gravity * (model.body_mass[body] * -model.body_gravcomp[body])
        wrenches[center.link] += six(cross(pose.arm(center), lift), lift)
    return pose.joint_forces(wrenches)


def passive_force(
    pose: Pose, motions: dict[int, Motion], tendons: list[Transmission], qvel: np.ndarray
) -> np.ndarray:
    """Computes qfrc_passive."""
    mechanism = pose.mechanism
    model = mechanism.model
    wrenches: dict[int, np.ndarray] = defaultdict(lambda: zeros(6))
    for drag in drags(pose, motions):
        wrenches[drag.link] += drag.wrench
    left_to_actuators = model.jnt_actgravcomp[model.dof_jntid]
    return (
        _spring_force(mechanism, pose.qpos)
        - model.dof_damping * qvel
        + _tendon_force(model, tendons, qvel)
        + pose.joint_forces(wrenches)
        + np.where(left_to_actuators, 0.0, gravity_compensation(pose))
    )
