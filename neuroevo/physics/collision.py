"""Where two geoms are nearest. A pair of geom types is one function and a row of `COLLIDERS`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import Mechanism, Placement
from neuroevo.physics.support import UnsupportedModel

PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
SPHERE = int(mujoco.mjtGeom.mjGEOM_SPHERE)
CAPSULE = int(mujoco.mjtGeom.mjGEOM_CAPSULE)


@dataclass(frozen=True)
class Shape:
    """A plane with z as its normal, a capsule along z, or a sphere: a capsule of no length."""

    kind: int
    place: Placement
    radius: float
    half_length: float


def shape_of(mechanism: Mechanism, geom: int) -> Shape:
    kind = int(mechanism.model.geom_type[geom])
    size = mechanism.model.geom_size[geom]
    half_length = size[1] if kind == CAPSULE else 0.0
    return Shape(kind, mechanism.geom(geom), size[0], half_length)


class Separation(NamedTuple):
    """Two shapes where they are nearest, in the world's axes."""

    gap: Value  # negative where they overlap
    normal: np.ndarray  # points at the second shape
    arm: np.ndarray  # from the anchor of the second shape's link to midway between the surfaces
    along: np.ndarray | None = None  # a direction with which to align the friction pyramid


def _to_sphere(gap: Value, normal: np.ndarray, center: np.ndarray, radius: float) -> Separation:
    """For a second shape that is nearest on a sphere whose center is at the arm `center`."""
    return Separation(gap, normal, center - normal * (radius + 0.5 * gap))


def _height(pose: Pose, plane: Shape, sphere: Shape) -> Value:
    """Of the sphere's lowest point above the plane, which is fixed in the world."""
    normal = plane.place.rotation[:, 2]
    return normal @ pose.position(sphere.place) - (normal @ plane.place.position + sphere.radius)


def _between_centers(pose: Pose, first: Shape, second: Shape) -> np.ndarray:
    return pose.arm(second.place) - pose.position(first.place, second.place.link)


def plane_sphere(pose: Pose, plane: Shape, sphere: Shape) -> Separation:
    gap = _height(pose, plane, sphere)
    normal = plane.place.rotation[:, 2]
    return _to_sphere(gap, normal, pose.arm(sphere.place), sphere.radius)


def plane_capsule_end(pose: Pose, plane: Shape, end: Shape) -> Separation:
    axis = pose.rotation(end.place)[:, 2]
    return plane_sphere(pose, plane, end)._replace(along=axis)


def capsule_capsule(pose: Pose, first: Shape, second: Shape) -> Separation:
    """Capsules and spheres touch at the nearest points of their axes."""
    between = _between_centers(pose, first, second)
    first_axis = pose.rotation(first.place)[:, 2]
    second_axis = pose.rotation(second.place)[:, 2]
    cosine = first_axis @ second_axis
    on_first = first_axis @ between
    on_second = second_axis @ between

    # Minimizes |between + t second_axis - s first_axis| over |s| <= a and |t| <= b.
    a = first.half_length
    b = second.half_length
    s = 0.0
    t = 0.0
    if a:
        unbounded = (on_first - cosine * on_second) * (1 / xp.maximum(1 - cosine * cosine, 1e-7))
        s = xp.clip(unbounded, -a, a)
    if b:
        t = xp.clip(cosine * s - on_second, -b, b)
    if a:
        s = xp.clip(cosine * t + on_first, -a, a)

    shortest = between + second_axis * t - first_axis * s
    length = xp.sqrt(shortest @ shortest)
    # Axes that cross push out of their plane, not in it.
    normal = shortest * xp.where(length > 1e-5, 1 / length, 0.0)
    gap = length - (first.radius + second.radius)
    return _to_sphere(gap, normal, pose.arm(second.place) + second_axis * t, second.radius)


def _near_plane(pose: Pose, plane: Shape, sphere: Shape, margin: float) -> Value:
    return _height(pose, plane, sphere) < margin


def _bounding_spheres_meet(pose: Pose, first: Shape, second: Shape, margin: float) -> Value:
    reach = (first.radius + first.half_length) + (second.radius + second.half_length) + margin
    between = _between_centers(pose, first, second)
    return between @ between < reach**2


def _whole(shape: Shape) -> list[Shape]:
    return [shape]


def _capsule_ends(capsule: Shape) -> list[Shape]:
    """The sphere at each end, in the capsule's axes."""
    return [
        replace(capsule, place=capsule.place.moved(np.array([0, 0, end])), half_length=0.0)
        for end in (-capsule.half_length, capsule.half_length)
    ]


class Collider(NamedTuple):
    """How a pair of geom types collides. Each part of the second geom makes one contact."""

    separation: Callable[[Pose, Shape, Shape], Separation]
    # A cheap test that holds wherever the gap is under the margin.
    near: Callable[[Pose, Shape, Shape, float], Value] = _bounding_spheres_meet
    parts: Callable[[Shape], list[Shape]] = _whole


# The lower of MuJoCo's type numbers comes first.
COLLIDERS = {
    (PLANE, SPHERE): Collider(plane_sphere, _near_plane),
    (PLANE, CAPSULE): Collider(plane_capsule_end, _near_plane, _capsule_ends),
    (SPHERE, SPHERE): Collider(capsule_capsule),
    (SPHERE, CAPSULE): Collider(capsule_capsule),
    (CAPSULE, CAPSULE): Collider(capsule_capsule),
}


def collider_for(first: Shape, second: Shape) -> Collider:
    pair = (first.kind, second.kind)
    if pair in COLLIDERS:
        return COLLIDERS[pair]
    # Blames the types that collide with nothing, or else both.
    known = {kind for row in COLLIDERS for kind in row}
    blamed = sorted(set(pair) - known or set(pair))
    names = [mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_").lower() for kind in blamed]
    raise UnsupportedModel(f"colliding {' and '.join(names)} geoms")
