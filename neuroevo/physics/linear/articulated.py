"""Featherstone's articulated body algorithm.

Stiffness on one joint adds to its armature, and stiffness on one link adds to its inertia. Those
keep the tree, so H is never formed.
"""

from collections.abc import Iterable

import numpy as np

from neuroevo.codegen.flow import each
from neuroevo.codegen.memory import Array
from neuroevo.physics.linear.system import (
    PointTerm,
    System,
    TouchedLinks,
    has_alike_spins,
    world_spins,
)
from neuroevo.physics.links import WORLD
from neuroevo.physics.spatial import inertia_from, motion_at, wrench_from
from neuroevo.physics.vectors import symmetric, zeros


class _Factors:
    def __init__(self, system: "ArticulatedSystem") -> None:
        pose = system.pose
        diagonal = system.diagonal
        self.pose = pose
        self.links = list(enumerate(pose.mechanism.links))
        alike = [each for each in pose.mechanism.quaternions if has_alike_spins(each, diagonal)]
        self.axes, self.basis = world_spins(pose, alike)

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
        forces = self.basis @ forces
        wrenches: dict[int, np.ndarray] = {}
        for index, _ in reversed(self.links):
            self._pass_inward(index, forces, wrenches)
        return forces

    def outward(self, free_accelerations: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        joints = zeros(len(free_accelerations))
        links = {WORLD: zeros(6)}
        for index, link in self.links:
            carried = motion_at(links[link.parent], self.pose.frames[index].offset)
            joints[index] = sum(
                -self.reactions[index] * links[link.parent], free_accelerations[index]
            )
            links[index] = carried + self.axes[index] * joints[index]
        return joints @ self.basis, links


class ArticulatedSystem(System):
    def reset(self, forces: np.ndarray, base: np.ndarray, couplings: int) -> None:
        super().reset(forces, base, couplings)
        self.inertias = [inertia.matrix for inertia in self.link_inertias]
        accelerations = self.pose.link_motions(base)
        self.wrenches = {
            link: -(inertia @ accelerations[link]) for link, inertia in enumerate(self.inertias)
        }

    def add_on_link(self, link: int, stiffness: np.ndarray, wrench: np.ndarray) -> None:
        self.inertias[link] = symmetric(self.inertias[link] + stiffness)
        self.wrenches[link] = self.wrenches[link] + wrench

    def add_at_points(self, touched: TouchedLinks, terms: Iterable[PointTerm]) -> None:
        """Sums each link's terms. The links that have none share row 0, which stays zero."""
        stiffnesses = Array(len(touched.links) + 1, 6, 6)
        wrenches = Array(len(touched.links) + 1, 6)
        for number in each(touched.next_number.get()):
            stiffnesses.write(number, zeros(6, 6))
            wrenches.write(number, zeros(6))
        for term in terms:
            number = touched.numbers[term.link]
            stiffnesses.add(number, inertia_from(term.stiffness, term.arm))
            wrenches.add(number, wrench_from(term.wrench, term.arm))
        for place, link in enumerate(touched.links):
            number = touched.numbers[place]
            self.add_on_link(link, stiffnesses.read(number), wrenches.read(number))

    def joint_forces(self) -> np.ndarray:
        """Returns all of f."""
        return self.direct_forces() + self.pose.joint_forces(self.wrenches)

    def _factor(self) -> _Factors:
        return _Factors(self)
