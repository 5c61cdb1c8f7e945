"""The table of geom types that can collide."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import mujoco

from neuroevo.codegen.flow import each
from neuroevo.codegen.memory import Table
from neuroevo.codegen.symbols import Value
from neuroevo.physics.collision import bounds, box_box, boxes, library, planes, rounded
from neuroevo.physics.collision.library import Points, Query
from neuroevo.physics.collision.shapes import (
    BOX,
    CAPSULE,
    CYLINDER,
    ELLIPSOID,
    HEIGHT_FIELD,
    MESH,
    PLANE,
    SPHERE,
    Point,
    Shape,
)

UNROLLED_POINTS = 2  # more than these get a loop

Test = Callable[[Shape, Shape, Value], Value]


class Collider(NamedTuple):
    points: Callable[[Query], Points]
    point_count: int
    # Tests that hold wherever dist is under the margin, the cheapest first. If one holds in no
    # lane, the rest of the work is skipped.
    tests: tuple[Test, ...] = ()
    follows_axis: bool = False  # whether the first tangent is along the second geom

    @property
    def searches(self) -> bool:
        """Whether MuJoCo finds these contacts by iteration, with GJK and EPA."""
        return self.points in (library.convex_convex, library.height_field_convex)


def _closed_form(
    formula: Callable[[Shape, Shape], list[Point]], point_count: int, *tests: Test
) -> Collider:
    """Returns the collider of a formula, which is traced for all lanes at once."""

    def points(query: Query) -> Points:
        table = Table(formula(query.first, query.second))
        assert len(table) == point_count
        for index in range(point_count) if point_count <= UNROLLED_POINTS else each(point_count):
            yield index, table[index]

    return Collider(points, point_count, tests)


def _convex(types: tuple[int, int]) -> Collider:
    """Returns the general collider, which GJK and EPA serve."""
    point_count = 1 if {SPHERE, ELLIPSOID} & set(types) else 2 if CAPSULE in types else 4
    tests: tuple[Test, ...] = (bounds.boxes_overlap,)
    if types[0] == SPHERE:
        tests = (bounds.sphere_touches_box,)
    elif set(types) <= {CAPSULE, CYLINDER}:  # a cylinder is inside the capsule of its size
        tests = (rounded.capsules_overlap, bounds.boxes_overlap)
    return Collider(library.convex_convex, point_count, (bounds.spheres_overlap, *tests))


_CONVEX = (SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH)
_NEAR_PLANE = bounds.sphere_touches_plane
_NEAR = bounds.spheres_overlap
_ON_HEIGHT_FIELD = Collider(library.height_field_convex, mujoco.mjMAXCONPAIR)

# The lower of MuJoCo's type numbers comes first.
COLLIDERS = {
    **{types: _convex(types) for types in itertools.combinations_with_replacement(_CONVEX, 2)},
    **{(HEIGHT_FIELD, kind): _ON_HEIGHT_FIELD for kind in _CONVEX},
    (PLANE, SPHERE): _closed_form(planes.plane_sphere, 1),
    (PLANE, CAPSULE): _closed_form(planes.plane_capsule, 2)._replace(follows_axis=True),
    (PLANE, ELLIPSOID): _closed_form(planes.plane_ellipsoid, 1, _NEAR_PLANE),
    (PLANE, CYLINDER): _closed_form(planes.plane_cylinder, 4, _NEAR_PLANE),
    (PLANE, BOX): _closed_form(planes.plane_box, 4, _NEAR_PLANE),
    (PLANE, MESH): Collider(library.plane_mesh, 4, (_NEAR_PLANE, bounds.box_touches_plane)),
    (SPHERE, SPHERE): _closed_form(rounded.sphere_sphere, 1, _NEAR),
    (SPHERE, CAPSULE): _closed_form(rounded.sphere_capsule, 1, rounded.sphere_overlaps_capsule),
    (SPHERE, CYLINDER): _closed_form(rounded.sphere_cylinder, 1, _NEAR),
    (SPHERE, BOX): _closed_form(boxes.sphere_box, 1, _NEAR),
    (CAPSULE, CAPSULE): _closed_form(
        rounded.capsule_capsule, 2, rounded.shadows_overlap, rounded.capsules_overlap
    ),
    (CAPSULE, BOX): _closed_form(boxes.capsule_box, 2, boxes.capsule_may_touch_box),
    (BOX, BOX): _closed_form(box_box.box_box, 13, _NEAR, box_box.boxes_overlap),
}
