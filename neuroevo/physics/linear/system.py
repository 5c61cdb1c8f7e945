"""What both ways of solving H x = f share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.codegen.flow import Cells, when
from neuroevo.codegen.memory import Counter, Indices
from neuroevo.codegen.symbols import Position, Value, as_number, is_same
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.linear.couplings import Factors, RankOneCouplings
from neuroevo.physics.links import Inertia, Quaternion
from neuroevo.physics.vectors import nonzero, vector, zeros


class Solution(NamedTuple):
    joints: np.ndarray  # x
    links: dict[int, np.ndarray]  # the motion of each link's anchor that follows from x
    pivots: np.ndarray  # [nv]: the inertia that each joint feels, with those beyond it free


class PointTerm(NamedTuple):
    """A stiffness and a wrench at a point of one link."""

    link: Position  # in `TouchedLinks.links`
    position: np.ndarray  # from the anchor of `Mechanism.origin`
    arm: np.ndarray  # from the link's anchor
    stiffness: np.ndarray  # [6, 6]
    wrench: np.ndarray


class TouchedLinks:
    """Some links, of which those that have a contact in any lane are numbered from 1."""

    def __init__(self, links: Sequence[int]) -> None:
        self.links = links
        self.next_number = Counter(1)
        self.numbers = Indices(len(links))
        for place in range(len(links)):
            self.numbers[place] = 0

    def mark(self, place: Position) -> None:
        with when(as_number(self.numbers[place]) < 0.5):
            self.numbers[place] = self.next_number.take()


def has_alike_spins(quaternion: Quaternion, diagonal: np.ndarray) -> bool:
    return all(is_same(value, diagonal[quaternion.link]) for value in diagonal[quaternion.in_qvel])


def world_spins(pose: Pose, quaternions: Iterable[Quaternion]) -> tuple[np.ndarray, np.ndarray]:
    """Takes these quaternions' spins about the world's axes, which is cheaper than the body's.

    Returns each joint's motion [nv, 6], and the matrix from qvel to the new coordinates.
    """
    count = len(pose.mechanism.links)
    axes = np.array([pose.joint_motion(link) for link in range(count)])
    basis = np.eye(count, dtype=object)
    for quaternion in quaternions:
        spins = quaternion.in_qvel
        basis[spins, spins] = pose.frames[quaternion.link].rotation
        axes[spins] = np.eye(6)[:3]
    return axes, basis


class System(ABC):
    """H and f at one pose. Each solve starts with `reset`, and then adds the constraints.

    Only `add_coupled` may be called inside a block.
    """

    def __init__(self, pose: Pose, inertias: list[Inertia]) -> None:
        self.pose = pose
        self.link_inertias = inertias
        self._couplings: RankOneCouplings | None = None

    def reset(self, forces: np.ndarray, base: np.ndarray, couplings: int) -> None:
        """Sets H to the mass matrix M, and f to forces - M base.

        `couplings` is the most rows that `add_coupled` will be given in all.
        """
        self.diagonal = vector(*self.pose.mechanism.model.dof_armature)
        self.forces = forces - self.diagonal * base
        self._coupled_forces = Cells(zeros(len(forces) if couplings else 0))
        self._reset_couplings(couplings, len(forces))

    def _reset_couplings(self, rows: int, size: int) -> None:
        self._couplings = RankOneCouplings(rows, size) if rows else None

    @abstractmethod
    def add_on_link(self, link: int, stiffness: np.ndarray, wrench: np.ndarray) -> None:
        """Adds a [6, 6] stiffness and a wrench, both about the link's anchor."""

    @abstractmethod
    def add_at_points(self, touched: TouchedLinks, terms: Iterable[PointTerm]) -> None:
        """Adds the terms of a loop at run time."""

    @abstractmethod
    def _factor(self) -> Factors:
        """Factors H, apart from the rank-one couplings."""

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
        self._coupled_forces.add(force @ jacobian)
        self._add_coupling(jacobian, stiffness)

    def _add_coupling(self, jacobian: np.ndarray, stiffness: np.ndarray) -> None:
        assert self._couplings is not None
        self._couplings.add(jacobian, stiffness)

    def direct_forces(self) -> np.ndarray:
        """Returns the part of f that acts on joints, and not on links."""
        if self._coupled_forces.cells:
            return self.forces + self._coupled_forces.get()
        return self.forces

    def solve(self) -> Solution:
        factors = self._factor()
        free_accelerations = factors.forces * factors.inverse_pivots
        if self._couplings:
            free_accelerations = self._couplings.corrected(factors, free_accelerations)
        return Solution(*factors.outward(free_accelerations), factors.pivots)
