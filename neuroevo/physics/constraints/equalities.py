"""Equality constraints: connect, weld, joint and tendon. They always act, and are unrolled."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.physics.constraints.contacts import MAX_STIFFNESS, inverse_mass_at
from neuroevo.physics.constraints.penalties import Quadratic
from neuroevo.physics.constraints.rows import Constraint, SolverVectors, StepState
from neuroevo.physics.constraints.softness import Softness, softness_of
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.linear.system import Solution, System
from neuroevo.physics.links import Mechanism, Placement
from neuroevo.physics.model import Model
from neuroevo.physics.rotations import matrix_quaternion
from neuroevo.physics.spatial import six, wrench_from
from neuroevo.physics.tendons import Transmission
from neuroevo.physics.vectors import ZERO, cross, cross_matrix, nonzero, norm, vector, zeros

CONNECT = int(mujoco.mjtEq.mjEQ_CONNECT)
WELD = int(mujoco.mjtEq.mjEQ_WELD)
JOINT = int(mujoco.mjtEq.mjEQ_JOINT)
TENDON = int(mujoco.mjtEq.mjEQ_TENDON)
ROW_COUNTS = {CONNECT: 3, WELD: 6, JOINT: 1, TENDON: 1}


class Attachment(NamedTuple):
    """One of the two frames that a connect or a weld holds together."""

    body: int
    place: Placement


class _Rows(NamedTuple):
    """An equality at one state. Each field has an element for each row."""

    error: np.ndarray  # efc_pos
    jacobian: np.ndarray  # [rows, nv]
    bias: np.ndarray  # the error's second derivative at qacc = 0
    inverse_weights: np.ndarray
    # What a force of 1 in the row does: the wrench on the first frame, or a force on each tendon.
    loads: np.ndarray


def active_equalities(model: Model) -> list[int]:
    return nonzero(model.eq_active0)


def equality_softness(model: Model, equality: int) -> Softness:
    return softness_of(model, model.eq_solref[equality], model.eq_solimp[equality])


def joined_objects(model: Model, equality: int) -> list[int]:
    """Returns the two bodies, sites, joints or tendons. A joint or a tendon may be alone."""
    objects = (model.eq_obj1id[equality], model.eq_obj2id[equality])
    return [int(index) for index in objects if index >= 0]


def attachments(mechanism: Mechanism, equality: int) -> list[Attachment]:
    """Returns the two frames of a connect or a weld, and none for another type."""
    model = mechanism.model
    if model.eq_type[equality] not in (CONNECT, WELD):
        return []
    objects = joined_objects(model, equality)
    if model.eq_objtype[equality] == mujoco.mjtObj.mjOBJ_SITE:
        return [Attachment(model.site_bodyid[site], mechanism.site(site)) for site in objects]
    data = model.eq_data[equality]
    first, second = (mechanism.bodies[body] for body in objects)
    if model.eq_type[equality] == CONNECT:
        places = first.moved(data[:3]), second.moved(data[3:6])
    else:
        places = first.moved(data[3:6], data[6:10]), second.moved(data[:3])
    return list(map(Attachment, objects, places))


def _relative_jacobian(pose: Pose, ends: list[Attachment], wrenches: np.ndarray) -> np.ndarray:
    """Returns a row for each wrench: its power on the first frame less that on the second."""

    def row(place: Placement, wrench: np.ndarray) -> np.ndarray:
        return pose.joint_forces({place.link: wrench_from(wrench, pose.arm(place))})

    return np.array([row(ends[0].place, each) - row(ends[1].place, each) for each in wrenches])


def _point_rows(pose: Pose, state: StepState, equality: int) -> _Rows:
    """Returns the three rows that keep the frames' origins together."""
    mechanism = pose.mechanism
    model = mechanism.model
    ends = attachments(mechanism, equality)
    first, second = (end.place for end in ends)
    accelerations = [
        state.motions[each.link].at(pose.arm(each)).acceleration for each in (first, second)
    ]

    # MuJoCo's inverse weight is zero for a body that turns about its center of mass.
    inverse_mass = sum(
        inverse_mass_at(model, body, _reach(mechanism, body, place)) for body, place in ends
    )
    least = inverse_mass * (equality_softness(model, equality).peak_efc_D / MAX_STIFFNESS)
    inverse_weight = xp.maximum(sum(model.body_invweight0[end.body, 0] for end in ends), least)
    wrenches = np.eye(6)[3:]
    return _Rows(
        error=pose.position(first, second.link) - pose.arm(second),
        jacobian=_relative_jacobian(pose, ends, wrenches),
        bias=accelerations[0] - accelerations[1],
        inverse_weights=vector(*[inverse_weight] * 3),
        loads=wrenches,
    )


def _reach(mechanism: Mechanism, body: int, place: Placement) -> float:
    """Returns the distance from a body's center of mass, as compiled, to a placement on it."""
    center = mechanism.bodies[body].moved(mechanism.model.compiled.body_ipos[body])
    return float(np.linalg.norm(place.position - center.position))


def _rotation_rows(pose: Pose, state: StepState, equality: int) -> _Rows:
    """Returns a weld's other three rows: the vector part of the frames' relative quaternion."""
    model = pose.mechanism.model
    ends = attachments(pose.mechanism, equality)
    first, second = (state.motions[end.place.link] for end in ends)
    reference = pose.rotation(ends[1].place)
    quaternion = matrix_quaternion(reference.T @ pose.rotation(ends[0].place))
    w, v = quaternion[0], quaternion[1:]

    # With the relative spin in the second frame's axes, v changes at the rate `slope @ spin`.
    slope = (np.eye(3).astype(object) * w - cross_matrix(v)) * 0.5
    spin = (first.spin - second.spin) @ reference
    spin_rate = (first.spin_rate - second.spin_rate - cross(second.spin, first.spin)) @ reference
    bias = slope @ spin_rate - v * (0.25 * (spin @ spin))

    scale = model.eq_data[equality, 10]
    wrenches = np.array([six(torque, ZERO) for torque in slope @ reference.T * scale])
    inverse_weight = sum(model.body_invweight0[end.body, 1] for end in ends)
    jacobian = _relative_jacobian(pose, ends, wrenches)
    return _Rows(v * scale, jacobian, bias * scale, vector(*[inverse_weight] * 3), wrenches)


def _polynomial_row(pose: Pose, state: StepState, equality: int) -> _Rows:
    """Returns the row that keeps one joint or tendon at a polynomial of another."""
    model = pose.mechanism.model
    offsets = []  # from where each is at qpos0
    inverse_weight = 0.0
    for index in joined_objects(model, equality):
        if model.eq_type[equality] == JOINT:
            address, dof = model.jnt_qposadr[index], model.jnt_dofadr[index]
            offset = state.qpos[address] - model.qpos0[address]
            offsets.append(Transmission(offset, np.eye(model.nv)[dof]))
            inverse_weight += model.dof_invweight0[dof]
        else:
            length, moment, _ = state.tendons[index]
            offsets.append(Transmission(length - model.tendon_length0[index], moment))
            inverse_weight += model.tendon_invweight0[index]
    follower, leader, *_ = *offsets, Transmission(0.0, zeros(model.nv))

    value, slope = 0.0, 0.0
    for coefficient in model.eq_data[equality, 4::-1]:  # by Horner's rule
        slope = slope * leader.length + value
        value = value * leader.length + coefficient
    loads = vector(1.0, -slope)[None]
    jacobian = loads @ np.array([follower.moment, leader.moment], object)
    return _Rows(vector(follower.length - value), jacobian, zeros(1), vector(inverse_weight), loads)


def _rows(pose: Pose, state: StepState, equality: int) -> _Rows:
    kind = pose.mechanism.model.eq_type[equality]
    if kind == CONNECT:
        return _point_rows(pose, state, equality)
    if kind == WELD:
        parts = _point_rows(pose, state, equality), _rotation_rows(pose, state, equality)
        return _Rows(*map(np.concatenate, zip(*parts, strict=True)))
    return _polynomial_row(pose, state, equality)


class Equalities:
    """The `ConstraintGroup` of a model's active equalities, at one state."""

    def __init__(self, pose: Pose, state: StepState) -> None:
        model = pose.mechanism.model
        self.pose = pose
        self.constraints: dict[int, Constraint] = {}  # by the equality's index
        self.jacobians: dict[int, np.ndarray] = {}
        self.loads: dict[int, np.ndarray] = {}
        for equality in active_equalities(model):
            error, jacobian, bias, inverse_weights, self.loads[equality] = _rows(
                pose, state, equality
            )
            softness = equality_softness(model, equality)
            distance = norm(error) if len(error) > 1 else error[0]
            spring = error * (softness.impedance(distance) * softness.stiffness)
            residual = (jacobian @ state.qvel) * softness.damping + spring + bias
            weights = (1 / np.asarray(xp.maximum(inverse_weights, 1e-12))) * softness.efc_D(
                distance
            )

            vectors = SolverVectors(1, len(error))
            vectors.begin(0, residual, guess=residual)
            self.constraints[equality] = Constraint(Quadratic(weights), vectors, 0)
            self.jacobians[equality] = jacobian
        self.couplings = sum(map(len, self.jacobians.values()))

    def __iter__(self) -> Iterator[Constraint]:
        return iter(self.constraints.values())

    def add_to(self, system: System, is_final: bool = False) -> None:
        for constraint, jacobian in zip(self, self.jacobians.values(), strict=True):
            weights = constraint.stiffness.diagonal()
            for row in zip(jacobian, weights, constraint.force(is_final), strict=True):
                system.add_along(*row)

    def jacobian_products(self, step: Solution) -> Iterator[tuple[Constraint, np.ndarray]]:
        for constraint, jacobian in zip(self, self.jacobians.values(), strict=True):
            yield constraint, jacobian @ step.joints

    def final_loads(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yields each equality with what its force does; see `_Rows.loads`."""
        for equality, constraint in self.constraints.items():
            yield equality, constraint.force(is_final=True) @ self.loads[equality]
