"""Advances a model by some steps of mj_step, with Euler's method or RK4."""

from collections.abc import Collection
from dataclasses import dataclass

import mujoco
import numpy as np

from neuroevo.codegen.program import current_program
from neuroevo.codegen.symbols import (
    Cell,
    Cells,
    Symbol,
    Value,
    cos,
    cross,
    maximum,
    sin,
    sqrt,
    vector,
    when,
    where,
)
from neuroevo.physics import dynamics
from neuroevo.physics.contacts import possible_constraints
from neuroevo.physics.kinematics import Pose, unit
from neuroevo.physics.links import Mechanism
from neuroevo.physics.solver import Rows, constrained_acceleration

MAX_VALUE = 1e10  # MuJoCo calls a larger acceleration unstable


@dataclass(frozen=True)
class Stepped:
    qpos: np.ndarray
    qvel: np.ndarray
    lagging_qpos: (
        np.ndarray
    )  # where the last forward pass ran, which is what MjData's derived fields describe
    forces: dict[
        str, np.ndarray
    ]  # those of qfrc_constraint and cfrc_ext that were asked for, from that pass
    failed: Value


def _free_spins(mechanism: Mechanism) -> list[tuple[slice, slice]]:
    """Where each free joint's quaternion is in qpos, and its angular velocity in qvel."""
    spins = [
        (link.address, index) for index, link in enumerate(mechanism.links) if link.kind == "spin"
    ]
    return [(slice(address, address + 4), slice(index, index + 3)) for address, index in spins[::3]]


def moved(mechanism: Mechanism, qpos: np.ndarray, step: np.ndarray) -> np.ndarray:
    """mj_integratePos, for step = velocity x time."""
    result = qpos.copy()
    for index, link in enumerate(mechanism.links):
        if link.kind != "spin":
            result[link.address] += step[index]
    for quaternion, spin in _free_spins(mechanism):
        angle = sqrt(maximum(step[spin] @ step[spin], 1e-20))
        scalar, axis = qpos[quaternion][0], qpos[quaternion][1:]
        turn_scalar, turn_axis = cos(0.5 * angle), step[spin] * (sin(0.5 * angle) / angle)
        product = axis * turn_scalar + turn_axis * scalar + cross(axis, turn_axis)
        result[quaternion] = unit(vector(scalar * turn_scalar - axis @ turn_axis, *product))
    return result


def _step_rate(mechanism: Mechanism, step: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    """Munthe-Kaas's correction: away from zero, a rotation vector's rate is not the angular velocity."""
    rate = qvel.copy()
    for _, spin in _free_spins(mechanism):
        squared, once = step[spin] @ step[spin], cross(step[spin], qvel[spin])
        series = 1 / 12 + squared * (1 / 720 + squared * (1 / 30240 + squared / 1209600))
        rate[spin] = qvel[spin] + once * 0.5 + cross(step[spin], once) * series
    return rate


class Integrator:
    def __init__(
        self, mechanism: Mechanism, controls: np.ndarray, live: Value, wanted: Collection[str]
    ) -> None:
        model = mechanism.model
        self.mechanism, self.model, self.live = mechanism, model, live
        self.applied = dynamics.actuator_force(model, controls)
        self.constraints = [Rows(source) for source in possible_constraints(mechanism)]
        sizes = {"qfrc_constraint": model.nv, "cfrc_ext": model.nbody * 6}
        self.forces = {name: Cells([0.0] * size) for name, size in sizes.items() if name in wanted}
        self.lagging_qpos, self.failed = Cells([0.0] * model.nq), Cell(False, mask=True)

    def _forward(
        self, qpos: np.ndarray, qvel: np.ndarray, is_last: Value
    ) -> tuple[np.ndarray, np.ndarray]:
        """mj_forward. Gives qacc and the mass matrix."""
        pose = Pose(self.mechanism, qpos)
        for rows in self.constraints:
            rows.detect(pose, qpos, qvel, self.live)
        inertias = dynamics.world_inertias(pose)
        force, mass = (
            dynamics.smooth_force(pose, inertias, qpos, qvel, self.applied),
            dynamics.mass_matrix(pose, inertias),
        )
        qacc, unsettled = constrained_acceleration(mass, force, self.constraints)
        self.failed.set(self.failed.get() | unsettled | ~(qacc @ qacc < MAX_VALUE**2))
        with when(is_last):
            self.lagging_qpos.set(qpos)
            if self.forces:
                self._record_forces(Pose(self.mechanism, self.lagging_qpos.get()), qacc)
        return qacc, mass

    def _record_forces(self, pose: Pose, qacc: np.ndarray) -> None:
        """As mj_rnePostConstraint does, cfrc_ext is [torque, force] about the center of mass of a body's tree."""
        model, totals = self.model, {name: cells.cells for name, cells in self.forces.items()}
        centers = {root: pose.subtree_center(root) for root in set(model.body_rootid[1:].tolist())}

        def accumulate(cells: list[Cell], values: np.ndarray) -> None:
            for cell, value in zip(cells, values, strict=True):
                cell.set(cell.get() + value)

        for rows in self.constraints:
            with when(rows.present.get()):
                forces = rows.forces(qacc)
                if "qfrc_constraint" in totals:
                    accumulate(totals["qfrc_constraint"], forces @ rows.jacobian.get())
                for body, sign in zip(rows.source.bodies, (-1.0, 1.0), strict=True):
                    if body and "cfrc_ext" in totals:
                        point = pose.anchor(rows.source.second.place.link) + rows.arm.get()
                        force = (forces @ rows.directions.get()) * sign
                        wrench = np.concatenate(
                            [cross(point - centers[model.body_rootid[body]], force), force]
                        )
                        accumulate(totals["cfrc_ext"][6 * body : 6 * body + 6], wrench)

    def _euler(
        self, qpos: np.ndarray, qvel: np.ndarray, is_last: Value
    ) -> tuple[np.ndarray, np.ndarray]:
        """Semi-implicit, with joint damping B taken implicitly: (M + h B) a' = M a."""
        qacc, mass = self._forward(qpos, qvel, is_last)
        timestep, damping = (
            self.model.opt.timestep,
            self.model.opt.timestep * self.model.dof_damping,
        )
        qvel = qvel + (qacc - dynamics.solve(mass + np.diag(damping), damping * qacc)) * timestep
        return moved(self.mechanism, qpos, qvel * timestep), qvel

    def _runge_kutta(
        self, qpos: np.ndarray, qvel: np.ndarray, is_last: Value
    ) -> tuple[np.ndarray, np.ndarray]:
        timestep = self.model.opt.timestep
        step, gain, total_step, total_gain = (
            Cells([0.0] * len(qvel)) for _ in range(4)
        )  # changes of qpos and qvel
        with current_program().loop(4) as turn:
            stage, stage_qvel = Symbol(turn), qvel + gain.get()
            qacc, _ = self._forward(
                moved(self.mechanism, qpos, step.get()), stage_qvel, is_last & (stage > 2.5)
            )
            rate = _step_rate(self.mechanism, step.get(), stage_qvel)
            weight, ahead = (
                where(abs(stage - 1.5) < 1, timestep / 3, timestep / 6),
                where(stage < 1.5, timestep / 2, timestep),
            )
            total_step.set(total_step.get() + rate * weight)
            total_gain.set(total_gain.get() + qacc * weight)
            step.set(rate * ahead)
            gain.set(qacc * ahead)
        return moved(self.mechanism, qpos, total_step.get()), qvel + total_gain.get()

    def advance(self, qpos: np.ndarray, qvel: np.ndarray, steps: int) -> Stepped:
        method = (
            self._euler
            if self.model.opt.integrator == mujoco.mjtIntegrator.mjINT_EULER
            else self._runge_kutta
        )
        positions, velocities = Cells(qpos), Cells(qvel)
        with current_program().loop(steps) as turn:
            qpos, qvel = method(positions.get(), velocities.get(), Symbol(turn) > steps - 1.5)
            positions.set(qpos)
            velocities.set(qvel)
        forces = {name: cells.get() for name, cells in self.forces.items()}
        return Stepped(
            positions.get(), velocities.get(), self.lagging_qpos.get(), forces, self.failed.get()
        )
