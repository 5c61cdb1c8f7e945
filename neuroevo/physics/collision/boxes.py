"""Spheres and capsules against a box. The work is done in the box's own frame."""

import itertools
from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.collision.shapes import FAR, Point, Shape
from neuroevo.physics.vectors import (
    TINY,
    all_of,
    cross,
    least,
    nonzero,
    norm,
    one_hot_least,
    sign,
    unit,
    vector,
    where,
    zeros,
)


def _signs(values: np.ndarray) -> np.ndarray:
    return vector(*map(sign, values))


def _heading(half: np.ndarray) -> np.ndarray:
    """Returns the segment's sign on each axis. As in MuJoCo, a zero counts as -1."""
    return -_signs(-half)


def _clamped(position: np.ndarray, size: np.ndarray) -> np.ndarray:
    return vector(*map(xp.clip, position, -size, size))


def _touch(box: Shape, center: np.ndarray, radius: Value) -> Point:
    """Collides a sphere with the box. One whose center is inside leaves by the nearest face."""
    toward = _clamped(center, box.size) - center
    outside = toward @ toward > 0.0
    depths = box.size - abs(center)
    normal = where(outside, unit(toward), one_hot_least(depths) * _signs(-center))
    dist = xp.where(outside, norm(toward), -least(depths)) - radius
    position = center + normal * (radius + 0.5 * dist)
    return Point(dist, box.center + box.rotation @ position, box.rotation @ normal)


def sphere_box(sphere: Shape, box: Shape) -> list[Point]:
    return [_touch(box, box.local(sphere.center), sphere.size[0])]


def capsule_may_touch_box(capsule: Shape, box: Shape, margin: Value) -> Value:
    """Returns whether no face of the box separates it from the capsule."""
    extent = abs(capsule.axis @ box.rotation) * capsule.size[1] + capsule.size[0] + margin
    return all_of(xp.less(abs(box.local(capsule.center)), box.size + extent))


def _least_penetration(
    center: np.ndarray, half: np.ndarray, size: np.ndarray
) -> tuple[Value, np.ndarray]:
    """Returns how deep the segment center +- half is in the box, and the direction out."""
    directions = [*np.eye(3), *(unit(cross(axis, half)) for axis in np.eye(3))]
    depths = []
    for direction in directions:
        depth = abs(direction) @ size + abs(direction @ half) - abs(direction @ center)
        depths.append(xp.where(xp.greater(direction @ direction, 0.5), depth, FAR))
    direction = one_hot_least(depths) @ np.array(directions, object)
    return least(depths), direction * sign(direction @ center)


class _Nearest(NamedTuple):
    """Where a segment is nearest to a face or an edge of the box."""

    squared_distance: Value
    along: Value  # on the segment, from -1 to 1
    face: np.ndarray  # 1 for the axis of a face; all 0 for an edge
    corner: np.ndarray  # on an edge, the point as shares of the box's half sizes

    def or_nearer(self, other: "_Nearest") -> "_Nearest":
        is_nearer = other.squared_distance < self.squared_distance
        return _Nearest(
            *(where(is_nearer, new, old)[()] for new, old in zip(other, self, strict=True))
        )


def _nearest_to_face(end: np.ndarray, along: float, size: np.ndarray) -> _Nearest:
    beyond = end - _clamped(end, size)
    face = where(xp.not_equal(beyond, 0.0), 1.0, 0.0)
    return _Nearest(xp.where(face.sum() < 1.5, beyond @ beyond, FAR), along, face, zeros(3))


def _nearest_to_edge(
    center: np.ndarray, half: np.ndarray, size: np.ndarray, axis: int, middle: np.ndarray
) -> _Nearest:
    """Finds the segment's nearest point to an edge, whose `middle` is in half sizes."""
    between = middle * size - center
    flat = half.copy()
    flat[axis] = 0.0
    crossing = (flat @ between) * (1 / xp.maximum(flat @ flat, TINY))
    on_line = center[axis] + half[axis] * crossing
    along = xp.clip(crossing, -1.0, 1.0)
    on_edge = xp.clip(center[axis] + half[axis] * along, -size[axis], size[axis])
    between[axis] += on_edge
    along = xp.clip((half @ between) * (1 / (half @ half)), -1.0, 1.0)
    shortest = between - half * along

    # MuJoCo also takes it for the edge's end if only the two lines are nearest beyond that end.
    share = xp.where(abs(on_line) > size[axis], sign(on_line), on_edge * (1 / size[axis]))
    corner = vector(*middle)
    corner[axis] = xp.where(abs(on_edge) < size[axis], share, sign(on_edge))
    return _Nearest(shortest @ shortest, along, zeros(3), corner)


def _nearest(center: np.ndarray, half: np.ndarray, size: np.ndarray) -> _Nearest:
    best = _nearest_to_face(center - half, -1.0, size)
    best = best.or_nearer(_nearest_to_face(center + half, 1.0, size))
    # Of equals the first stays, so the order is MuJoCo's: the edges that go up from each corner.
    for z, y, x in itertools.product((-1.0, 1.0), repeat=3):
        corner = np.array([x, y, z])
        for axis in nonzero(corner < 0):
            middle = corner + np.eye(3)[axis]
            best = best.or_nearer(_nearest_to_edge(center, half, size, axis, middle))
    return best


class _SecondContact(NamedTuple):
    """A second contact lies where the segment, as it goes on from the first, leaves the box."""

    exists: Value
    direction: Value  # along the segment: 1 or -1
    extent: Value  # how far the box goes on, in half lengths


def _second_over_face(
    nearest: _Nearest,
    center: np.ndarray,
    half: np.ndarray,
    size: np.ndarray,
    inverse_half: np.ndarray,
) -> _SecondContact:
    end = center + half * nearest.along
    heading = _signs(half * -nearest.along)
    extents = (size - end * heading) * inverse_half + nearest.face * FAR
    return _SecondContact(
        True, -nearest.along, least(where(xp.greater(extents, 0.0), extents, FAR))
    )


def _second_from_corner(
    nearest: _Nearest, half: np.ndarray, size: np.ndarray, inverse_half: np.ndarray
) -> _SecondContact:
    """Finds the second contact along an edge or over a face, unless it points at the corner."""
    agreements = nearest.corner * _heading(half)
    majority = sign(agreements.sum())
    odd = (1 - agreements * majority) * 0.5  # 1 for the axis that differs from the other two
    follows_edge = odd @ (half * half) > 0.5 * (half @ half)
    extents = size * inverse_half * 2.0
    extent = xp.where(follows_edge, odd @ extents, least(extents + odd * FAR))
    return _SecondContact(
        abs(agreements.sum()) < 2, xp.where(follows_edge, majority, -majority), extent
    )


def _second_from_edge(
    nearest: _Nearest, half: np.ndarray, size: np.ndarray, inverse_half: np.ndarray
) -> _SecondContact:
    """Finds the second contact on the face that it is flatter to, unless it points at the edge."""
    edge = where(xp.less(abs(nearest.corner), 1.0), 1.0, 0.0)
    agreements = nearest.corner * _heading(half) * (1 - edge)
    crossed = one_hot_least(edge * FAR - abs(half))
    direction = -(crossed @ agreements)
    extents = size * (1 - nearest.corner * _heading(half) * direction) * inverse_half
    return _SecondContact(
        abs(agreements.sum()) < 1, direction, xp.minimum(crossed @ extents, edge @ extents)
    )


def capsule_box(capsule: Shape, box: Shape) -> list[Point]:
    """Collides two spheres on the capsule's axis. An axis inside the box is first moved out."""
    radius, half_length, _ = capsule.size
    size = box.size
    half = (capsule.axis @ box.rotation) * half_length
    center = box.local(capsule.center)
    depth, direction = _least_penetration(center, half, size)
    shift = xp.where(depth > 0.0, depth + radius, 0.0)
    center = center + direction * shift

    nearest = _nearest(center, half, size)
    inverse_half = vector(*(1 / xp.maximum(abs(part), 1e-12) for part in half))
    at_corner = all_of(xp.greater_equal(abs(nearest.corner), 1.0))
    from_edge = where(
        at_corner,
        vector(*_second_from_corner(nearest, half, size, inverse_half)),
        vector(*_second_from_edge(nearest, half, size, inverse_half)),
    )
    over_face = vector(*_second_over_face(nearest, center, half, size, inverse_half))
    second = _SecondContact(*where(nearest.face.sum() > 0.5, over_face, from_edge))
    further = xp.clip(nearest.along + second.direction * second.extent, -1.0, 1.0)

    points = []
    for along in (nearest.along, further):
        dist, position, normal = _touch(box, center + half * along, radius)
        points.append(
            Point(dist - shift, position - box.rotation @ direction * (0.5 * shift), normal)
        )
    return [points[0], points[1].only_if(xp.greater(second.exists, 0.5))]
