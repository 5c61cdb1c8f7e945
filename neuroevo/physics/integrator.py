"""Advances a model by some steps of mj_step, with Euler's method or RK4."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, Cells, loop, meet, when
from neuroevo.codegen.symbols import Value
from neuroevo.physics import dynamics
from neuroevo.physics.constraints import Constraint
from neuroevo.physics.contacts import possible_contacts
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.limits import possible_limits
from neuroevo.physics.links import Mechanism
from neuroevo.physics.solver import Rows, constrained_acceleration
from neuroevo.physics.vectors import cross, unit, vector, zeros

MAX_VALUE = 1e10  # MuJoCo calls a larger acceleration unstable


@dataclass(frozen=True)
class Stepped:
    qpos: np.ndarray
    qvel: np.ndarray
    # Where the last forward pass ran, which is what MjData's derived fields describe.
    lagging_qpos: np.ndarray
    # Those of qfrc_constraint and cfrc_ext that were asked for, from that pass.
    forces: dict[str, np.ndarray]
    failed: Value


class _FreeRotation(NamedTuple):
    quaternion: slice  # of qpos
    spin: slice  # of qvel


def possible_constraints(mechanism: Mechanism) -> list[Constraint]:
    return [*possible_limits(mechanism.model), *possible_contacts(mechanism)]


def _free_rotations(mechanism: Mechanism) -> list[_FreeRotation]:
    spins = [index for index, link in enumerate(mechanism.links) if link.kind == "spin"]
    rotations = []
    for first in spins[::3]:
        address = mechanism.links[first].address
        rotations.append(_FreeRotation(slice(address, address + 4), slice(first, first + 3)))
    return rotations


def _turned(quaternion: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """mju_quatIntegrate, for a rotation vector in the body's own axes."""
    angle = xp.sqrt(xp.maximum(turn @ turn, 1e-20))
    scalar = quaternion[0]
    axis = quaternion[1:]
    turn_scalar = xp.cos(0.5 * angle)
    turn_axis = turn * (xp.sin(0.5 * angle) / angle)
    product = axis * turn_scalar + turn_axis * scalar + cross(axis, turn_axis)
    return unit(vector(scalar * turn_scalar - axis @ turn_axis, *product))


def moved(mechanism: Mechanism, qpos: np.ndarray, step: np.ndarray) -> np.ndarray:
    """mj_integratePos, for step = velocity x time."""
    result = qpos.copy()
    for index, link in enumerate(mechanism.links):
        if link.kind != "spin":
            result[link.address] += step[index]
    for rotation in _free_rotations(mechanism):
        result[rotation.quaternion] = _turned(qpos[rotation.quaternion], step[rotation.spin])
    return result


def _step_rate(mechanism: Mechanism, step: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    """The rate of change of `step`, with Munthe-Kaas's correction.

    Away from zero, a rotation vector's rate is not the angular velocity.
    """
    rate = qvel.copy()
    for rotation in _free_rotations(mechanism):
        turn = step[rotation.spin]
        spin = qvel[rotation.spin]
        squared = turn @ turn
        crossed = cross(turn, spin)
        series = 1 / 12 + squared * (1 / 720 + squared * (1 / 30240 + squared / 1209600))
        rate[rotation.spin] = spin + crossed * 0.5 + cross(turn, crossed) * series
    return rate


def _accumulate(cells: list[Cell], values: np.ndarray) -> None:
    for cell, value in zip(cells, values, strict=True):
        cell.set(cell.get() + value)


class Integrator:
    """Records a model's steps in the current graph.

    `controls` is [nu]. Only the lanes in `live` have constraints. `wanted` may name the forces
    qfrc_constraint and cfrc_ext, which are otherwise not computed.
    """

    def __init__(
        self, mechanism: Mechanism, controls: np.ndarray, live: Value, wanted: Collection[str]
    ) -> None:
        model = mechanism.model
        self.mechanism = mechanism
        self.model = model
        self.live = live
        self.applied = dynamics.actuator_force(model, controls)
        self.constraints = [Rows(source) for source in possible_constraints(mechanism)]
        sizes = {"qfrc_constraint": model.nv, "cfrc_ext": model.nbody * 6}
        self.forces = {name: Cells(zeros(size)) for name, size in sizes.items() if name in wanted}
        self.lagging_qpos = Cells(zeros(model.nq))
        self.failed = Cell(False, mask=True)

    def advance(self, qpos: np.ndarray, qvel: np.ndarray, steps: int) -> Stepped:
        is_euler = self.model.opt.integrator == mujoco.mjtIntegrator.mjINT_EULER
        method = self._euler if is_euler else self._runge_kutta
        positions = Cells(qpos)
        velocities = Cells(qvel)
        with loop(steps) as turn:
            qpos, qvel = method(positions.get(), velocities.get(), is_last=turn > steps - 1.5)
            positions.set(qpos)
            velocities.set(qvel)
        forces = {name: cells.get() for name, cells in self.forces.items()}
        return Stepped(
            qpos=positions.get(),
            qvel=velocities.get(),
            lagging_qpos=self.lagging_qpos.get(),
            forces=forces,
            failed=self.failed.get(),
        )

    def _euler(
        self, qpos: np.ndarray, qvel: np.ndarray, is_last: Value
    ) -> tuple[np.ndarray, np.ndarray]:
        """Semi-implicit, with joint damping B taken implicitly: (M + h B) a' = M a."""
        meet(self.live)
        qacc, mass = self._forward(qpos, qvel, is_last)
        timestep = self.model.opt.timestep
        damping = timestep * self.model.dof_damping
        damped_qacc = qacc - dynamics.solve(mass + np.diag(damping), damping * qacc)
        qvel = qvel + damped_qacc * timestep
        return moved(self.mechanism, qpos, qvel * timestep), qvel

    def _runge_kutta(
        self, qpos: np.ndarray, qvel: np.ndarray, is_last: Value
    ) -> tuple[np.ndarray, np.ndarray]:
        timestep = self.model.opt.timestep
        # A step is a change of qpos, and a gain is a change of qvel.
        step = Cells(zeros(len(qvel)))
        gain = Cells(zeros(len(qvel)))
        total_step = Cells(zeros(len(qvel)))
        total_gain = Cells(zeros(len(qvel)))
        with loop(4) as stage:
            meet(self.live)
            stage_qvel = qvel + gain.get()
            stage_qpos = moved(self.mechanism, qpos, step.get())
            qacc, _ = self._forward(stage_qpos, stage_qvel, is_last & (stage > 2.5))
            rate = _step_rate(self.mechanism, step.get(), stage_qvel)

            weight = xp.where(abs(stage - 1.5) < 1, timestep / 3, timestep / 6)
            time_ahead = xp.where(stage < 1.5, timestep / 2, timestep)  # of the next stage
            total_step.set(total_step.get() + rate * weight)
            total_gain.set(total_gain.get() + qacc * weight)
            step.set(rate * time_ahead)
            gain.set(qacc * time_ahead)
        return moved(self.mechanism, qpos, total_step.get()), qvel + total_gain.get()

    def _forward(
        self, qpos: np.ndarray, qvel: np.ndarray, is_last: Value
    ) -> tuple[np.ndarray, np.ndarray]:
        """mj_forward. Gives qacc and the mass matrix."""
        pose = Pose(self.mechanism, qpos)
        for rows in self.constraints:
            rows.detect(pose, qpos, qvel, self.live)
        inertias = dynamics.world_inertias(pose)
        force = dynamics.smooth_force(pose, inertias, qpos, qvel, self.applied)
        mass = dynamics.mass_matrix(pose, inertias)
        qacc, unsettled = constrained_acceleration(mass, force, self.constraints)
        # The comparison is negated so that NaN fails too.
        self.failed.set(self.failed.get() | unsettled | ~(qacc @ qacc < MAX_VALUE**2))
        with when(is_last):
            self.lagging_qpos.set(qpos)
            if self.forces:
                self._record_forces(Pose(self.mechanism, self.lagging_qpos.get()), qacc)
        return qacc, mass

    def _record_forces(self, pose: Pose, qacc: np.ndarray) -> None:
        roots = set(self.model.body_rootid[1:].tolist())
        centers = {root: pose.subtree_center(root) for root in roots}
        for rows in self.constraints:
            with when(rows.present.get()):
                forces = rows.forces(qacc)
                if "qfrc_constraint" in self.forces:
                    _accumulate(self.forces["qfrc_constraint"].cells, forces @ rows.jacobian.get())
                if "cfrc_ext" in self.forces:
                    self._record_wrenches(pose, rows, forces, centers)

    def _record_wrenches(
        self, pose: Pose, rows: Rows, forces: np.ndarray, centers: dict[int, np.ndarray]
    ) -> None:
        """Adds one constraint to cfrc_ext.

        As in mj_rnePostConstraint, that is [torque, force] about the center of mass of a body's
        tree. `centers` has those by root body.
        """
        for body, sign in zip(rows.source.bodies, (-1.0, 1.0), strict=True):
            if body == 0:  # the world
                continue
            point = pose.anchor(rows.source.link) + rows.arm.get()
            force = (forces @ rows.directions.get()) * sign
            torque = cross(point - centers[self.model.body_rootid[body]], force)
            cells = self.forces["cfrc_ext"].cells[6 * body : 6 * body + 6]
            _accumulate(cells, np.concatenate([torque, force]))
