"""Limits and dry friction, of joints and of tendons. Each is one row, and is unrolled."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, when
from neuroevo.codegen.symbols import Value
from neuroevo.physics.constraints.penalties import DryFriction, Pyramid
from neuroevo.physics.constraints.rows import Constraint, SolverVectors, StepState
from neuroevo.physics.constraints.softness import Softness, softness_of
from neuroevo.physics.linear.system import Solution, System
from neuroevo.physics.model import Model
from neuroevo.physics.rotations import rotation_vector
from neuroevo.physics.vectors import nonzero, norm, unit, vector, where, zeros


class _JointRow(NamedTuple):
    constraint: Constraint
    direction: np.ndarray  # [nv]
    side: Value  # 1 or -1; the Jacobian is side x direction
    present: Value


class _Limit:
    """Both ends of a range, of which only the nearer can be active."""

    def __init__(self, softness: Softness, inverse_weight: Value, ends: np.ndarray) -> None:
        self.softness = softness
        self.inverse_weight = inverse_weight
        self.ends = ends  # with the margin
        self.vectors = SolverVectors(1, 1)
        self.weight = Cell(0.0)
        self.side = Cell(1.0)
        for array in (self.vectors.residuals, self.vectors.points, self.vectors.changes):
            array.write(0, self.side.get())  # anything finite

    def make_row(self, position: Value, direction: np.ndarray, state: StepState) -> _JointRow:
        to_low = position - self.ends[0]
        to_high = self.ends[1] - position
        distance = xp.minimum(to_low, to_high)
        present = (distance < 0.0) & state.live
        was_present = self.weight.get() > 0.0
        self.weight.set(0.0)
        with when(present):
            side = xp.where(to_low < to_high, 1.0, -1.0)
            velocity = side * (direction @ state.qvel)
            residual = velocity * self.softness.damping + self.softness.spring(distance)
            guess = where(was_present, self.vectors.points.load(0), -1.0)
            weight = self.softness.efc_D(distance) * (1 / self.inverse_weight)
            self.vectors.begin(0, vector(residual), guess)
            self.weight.set(xp.where(present, weight, 0.0))
            self.side.set(side)
        constraint = Constraint(Pyramid(vector(self.weight.get())), self.vectors, 0)
        return _JointRow(constraint, direction, self.side.get(), present)


class _Friction:
    def __init__(self, softness: Softness, inverse_weight: Value, limit: Value) -> None:
        self.penalty = DryFriction(softness.efc_D(0.0) / inverse_weight, limit)
        self.damping = softness.damping
        self.vectors = SolverVectors(1, 1)
        self.vectors.points.write(0, 0.0)

    def make_row(self, direction: np.ndarray, state: StepState) -> _JointRow:
        residual = vector((direction @ state.qvel) * self.damping)
        guess = where(state.number > 0.5, self.vectors.points.load(0), residual)
        self.vectors.begin(0, residual, guess)
        constraint = Constraint(self.penalty, self.vectors, 0)
        return _JointRow(constraint, direction, side=1.0, present=True)


def _joint_limit(model: Model, joint: int) -> _Limit:
    ends = model.jnt_range[joint] + model.jnt_margin[joint] * np.array([1, -1])
    if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_BALL:
        ends[0] = -10.0  # the angle is never negative, and has only an upper limit
    softness = softness_of(model, model.jnt_solref[joint], model.jnt_solimp[joint])
    return _Limit(softness, model.dof_invweight0[model.jnt_dofadr[joint]], ends)


def _tendon_limit(model: Model, tendon: int) -> _Limit:
    ends = model.tendon_range[tendon] + model.tendon_margin[tendon] * np.array([1, -1])
    softness = softness_of(model, model.tendon_solref_lim[tendon], model.tendon_solimp_lim[tendon])
    return _Limit(softness, model.tendon_invweight0[tendon], ends)


def _dof_friction(model: Model, dof: int) -> _Friction:
    softness = softness_of(model, model.dof_solref[dof], model.dof_solimp[dof])
    return _Friction(softness, model.dof_invweight0[dof], model.dof_frictionloss[dof])


def _tendon_friction(model: Model, tendon: int) -> _Friction:
    softness = softness_of(model, model.tendon_solref_fri[tendon], model.tendon_solimp_fri[tendon])
    return _Friction(softness, model.tendon_invweight0[tendon], model.tendon_frictionloss[tendon])


class JointConstraints:
    """The `ConstraintGroup` of limits and friction. Kept for a control step, to warm start."""

    def __init__(self, model: Model) -> None:
        self.model = model
        is_free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
        limited = nonzero(model.jnt_limited * ~is_free)
        self.joint_limits = {joint: _joint_limit(model, joint) for joint in limited}
        limited = nonzero(model.tendon_limited)
        self.tendon_limits = {tendon: _tendon_limit(model, tendon) for tendon in limited}
        rough = nonzero(model.dof_frictionloss)
        self.dof_frictions = {dof: _dof_friction(model, dof) for dof in rough}
        rough = nonzero(model.tendon_frictionloss)
        self.tendon_frictions = {tendon: _tendon_friction(model, tendon) for tendon in rough}

    def _joint_limit_row(self, joint: int, state: StepState) -> _JointRow:
        model = self.model
        address = model.jnt_qposadr[joint]
        dof = model.jnt_dofadr[joint]
        direction = zeros(model.nv)
        if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_BALL:
            axis_angle = rotation_vector(state.qpos[address : address + 4])
            direction[dof : dof + 3] = unit(axis_angle)
            return self.joint_limits[joint].make_row(norm(axis_angle), direction, state)
        direction[dof] = 1.0
        return self.joint_limits[joint].make_row(state.qpos[address], direction, state)

    def make_constraints(self, state: StepState) -> None:
        """Makes a row for each limit and each dry friction, at this state."""
        self.rows = [self._joint_limit_row(joint, state) for joint in self.joint_limits]
        for dof, friction in self.dof_frictions.items():
            self.rows.append(friction.make_row(np.eye(self.model.nv)[dof], state))
        self.tendon_rows = []
        for tendon, (length, moment, _) in enumerate(state.tendons):
            if limit := self.tendon_limits.get(tendon):
                self.tendon_rows.append((tendon, limit.make_row(length, moment, state)))
            if tendon in self.tendon_frictions:
                self.tendon_rows.append(
                    (tendon, self.tendon_frictions[tendon].make_row(moment, state))
                )
        self.rows += [row for _, row in self.tendon_rows]
        self.couplings = sum(len(nonzero(row.direction)) > 1 for row in self.rows)

    def tendon_forces(self) -> Iterator[tuple[int, Value]]:
        """Yields each tendon that has a row, with the final force that lengthens it."""
        for tendon, row in self.tendon_rows:
            yield tendon, row.constraint.force(is_final=True)[0] * row.side

    def __iter__(self) -> Iterator[Constraint]:
        return (row.constraint for row in self.rows)

    def add_to(self, system: System, is_final: bool = False) -> None:
        for constraint, direction, side, _ in self.rows:
            system.add_along(
                direction, constraint.stiffness[0, 0], constraint.force(is_final)[0] * side
            )

    def jacobian_products(self, step: Solution) -> Iterator[tuple[Constraint, np.ndarray]]:
        for constraint, direction, side, present in self.rows:
            with when(present):
                yield constraint, vector(side * (direction @ step.joints))
