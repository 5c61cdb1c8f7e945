"""Tests pairs of geoms: one loop for each pair of types, over a table of the pairs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import when
from neuroevo.codegen.memory import Table
from neuroevo.codegen.symbols import Position, Value
from neuroevo.physics.collision.colliders import COLLIDERS, UNROLLED_POINTS
from neuroevo.physics.collision.library import Query
from neuroevo.physics.collision.pairs import Pair
from neuroevo.physics.collision.shapes import Point, Shape, tangent_to
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.model import Flag

UNROLLED_PAIRS = 8  # more than these get a loop


class Hit(NamedTuple):
    """A point that is within its margin in some lane."""

    present: Value  # in which lanes
    pair: Position  # in the list that was tested
    number: Position  # among all the points of all those pairs
    point: Point
    tangent: np.ndarray


class _PairRow(NamedTuple):
    first: Position  # in the table of its type
    second: Position
    margin: Value
    pair: Position
    first_number: Position


def point_count(pairs: Sequence[Pair]) -> int:
    return sum(pair.collider.point_count for pair in pairs)


def shape_of(pose: Pose, geom: int) -> Shape:
    model = pose.mechanism.model
    place = pose.mechanism.geom(geom)
    return Shape(
        kind=int(model.geom_type[geom]),
        geom=float(geom),
        center=pose.position(place, pose.mechanism.origin),
        rotation=pose.rotation(place),
        size=model.geom_size[geom],
        rbound=model.geom_rbound[geom],
        box_center=model.geom_aabb[geom, :3],
        box_size=model.geom_aabb[geom, 3:],
    )


class Scene:
    """Some geoms at one pose."""

    def __init__(self, pose: Pose, geoms: Collection[int]) -> None:
        self.has_multiccd = not pose.mechanism.model.disables(Flag.mjDSBL_MULTICCD)
        shapes: dict[int, list[Shape]] = defaultdict(list)
        self.shape_indices = {}
        for geom in sorted(geoms):
            shape = shape_of(pose, geom)
            alike = shapes[shape.kind]
            self.shape_indices[geom] = len(alike)
            alike.append(shape)
        self.shapes = {kind: Table(alike) for kind, alike in shapes.items()}

    def hits(self, pairs: Sequence[Pair], live: Value) -> Iterator[Hit]:
        """Yields each point within its margin, inside a block that runs only for such a point."""
        rows = defaultdict(list)
        number = 0
        for index, pair in enumerate(pairs):
            first, second = (self.shape_indices[geom] for geom in pair.geoms)
            rows[pair.types].append(_PairRow(first, second, pair.margin, index, number))
            number += pair.collider.point_count
        for types, alike in rows.items():
            are_few = (
                len(pairs) <= UNROLLED_PAIRS and COLLIDERS[types].point_count <= UNROLLED_POINTS
            )
            for row in alike if are_few else Table(alike):
                yield from self._hits_of(types, row, live)

    def _hits_of(self, types: tuple[int, int], row: _PairRow, live: Value) -> Iterator[Hit]:
        collider = COLLIDERS[types]
        first = self.shapes[types[0]][row.first]
        second = self.shapes[types[1]][row.second]
        with ExitStack() as blocks:
            near = live
            for test in collider.tests:
                near = xp.logical_and(near, test(first, second, row.margin))
                blocks.enter_context(when(near))

            query = Query(first, second, row.margin, near, collider.point_count, self.has_multiccd)
            for index, point in collider.points(query):
                present = xp.logical_and(near, xp.less(point.dist, row.margin))
                with when(present):
                    along = second.axis if collider.follows_axis else None
                    tangent = tangent_to(point.normal, along)
                    yield Hit(present, row.pair, row.first_number + index, point, tangent)
