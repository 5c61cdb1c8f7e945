"""Slots: storage for the contacts between geoms that are not planes.

There may be hundreds of such pairs, of which few touch at once. So each world has a few slots, and
fills them with its own contacts in the order of the pairs. A world that needs more fails, and
`overflow` says which pair found no slot.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell
from neuroevo.codegen.memory import Array, Length, Table
from neuroevo.codegen.symbols import Position, Value, as_number
from neuroevo.physics.collision.pairs import Pair
from neuroevo.physics.collision.scene import Hit
from neuroevo.physics.constraints.contacts import (
    Cone,
    Contact,
    ContactGeometry,
    ContactParameters,
    contact_parameters,
)
from neuroevo.physics.constraints.rows import Constraint, SolverVectors
from neuroevo.physics.model import Model


class SlotCounts(NamedTuple):
    """A world's slots for the contacts of each kind of pair; see `PairsByKind`."""

    with_fixed: int
    both_moving: int


FEW_SLOTS = 8
MANY_SLOTS = 32  # to start with, where faces or rough ground give many contacts
MAX_SLOTS = SlotCounts(with_fixed=256, both_moving=128)


class Item(NamedTuple):
    """What goes into a slot."""

    hit: Hit
    parameters: ContactParameters
    weight: Value  # efc_D
    spring: Value


class Slots:
    """Storage of this `length`, in which each world may have `capacity` contacts of some pairs."""

    def __init__(
        self,
        model: Model,
        pairs: Sequence[Pair],
        capacity: int,
        length: Length,
        geometry: ContactGeometry,
    ) -> None:
        self.model = model
        self.capacity = capacity
        size = max(pair.condim for pair in pairs)
        self.pair_parameters = Table([contact_parameters(model, pair, size) for pair in pairs])
        self.geometry = geometry
        self.geoms = Array(length, 2)
        self.springs = Array(length)
        self.cones = Array(length, len(Cone._fields), size)
        self.count = Cell(0.0)  # of each world's contacts
        self.overflow = Cell(0.0)  # 0, or 1 + the index of a pair that found no slot

    def admit(self, hit: Hit) -> Value:
        """Counts a contact, and returns the lanes that have it and have room for it."""
        fits = hit.present & (self.count.get() < self.capacity)
        self.count.add(fits)
        self.overflow.set(
            xp.where(hit.present & ~fits, as_number(hit.pair) + 1, self.overflow.get())
        )
        return fits

    def item(self, hit: Hit) -> Item:
        parameters = self.pair_parameters[hit.pair]
        return Item(hit, parameters, parameters.efc_D(hit), parameters.spring(hit))

    def write(self, slot: Position, item: Item, owners: Value, lanes: Value) -> None:
        """Stores a contact in some lanes. In those that are not its `owners`, its weight is 0."""
        hit, parameters, weight, spring = item
        self.geometry.write(slot, hit, xp.where(owners, weight, 0.0), lanes)
        self.geoms.write(slot, parameters.geoms, lanes)
        self.springs.write(slot, spring, lanes)
        self.cones.write(slot, np.array(parameters.cone), lanes)

    def cone(self, slot: Position) -> Cone:
        return Cone(*self.cones.read(slot))

    def constraint(self, slot: Position, vectors: SolverVectors) -> Constraint:
        penalty = self.cone(slot).penalty(self.model, self.geometry.weights.read(slot))
        return Constraint(penalty, vectors, slot)

    def contact(self, constraint: Constraint) -> Contact:
        slot = constraint.index
        return self.geometry.contact(constraint, self.geoms.read(slot), self.cone(slot))
