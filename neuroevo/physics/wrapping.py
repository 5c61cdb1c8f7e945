"""mju_wrap: a tendon's path around a sphere or an endless cylinder, in that geom's frame."""

from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.vectors import TINY, all_of, any_of, cross, norm, sign, unit, vector, where

_NEWTON_ITERATIONS = 6


class Wrap(NamedTuple):
    touches: Value  # where it does not, the tendon is straight and the rest means nothing
    enters: np.ndarray  # the point at which it meets the geom
    leaves: np.ndarray
    arc: Value  # its length on the geom


def _angle(a: np.ndarray, b: np.ndarray) -> Value:
    return xp.arctan2(a[0] * b[1] - a[1] * b[0], a @ b)


def _on_circle(point: np.ndarray, angle: Value, radius: Value) -> np.ndarray:
    """Returns the point of the circle that is `angle` further round than `point`."""
    x, y = unit(point) * radius
    return vector(x, y) * xp.cos(angle) + vector(-y, x) * xp.sin(angle)


def _to_tangent(point: np.ndarray, radius: Value) -> Value:
    """Returns the angle at the center between a point and where its tangent meets the circle."""
    return xp.arctan2(xp.sqrt(xp.maximum(point @ point - radius * radius, 0.0)), radius)


def _around_circle(start: np.ndarray, end: np.ndarray, winding: Value, radius: Value) -> Wrap:
    """Finds the shortest path outside the circle that winds by this angle around its center."""
    first, last = _to_tangent(start, radius), _to_tangent(end, radius)
    arc = (abs(winding) - first - last) * radius
    return Wrap(
        touches=xp.greater(arc, 0.0),
        enters=_on_circle(start, first * sign(winding), radius),
        leaves=_on_circle(end, -last * sign(winding), radius),
        arc=arc,
    )


def _through_circle(start: np.ndarray, end: np.ndarray, radius: Value) -> Wrap:
    """Finds the shortest path that meets the circle. It bends there as a reflected ray does."""
    winding = _angle(start, end)
    total = abs(winding)
    distances = norm(start), norm(end)

    def incidence(distance: Value, angle: Value) -> tuple[Value, Value]:
        """Returns the ray's angle to the circle's normal, and the derivative of that."""
        up = distance * xp.cos(angle) - radius
        sideways = distance * xp.sin(angle)
        squared = xp.maximum(up * up + sideways * sideways, TINY)
        return xp.arctan2(sideways, up), 1 + radius * up / squared

    heights = [xp.maximum(1 - radius / xp.maximum(each, TINY), 1e-6) for each in distances]
    angle = total * heights[0] / sum(heights)
    for _ in range(_NEWTON_ITERATIONS):
        incoming, incoming_slope = incidence(distances[0], angle)
        outgoing, outgoing_slope = incidence(distances[1], total - angle)
        slope = xp.maximum(incoming_slope + outgoing_slope, 1e-6)
        angle = xp.clip(angle - (incoming - outgoing) / slope, 0.0, total)
    point = _on_circle(start, angle * sign(winding), radius)
    misses = xp.less(total, _to_tangent(start, radius) + _to_tangent(end, radius))
    return Wrap(misses, point, point, arc=0.0)


def _in_plane(
    start: np.ndarray, end: np.ndarray, side: np.ndarray | None, is_inside: Value, radius: Value
) -> Wrap:
    winding = _angle(start, end) if side is None else _angle(start, side) + _angle(side, end)
    path = _around_circle(start, end, winding, radius)
    if side is not None:
        through = _through_circle(start, end, radius)
        is_beside = xp.logical_not(is_inside)
        path = Wrap(
            any_of([all_of([is_inside, through.touches]), all_of([is_beside, path.touches])]),
            *(where(is_inside, *both)[()] for both in zip(through[1:], path[1:], strict=True)),
        )
    are_outside = [xp.greater(point @ point, radius * radius) for point in (start, end)]
    return path._replace(touches=all_of([*are_outside, path.touches]))


def wrap(
    start: np.ndarray, end: np.ndarray, side: np.ndarray | None, radius: Value, is_sphere: bool
) -> Wrap:
    """Wraps the path between two points. It passes the geom on the side of the point `side`."""
    axes = np.eye(3)[:2]
    if is_sphere:
        normal = cross(start, end)
        is_in_line = xp.less(normal @ normal, 1e-12 * (start @ start) * (end @ end))
        normal = where(is_in_line, cross(start, vector(0.36, 0.48, 0.8)), normal)
        axes = np.array([unit(start), unit(cross(normal, start))])
    is_inside = side is not None and xp.less(side @ side, radius * radius)
    flat_start, flat_end = axes @ start, axes @ end
    flat = _in_plane(flat_start, flat_end, None if side is None else axes @ side, is_inside, radius)
    enters, leaves = flat.enters @ axes, flat.leaves @ axes
    if is_sphere:
        return Wrap(flat.touches, enters, leaves, flat.arc)

    # Along a cylinder's axis, the path climbs at one slope throughout.
    before, after = norm(flat_start - flat.enters), norm(flat_end - flat.leaves)
    slope = (end[2] - start[2]) / xp.maximum(before + flat.arc + after, 1e-12)
    enters[2] = start[2] + slope * before
    leaves[2] = end[2] - slope * after
    return Wrap(flat.touches, enters, leaves, flat.arc * xp.sqrt(1 + slope * slope))
