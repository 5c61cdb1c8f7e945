"""Calls the colliders in cuda/collision/, which search and so cannot be traced; see calls.h."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import break_unless_any, each
from neuroevo.codegen.memory import call
from neuroevo.codegen.symbols import Index, Position, Value
from neuroevo.physics.collision.hulls import TIE
from neuroevo.physics.collision.shapes import FAR, SPHERE, Point, Shape
from neuroevo.physics.vectors import ZERO

Points = Iterator[tuple[Position, Point]]


class Query(NamedTuple):
    first: Shape
    second: Shape
    margin: Value
    lanes: Value  # those to search in
    point_count: int
    has_multiccd: bool


def _frame(shape: Shape) -> list[Value]:
    return [*shape.center, *shape.rotation.T.ravel()]


def _convex(shape: Shape) -> list[Value]:
    return [float(shape.kind), shape.geom, *_frame(shape), *shape.size]


def _points(function: str, query: Query, inputs: Iterable[Value]) -> Points:
    """Yields each point with its number, in a loop that ends once no lane has any more."""
    row_at = call(function, [query.lanes, *inputs], rows=query.point_count, width=7)
    for index in each(query.point_count):
        row = row_at(index)
        if isinstance(index, Index):
            break_unless_any(row[0] < FAR)
        yield index, Point(row[0], row[1:4], row[4:])


def convex_convex(query: Query) -> Points:
    if not query.has_multiccd:
        query = query._replace(point_count=1)
    inputs = [query.margin, *_convex(query.first), *_convex(query.second)]
    return _points("convex_contacts", query, inputs)


def plane_mesh(query: Query) -> Points:
    plane, mesh = query.first, query.second
    inputs = [query.margin, TIE * mesh.rbound, mesh.geom, *_frame(plane), *_convex(mesh)]
    for index, point in _points("plane_mesh_contacts", query, inputs):
        yield index, point._replace(normal=plane.axis)  # which is known, and so folds


def height_field_convex(query: Query) -> Points:
    field = query.first
    geom = query.second._replace(
        center=field.local(query.second.center), rotation=field.rotation.T @ query.second.rotation
    )
    if geom.kind == SPHERE:
        geom = geom._replace(rotation=np.eye(3), box_center=ZERO)
    box = geom.bounding_box
    reach = np.asarray(xp.abs(box.rotation)) @ box.size + query.margin
    bounds = [*(box.center - reach), *(box.center + reach)]
    inputs = [field.geom, *bounds, query.margin, query.has_multiccd, geom.rbound, *_convex(geom)]
    for index, (dist, position, normal) in _points("height_field_contacts", query, inputs):
        position = query.second.center + field.rotation @ position
        yield index, Point(dist, position, field.rotation @ normal)


def ray_distance(shape: Shape, start: np.ndarray, direction: np.ndarray, lanes: Value) -> Value:
    """Returns how far a mesh or a height field is along a ray in its own frame, or FAR."""
    inputs = [lanes, float(shape.kind), shape.geom, *start, *direction]
    return call("ray_distance", inputs, rows=1, width=1)(0)[0]
