"""Solves H x = f by forming H and factoring it.

In a small model this is quicker than `articulated` once many contacts join two moving links, as
when a gripper holds something: the work for each is the same however many there are.
"""

import numpy as np

from neuroevo.codegen.flow import Cell
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import WORLD
from neuroevo.physics.spatial import inertia_from, wrench_from
from neuroevo.physics.vectors import nonzero, symmetric, vector, zeros


class DenseCouplings:
    """The lower triangle of a sum of terms J' stiffness J."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.cells = {(row, column): Cell(0.0) for row in range(size) for column in range(row + 1)}
        self.written: set[tuple[int, int]] = set()

    def add(self, jacobian: np.ndarray, stiffness: np.ndarray) -> None:
        dofs = [dof for dof, column in enumerate(jacobian.T) if nonzero(column)]
        for place, row in enumerate(dofs):
            weighted = stiffness @ jacobian[:, row]
            for column in dofs[: place + 1]:
                cell = self.cells[row, column]
                cell.set(sum(weighted * jacobian[:, column], cell.get()))
                self.written.add((row, column))

    def matrix(self) -> np.ndarray:
        matrix = zeros(self.size, self.size)
        for place in sorted(self.written):
            matrix[place] = self.cells[place].get()
        return matrix


def tree_matrix(pose: Pose, inertias: list[np.ndarray], diagonal: np.ndarray) -> np.ndarray:
    """Computes the lower triangle of the mass matrix from the links' inertias: mj_crb."""
    mechanism = pose.mechanism
    composites = list(inertias)
    matrix = np.diag(diagonal)
    for index, link in reversed(list(enumerate(mechanism.links))):
        momentum = composites[index] @ pose.joint_motion(index)
        for ancestor in mechanism.ancestry(index):
            matrix[index, ancestor] += pose.joint_motion(ancestor) @ momentum
            momentum = wrench_from(momentum, pose.frames[ancestor].offset)
        if link.parent != WORLD:
            carried = inertia_from(composites[index], pose.frames[index].offset)
            composites[link.parent] = symmetric(composites[link.parent] + carried)
    return matrix


def solve_symmetric(lower: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solves by L' D L, from the last row up, which keeps a tree's zeros. Returns x and D."""
    lower = lower.copy()
    solution = vector(*right)
    for pivot in reversed(range(len(lower))):
        inverse = 1 / lower[pivot, pivot]
        shares = lower[pivot, :pivot] * inverse
        for row in nonzero(shares):
            lower[row, : row + 1] -= lower[pivot, : row + 1] * shares[row]
            solution[row] -= solution[pivot] * shares[row]
        lower[pivot, :pivot] = shares
        solution[pivot] *= inverse
    for row in range(len(lower)):
        solution[row] = sum(-lower[row, :row] * solution[:row], solution[row])
    return solution, lower.diagonal()
