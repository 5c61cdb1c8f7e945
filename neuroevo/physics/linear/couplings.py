"""Stiffness that couples joints on different branches, such as a contact between two links."""

from typing import Protocol

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, Cells, each, when
from neuroevo.codegen.memory import Array, Counter
from neuroevo.codegen.symbols import Value, is_zero
from neuroevo.physics.vectors import nonzero, symmetric, vector, where, zeros


class Factors(Protocol):
    """H = L D L', with L^-1 f in `forces`, since the same inward pass computes it."""

    forces: np.ndarray
    pivots: np.ndarray  # D
    inverse_pivots: np.ndarray

    def inward(self, forces: np.ndarray) -> np.ndarray:
        """Computes L^-1 f: the force on each joint, when those beyond it give way."""

    def outward(self, free_accelerations: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Applies L'^-1 to the accelerations that the joints would have with still parents.

        Returns the joints' accelerations, and the links'.
        """


class RankOneCouplings:
    """Terms weight x row' row, which correct the tree's solution. They cost nothing while absent.

    Solving replaces each row by H^-1 row so far.
    """

    def __init__(self, capacity: int, size: int) -> None:
        self.count = Counter()
        self.rows = Array(capacity, size)
        self.weights = Array(capacity)

    def add(self, jacobian: np.ndarray, stiffness: np.ndarray) -> None:
        """Adds J' stiffness J, as the terms of the stiffness's own L D L'."""
        if len(jacobian) == 1:
            self._add_term(jacobian[0], stiffness[0, 0])
            return
        rest = stiffness
        for row in reversed(range(len(jacobian))):
            pivot = rest[row, row]
            if is_zero(pivot):
                continue
            counts = pivot > 1e-6 * stiffness[row, row]  # or else only rounding is left
            shares = vector(*where(counts, rest[row, :row] * (1 / pivot), 0.0), 1.0)
            self._add_term(shares @ jacobian[: row + 1], xp.where(counts, pivot, 0.0))
            rest = symmetric(rest[:row, :row] - np.outer(rest[row, :row], shares[:row]))

    def _add_term(self, row: np.ndarray, weight: Value) -> None:
        with when(xp.not_equal(weight, 0.0)):
            term = self.count.take()
            self.rows.write(term, row)
            self.weights.write(term, weight)

    def corrected(self, factors: Factors, free_accelerations: np.ndarray) -> np.ndarray:
        """Applies Sherman-Morrison for each term. One of weight 0 leaves its lane unchanged."""
        solution = Cells(free_accelerations)
        for term in each(self.count.get()):
            weight = self.weights.load(term)
            row = factors.inward(self.rows.load(term))
            image = Cells(row * factors.inverse_pivots)
            for earlier in each(term):
                other = self.rows.load(earlier)
                image.add(other * (-self.weights.load(earlier) * (other @ row)))
            gain = weight / (1 + weight * (row @ image.get()))
            solution.add(image.get() * (-gain * (row @ solution.get())))
            self.rows.write(term, image.get())
            self.weights.write(term, gain)
        return solution.get()


class SummedCouplings:
    """The lower triangle of a sum of terms J' stiffness J. Each costs the same, however many."""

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
