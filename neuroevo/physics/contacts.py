"""Joint limits and contacts: which can occur, and each one's distance and Jacobian.

Each kind has `near`, a cheap test, and `touch`, which is computed only if some lane is near.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np

from neuroevo.codegen.symbols import (
    Symbol,
    Value,
    clip,
    cross,
    is_zero,
    maximum,
    minimum,
    sqrt,
    vector,
    where,
)
from neuroevo.physics.kinematics import ZERO, Pose
from neuroevo.physics.links import Mechanism, Placement
from neuroevo.physics.support import MAX_CONTACTS, UnsupportedModel

_PLANE, _SPHERE, _CAPSULE = (
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}")) for name in ("PLANE", "SPHERE", "CAPSULE")
)


@dataclass(frozen=True)
class Softness:
    solref: np.ndarray
    solimp: np.ndarray
    inverse_weight: float  # MuJoCo's estimate of the row's diagonal in J M^-1 J'

    def __post_init__(self) -> None:
        if self.solref.min() <= 0 or self.solimp[4] not in (1, 2):
            raise UnsupportedModel("a solref in direct form, or a solimp power other than 1 or 2")


@dataclass(frozen=True)
class Touch:
    distance: Value  # less the margin; the constraint exists where this is negative
    jacobian: np.ndarray  # [1, nv]; or [3, nv]: the normal, then each tangent times the friction
    directions: np.ndarray  # the same rows in the world's axes
    arm: np.ndarray  # from the anchor of the second geom's link to the contact


@dataclass(frozen=True)
class Limit:
    softness: Softness
    link: int
    low: float  # with the margin
    high: float
    bodies = (0, 0)

    def _distances(self, pose: Pose, qpos: np.ndarray) -> tuple[Value, Value]:
        position = qpos[pose.mechanism.links[self.link].address]
        return position - self.low, self.high - position

    def near(self, pose: Pose, qpos: np.ndarray) -> Value:
        return minimum(*self._distances(pose, qpos)) < 0.0

    def touch(self, pose: Pose, qpos: np.ndarray) -> Touch:
        below, above = self._distances(pose, qpos)
        jacobian = np.full((1, len(pose.mechanism.links)), 0.0, object)
        jacobian[0, self.link] = where(below < above, 1.0, -1.0)
        return Touch(minimum(below, above), jacobian, ZERO[None], ZERO)


@dataclass(frozen=True)
class Shape:
    """A plane with z as its normal, a capsule along z, or a sphere, which is a capsule of no length."""

    place: Placement
    radius: float = 0.0
    half_length: float = 0.0


def _tangent(normal: np.ndarray, along: np.ndarray | None) -> np.ndarray:
    """mju_makeFrame: the direction of one edge of the friction pyramid."""
    steep = abs(normal[1]) < 0.5
    default = vector(0.0, where(steep, 1.0, 0.0), where(steep, 0.0, 1.0))
    if along is not None:
        flat = along - normal * (normal @ along)
        moving = [not is_zero(part) for part in flat]
        if sum(moving) == 1:  # as in a planar model; the pyramid is the same for either sign
            return np.array(moving, float)
        default = vector(
            *(where(flat @ flat > 1e-12, a, b) for a, b in zip(flat, default, strict=True))
        )
    if not isinstance(overlap := normal @ default, Symbol) and overlap == 0 and along is None:
        return default
    flat = default - normal * overlap
    return flat * (1 / sqrt(flat @ flat))


@dataclass(frozen=True)
class Contact:
    softness: Softness
    bodies: tuple[int, int]
    first: Shape
    second: Shape
    margin: float
    friction: float  # 0 for a contact with no tangents

    def _touch(
        self,
        pose: Pose,
        gap: Value,
        normal: np.ndarray,
        center: np.ndarray,
        along: np.ndarray | None,
    ) -> Touch:
        """`center` is the second shape's nearest sphere's, from its link's anchor. The normal points at it."""
        own, other = self.second.place.link, self.first.place.link
        arm = center - normal * (self.second.radius + 0.5 * gap)  # midway between the surfaces
        directions = [normal]
        if self.friction:
            tangent = _tangent(normal, along)
            directions += [tangent * self.friction, cross(normal, tangent) * self.friction]
        # Joints above both links move both surfaces alike.
        own_path, other_path = pose.apart(own, other)
        other_arm = arm + pose.anchor(own, other)
        rows = np.array(directions, object)
        return Touch(
            gap - self.margin,
            rows @ (pose.jacobian(own_path, arm) - pose.jacobian(other_path, other_arm)),
            rows,
            arm,
        )


@dataclass(frozen=True)
class PlaneContact(Contact):
    """A plane and a sphere, or one end of a capsule."""

    of_capsule: bool

    def _gap(self, pose: Pose) -> Value:
        plane = self.first.place
        return plane.rotation[:, 2] @ pose.position(self.second.place) - (
            plane.rotation[:, 2] @ plane.position + self.second.radius
        )

    def near(self, pose: Pose, qpos: np.ndarray) -> Value:
        return self._gap(pose) < self.margin

    def touch(self, pose: Pose, qpos: np.ndarray) -> Touch:
        along = pose.rotation(self.second.place)[:, 2] if self.of_capsule else None
        return self._touch(
            pose,
            self._gap(pose),
            self.first.place.rotation[:, 2],
            pose.arm(self.second.place),
            along,
        )


@dataclass(frozen=True)
class CapsuleContact(Contact):
    """Two capsules or spheres, which touch at the nearest points of their axes."""

    def _between(self, pose: Pose) -> np.ndarray:
        return pose.arm(self.second.place) - pose.position(self.first.place, self.second.place.link)

    def near(self, pose: Pose, qpos: np.ndarray) -> Value:
        reach = (
            sum(shape.radius + shape.half_length for shape in (self.first, self.second))
            + self.margin
        )
        return self._between(pose) @ self._between(pose) < reach**2

    def touch(self, pose: Pose, qpos: np.ndarray) -> Touch:
        between, a, b = self._between(pose), self.first.half_length, self.second.half_length
        first, second = (pose.rotation(shape.place)[:, 2] for shape in (self.first, self.second))
        cosine, on_first, on_second = first @ second, first @ between, second @ between
        # Minimizes |between + t second - s first| over |s| <= a and |t| <= b.
        s = (
            clip((on_first - cosine * on_second) * (1 / maximum(1 - cosine * cosine, 1e-7)), -a, a)
            if a
            else 0.0
        )
        t = clip(cosine * s - on_second, -b, b) if b else 0.0
        s = clip(cosine * t + on_first, -a, a) if a else 0.0
        link = between + second * t - first * s
        length = sqrt(link @ link)
        normal = link * where(
            length > 1e-5, 1 / length, 0.0
        )  # axes that cross push out of their plane, not in it
        gap = length - (self.first.radius + self.second.radius)
        return self._touch(pose, gap, normal, pose.arm(self.second.place) + second * t, None)


def _colliding_pairs(model: mujoco.MjModel) -> Iterator[list[int]]:
    """mj_collision's filters. Each pair is in the order of its geoms' types."""
    for one, other in itertools.combinations(range(model.ngeom), 2):
        welds = model.body_weldid[model.geom_bodyid[[one, other]]]
        related = (
            welds.all() and (model.body_weldid[model.body_parentid[welds]] == welds[::-1]).any()
        )
        wanted = (
            model.geom_contype[one] & model.geom_conaffinity[other]
            or model.geom_contype[other] & model.geom_conaffinity[one]
        )
        if wanted and welds[0] != welds[1] and not related:
            yield sorted((one, other), key=lambda geom: model.geom_type[geom])


def _contacts_of(mechanism: Mechanism, pair: list[int]) -> list[Contact]:
    model = mechanism.model
    kinds, condim = model.geom_type[pair].tolist(), model.geom_condim[pair].max()
    for kind in set(kinds) - {_PLANE, _SPHERE, _CAPSULE}:
        raise UnsupportedModel(
            f"colliding {mujoco.mjtGeom(kind).name.removeprefix('mjGEOM_').lower()} geoms"
        )
    if condim > 3:
        raise UnsupportedModel("torsional or rolling friction (condim above 3)")
    bodies, friction = (
        model.geom_bodyid[pair],
        max(model.geom_friction[pair, 0].max(), mujoco.mjMINMU) * (condim == 3),
    )
    weight = model.body_invweight0[bodies, 0].sum() * (
        2 * friction**2 * (1 + friction**2) if friction else 1
    )
    softness = Softness(model.geom_solref[pair].mean(0), model.geom_solimp[pair].mean(0), weight)
    if model.geom_solref[pair].min() <= 0:
        raise UnsupportedModel("a solref in direct form")
    first, second = (
        Shape(
            mechanism.geom(geom),
            model.geom_size[geom, 0],
            model.geom_size[geom, 1] * (kind == _CAPSULE),
        )
        for geom, kind in zip(pair, kinds, strict=True)
    )
    shared, margin = (softness, tuple(bodies.tolist())), model.geom_margin[pair].sum()
    if kinds[0] != _PLANE:
        return [CapsuleContact(*shared, first, second, margin, friction)]
    ends = [
        second.place.moved(np.array([0, 0, end]))
        for end in sorted({second.half_length, -second.half_length})
    ]
    return [
        PlaneContact(
            *shared, first, Shape(end, second.radius), margin, friction, kinds[1] == _CAPSULE
        )
        for end in ends
    ]


def possible_constraints(mechanism: Mechanism) -> list[Limit | PlaneContact | CapsuleContact]:
    model, found = mechanism.model, []
    for joint in np.flatnonzero(model.jnt_limited & (model.jnt_type != mujoco.mjtJoint.mjJNT_FREE)):
        link, margin, (low, high) = (
            int(model.jnt_dofadr[joint]),
            model.jnt_margin[joint],
            model.jnt_range[joint],
        )
        softness = Softness(
            model.jnt_solref[joint], model.jnt_solimp[joint], model.dof_invweight0[link]
        )
        found.append(Limit(softness, link, low + margin, high - margin))
    contacts = [
        contact for pair in _colliding_pairs(model) for contact in _contacts_of(mechanism, pair)
    ]
    if len(contacts) > MAX_CONTACTS:
        raise UnsupportedModel(f"more than {MAX_CONTACTS} possible contacts")
    return [*found, *contacts]  # type: ignore[list-item]


def is_translation_free(
    mechanism: Mechanism, index: int, constraints: list[Limit | PlaneContact | CapsuleContact]
) -> bool:
    """Whether nothing in the dynamics depends on this coordinate, as with a root's slide along the floor."""
    model, lineage = mechanism.model, mechanism.lineage(index)
    if (
        any(mechanism.links[link].kind != "slide" for link in lineage)
        or model.jnt_stiffness[model.dof_jntid[index]]
    ):
        return False
    axis = Pose(mechanism, model.qpos0).frames[index].axis
    for constraint in constraints:
        if isinstance(constraint, Limit):
            feels = constraint.link == index
        else:
            moved = [
                index in mechanism.lineage(shape.place.link)
                for shape in (constraint.first, constraint.second)
            ]
            along_plane = (
                isinstance(constraint, PlaneContact)
                and constraint.first.place.rotation[:, 2] @ axis == 0
            )
            feels = moved[0] != moved[1] and not along_plane
        if feels:
            return False
    return True
