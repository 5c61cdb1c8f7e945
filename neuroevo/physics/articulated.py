"""Solves H x = f in time proportional to the number of links, without forming H.

H is the mass matrix plus the constraints' stiffness. Stiffness on one joint adds to its armature,
and stiffness on one link adds to its inertia. Those keep the tree, so Featherstone's articulated
body algorithm solves them. Any other stiffness is a few terms of rank one, which then correct the
solution by the Sherman-Morrison formula.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cells, each, when
from neuroevo.codegen.memory import Array, Counter
from neuroevo.codegen.symbols import Value, is_zero
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import WORLD, Inertia
from neuroevo.physics.spatial import inertia_from, motion_at, wrench_from
from neuroevo.physics.vectors import nonzero, symmetric, vector, where, zeros


class Solution(NamedTuple):
    joints: np.ndarray  # x
    links: dict[int, np.ndarray]  # the motion of each link's anchor that follows from x
    work: Value  # f . x
    pivots: np.ndarray  # [nv]: the inertia that each joint feels, with those beyond it free


class _Factors:
    """H = L D L' for the tree."""

    def __init__(self, pose: Pose, inertias: list[np.ndarray], diagonal: np.ndarray) -> None:
        self.pose = pose
        self.links = list(enumerate(pose.mechanism.links))
        self.pivots = zeros(len(inertias))
        self.inverse_pivots = zeros(len(inertias))
        # The wrench that each joint passes to its parent, for a force of 1 along it.
        self.reactions = zeros(len(inertias), 6)
        inertias = list(inertias)
        for index, link in reversed(self.links):
            axis = pose.joint_motion(index)
            momentum = inertias[index] @ axis
            self.pivots[index] = sum(axis * momentum, diagonal[index])
            self.inverse_pivots[index] = 1 / self.pivots[index]
            self.reactions[index] = momentum * self.inverse_pivots[index]
            if link.parent != WORLD:
                felt = symmetric(inertias[index] - np.outer(momentum, self.reactions[index]))
                felt = inertia_from(felt, pose.frames[index].offset)
                inertias[link.parent] = inertias[link.parent] + felt

    def inward(self, forces: np.ndarray, wrenches: Mapping[int, np.ndarray]) -> np.ndarray:
        """L^-1 f: the force on each joint, when those beyond it give way."""
        totals = defaultdict(lambda: zeros(6), wrenches)
        result = zeros(len(forces))
        for index, link in reversed(self.links):
            result[index] = sum(self.pose.joint_motion(index) * totals[index], forces[index])
            passed = totals[index] - self.reactions[index] * result[index]
            passed = wrench_from(passed, self.pose.frames[index].offset)
            totals[link.parent] = totals[link.parent] + passed
        return result

    def outward(self, own: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """L'^-1: from each joint's acceleration were its parent still, to the real ones."""
        joints = zeros(len(own))
        links = {WORLD: zeros(6)}
        for index, link in self.links:
            carried = motion_at(links[link.parent], self.pose.frames[index].offset)
            joints[index] = sum(-self.reactions[index] * carried, own[index])
            links[index] = carried + self.pose.joint_motion(index) * joints[index]
        return joints, links


class _Couplings:
    """Terms weight x row' row. Each row is replaced by its image under the inverse so far."""

    def __init__(self, capacity: int, size: int) -> None:
        self.count = Counter()
        self.rows = Array(capacity, size)
        self.weights = Array(capacity)
        self.forces = Cells(zeros(size))  # that came with them

    def add(self, row: np.ndarray, weight: Value) -> None:
        with when(xp.not_equal(weight, 0.0)):
            place = self.count.take()
            self.rows.write(place, row)
            self.weights.write(place, weight)

    def corrected(self, factors: _Factors, own: np.ndarray) -> np.ndarray:
        """In a lane in which a term's weight is zero, it changes nothing."""
        solution = Cells(own)
        for term in each(self.count.get()):
            weight = self.weights.load(term)
            row = factors.inward(self.rows.load(term), {})
            image = Cells(row * factors.inverse_pivots)
            for earlier in each(term):
                other = self.rows.load(earlier)
                image.add(other * (-self.weights.load(earlier) * (other @ row)))
            gain = weight / (1 + weight * (row @ image.get()))
            solution.add(image.get() * (-gain * (row @ solution.get())))
            self.rows.write(term, image.get())
            self.weights.write(term, gain)
        return solution.get()


class System:
    """H and f, which start as the mass matrix and `forces`.

    `couplings` is the most rows that `add_coupled` will be given in all. Only that method may be
    called inside a block.
    """

    def __init__(
        self, pose: Pose, inertias: list[Inertia], forces: np.ndarray, couplings: int = 0
    ) -> None:
        self.pose = pose
        self.diagonal = vector(*pose.mechanism.model.dof_armature)
        self.forces = vector(*forces)
        self.inertias = [inertia.matrix for inertia in inertias]
        self.wrenches = {link: zeros(6) for link in range(len(inertias))}
        self._couplings = _Couplings(couplings, len(forces)) if couplings else None

    def add_along(self, direction: np.ndarray, stiffness: Value, force: Value) -> None:
        """One row. If it moves several joints, it counts as a coupling."""
        dofs = nonzero(direction)
        if len(dofs) > 1:
            self.add_coupled(direction[None], vector(stiffness)[None], vector(force))
            return
        for dof in dofs:
            self.diagonal[dof] += stiffness * (direction[dof] * direction[dof])
            self.forces[dof] += force * direction[dof]

    def add_coupled(self, jacobian: np.ndarray, stiffness: np.ndarray, force: np.ndarray) -> None:
        """Adds J' stiffness J to H, by the stiffness's own L D L', and J' force to f."""
        assert self._couplings is not None
        self._couplings.forces.add(force @ jacobian)
        if len(force) == 1:
            self._couplings.add(jacobian[0], stiffness[0, 0])
            return
        rest = stiffness
        for row in reversed(range(len(force))):
            pivot = rest[row, row]
            if is_zero(pivot):
                continue
            counts = pivot > 1e-6 * stiffness[row, row]  # or else only rounding is left
            shares = vector(*where(counts, rest[row, :row] * (1 / pivot), 0.0), 1.0)
            self._couplings.add(shares @ jacobian[: row + 1], xp.where(counts, pivot, 0.0))
            rest = symmetric(rest[:row, :row] - np.outer(rest[row, :row], shares[:row]))

    def joint_forces(self) -> np.ndarray:
        """All of f."""
        return self._direct_forces() + self.pose.joint_forces(self.wrenches)

    def _direct_forces(self) -> np.ndarray:
        if self._couplings:
            return self.forces + self._couplings.forces.get()
        return self.forces

    def solve(self, wanted: Value = True) -> Solution:
        """x is 0 in the lanes that are not `wanted`."""
        factors = _Factors(self.pose, self.inertias, self.diagonal)
        forces = factors.inward(self._direct_forces(), self.wrenches)
        own = forces * factors.inverse_pivots
        if self._couplings:
            own = self._couplings.corrected(factors, own)
        own = where(wanted, own, 0.0)
        joints, links = factors.outward(own)
        return Solution(joints, links, forces @ own, factors.pivots)
