"""Contacts with geoms that cannot move and are not planes: height fields, steps and tables.

The lanes must agree on each slot's link. So the pairs come in runs, of one link and one pair of
types, and a run takes as many slots as any lane needs for it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, each, when
from neuroevo.codegen.memory import Array, Counter, Indices, Table, for_each_lane
from neuroevo.codegen.symbols import Position, Value, as_number
from neuroevo.physics.collision.pairs import Pair, moving_link
from neuroevo.physics.collision.scene import Hit, Scene, point_count
from neuroevo.physics.constraints.contacts import Contact, contact_axes, initial_residual
from neuroevo.physics.constraints.link_contacts import LinkContacts
from neuroevo.physics.constraints.rows import Constraint, StepState
from neuroevo.physics.constraints.slots import Item, Slots
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.linear.system import TouchedLinks
from neuroevo.physics.links import WORLD, Mechanism
from neuroevo.physics.spatial import motion_at


class FixedContacts(LinkContacts):
    """Up to `max_contacts` in each world, of pairs that are sorted by link. Made once a step."""

    def __init__(self, mechanism: Mechanism, pairs: Sequence[Pair], max_contacts: int) -> None:
        links = [moving_link(mechanism, pair) for pair in pairs]
        keys = [(pair.types, link) for pair, link in zip(pairs, links, strict=True)]
        runs = list(dict.fromkeys(keys))
        capacity = min(max_contacts, point_count(pairs))
        length = for_each_lane(capacity, most=min(capacity * len(runs), point_count(pairs)))
        super().__init__(links, length, size=max(pair.condim for pair in pairs))
        self.pairs = pairs
        self.slots = Slots(mechanism.model, pairs, capacity, length, self.geometry)
        self.pair_runs = Table([float(runs.index(key)) for key in keys])
        self.pair_links = Table([self.links.index(link) for link in links])
        # A contact's rows are the second geom's motion less the first's.
        is_first_fixed = [mechanism.geom(pair.geoms[0]).link == WORLD for pair in pairs]
        self.pair_signs = Table([1.0 if each else -1.0 for each in is_first_fixed])
        self.signs = Array(length)
        self.slot_links = Indices(length)

    def make_constraints(self, pose: Pose, scene: Scene, state: StepState) -> None:
        """Gives each point that touches at this pose a slot, and turns it into a constraint."""
        self.touched = TouchedLinks(self.links)
        self.slots.count.set(0.0)
        self.used = Counter()
        self.run = Cell(-1.0)
        self.run_start = Counter()
        self.run_length = Counter()
        self.run_count = Cell(0.0)  # of each world's contacts
        for hit in scene.hits(self.pairs, state.live):
            self._allocate(hit)

        anchors = Table([pose.anchor(link, pose.mechanism.origin) for link in self.links])
        rates = Table([state.motions[link].rate for link in self.links])
        # A contact's slot depends on the other lanes, so it has no last point to start from.
        last_accelerations = pose.link_motions(state.last_qacc)
        accelerations = Table([last_accelerations[link] for link in self.links])
        for slot in each(self.used.get()):
            link = self._link(slot)
            arm = self.geometry.positions.read(slot) - anchors[link]
            axes = self._axes(slot)
            velocity = axes @ motion_at(rates[link], arm)
            spring = self.slots.springs.read(slot)
            residual = initial_residual(self.slots.cone(slot), velocity, spring)
            self.touched.mark(link)
            self.arms.write(slot, arm)
            self.vectors.begin(
                slot, residual, residual + axes @ motion_at(accelerations[link], arm)
            )

    def _allocate(self, hit: Hit) -> None:
        run = self.pair_runs[hit.pair]
        with when(xp.not_equal(self.run.get(), run)):
            self.run.set(run)
            self.run_start.set(self.used.get())
            self.run_length.set(0)
            self.run_count.set(0.0)
        fits = self.slots.admit(hit)
        item = self.slots.item(hit)
        place = self.run_count.get()
        self.run_count.add(fits)
        for offset in each(self.run_length.get()):
            here = fits & xp.equal(place, as_number(offset))
            with when(here):
                self._write(self.run_start.get() + offset, item, here, lanes=here)

        # The first lanes to need a slot fill it for all, so that it never holds leftovers.
        is_new = fits & (place >= as_number(self.run_length.get()))
        with when(is_new):
            self.run_length.take()
            slot = self.used.take()
            self.slot_links[slot] = self.pair_links[hit.pair]
            self._write(slot, item, is_new, lanes=True)

    def _write(self, slot: Position, item: Item, owners: Value, lanes: Value) -> None:
        self.slots.write(slot, item, owners, lanes)
        self.signs.write(slot, self.pair_signs[item.hit.pair], lanes)

    def _link(self, index: Position) -> Position:
        return self.slot_links[index] if len(self.links) > 1 else 0

    def _axes(self, index: Position) -> np.ndarray:
        frame = self.geometry.frame(index) * self.signs.read(index)
        return contact_axes(frame, self.slots.cone(index))

    def __iter__(self) -> Iterator[Constraint]:
        for slot in each(self.used.get()):
            yield self.slots.constraint(slot, self.vectors)

    def contacts(self) -> Iterator[Contact]:
        return map(self.slots.contact, self)
