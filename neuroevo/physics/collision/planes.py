"""A plane against each kind of geom that has a formula."""

import math

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.collision.shapes import Point, Shape
from neuroevo.physics.vectors import cross, sign, unit, where


def _touch(plane: Shape, center: np.ndarray, radius: Value = 0.0) -> Point:
    """Collides the plane with a sphere, or with a point."""
    normal = plane.axis
    dist = normal @ center - normal @ plane.center - radius
    return Point(dist, center - normal * (radius + 0.5 * dist), normal)


def plane_sphere(plane: Shape, sphere: Shape) -> list[Point]:
    return [_touch(plane, sphere.center, sphere.size[0])]


def plane_capsule(plane: Shape, capsule: Shape) -> list[Point]:
    radius, half_length, _ = capsule.size
    half = capsule.axis * half_length
    return [_touch(plane, end, radius) for end in (capsule.center + half, capsule.center - half)]


def plane_ellipsoid(plane: Shape, ellipsoid: Shape) -> list[Point]:
    highest = unit((plane.axis @ ellipsoid.rotation) * ellipsoid.size) * ellipsoid.size
    return [_touch(plane, ellipsoid.center - ellipsoid.rotation @ highest)]


def plane_box(plane: Shape, box: Shape) -> list[Point]:
    """Collides the lower end of each of the four diagonals."""
    points = []
    for x, y in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        half = box.rotation @ (box.size * (x, y, 1))
        points.append(_touch(plane, box.center - half * sign(half @ plane.axis)))
    return points


def plane_cylinder(plane: Shape, cylinder: Shape) -> list[Point]:
    """Collides the lowest point of each rim, and two more that make a triangle on the lower."""
    radius, half_length, _ = cylinder.size
    down = cylinder.axis * -sign(cylinder.axis @ plane.axis)
    steepest = cross(down, cross(down, plane.axis))
    is_tilted = xp.greater(steepest @ steepest, 1e-12)
    spoke = where(is_tilted, unit(steepest), cylinder.rotation[:, 0]) * radius
    sideways = cross(spoke, down) * (math.sqrt(3) / 2)
    lower = cylinder.center + down * half_length
    upper = cylinder.center - down * half_length
    opposite = lower - spoke * 0.5
    rims = (lower + spoke, upper + spoke, opposite + sideways, opposite - sideways)
    return [_touch(plane, point) for point in rims]
