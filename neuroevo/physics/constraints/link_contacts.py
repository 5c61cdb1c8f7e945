"""Contacts with geoms that cannot move.

Each acts on one link, so it needs no Jacobian: its stiffness adds to that link's inertia.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from neuroevo.codegen.flow import each, when
from neuroevo.codegen.memory import Array, Counter, Indices, Length, Table
from neuroevo.codegen.symbols import Position, as_number
from neuroevo.physics.articulated import Solution, System
from neuroevo.physics.constraints.contacts import Contact, ContactGeometry
from neuroevo.physics.constraints.rows import Constraint, SolverVectors
from neuroevo.physics.spatial import inertia_from, motion_at, wrench_from
from neuroevo.physics.vectors import symmetric, zeros


class LinkContacts(ABC):
    """A `ConstraintGroup` on some links, with storage for `count` contacts of `size` rows.

    A subclass decides where each contact is stored. Its link is the same in every lane.
    """

    couplings = 0

    def __init__(self, links: Sequence[int], count: Length, size: int) -> None:
        self.links = sorted(set(links))
        self.geometry = ContactGeometry(count)
        self.arms = Array(count, 3)  # from the link's anchor
        self.vectors = SolverVectors(count, size)

    @abstractmethod
    def __iter__(self) -> Iterator[Constraint]: ...

    @abstractmethod
    def contacts(self) -> Iterator[Contact]: ...

    @abstractmethod
    def _link(self, index: Position) -> Position:
        """Returns the place in `links` of a contact's link."""

    @abstractmethod
    def _axes(self, index: Position) -> np.ndarray:
        """Returns the map from the motion of the link's point at a contact to its rows."""

    def _begin_pass(self) -> None:
        # Where `add_to` sums each link's contacts. The links that have none share index 0.
        self.sum_count = Counter(1)
        self.sum_indices = Indices(len(self.links))
        for position in range(len(self.links)):
            self.sum_indices[position] = 0

    def _mark_touching(self, link: Position) -> None:
        with when(as_number(self.sum_indices[link]) < 0.5):
            self.sum_indices[link] = self.sum_count.take()

    def add_to(self, system: System, is_final: bool = False) -> None:
        stiffnesses = Array(len(self.links) + 1, 6, 6)
        wrenches = Array(len(self.links) + 1, 6)
        for position in each(self.sum_count.get()):
            stiffnesses.write(position, zeros(6, 6))
            wrenches.write(position, zeros(6))
        for constraint in self:
            position = self.sum_indices[self._link(constraint.index)]
            axes = self._axes(constraint.index)
            arm = self.arms.read(constraint.index)
            stiffness = symmetric(axes.T @ (constraint.stiffness @ axes))
            stiffnesses.add(position, inertia_from(stiffness, arm))
            wrenches.add(position, wrench_from(constraint.force(is_final) @ axes, arm))
        for index, link in enumerate(self.links):
            position = self.sum_indices[index]
            system.inertias[link] = symmetric(system.inertias[link] + stiffnesses.read(position))
            system.wrenches[link] = system.wrenches[link] + wrenches.read(position)

    def jacobian_products(self, step: Solution) -> Iterator[tuple[Constraint, np.ndarray]]:
        motions = Table([step.links[link] for link in self.links])
        for constraint in self:
            motion = motions[self._link(constraint.index)]
            axes = self._axes(constraint.index)
            yield constraint, axes @ motion_at(motion, self.arms.read(constraint.index))
