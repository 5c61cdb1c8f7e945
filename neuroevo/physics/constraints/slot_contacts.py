"""Contacts between geoms that are not planes.

There may be hundreds of such pairs, of which few touch at once. So each world has a few slots, and
fills them with its own contacts in the order of the pairs. A world that needs more fails, and
`overflow` says which pair found no slot.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, each, when
from neuroevo.codegen.memory import Array, Counter, Table
from neuroevo.codegen.symbols import Position, Value, as_number
from neuroevo.physics.articulated import Solution, System
from neuroevo.physics.collision.pairs import Pair
from neuroevo.physics.collision.scene import Hit, Scene, point_count
from neuroevo.physics.constraints.contacts import (
    Cone,
    Contact,
    ContactGeometry,
    contact_axes,
    contact_parameters,
    initial_residual,
    warm_start,
)
from neuroevo.physics.constraints.rows import Constraint, SolverVectors, StepState
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import Mechanism
from neuroevo.physics.spatial import motion_at, wrench_from
from neuroevo.physics.vectors import zeros

DEFAULT_SLOTS = 8
MAX_SLOTS = 64


class SlotContacts:
    """The `ConstraintGroup` of up to `max_contacts` contacts. Made once for a control step."""

    def __init__(self, mechanism: Mechanism, pairs: Sequence[Pair], max_contacts: int) -> None:
        self.mechanism = mechanism
        self.pairs = pairs
        self.capacity = min(max_contacts, point_count(pairs))
        self.size = max(pair.condim for pair in pairs)
        self.couplings = self.capacity * self.size
        self.pair_parameters = Table(
            [contact_parameters(mechanism.model, pair, self.size) for pair in pairs]
        )
        links = [[mechanism.geom(geom).link for geom in pair.geoms] for pair in pairs]
        self.pair_links = Table(list(np.array(links, float)))
        # A joint that is above both links moves both alike.
        self.dofs: set[int] = set()
        for first, second in links:
            self.dofs |= set(mechanism.ancestry(first)) ^ set(mechanism.ancestry(second))

        capacity = self.capacity
        self.geometry = ContactGeometry(capacity)
        self.numbers = Array(capacity)
        self.last_numbers = Array(capacity)
        self.geoms = Array(capacity, 2)
        self.links = Array(capacity, 2)
        self.springs = Array(capacity)
        self.cones = Array(capacity, len(Cone._fields), self.size)
        self.jacobians = Array(capacity, self.size, len(mechanism.links))
        self.vectors = SolverVectors(capacity, self.size)
        self.count = Cell(0.0)
        self.overflow = Cell(0.0)  # 0, or 1 + the index of a pair that found no slot

    def cone(self, slot: Position) -> Cone:
        return Cone(*self.cones.read(slot))

    def make_constraints(self, pose: Pose, scene: Scene, state: StepState) -> None:
        """Gives each point that touches at this pose a slot, and turns it into a constraint."""
        last_count = self.count.get()
        self.count.set(0.0)
        self.used = Counter()  # the most slots that any lane has filled
        for hit in scene.hits(self.pairs, state.live):
            self._allocate(hit)
        for slot in each(self.used.get()):
            self._make_constraint(slot, pose, state, last_count)

    def _allocate(self, hit: Hit) -> None:
        count = self.count.get()
        fits = hit.present & (count < self.capacity)
        self.count.add(fits)
        self.overflow.set(
            xp.where(hit.present & ~fits, as_number(hit.pair) + 1, self.overflow.get())
        )
        parameters = self.pair_parameters[hit.pair]
        weight = parameters.efc_D(hit)
        spring = parameters.spring(hit)

        # The first lane to need a slot fills it for all, so that it never holds leftovers. The
        # others get a weight of 0.
        is_new = fits & (count >= as_number(self.used.get()))
        with when(is_new):
            new_slot = self.used.take()
            self.geometry.write(new_slot, hit, 0.0)
            self._write(new_slot, hit, spring, True)
        for slot in each(self.used.get()):
            here = fits & xp.equal(count, as_number(slot))
            with when(here):
                self.geometry.write(slot, hit, weight, here)
                self._write(slot, hit, spring, here)

    def _write(self, slot: Position, hit: Hit, spring: Value, lanes: Value) -> None:
        parameters = self.pair_parameters[hit.pair]
        self.numbers.write(slot, as_number(hit.number), lanes)
        self.geoms.write(slot, parameters.geoms, lanes)
        self.links.write(slot, self.pair_links[hit.pair], lanes)
        self.springs.write(slot, spring, lanes)
        self.cones.write(slot, np.array(parameters.cone), lanes)

    def _jacobian(self, slot: Position, pose: Pose) -> np.ndarray:
        mechanism = self.mechanism
        position = self.geometry.positions.read(slot)
        axes = contact_axes(self.geometry.frame(slot), self.cone(slot))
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
        residual = initial_residual(self.cone(slot), jacobian @ state.qvel, self.springs.read(slot))
        number = self.numbers.read(slot)
        is_known = (as_number(slot) < last_count) & xp.equal(self.last_numbers.load(slot), number)
        guess = warm_start(residual, is_known, self.vectors.points.load(slot))
        self.vectors.begin(slot, residual, guess)
        self.last_numbers.write(slot, number)

    def __iter__(self) -> Iterator[Constraint]:
        for slot in each(self.used.get()):
            weight = self.geometry.weights.read(slot)
            penalty = self.cone(slot).penalty(self.mechanism.model, weight)
            yield Constraint(penalty, self.vectors, slot)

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
        for constraint in self:
            yield self.geometry.contact(
                constraint, self.geoms.read(constraint.index), self.cone(constraint.index)
            )
