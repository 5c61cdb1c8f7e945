"""Spheres and capsules against each other, and spheres against cylinders.

They touch as spheres do, on their nearest points.
"""

from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.collision.shapes import Point, Shape
from neuroevo.physics.vectors import (
    TINY,
    cross,
    nonzero,
    norm,
    one_hot_least,
    sign,
    unit,
    vector,
    where,
)

PARALLEL = 1e-12  # the squared sine of an angle that is only rounding


class _Nearest(NamedTuple):
    """A point on each shape's axis."""

    start: np.ndarray
    between: np.ndarray  # from there to the second shape's point


def _touch(first: Shape, second: Shape, nearest: _Nearest) -> Point:
    radii = first.size[0] + second.size[0]
    distance = norm(nearest.between)
    normal = nearest.between * (1 / xp.maximum(distance, TINY))
    # Axes that cross push out of their plane. A planar model cannot move that way.
    if len(nonzero(nearest.between)) == 3:
        across = cross(first.axis, second.axis)
        across = where(xp.greater(across @ across, 1e-8), unit(across), vector(1.0, 0.0, 0.0))
        normal = where(distance > 1e-6 * radii, normal, across)
    else:
        normal = where(distance > 1e-4 * radii, normal, 0.0)
    dist = distance - radii
    return Point(dist, nearest.start + normal * (first.size[0] + 0.5 * dist), normal)


def _within(first: Shape, second: Shape, margin: Value, nearest: _Nearest) -> Value:
    return nearest.between @ nearest.between < xp.square(first.size[0] + second.size[0] + margin)


def _nearest_to_sphere(sphere: Shape, capsule: Shape) -> _Nearest:
    """Finds the nearest points. The capsule may be a sphere, whose half length is 0."""
    between = capsule.center - sphere.center
    half_length = capsule.size[1]
    along = xp.clip(-(capsule.axis @ between), -half_length, half_length)
    return _Nearest(sphere.center, between + capsule.axis * along)


def sphere_sphere(first: Shape, second: Shape) -> list[Point]:
    return [_touch(first, second, _Nearest(first.center, second.center - first.center))]


def sphere_overlaps_capsule(sphere: Shape, capsule: Shape, margin: Value) -> Value:
    return _within(sphere, capsule, margin, _nearest_to_sphere(sphere, capsule))


def sphere_capsule(sphere: Shape, capsule: Shape) -> list[Point]:
    return [_touch(sphere, capsule, _nearest_to_sphere(sphere, capsule))]


def sphere_cylinder(sphere: Shape, cylinder: Shape) -> list[Point]:
    """Collides a sphere with a cylinder. One whose center is inside leaves by the nearest way."""
    radius, half_length, _ = cylinder.size
    offset = sphere.center - cylinder.center
    height = cylinder.axis @ offset
    spoke = offset - cylinder.axis * height
    outward = where(xp.greater(spoke @ spoke, 1e-20), unit(spoke), cylinder.rotation[:, 0])
    beyond = vector(norm(spoke) - radius, abs(height) - half_length)  # the side and the cap
    outside = np.asarray(xp.maximum(beyond, 0.0))
    is_outside = xp.greater(outside @ outside, 0.0)
    shares = where(is_outside, unit(outside), one_hot_least(-beyond))
    normal = -(outward * shares[0] + cylinder.axis * (sign(height) * shares[1]))
    dist = xp.where(is_outside, norm(outside), xp.maximum(*beyond)) - sphere.size[0]
    return [Point(dist, sphere.center + normal * (sphere.size[0] + 0.5 * dist), normal)]


def _closest_points(first: Shape, second: Shape, guess: Value) -> _Nearest:
    """Projects a point of the first axis onto the second axis, and back again."""
    between = second.center - first.center
    cosine = first.axis @ second.axis
    on_second = xp.clip(cosine * guess - second.axis @ between, -second.size[1], second.size[1])
    on_first = xp.clip(cosine * on_second + first.axis @ between, -first.size[1], first.size[1])
    shortest = between + second.axis * on_second - first.axis * on_first
    return _Nearest(first.center + first.axis * on_first, shortest)


def _crossing(first: Shape, second: Shape) -> Value:
    """Returns where along the first capsule the line of the second passes nearest."""
    across = cross(first.axis, second.axis)
    toward = cross(second.center - first.center, second.axis)
    place = (across @ toward) / xp.maximum(across @ across, PARALLEL)
    return xp.clip(place, -first.size[1], first.size[1])


def shadows_overlap(first: Shape, second: Shape, margin: Value) -> Value:
    """Returns whether two capsules overlap along the line through their centers."""
    between = second.center - first.center
    squared = between @ between
    ends = sum(abs(shape.axis @ between) * shape.size[1] for shape in (first, second))
    apart = xp.maximum(squared - ends, 0.0)  # their axes' distance, times that of the centers
    return apart * apart <= xp.square(first.size[0] + second.size[0] + margin) * squared


def capsules_overlap(first: Shape, second: Shape, margin: Value) -> Value:
    return _within(first, second, margin, _closest_points(first, second, _crossing(first, second)))


def capsule_capsule(first: Shape, second: Shape) -> list[Point]:
    """Collides two capsules. Parallel ones touch at both ends of their overlap."""
    across = cross(first.axis, second.axis)
    are_parallel = xp.less(across @ across, PARALLEL)
    guess = xp.where(are_parallel, -first.size[1], _crossing(first, second))
    other_end = _touch(first, second, _closest_points(first, second, first.size[1]))
    return [
        _touch(first, second, _closest_points(first, second, guess)),
        other_end.only_if(are_parallel),
    ]
