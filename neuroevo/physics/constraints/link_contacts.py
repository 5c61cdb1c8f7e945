"""Contacts with geoms that cannot move.

Each acts on one link, so it needs no Jacobian: its stiffness adds to that link's inertia.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from neuroevo.codegen.memory import Array, Length, Table
from neuroevo.codegen.symbols import Position
from neuroevo.physics.constraints.contacts import Contact, ContactGeometry
from neuroevo.physics.constraints.rows import Constraint, SolverVectors
from neuroevo.physics.linear.system import PointTerm, Solution, System, TouchedLinks
from neuroevo.physics.spatial import motion_at
from neuroevo.physics.vectors import symmetric


class LinkContacts(ABC):
    """A `ConstraintGroup` on some links, with storage for `count` contacts of `size` rows.

    A subclass decides where each contact is stored. Its link is the same in every lane.
    """

    couplings = 0
    touched: TouchedLinks  # at the latest pose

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

    def _terms(self, is_final: bool) -> Iterator[PointTerm]:
        for constraint in self:
            index = constraint.index
            axes = self._axes(index)
            yield PointTerm(
                self._link(index),
                self.geometry.positions.read(index),
                self.arms.read(index),
                stiffness=symmetric(axes.T @ (constraint.stiffness @ axes)),
                wrench=constraint.force(is_final) @ axes,
            )

    def add_to(self, system: System, is_final: bool = False) -> None:
        system.add_at_points(self.touched, self._terms(is_final))

    def jacobian_products(self, step: Solution) -> Iterator[tuple[Constraint, np.ndarray]]:
        motions = Table([step.links[link] for link in self.links])
        for constraint in self:
            motion = motions[self._link(constraint.index)]
            axes = self._axes(constraint.index)
            yield constraint, axes @ motion_at(motion, self.arms.read(constraint.index))
