"""Two boxes.

Of 15 directions, the one along which they overlap least is the normal. If it is a face's, the
contacts are the corners of the area in which that face and the other box's opposing face overlap.
Otherwise two edges cross, at one point.
"""

import itertools
from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.collision.shapes import FAR, Point, Shape
from neuroevo.physics.vectors import (
    all_of,
    any_of,
    cross,
    greatest,
    least,
    one_hot_least,
    sign,
    unit,
    vector,
    where,
)

_CORNERS = np.array([(1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0)])  # in order around a face


def _separations(first: Shape, second: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Returns 15 directions in the first box's frame, and the boxes' distance along each.

    They are the six faces' normals, then each pair of edges' common one.
    """
    center = first.local(second.center)
    rotation = first.rotation.T @ second.rotation
    directions = [*np.eye(3), *rotation.T]
    dists = [
        *(abs(center) - first.size - abs(rotation) @ second.size),
        *(abs(center @ rotation) - second.size - first.size @ abs(rotation)),
    ]
    for first_axis, second_axis in itertools.product(np.eye(3), rotation.T):
        across = cross(first_axis, second_axis)
        direction = unit(across)
        extent = abs(direction) @ first.size + abs(direction @ rotation) @ second.size
        are_apart = xp.greater(across @ across, 1e-7)  # parallel edges have no common normal
        dists.append(xp.where(are_apart, abs(direction @ center) - extent, -FAR))
        directions.append(direction)
    return np.array(directions, object), vector(*dists)


def boxes_overlap(first: Shape, second: Shape, margin: Value) -> Value:
    _, dists = _separations(first, second)
    return greatest(dists) < margin


def _cycled(choice: np.ndarray) -> np.ndarray:
    """Returns the matrix that puts the chosen one of three columns last, in cyclic order."""
    return np.array([np.roll(choice, 1), np.roll(choice, 2), choice]).T


def _nonzero(value: Value) -> Value:
    return xp.where(xp.less(abs(value), 1e-20), 1e-20, value)


class _Candidate(NamedTuple):
    position: np.ndarray  # [x, y, height] over the reference face
    exists: Value


def _clipped_edge(start: np.ndarray, end: np.ndarray, size: np.ndarray) -> list[_Candidate]:
    """Returns the first point of an edge that is over the face, and the point where it leaves."""
    span = end - start
    inverse_span = vector(*(1 / _nonzero(part) for part in span[:2]))
    middle = -start[:2] * inverse_span
    spread = size[:2] * abs(inverse_span)
    enters = greatest([0.0, *(middle - spread)])
    leaves = least(middle + spread)
    return [
        _Candidate(start + span * enters, (enters <= leaves) & (enters < 1.0)),
        _Candidate(start + span * xp.clip(leaves, 0.0, 1.0), (enters < leaves) & (leaves < 1.0)),
    ]


def _covered_corner(corner: np.ndarray, center: np.ndarray, spans: np.ndarray) -> _Candidate:
    """Tests whether the face center +- spans[0] +- spans[1] is over a reference face's corner."""
    x, y = corner - center[:2]
    u, v = spans
    inverse = 1 / _nonzero(u[0] * v[1] - u[1] * v[0])
    shares = vector(x * v[1] - y * v[0], y * u[0] - x * u[1]) * inverse
    height = center[2] + shares @ spans[:, 2]
    return _Candidate(vector(*corner, height), all_of(xp.less(abs(shares), 1.000001)))


def _on_face(reference: Shape, other: Shape, face: np.ndarray, orientation: Value) -> list[Point]:
    """Finds the contacts on a face of `reference`. `face` is 1 for that face's axis."""
    frame = reference.rotation @ _cycled(face)
    size = reference.size @ _cycled(face)
    frame[:, 2] *= sign(frame[:, 2] @ (other.center - reference.center))
    origin = reference.center + frame[:, 2] * size[2]

    axes = frame.T @ other.rotation
    spans = ((axes * other.size) @ _cycled(one_hot_least(-abs(axes[2])))).T
    center = (other.center - origin) @ frame - spans[2] * sign(spans[2, 2])
    corners = center + _CORNERS @ spans[:2]

    candidates = []
    for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        candidates += _clipped_edge(start, end, size)
    candidates += [_covered_corner(corner, center, spans[:2]) for corner in _CORNERS * size[:2]]

    points = []
    same_place = 1e-10 * (size[:2] @ size[:2])
    for index, (position, exists) in enumerate(candidates):
        repeats = []
        for earlier in candidates[:index]:
            apart = (position - earlier.position)[:2]
            repeats.append(earlier.exists & (apart @ apart < same_place))
        counts = xp.logical_and(exists, xp.logical_not(any_of(repeats)))
        midway = origin + frame @ (where(counts, position, 0.0) * (1.0, 1.0, 0.5))
        points.append(Point(position[2], midway, frame[:, 2] * orientation).only_if(counts))
    return points


def _on_edges(first: Shape, second: Shape, edges: np.ndarray, normal: np.ndarray) -> Point:
    """Finds the contact of two crossing edges. `edges` [3, 3] is 1 for their pair of axes."""
    normal = normal * sign(normal @ (second.center - first.center))
    middles = []
    axes = []
    halves = []
    for box, edge, outward in ((first, edges.sum(1), normal), (second, edges.sum(0), -normal)):
        sides = vector(*map(sign, outward @ box.rotation)) * (1 - edge)
        middles.append(box.center + box.rotation @ (sides * box.size))
        axes.append(box.rotation @ edge)
        halves.append(box.size @ edge)

    between = middles[1] - middles[0]
    across = cross(axes[0], axes[1])
    cosine = axes[0] @ axes[1]
    on_first = (across @ cross(between, axes[1])) / xp.maximum(across @ across, 1e-12)
    on_first = xp.clip(on_first, -halves[0], halves[0])
    on_second = xp.clip(cosine * on_first - axes[1] @ between, -halves[1], halves[1])
    on_first = xp.clip(cosine * on_second + axes[0] @ between, -halves[0], halves[0])
    start = middles[0] + axes[0] * on_first
    shortest = between + axes[1] * on_second - axes[0] * on_first
    return Point(shortest @ normal, start + shortest * 0.5, normal)


def _either(mask: Value, a: Shape, b: Shape) -> Shape:
    return a._replace(
        center=where(mask, a.center, b.center),
        rotation=where(mask, a.rotation, b.rotation),
        size=where(mask, a.size, b.size),
    )


def box_box(first: Shape, second: Shape) -> list[Point]:
    directions, dists = _separations(first, second)
    face = one_hot_least(-dists[:6])
    edges = one_hot_least(-dists[6:])
    face_dist = greatest(dists[:6])
    edge_dist = greatest(dists[6:])
    edge_normal = edges @ directions[6:]
    # A face wins a tie. Edges whose normal is nearly the face's must be better by 5%.
    is_alike = abs(edge_normal @ (face @ directions[:6])) > 0.99
    lead = xp.where(is_alike, 0.05 * abs(face_dist), 1e-6 * abs(edge_dist))
    edges_win = edge_dist > face_dist + lead

    is_firsts = face[:3].sum() > 0.5
    points = _on_face(
        reference=_either(is_firsts, first, second),
        other=_either(is_firsts, second, first),
        face=face[:3] + face[3:],
        orientation=xp.where(is_firsts, 1.0, -1.0),
    )
    crossing = _on_edges(first, second, edges.reshape(3, 3), first.rotation @ edge_normal)
    return [*(point.only_if(~edges_win) for point in points), crossing.only_if(edges_win)]
