"""Contacts with planes.

There are only a few points for each geom, so each point has storage of its own, and none can run
out. The solver loops over a list of the points that touch in some lane.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import each
from neuroevo.codegen.memory import Array, IndexList, Table
from neuroevo.codegen.symbols import Position
from neuroevo.physics.collision.pairs import Pair
from neuroevo.physics.collision.scene import Scene, point_count
from neuroevo.physics.constraints.contacts import (
    Cone,
    Contact,
    contact_axes,
    contact_frame,
    contact_parameters,
    initial_residual,
    warm_start,
)
from neuroevo.physics.constraints.link_contacts import LinkContacts
from neuroevo.physics.constraints.rows import Constraint, StepState
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.linear.system import TouchedLinks
from neuroevo.physics.links import Mechanism
from neuroevo.physics.spatial import motion_at


class _Point(NamedTuple):
    link: Position  # among those that have such contacts
    geoms: np.ndarray
    cone: Cone


class PlaneContacts(LinkContacts):
    """The `ConstraintGroup` of some pairs of one condim. Made once for a control step."""

    def __init__(self, mechanism: Mechanism, pairs: Sequence[Pair]) -> None:
        self.model = mechanism.model
        self.pairs = pairs
        size = pairs[0].condim
        links = [mechanism.geom(pair.geoms[1]).link for pair in pairs]
        super().__init__(links, point_count(pairs), size)
        pair_parameters = [contact_parameters(self.model, pair, size) for pair in pairs]
        self.pair_parameters = Table(pair_parameters)
        points = []
        for pair, link, parameters in zip(pairs, links, pair_parameters, strict=True):
            point = _Point(self.links.index(link), parameters.geoms, parameters.cone)
            points += [point] * pair.collider.point_count
        self.points = Table(points)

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
        self.touched = TouchedLinks(self.links)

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
            self.touched.mark(link)
            self.geometry.write(index, hit, parameters.efc_D(hit))
            self.arms.write(index, arm)
            self.vectors.begin(index, residual, guess)
            self.last_seen.write(index, xp.where(hit.present, state.number, -2.0))

    def __iter__(self) -> Iterator[Constraint]:
        for index in self.touching:
            cone = self.points[index].cone
            penalty = cone.penalty(self.model, self.geometry.weights.read(index))
            yield Constraint(penalty, self.vectors, index)

    def _link(self, index: Position) -> Position:
        return self.points[index].link

    def _axes(self, index: Position) -> np.ndarray:
        return contact_axes(self.geometry.frame(index), self.points[index].cone)

    def contacts(self) -> Iterator[Contact]:
        for constraint in self:
            point = self.points[constraint.index]
            yield self.geometry.contact(constraint, point.geoms, point.cone)
