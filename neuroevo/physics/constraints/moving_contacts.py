"""Contacts between two geoms that both move. Each has a Jacobian, and couples their links."""

from collections.abc import Iterator, Sequence

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import each, when
from neuroevo.codegen.memory import Array, Counter, Table
from neuroevo.codegen.symbols import Position, Value, as_number
from neuroevo.physics.collision.pairs import Pair
from neuroevo.physics.collision.scene import Hit, Scene, point_count
from neuroevo.physics.constraints.contacts import (
    Contact,
    ContactGeometry,
    contact_axes,
    initial_residual,
    warm_start,
)
from neuroevo.physics.constraints.rows import Constraint, SolverVectors, StepState
from neuroevo.physics.constraints.slots import Item, Slots
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.linear.system import Solution, System
from neuroevo.physics.links import Mechanism
from neuroevo.physics.spatial import motion_at, wrench_from
from neuroevo.physics.vectors import zeros


class MovingContacts:
    """The `ConstraintGroup` of up to `max_contacts` contacts. Made once for a control step."""

    def __init__(self, mechanism: Mechanism, pairs: Sequence[Pair], max_contacts: int) -> None:
        self.mechanism = mechanism
        self.pairs = pairs
        capacity = min(max_contacts, point_count(pairs))
        self.size = max(pair.condim for pair in pairs)
        self.couplings = capacity * self.size
        links = [[mechanism.geom(geom).link for geom in pair.geoms] for pair in pairs]
        self.pair_links = Table(list(np.array(links, float)))
        # A joint that is above both links moves both alike.
        self.dofs: set[int] = set()
        for first, second in links:
            self.dofs |= set(mechanism.ancestry(first)) ^ set(mechanism.ancestry(second))

        self.geometry = ContactGeometry(capacity)
        self.slots = Slots(mechanism.model, pairs, capacity, capacity, self.geometry)
        self.numbers = Array(capacity)
        self.last_numbers = Array(capacity)
        self.links = Array(capacity, 2)
        self.jacobians = Array(capacity, self.size, len(mechanism.links))
        self.vectors = SolverVectors(capacity, self.size)

    def make_constraints(self, pose: Pose, scene: Scene, state: StepState) -> None:
        """Gives each point that touches at this pose a slot, and turns it into a constraint."""
        last_count = self.slots.count.get()
        self.slots.count.set(0.0)
        self.used = Counter()  # the most slots that any lane has filled
        for hit in scene.hits(self.pairs, state.live):
            self._allocate(hit)
        for slot in each(self.used.get()):
            self._make_constraint(slot, pose, state, last_count)

    def _allocate(self, hit: Hit) -> None:
        place = self.slots.count.get()
        fits = self.slots.admit(hit)
        item = self.slots.item(hit)
        for slot in each(self.used.get()):
            here = fits & xp.equal(place, as_number(slot))
            with when(here):
                self._write(slot, item, here, lanes=here)

        # The first lanes to need a slot fill it for all, so that it never holds leftovers.
        is_new = fits & (place >= as_number(self.used.get()))
        with when(is_new):
            self._write(self.used.take(), item, is_new, lanes=True)

    def _write(self, slot: Position, item: Item, owners: Value, lanes: Value) -> None:
        self.slots.write(slot, item, owners, lanes)
        self.numbers.write(slot, as_number(item.hit.number), lanes)
        self.links.write(slot, self.pair_links[item.hit.pair], lanes)

    def _jacobian(self, slot: Position, pose: Pose) -> np.ndarray:
        mechanism = self.mechanism
        position = self.geometry.positions.read(slot)
        axes = contact_axes(self.geometry.frame(slot), self.slots.cone(slot))
        wrenches = np.array([wrench_from(row, position) for row in axes])
        jacobian = zeros(self.size, len(mechanism.links))
        for dof in sorted(self.dofs):
            # The dof moves the links of its branch, whose numbers form one range.
            branch = mechanism.branch(dof)
            first, second = (
                xp.where(xp.less(abs(link - np.mean(branch)), len(branch) / 2), 1.0, 0.0)
                for link in self.links.read(slot)
            )
            motion = motion_at(pose.joint_motion(dof), -pose.anchor(dof, mechanism.origin))
            jacobian[:, dof] = (wrenches @ motion) * (second - first)
        return jacobian

    def _make_constraint(
        self, slot: Position, pose: Pose, state: StepState, last_count: Value
    ) -> None:
        jacobian = self._jacobian(slot, pose)
        self.jacobians.write(slot, jacobian)
        spring = self.slots.springs.read(slot)
        residual = initial_residual(self.slots.cone(slot), jacobian @ state.qvel, spring)
        number = self.numbers.read(slot)
        is_known = (as_number(slot) < last_count) & xp.equal(self.last_numbers.load(slot), number)
        guess = warm_start(residual, is_known, self.vectors.points.load(slot))
        self.vectors.begin(slot, residual, guess)
        self.last_numbers.write(slot, number)

    def __iter__(self) -> Iterator[Constraint]:
        for slot in each(self.used.get()):
            yield self.slots.constraint(slot, self.vectors)

    def add_to(self, system: System, is_final: bool = False) -> None:
        for constraint in self:
            system.add_coupled(
                self.jacobians.read(constraint.index),
                constraint.stiffness,
                constraint.force(is_final),
            )

    def jacobian_products(self, step: Solution) -> Iterator[tuple[Constraint, np.ndarray]]:
        for constraint in self:
            yield constraint, self.jacobians.read(constraint.index) @ step.joints

    def contacts(self) -> Iterator[Contact]:
        return map(self.slots.contact, self)
