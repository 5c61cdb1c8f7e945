"""The constraint solver.

qacc minimizes (a - a0)' M (a - a0) / 2 + sum D min(0, J a - aref)^2 / 2, where M a0 is the smooth
force. That is strictly convex, so any solver that converges agrees with MuJoCo's. Given which rows
push, it is one linear solve, and the answer is exact once the rows that would push at the solution
are those that were assumed to.

The first turns change every wrong row at once, which is Newton's method and usually ends in one or
two. It can cycle, so later turns change only the first wrong row, which cannot (Murty, 1974). A
lane that still has not settled fails. A lane that has settled repeats its solve bit for bit, so it
does not depend on how long its neighbors take.
"""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, Cells, Kept, leave_unless, loop, when
from neuroevo.codegen.symbols import Value, is_zero
from neuroevo.physics.constraints import Constraint, Softness
from neuroevo.physics.dynamics import solve
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.vectors import zeros

NEWTON_TURNS = 6
MAX_TURNS = 48
# In later turns, a row within this share of the accelerations' size is on the edge, and stays as
# it is.
SLACK = 1e-5


def impedance(solimp: np.ndarray, distance: Value) -> Value:
    low, high, middle = np.clip(solimp[[0, 1, 3]], mujoco.mjMINIMP, mujoco.mjMAXIMP)
    width = solimp[2]
    power = solimp[4]
    if low == high or width <= mujoco.mjMINVAL:
        return (low + high) / 2
    x = xp.minimum(abs(distance) / width, 1.0)
    if power == 2:
        x = xp.where(x <= middle, x * x / middle, 1 - (1 - x) * (1 - x) / (1 - middle))
    return low + x * (high - low)


def spring_and_damper(softness: Softness, timestep: float) -> tuple[float, float]:
    time_constant = max(softness.solref[0], 2 * timestep)
    damping_ratio = softness.solref[1]
    scale = np.clip(softness.solimp[1], mujoco.mjMINIMP, mujoco.mjMAXIMP) * time_constant
    return 1 / (scale * damping_ratio) ** 2, 2 / scale


class Edge(NamedTuple):
    """An edge of the friction pyramid: the normal's row, plus `sign` times a tangent's."""

    row: int  # the tangent's, or 0 for the normal alone
    sign: float
    copies: float = 1.0  # how many of MuJoCo's edges it stands for


def _pyramid(edges: int, tangents: int) -> list[Edge]:
    """Two edges for each tangent that moves something, and one that stands for all the rest.

    A tangent out of a planar model's plane moves nothing. Its two edges are then both the normal.
    """
    pyramid = [Edge(row, sign) for row in range(1, tangents + 1) for sign in (1.0, -1.0)]
    if len(pyramid) < edges:
        pyramid.append(Edge(0, 0.0, copies=float(edges - len(pyramid))))
    return pyramid


def _all_zero(values: np.ndarray) -> bool:
    return all(is_zero(value) for value in values)


class Rows:
    """One constraint's rows. Which of them pushed in one solve is the first guess of the next."""

    # `detect` sets these. What is kept is valid in a block that runs when `present`.
    edges: list[Edge]
    dofs: list[int]  # those that the constraint acts on
    weight: Kept  # [1]: D
    jacobian: Kept  # [rows, nv]: J, for the normal and each tangent that moves something
    references: Kept  # [rows]: aref
    directions: Kept  # [rows, 3]
    arm: Kept  # [3]

    def __init__(self, source: Constraint) -> None:
        self.source = source
        self.present = Cell(False, mask=True)
        edges = 4 if source.friction else 1  # of the friction pyramid, or the normal alone
        self.pushing = [Cell(True, mask=True) for _ in range(edges)]

    def detect(self, pose: Pose, qpos: np.ndarray, qvel: np.ndarray, live: Value) -> None:
        """mj_makeConstraint and mj_referenceConstraint."""
        softness = self.source.softness
        stiffness, damping = spring_and_damper(softness, pose.mechanism.model.opt.timestep)
        near = self.source.near(pose, qpos) & live
        was_absent = ~self.present.get()
        self.present.set(False)
        with when(near):
            touch = self.source.touch(pose, qpos)
            present = near & (touch.distance < 0.0)
            strength = impedance(softness.solimp, touch.distance)

            jacobian = touch.jacobian
            tangents = [row for row in range(1, len(jacobian)) if not _all_zero(jacobian[row])]
            rows = [0, *tangents]
            self.edges = _pyramid(len(self.pushing), len(tangents))
            self.dofs = [dof for dof in range(len(qvel)) if not _all_zero(jacobian[:, dof])]

            references = (jacobian[rows] @ qvel) * -damping
            references[0] -= strength * stiffness * touch.distance
            self.weight = Kept([strength / ((1 - strength) * softness.inverse_weight)])
            self.jacobian = Kept(jacobian[rows])
            self.references = Kept(references)
            self.directions = Kept(touch.directions[rows])
            self.arm = Kept(touch.arm)

            self.present.set(present)
            for cell in self.pushing[: len(self.edges)]:
                cell.set(present & (was_absent | cell.get()))

    def _weighted_edges(self) -> Iterator[tuple[Edge, Value]]:
        """Each edge, with D where it pushes and 0 elsewhere."""
        weight = self.weight.get()[0]
        for cell, edge in zip(self.pushing, self.edges, strict=False):
            yield edge, xp.where(cell.get(), weight * edge.copies, 0.0)

    def add_to(self, hessian: dict[tuple[int, int], Cell], right: Cells) -> None:
        """Adds J' D J to the Hessian's lower triangle, and J' D aref to the right-hand side."""
        with when(self.present.get()):
            jacobian = self.jacobian.get()
            references = self.references.get()

            # D, turned from the edges to the normal and tangents.
            block = zeros(len(jacobian), len(jacobian))
            for edge, weight in self._weighted_edges():
                block[0, 0] += weight
                if edge.row:
                    block[edge.row, edge.row] += weight
                    block[0, edge.row] += edge.sign * weight
                    block[edge.row, 0] = block[0, edge.row]

            weighted = block @ jacobian
            for place, i in enumerate(self.dofs):
                right.cells[i].set(sum(weighted[:, i] * references, right.cells[i].get()))
                for j in self.dofs[: place + 1]:
                    hessian[i, j].set(sum(weighted[:, i] * jacobian[:, j], hessian[i, j].get()))

    def _residuals(self, qacc: np.ndarray) -> list[Value]:
        """J a - aref of each edge."""
        rows = [
            sum(row * qacc, -reference)
            for row, reference in zip(self.jacobian.get(), self.references.get(), strict=True)
        ]
        return [rows[0] + edge.sign * rows[edge.row] for edge in self.edges]

    def revise(self, qacc: np.ndarray, changed: Cell, eager: Value, slack: Value) -> None:
        """Flips the edges that were wrongly assumed to push or not to, and notes it in `changed`.

        Unless `eager`, it flips an edge only if nothing has changed yet.
        """
        present = self.present.get()
        with when(present):
            changed_so_far = changed.get()
            for cell, residual in zip(self.pushing, self._residuals(qacc), strict=False):
                pushing = cell.get()
                wrong = present & (xp.where(pushing, residual, -residual) > slack)
                flips = wrong & (eager | ~changed_so_far)
                cell.set(pushing ^ flips)
                changed_so_far = changed_so_far | flips
            changed.set(changed_so_far)

    def forces(self, qacc: np.ndarray) -> np.ndarray:
        """efc_force along the rows of `jacobian` and `directions`, in a block for `present`."""
        forces = zeros(len(self.references.items))
        residuals = self._residuals(qacc)
        for (edge, weight), residual in zip(self._weighted_edges(), residuals, strict=True):
            forces[0] -= weight * residual
            forces[edge.row] -= edge.sign * weight * residual
        return forces


def constrained_acceleration(
    mass: np.ndarray, force: np.ndarray, constraints: list[Rows]
) -> tuple[np.ndarray, Value]:
    """mj_fwdConstraint. Gives qacc, and the lanes in which the solver did not settle."""
    coupled = {(i, j) for rows in constraints for i in rows.dofs for j in rows.dofs if j <= i}
    qacc = Cells(zeros(len(force)))
    changed = Cell(False, mask=True)
    with loop(MAX_TURNS) as turn:
        hessian = {place: Cell(mass[place]) for place in sorted(coupled)}
        right = Cells(force)
        for rows in constraints:
            rows.add_to(hessian, right)
        matrix = mass.copy()
        for place, cell in hessian.items():
            matrix[place] = cell.get()
        solution = solve(matrix, right.get())
        qacc.set(solution)

        eager = turn < NEWTON_TURNS
        slack = Cell(0.0)
        with when(~eager):
            slack.set(SLACK * sum(abs(solution), 1.0))
        changed.set(False)
        for rows in constraints:
            rows.revise(solution, changed, eager, slack.get())
        leave_unless(changed.get())
    return qacc.get(), changed.get()
