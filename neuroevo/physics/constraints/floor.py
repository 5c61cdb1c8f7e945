"""Contacts with planes.

A plane does not move, so each such contact acts on one link and needs no Jacobian. There are only
a few points for each geom, so each point has a place of its own, and none can run out. The solver
loops over a list of the points that touch in some lane.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import each, when
from neuroevo.codegen.memory import Array, Counter, Indices, Roster, Table
from neuroevo.codegen.symbols import Position, as_number
from neuroevo.physics.articulated import Solution, System
from neuroevo.physics.collision.pairs import Pair
from neuroevo.physics.collision.scene import Scene
from neuroevo.physics.constraints.contacts import (
    Cone,
    Contact,
    Places,
    contact_axes,
    contact_frame,
    first_guess,
    first_residual,
    material_of,
)
from neuroevo.physics.constraints.rows import Moment, Progress, Rows
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import Mechanism
from neuroevo.physics.spatial import inertia_from, motion_at, wrench_from
from neuroevo.physics.vectors import symmetric, zeros


class _Point(NamedTuple):
    link: Position  # among those that have such contacts
    geoms: np.ndarray
    cone: Cone


class Floor:
    """A `Group` of the contacts of some pairs of one condim. Made once for a control step."""

    couplings = 0

    def __init__(self, mechanism: Mechanism, pairs: Sequence[Pair]) -> None:
        self.model = mechanism.model
        self.pairs = pairs
        size = pairs[0].condim
        links = [mechanism.geom(pair.geoms[1]).link for pair in pairs]
        self.links = sorted(set(links))
        materials = [material_of(self.model, pair, size) for pair in pairs]
        self.materials = Table(materials)
        points = []
        for pair, link, material in zip(pairs, links, materials, strict=True):
            point = _Point(self.links.index(link), material.geoms, material.cone)
            points += [point] * pair.collider.point_count
        self.points = Table(points)

        self.places = Places(len(points))
        self.arms = Array(len(points), 3)
        self.progress = Progress(len(points), size)
        # The number of the forward pass in which each point last touched. -2 is for none, since
        # pass 0 would take -1 for the pass before it.
        self.last_seen = Array(len(points))
        for place in each(len(points)):
            self.last_seen.write(place, -2.0)

    def make_constraints(self, pose: Pose, scene: Scene, moment: Moment) -> None:
        """Turns each point that touches at this pose into a constraint."""
        anchors = Table([pose.anchor(link, pose.mechanism.origin) for link in self.links])
        rates = Table([moment.link_rates[link] for link in self.links])
        self.touching = Roster(len(self.points))
        # Where `add_to` sums each link's contacts. The links that have none share index 0.
        self.sum_count = Counter(1)
        self.sum_indices = Indices(len(self.links))
        for position in range(len(self.links)):
            self.sum_indices[position] = 0

        for hit in scene.hits(self.pairs, moment.live):
            index = hit.number
            material = self.materials[hit.pair]
            link = self.points[index].link
            arm = hit.point.position - anchors[link]
            axes = contact_axes(contact_frame(hit.point.normal, hit.tangent), material.cone)
            velocity = axes @ motion_at(rates[link], arm)
            residual = first_residual(material.cone, velocity, material.spring_of(hit))
            is_known = xp.equal(self.last_seen.load(index), moment.number - 1)
            guess = first_guess(residual, is_known, self.progress.points.load(index))

            self.touching.append(index)
            with when(as_number(self.sum_indices[link]) < 0.5):
                self.sum_indices[link] = self.sum_count.take()
            self.places.write(index, hit, material.weight_of(hit))
            self.arms.write(index, arm)
            self.progress.begin(index, residual, guess)
            self.last_seen.write(index, xp.where(hit.present, moment.number, -2.0))

    def __iter__(self) -> Iterator[Rows]:
        for index in self.touching:
            cone = self.points[index].cone
            yield Rows(
                cone.penalty(self.model, self.places.weights.read(index)), self.progress, index
            )

    def _axes(self, index: Position) -> np.ndarray:
        return contact_axes(self.places.frame(index), self.points[index].cone)

    def add_to(self, system: System, is_final: bool = False) -> None:
        stiffnesses = Array(len(self.links) + 1, 6, 6)
        wrenches = Array(len(self.links) + 1, 6)
        for place in each(self.sum_count.get()):
            stiffnesses.write(place, zeros(6, 6))
            wrenches.write(place, zeros(6))
        for rows in self:
            place = self.sum_indices[self.points[rows.index].link]
            axes = self._axes(rows.index)
            arm = self.arms.read(rows.index)
            stiffnesses.add(place, inertia_from(symmetric(axes.T @ (rows.stiffness @ axes)), arm))
            wrenches.add(place, wrench_from(rows.force(is_final) @ axes, arm))
        for index, link in enumerate(self.links):
            place = self.sum_indices[index]
            system.inertias[link] = symmetric(system.inertias[link] + stiffnesses.read(place))
            system.wrenches[link] = system.wrenches[link] + wrenches.read(place)

    def follow(self, step: Solution) -> Iterator[tuple[Rows, np.ndarray]]:
        motions = Table([step.links[link] for link in self.links])
        for rows in self:
            motion = motions[self.points[rows.index].link]
            yield rows, self._axes(rows.index) @ motion_at(motion, self.arms.read(rows.index))

    def contacts(self) -> Iterator[Contact]:
        for rows in self:
            point = self.points[rows.index]
            yield self.places.contact(rows, point.geoms, point.cone)
