"""Contacts, as constraints: which can occur, and each one's Jacobian."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value, is_zero
from neuroevo.physics.collision import PLANE, Collider, Shape, collider_for, shape_of
from neuroevo.physics.constraints import Softness, Touch
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import Mechanism
from neuroevo.physics.support import MAX_CONTACTS, UnsupportedModel
from neuroevo.physics.vectors import cross, unit, vector


def _tangent(normal: np.ndarray, along: np.ndarray | None) -> np.ndarray:
    """mju_makeFrame: the direction of one edge of the friction pyramid."""
    far_from_y = abs(normal[1]) < 0.5
    guess = vector(0.0, xp.where(far_from_y, 1.0, 0.0), xp.where(far_from_y, 0.0, 1.0))
    if along is not None:
        flat = along - normal * (normal @ along)
        nonzero = [not is_zero(part) for part in flat]
        if sum(nonzero) == 1:  # as in a planar model; the pyramid is the same for either sign
            return np.array(nonzero, float)
        guess = xp.where(flat @ flat > 1e-12, flat, guess).view(np.ndarray)

    overlap = normal @ guess
    if along is None and is_zero(overlap):
        return guess
    return unit(guess - normal * overlap)


@dataclass(frozen=True)
class Contact:
    """One point at which two geoms may touch."""

    collider: Collider
    first: Shape
    second: Shape
    bodies: tuple[int, int]
    softness: Softness
    margin: float
    friction: float  # 0 for a contact with no tangents

    @property
    def link(self) -> int:
        return self.second.place.link

    def near(self, pose: Pose, qpos: np.ndarray) -> Value:
        return self.collider.near(pose, self.first, self.second, self.margin)

    def touch(self, pose: Pose, qpos: np.ndarray) -> Touch:
        separation = self.collider.separation(pose, self.first, self.second)
        rows = [separation.normal]
        if self.friction:
            tangent = _tangent(separation.normal, separation.along)
            rows.append(tangent * self.friction)
            rows.append(cross(separation.normal, tangent) * self.friction)
        directions = np.array(rows, object)

        # Joints above both links move both surfaces alike.
        other_link = self.first.place.link
        own_path, other_path = pose.apart(self.link, other_link)
        other_arm = separation.arm + pose.anchor(self.link, other_link)
        distance = separation.gap - self.margin
        relative = pose.jacobian(own_path, separation.arm) - pose.jacobian(other_path, other_arm)
        return Touch(distance, directions @ relative, directions, separation.arm)

    def depends_on_slide(self, mechanism: Mechanism, link: int, axis: np.ndarray) -> bool:
        moves_first = link in mechanism.lineage(self.first.place.link)
        moves_second = link in mechanism.lineage(self.second.place.link)
        along_plane = self.first.kind == PLANE and self.first.place.rotation[:, 2] @ axis == 0
        return moves_first != moves_second and not along_plane


def _colliding_pairs(model: mujoco.MjModel) -> Iterator[list[int]]:
    """mj_collision's filters. Each pair is in the order of its geoms' types."""
    for one, other in itertools.combinations(range(model.ngeom), 2):
        welds = model.body_weldid[model.geom_bodyid[[one, other]]]
        parent_welds = model.body_weldid[model.body_parentid[welds]]
        # The world, whose weld is 0, does collide with its children.
        parent_and_child = welds.all() and (parent_welds == welds[::-1]).any()
        wanted = (
            model.geom_contype[one] & model.geom_conaffinity[other]
            or model.geom_contype[other] & model.geom_conaffinity[one]
        )
        if wanted and welds[0] != welds[1] and not parent_and_child:
            yield sorted((one, other), key=lambda geom: model.geom_type[geom])


def _friction(model: mujoco.MjModel, pair: list[int]) -> float:
    condim = model.geom_condim[pair].max()
    if condim > 3:
        raise UnsupportedModel("torsional or rolling friction (condim above 3)")
    if condim == 1:
        return 0.0  # the contact has no tangents
    return max(model.geom_friction[pair, 0].max(), mujoco.mjMINMU)


def _softness(model: mujoco.MjModel, pair: list[int], friction: float) -> Softness:
    inverse_weight = model.body_invweight0[model.geom_bodyid[pair], 0].sum()
    if friction:
        inverse_weight *= 2 * friction**2 * (1 + friction**2)
    softness = Softness(
        solref=model.geom_solref[pair].mean(0),
        solimp=model.geom_solimp[pair].mean(0),
        inverse_weight=inverse_weight,
    )
    if model.geom_solref[pair].min() <= 0:  # the mean can hide one
        raise UnsupportedModel("a solref in direct form")
    return softness


def _contacts_of(mechanism: Mechanism, pair: list[int]) -> list[Contact]:
    model = mechanism.model
    first = shape_of(mechanism, pair[0])
    second = shape_of(mechanism, pair[1])
    collider = collider_for(first, second)
    bodies = tuple(model.geom_bodyid[pair].tolist())
    friction = _friction(model, pair)
    softness = _softness(model, pair, friction)
    margin = model.geom_margin[pair].sum()
    return [
        Contact(collider, first, part, bodies, softness, margin, friction)
        for part in collider.parts(second)
    ]


def possible_contacts(mechanism: Mechanism) -> list[Contact]:
    contacts = []
    for pair in _colliding_pairs(mechanism.model):
        contacts += _contacts_of(mechanism, pair)
    if len(contacts) > MAX_CONTACTS:
        raise UnsupportedModel(f"more than {MAX_CONTACTS} possible contacts")
    return contacts
