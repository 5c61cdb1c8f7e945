"""The constraint solver.

qacc minimizes (a - a0)' M (a - a0) / 2 + sum D min(0, J a - aref)^2 / 2, where M a0 is the smooth force. That is
strictly convex, so any solver that converges agrees with MuJoCo's. Given which rows push, it is one linear solve, and
the answer is exact once the rows that would push at the solution are those that were assumed to.

The first turns change every wrong row at once, which is Newton's method and usually ends in one or two. It can cycle,
so later turns change only the first wrong row, which cannot (Murty, 1974). A lane that still has not settled fails.
A lane that has settled repeats its solve bit for bit, so it does not depend on how long its neighbors take.
"""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from neuroevo.codegen.program import current_program
from neuroevo.codegen.symbols import (
    Cell,
    Cells,
    Kept,
    Symbol,
    Value,
    is_zero,
    leave_unless,
    logical_not,
    minimum,
    when,
    where,
)
from neuroevo.physics.contacts import Softness
from neuroevo.physics.dynamics import solve
from neuroevo.physics.kinematics import Pose

NEWTON_TURNS, MAX_TURNS = 6, 48
SLACK = 1e-5  # in later turns, a row within this share of the accelerations' size is on the edge and stays as it is


def impedance(solimp: np.ndarray, distance: Value) -> Value:
    low, high, middle = np.clip(solimp[[0, 1, 3]], mujoco.mjMINIMP, mujoco.mjMAXIMP)
    if low == high or solimp[2] <= mujoco.mjMINVAL:
        return (low + high) / 2
    x = minimum(abs(distance) / solimp[2], 1.0)
    if solimp[4] == 2:
        x = where(x <= middle, x * x / middle, 1 - (1 - x) * (1 - x) / (1 - middle))
    return low + x * (high - low)


def spring_and_damper(softness: Softness, timestep: float) -> tuple[float, float]:
    time_constant, ratio = max(softness.solref[0], 2 * timestep), softness.solref[1]
    scale = np.clip(softness.solimp[1], mujoco.mjMINIMP, mujoco.mjMAXIMP) * time_constant
    return 1 / (scale * ratio) ** 2, 2 / scale


class Rows:
    """One limit's or contact's rows. Which of them pushed in one solve is the first guess of the next."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.present = Cell(False, mask=True)
        self.pushing = [
            Cell(True, mask=True) for _ in range(4 if getattr(source, "friction", 0) else 1)
        ]

    def detect(self, pose: Pose, qpos: np.ndarray, qvel: np.ndarray, live: Value) -> None:
        """mj_makeConstraint and mj_referenceConstraint."""
        near, was_absent = self.source.near(pose, qpos) & live, ~self.present.get()
        self.present.set(False)
        with when(near):
            touch, softness = self.source.touch(pose, qpos), self.source.softness
            present, strength = (
                near & (touch.distance < 0.0),
                impedance(softness.solimp, touch.distance),
            )
            stiffness, damping = spring_and_damper(softness, pose.mechanism.model.opt.timestep)
            # A tangent out of a planar model's plane moves nothing. Its two edges are then both the normal.
            kept = [
                0,
                *(
                    row
                    for row in range(1, len(touch.jacobian))
                    if not all(map(is_zero, touch.jacobian[row]))
                ),
            ]
            self.edges = [(row, sign, 1.0) for row in range(1, len(kept)) for sign in (1.0, -1.0)]
            if plain := max(1, 2 * len(touch.jacobian) - 2) - len(self.edges):
                self.edges.append((0, 0.0, float(plain)))
            references = (touch.jacobian[kept] @ qvel) * -damping
            references[0] -= strength * stiffness * touch.distance
            self.weight = Kept([strength / ((1 - strength) * softness.inverse_weight)])
            self.jacobian, self.references = Kept(touch.jacobian[kept]), Kept(references)
            self.directions, self.arm = Kept(touch.directions[kept]), Kept(touch.arm)
            self.dofs = [
                dof for dof in range(len(qvel)) if not all(map(is_zero, touch.jacobian[:, dof]))
            ]
            self.present.set(present)
            for cell in self.pushing[: len(self.edges)]:
                cell.set(present & (was_absent | cell.get()))

    def _edges(self) -> Iterator[tuple[Cell, int, float, Value]]:
        """For each edge of the friction pyramid: its flag, its tangent's row and sign, and D where it pushes."""
        weight = self.weight.get()[0]
        for cell, (row, sign, copies) in zip(self.pushing, self.edges, strict=False):
            yield cell, row, sign, where(cell.get(), weight * copies, 0.0)

    def add_to(self, hessian: dict[tuple[int, int], Cell], right: Cells) -> None:
        """Adds J' D J and J' D aref."""
        with when(self.present.get()):
            jacobian, references = self.jacobian.get(), self.references.get()
            block = np.full(
                (len(jacobian),) * 2, 0.0, object
            )  # D, turned from the edges to the normal and tangents
            for _, row, sign, weight in self._edges():
                block[0, 0] += weight
                if row:
                    block[row, row] += weight
                    block[0, row] = block[row, 0] = block[0, row] + sign * weight
            weighted = block @ jacobian
            for i in self.dofs:
                right.cells[i].set(sum(weighted[:, i] * references, right.cells[i].get()))
                for j in self.dofs[: self.dofs.index(i) + 1]:
                    hessian[i, j].set(sum(weighted[:, i] * jacobian[:, j], hessian[i, j].get()))

    def _residuals(self, qacc: np.ndarray) -> list[Value]:
        """J a - aref of each edge."""
        rows = [
            sum(row * qacc, -reference)
            for row, reference in zip(self.jacobian.get(), self.references.get(), strict=True)
        ]
        return [rows[0] + sign * rows[row] for row, sign, _ in self.edges]

    def revise(self, qacc: np.ndarray, changed: Cell, eager: Value, slack: Value) -> None:
        with when(present := self.present.get()):
            so_far = changed.get()
            for cell, residual in zip(self.pushing, self._residuals(qacc), strict=False):
                pushing = cell.get()
                wrong = present & (where(pushing, residual, -residual) > slack) & (eager | ~so_far)
                cell.set(pushing ^ wrong)
                so_far = so_far | wrong
            changed.set(so_far)

    def forces(self, qacc: np.ndarray) -> np.ndarray:
        """efc_force along the rows of `jacobian` and `directions`. Valid in a block that runs when `present`."""
        forces = np.full(len(self.references.items), 0.0, object)
        for (_, row, sign, weight), residual in zip(
            self._edges(), self._residuals(qacc), strict=True
        ):
            forces[0] -= weight * residual
            forces[row] -= sign * weight * residual
        return forces


def constrained_acceleration(
    mass: np.ndarray, force: np.ndarray, constraints: list[Rows]
) -> tuple[np.ndarray, Value]:
    """mj_fwdConstraint. Gives qacc, and the lanes in which the solver did not settle."""
    size = len(force)
    coupled = {(i, j) for rows in constraints for i in rows.dofs for j in rows.dofs if j <= i}
    qacc, changed = Cells([0.0] * size), Cell(False, mask=True)
    with current_program().loop(MAX_TURNS) as turn:
        hessian, right = {place: Cell(mass[place]) for place in sorted(coupled)}, Cells(force)
        for rows in constraints:
            rows.add_to(hessian, right)
        matrix = mass.copy()
        for place, cell in hessian.items():
            matrix[place] = cell.get()
        solution = solve(matrix, right.get())
        qacc.set(solution)

        eager, slack = Symbol(turn) < NEWTON_TURNS, Cell(0.0)
        with when(logical_not(eager)):
            slack.set(SLACK * sum(abs(solution), 1.0))
        changed.set(False)
        for rows in constraints:
            rows.revise(solution, changed, eager, slack.get())
        leave_unless(changed.get())
    return qacc.get(), changed.get()
