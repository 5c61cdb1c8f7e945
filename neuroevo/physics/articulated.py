"""Solves H x = f in time proportional to the number of links, without forming H.

H is the mass matrix plus the constraints' stiffness. Stiffness on one joint adds to its armature,
and stiffness on one link adds to its inertia. Those keep the tree, so Featherstone's articulated
body algorithm solves them. Any other stiffness is a few terms of rank one, which then correct the
solution by the Sherman-Morrison formula. A small model that may have many such terms is solved by
`dense` instead.
"""

from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cells, each, when
from neuroevo.codegen.memory import Array, Counter
from neuroevo.codegen.symbols import Value, is_same, is_zero
from neuroevo.physics.dense import DenseCouplings, solve_symmetric, tree_matrix
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import WORLD, Inertia
from neuroevo.physics.model import Model
from neuroevo.physics.spatial import inertia_from, motion_at, wrench_from
from neuroevo.physics.vectors import nonzero, symmetric, vector, where, zeros

MAX_DENSE_DOFS = 32
FEW_COUPLINGS = 3


class Solution(NamedTuple):
    joints: np.ndarray  # x
    links: dict[int, np.ndarray]  # the motion of each link's anchor that follows from x
    pivots: np.ndarray  # [nv]: the inertia that each joint feels, with those beyond it free


class _Factors:
    """H = L D L' for the tree."""

    def __init__(self, system: "System") -> None:
        """Factors H, and leaves L^-1 f in `forces`, since the same inward pass computes it."""
        pose = system.pose
        diagonal = system.diagonal
        self.pose = pose
        self.links = list(enumerate(pose.mechanism.links))
        self.axes = [pose.joint_motion(index) for index, _ in self.links]
        # Three spins that are alike may as well be about the world's axes, which is cheaper.
        self.basis = np.eye(len(diagonal), dtype=object)
        for quaternion in pose.mechanism.quaternions:
            spins = quaternion.in_qvel
            if all(is_same(value, diagonal[quaternion.link]) for value in diagonal[spins]):
                self.basis[spins, spins] = pose.frames[quaternion.link].rotation
                self.axes[spins] = np.eye(6)[:3]

        self.pivots = zeros(len(diagonal))
        self.inverse_pivots = zeros(len(diagonal))
        # For a force of 1 along each joint, the reaction on its parent, about the parent's anchor.
        self.reactions = zeros(len(diagonal), 6)
        self.forces = self.basis @ system.direct_forces()
        inertias = list(system.inertias)
        wrenches = dict(system.wrenches)
        for index, link in reversed(self.links):
            momentum = inertias[index] @ self.axes[index]
            self.pivots[index] = sum(self.axes[index] * momentum, diagonal[index])
            self.inverse_pivots[index] = 1 / self.pivots[index]
            # Moving to the parent's anchor first lets that work overlap with the division.
            offset = pose.frames[index].offset
            momentum = wrench_from(momentum, offset)
            self.reactions[index] = momentum * self.inverse_pivots[index]
            self._pass_inward(index, self.forces, wrenches)
            if link.parent != WORLD:
                rigid = inertias[link.parent] + inertia_from(inertias[index], offset)
                inertias[link.parent] = symmetric(rigid - np.outer(momentum, self.reactions[index]))

    def _pass_inward(self, index: int, forces: np.ndarray, wrenches: dict[int, np.ndarray]) -> None:
        parent = self.pose.mechanism.links[index].parent
        wrench = wrenches.get(index, zeros(6))
        forces[index] = sum(self.axes[index] * wrench, forces[index])
        rigid = wrenches.get(parent, zeros(6)) + wrench_from(wrench, self.pose.frames[index].offset)
        wrenches[parent] = rigid - self.reactions[index] * forces[index]

    def inward(self, forces: np.ndarray) -> np.ndarray:
        """Computes l^-1 f: the force on each joint, when those beyond it give way."""
        forces = self.basis @ forces
        wrenches: dict[int, np.ndarray] = {}
        for index, _ in reversed(self.links):
            self._pass_inward(index, forces, wrenches)
        return forces

    def outward(self, free_accelerations: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Applies L'^-1 to the accelerations that the joints would have with still parents."""
        joints = zeros(len(free_accelerations))
        links = {WORLD: zeros(6)}
        for index, link in self.links:
            carried = motion_at(links[link.parent], self.pose.frames[index].offset)
            joints[index] = sum(
                -self.reactions[index] * links[link.parent], free_accelerations[index]
            )
            links[index] = carried + self.axes[index] * joints[index]
        return joints @ self.basis, links


class _Couplings:
    """The rank-one terms weight x row' row. Solving replaces each row by H^-1 row so far."""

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

    def corrected(self, factors: _Factors, free_accelerations: np.ndarray) -> np.ndarray:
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


def _is_dense(model: Model, couplings: int) -> bool:
    """Returns whether to form H: loose objects and closed loops keep many couplings in use."""
    keeps_many = model.ntree > 1 or model.eq_active0.any()
    return keeps_many and couplings > FEW_COUPLINGS and model.nv <= MAX_DENSE_DOFS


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
        self._couplings: _Couplings | DenseCouplings | None = None
        if _is_dense(pose.mechanism.model, couplings):
            self._couplings = DenseCouplings(len(forces))
        elif couplings:
            self._couplings = _Couplings(couplings, len(forces))
        self._coupled_forces = Cells(zeros(len(forces) if couplings else 0))

    def add_along(self, direction: np.ndarray, stiffness: Value, force: Value) -> None:
        """Adds one row to H and f. If it moves several joints, it counts as a coupling."""
        dofs = nonzero(direction)
        if len(dofs) > 1:
            self.add_coupled(direction[None], vector(stiffness)[None], vector(force))
            return
        for dof in dofs:
            self.diagonal[dof] += stiffness * (direction[dof] * direction[dof])
            self.forces[dof] += force * direction[dof]

    def add_coupled(self, jacobian: np.ndarray, stiffness: np.ndarray, force: np.ndarray) -> None:
        """Adds J' stiffness J to H, and J' force to f."""
        assert self._couplings is not None
        self._coupled_forces.add(force @ jacobian)
        self._couplings.add(jacobian, stiffness)

    def joint_forces(self) -> np.ndarray:
        """Returns all of f."""
        return self.direct_forces() + self.pose.joint_forces(self.wrenches)

    def direct_forces(self) -> np.ndarray:
        """Returns the part of f that is not in `wrenches`."""
        if self._couplings:
            return self.forces + self._coupled_forces.get()
        return self.forces

    def solve(self) -> Solution:
        if isinstance(self._couplings, DenseCouplings):
            matrix = tree_matrix(self.pose, self.inertias, self.diagonal) + self._couplings.matrix()
            joints, pivots = solve_symmetric(matrix, self.joint_forces())
            return Solution(joints, self.pose.link_motions(joints), pivots)
        factors = _Factors(self)
        free_accelerations = factors.forces * factors.inverse_pivots
        if self._couplings:
            free_accelerations = self._couplings.corrected(factors, free_accelerations)
        joints, links = factors.outward(free_accelerations)
        return Solution(joints, links, factors.pivots)
