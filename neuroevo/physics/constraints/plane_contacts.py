"""Contacts with planes.

A plane does not move, so each such contact acts on one link and needs no Jacobian. There are only
a few points for each geom, so each point has storage of its own, and none can run out. The solver
loops over a list of the points that touch in some lane.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import each, when
from neuroevo.codegen.memory import Array, Counter, IndexList, Indices, Table
from neuroevo.codegen.symbols import Position, as_number
from neuroevo.physics.articulated import Solution, System
from neuroevo.physics.collision.pairs import Pair
from neuroevo.physics.collision.scene import Scene
from neuroevo.physics.constraints.contacts import (
    Cone,
    Contact,
    ContactGeometry,
    contact_axes,
    contact_frame,
    contact_parameters,
    initial_residual,
    warm_start,
)
from neuroevo.physics.constraints.rows import Constraint, SolverVectors, StepState
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import Mechanism
from neuroevo.physics.spatial import inertia_from, motion_at, wrench_from
from neuroevo.physics.vectors import symmetric, zeros


class _Point(NamedTuple):
    link: Position  # among those that have such contacts
    geoms: np.ndarray
    cone: Cone


class PlaneContacts:
    """The `ConstraintGroup` of some pairs of one condim. Made once for a control step."""

    couplings = 0

    def __init__(self, mechanism: Mechanism, pairs: Sequence[Pair]) -> None:
        self.model = mechanism.model
        self.pairs = pairs
        size = pairs[0].condim
        links = [mechanism.geom(pair.geoms[1]).link for pair in pairs]
        self.links = sorted(set(links))
        pair_parameters = [contact_parameters(self.model, pair, size) for pair in pairs]
        self.pair_parameters = Table(pair_parameters)
        points = []
        for pair, link, parameters in zip(pairs, links, pair_parameters, strict=True):
            point = _Point(self.links.index(link), parameters.geoms, parameters.cone)
            points += [point] * pair.collider.point_count
        self.points = Table(points)

        self.geometry = ContactGeometry(len(points))
        self.arms = Array(len(points), 3)
        self.vectors = SolverVectors(len(points), size)
        # The number of the forward pass in which each point last touched. -2 is for none, since
        # pass 0 would take -1 for the pass before it.
        self.last_seen = Array(len(points))
        for position in each(len(points)):
            self.last_seen.write(position, -2.0)

    def make_constraints(self, pose: Pose, scene: Scene, state: StepState) -> None:
        """Turns each point that touches at this pose into a constraint."""
        anchors = Table([pose.anchor(link, pose.mechanism.origin) for link in self.links])
        rates = Table([state.motions[link].rate for link in self.links])
        self.touching = IndexList(len(self.points))
        # Where `add_to` sums each link's contacts. The links that have none share index 0.
        self.sum_count = Counter(1)
        self.sum_indices = Indices(len(self.links))
        for position in range(len(self.links)):
            self.sum_indices[position] = 0

        for hit in scene.hits(self.pairs, state.live):
            index = hit.number
            parameters = self.pair_parameters[hit.pair]
            link = self.points[index].link
            arm = hit.point.position - anchors[link]
            axes = contact_axes(contact_frame(hit.point.normal, hit.tangent), parameters.cone)
            velocity = axes @ motion_at(rates[link], arm)
            # The constraint is J qacc - aref, which starts at -aref, with the weight efc_D.
            residual = initial_residual(parameters.cone, velocity, parameters.spring(hit))
            is_known = xp.equal(self.last_seen.load(index), state.number - 1)
            guess = warm_start(residual, is_known, self.vectors.points.load(index))

            self.touching.append(index)
            with when(as_number(self.sum_indices[link]) < 0.5):
                self.sum_indices[link] = self.sum_count.take()
            self.geometry.write(index, hit, parameters.efc_D(hit))
            self.arms.write(index, arm)
            self.vectors.begin(index, residual, guess)
            self.last_seen.write(index, xp.where(hit.present, state.number, -2.0))

    def __iter__(self) -> Iterator[Constraint]:
        for index in self.touching:
            cone = self.points[index].cone
            penalty = cone.penalty(self.model, self.geometry.weights.read(index))
            yield Constraint(penalty, self.vectors, index)

    def _axes(self, index: Position) -> np.ndarray:
        return contact_axes(self.geometry.frame(index), self.points[index].cone)

    def add_to(self, system: System, is_final: bool = False) -> None:
        stiffnesses = Array(len(self.links) + 1, 6, 6)
        wrenches = Array(len(self.links) + 1, 6)
        for position in each(self.sum_count.get()):
            stiffnesses.write(position, zeros(6, 6))
            wrenches.write(position, zeros(6))
        for constraint in self:
            position = self.sum_indices[self.points[constraint.index].link]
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
            motion = motions[self.points[constraint.index].link]
            axes = self._axes(constraint.index)
            yield constraint, axes @ motion_at(motion, self.arms.read(constraint.index))

    def contacts(self) -> Iterator[Contact]:
        for constraint in self:
            point = self.points[constraint.index]
            yield self.geometry.contact(constraint, point.geoms, point.cone)
