"""Forms H in the joints' coordinates, and factors it as MuJoCo does.

The mass matrix is computed once for a pose. A solve then costs about the square of each joint's
depth in the tree, which for a quadruped is half of what `articulated` costs.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from neuroevo.codegen.memory import Array, Table
from neuroevo.codegen.symbols import Value
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.linear.couplings import SummedCouplings
from neuroevo.physics.linear.system import (
    PointTerm,
    System,
    TouchedLinks,
    has_alike_spins,
    world_spins,
)
from neuroevo.physics.links import WORLD, Inertia
from neuroevo.physics.spatial import inertia_from, motion_at, wrench_from
from neuroevo.physics.vectors import nonzero, symmetric, vector, zeros


class _Joint(NamedTuple):
    axis: np.ndarray  # the motion of its anchor
    anchor: np.ndarray  # from the anchor of `Mechanism.origin`


class _Ancestor(NamedTuple):
    """The joint at one depth of the path from the world to a link."""

    place: int  # among the joints at that depth
    exists: Value  # 0 where the path is shorter than that, and otherwise 1


def _mass_matrix(pose: Pose, inertias: list[Inertia], axes: np.ndarray) -> np.ndarray:
    """Computes the mass matrix without the armature: mj_crb."""
    mechanism = pose.mechanism
    composites = [inertia.matrix for inertia in inertias]
    matrix = zeros(len(axes), len(axes))
    for index, link in reversed(list(enumerate(mechanism.links))):
        momentum = composites[index] @ axes[index]
        for ancestor in mechanism.ancestry(index):
            matrix[index, ancestor] = axes[ancestor] @ momentum
            momentum = wrench_from(momentum, pose.frames[ancestor].offset)
        if link.parent != WORLD:
            carried = inertia_from(composites[index], pose.frames[index].offset)
            composites[link.parent] = symmetric(composites[link.parent] + carried)
    return symmetric(matrix)


class _Factors:
    """L' D L from the last row up, which keeps the tree's zeros."""

    def __init__(self, system: "DenseSystem", lower: np.ndarray, forces: np.ndarray) -> None:
        self.pose = system.pose
        self.basis = system.basis
        self.shares = zeros(*lower.shape)
        self.inverse_pivots = zeros(len(lower))
        self.forces = forces
        for pivot in reversed(range(len(lower))):
            self.inverse_pivots[pivot] = 1 / lower[pivot, pivot]
            shares = lower[pivot, :pivot] * self.inverse_pivots[pivot]
            for row in nonzero(shares):
                lower[row, : row + 1] -= lower[pivot, : row + 1] * shares[row]
            self.shares[pivot, :pivot] = shares
            forces -= self.shares[pivot] * forces[pivot]
        self.pivots = lower.diagonal()

    def inward(self, forces: np.ndarray) -> np.ndarray:
        forces = self.basis @ forces
        for pivot in reversed(range(len(forces))):
            forces -= self.shares[pivot] * forces[pivot]
        return forces

    def outward(self, free_accelerations: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        joints = vector(*free_accelerations)
        for row, shares in enumerate(self.shares):
            joints[row] = sum(-shares * joints, joints[row])
        joints = joints @ self.basis
        return joints, self.pose.link_motions(joints)


class DenseSystem(System):
    """Keeps the tree's zeros in H, and corrects the solution for the couplings."""

    def __init__(self, pose: Pose, inertias: list[Inertia]) -> None:
        super().__init__(pose, inertias)
        mechanism = pose.mechanism
        self.axes, self.basis = world_spins(pose, mechanism.quaternions)
        self.mass = _mass_matrix(pose, inertias, self.axes)

        self.paths = [mechanism.ancestry(dof)[::-1] for dof in range(len(self.axes))]
        self.dofs_by_depth = [
            [dof for dof, path in enumerate(self.paths) if len(path) == depth + 1]
            for depth in range(max(map(len, self.paths)))
        ]
        self.joints_by_depth = [
            Table([_Joint(self.axes[dof], pose.anchor(dof, mechanism.origin)) for dof in dofs])
            for dofs in self.dofs_by_depth
        ]

    def reset(self, forces: np.ndarray, base: np.ndarray, couplings: int) -> None:
        super().reset(forces, base, couplings)
        self.matrix = self.mass.copy()
        self.link_forces = -(self.mass @ (self.basis @ base))
        # A contact's link is known only at run time, so the rows that it adds to are in memory.
        # A joint's row has a column for each joint of its path, and then its force.
        self.rows_by_depth = [
            Array(len(dofs), depth + 2) for depth, dofs in enumerate(self.dofs_by_depth)
        ]
        self.in_memory: set[int] = set()

    def add_on_link(self, link: int, stiffness: np.ndarray, wrench: np.ndarray) -> None:
        assert not self.in_memory
        path = self.paths[link]
        jacobian = np.array(
            [motion_at(self.axes[dof], self.pose.anchor(link, dof)) for dof in path]
        )
        self.matrix[np.ix_(path, path)] += jacobian @ stiffness @ jacobian.T
        self.link_forces[path] += jacobian @ wrench

    def _place(self, dof: int) -> tuple[int, int]:
        """Returns a joint's depth, and its place among the joints at that depth."""
        depth = len(self.paths[dof]) - 1
        return depth, self.dofs_by_depth[depth].index(dof)

    def add_at_points(self, touched: TouchedLinks, terms: Iterable[PointTerm]) -> None:
        paths = [self.paths[link] for link in touched.links]
        for dof in sorted(set().union(*paths) - self.in_memory):
            depth, place = self._place(dof)
            row = vector(*self.matrix[dof, self.paths[dof]], self.link_forces[dof])
            self.rows_by_depth[depth].write(place, row)
            self.in_memory.add(dof)

        ancestors_by_depth = []
        for depth in range(max(map(len, paths))):
            places = [self._place(path[depth])[1] if depth < len(path) else None for path in paths]
            spare = next(place for place in places if place is not None)
            ancestors = [
                _Ancestor(spare, 0.0) if place is None else _Ancestor(place, 1.0)
                for place in places
            ]
            ancestors_by_depth.append(Table(ancestors))
        for term in terms:
            motions = []
            for depth, table in enumerate(ancestors_by_depth):
                place, exists = table[term.link]
                axis, anchor = self.joints_by_depth[depth][place]
                motions.append(motion_at(axis * exists, term.position - anchor))
                reaction = term.stiffness @ motions[-1]
                row = vector(*(np.array(motions) @ reaction), motions[-1] @ term.wrench)
                self.rows_by_depth[depth].add(place, row)

    def _diagonal_matrix(self) -> np.ndarray:
        matrix = np.diag(self.diagonal)
        for quaternion in self.pose.mechanism.quaternions:
            if not has_alike_spins(quaternion, self.diagonal):
                spins = (quaternion.in_qvel, quaternion.in_qvel)
                matrix[spins] = self.basis[spins] @ matrix[spins] @ self.basis[spins].T
        return matrix

    def _whole_matrix(self) -> np.ndarray:
        return self.matrix + self._diagonal_matrix()

    def _factor(self) -> _Factors:
        for dof in sorted(self.in_memory):
            depth, place = self._place(dof)
            row = self.rows_by_depth[depth].read(place)
            self.matrix[dof, self.paths[dof]] = row[:-1]
            self.link_forces[dof] = row[-1]
        lower = self._whole_matrix()
        return _Factors(self, lower, self.link_forces + self.basis @ self.direct_forces())


class CoupledDenseSystem(DenseSystem):
    """Adds the couplings to H, where they fill in its zeros."""

    def _reset_couplings(self, rows: int, size: int) -> None:
        self.summed = SummedCouplings(size)

    def _add_coupling(self, jacobian: np.ndarray, stiffness: np.ndarray) -> None:
        self.summed.add(jacobian @ self.basis.T, stiffness)

    def _whole_matrix(self) -> np.ndarray:
        return super()._whole_matrix() + self.summed.matrix()
