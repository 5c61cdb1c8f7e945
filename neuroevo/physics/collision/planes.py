"""A plane against each kind of geom."""

import math

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, Cells, each, when
from neuroevo.codegen.symbols import Value, as_number
from neuroevo.physics.collision.hulls import TIE
from neuroevo.physics.collision.shapes import FAR, Point, Shape
from neuroevo.physics.vectors import any_of, cross, sign, unit, where, zeros


def _touch(plane: Shape, center: np.ndarray, radius: Value = 0.0) -> Point:
    """Collides the plane with a sphere, or with a point."""
    normal = plane.axis
    dist = normal @ center - normal @ plane.center - radius
    return Point(dist, center - normal * (radius + 0.5 * dist), normal)


def bounding_sphere_touches_plane(plane: Shape, geom: Shape, margin: Value) -> Value:
    return _touch(plane, geom.center, geom.rbound).dist < margin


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


def plane_mesh(plane: Shape, mesh: Shape) -> list[Point]:
    """Collides the lowest vertex, and up to three more below the mesh's center; see `hulls`."""
    hull = mesh.hull
    assert hull is not None
    up = plane.axis @ mesh.rotation

    lowest = Cell(hull.vertices[hull.first + hull.tie_winner].position @ up - TIE * mesh.rbound)
    chosen = Cell(as_number(hull.tie_winner))
    for index in each(hull.vertex_count):
        height = hull.vertices[hull.first + index].position @ up
        chosen.set(xp.where(height < lowest.get(), as_number(index), chosen.get()))
        lowest.set(xp.minimum(lowest.get(), height))

    flattest = Cell(FAR)
    found = Cells(zeros(12))
    for index in each(hull.vertex_count):
        is_chosen = xp.equal(chosen.get(), as_number(index))
        with when(is_chosen):
            vertex = hull.vertices[hull.first + index]
            for place in each(vertex.corner_count):
                corner = hull.corners[vertex.first_corner + place]
                facing = corner.normal @ up
                is_flatter = is_chosen & (facing < flattest.get())
                flattest.set(xp.where(is_flatter, facing, flattest.get()))
                four = np.concatenate([vertex.position, corner.others.ravel()])
                found.set(where(is_flatter, four, found.get()))

    first, *others = found.get().reshape(4, 3)
    points = [_touch(plane, mesh.center + mesh.rotation @ first)]
    for other in others:
        counts = any_of(xp.not_equal(other, first)) & (other @ up <= 0.0)
        points.append(_touch(plane, mesh.center + mesh.rotation @ other).only_if(counts))
    return points
