"""The table of geom types that can collide."""

from collections.abc import Callable
from typing import NamedTuple

import mujoco

from neuroevo.codegen.symbols import Value
from neuroevo.physics.collision import box_box, boxes, planes, rounded
from neuroevo.physics.collision.planes import bounding_sphere_touches_plane
from neuroevo.physics.collision.shapes import Point, Shape, bounding_spheres_overlap

PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
SPHERE = int(mujoco.mjtGeom.mjGEOM_SPHERE)
CAPSULE = int(mujoco.mjtGeom.mjGEOM_CAPSULE)
ELLIPSOID = int(mujoco.mjtGeom.mjGEOM_ELLIPSOID)
CYLINDER = int(mujoco.mjtGeom.mjGEOM_CYLINDER)
BOX = int(mujoco.mjtGeom.mjGEOM_BOX)
MESH = int(mujoco.mjtGeom.mjGEOM_MESH)


class Collider(NamedTuple):
    points: Callable[[Shape, Shape], list[Point]]
    point_count: int
    # Tests that hold wherever dist is under the margin, the cheapest first. If one holds in no
    # lane, the rest of the work is skipped.
    tests: tuple[Callable[[Shape, Shape, Value], Value], ...] = ()
    follows_axis: bool = False  # whether the first tangent is along the second geom


# The lower of MuJoCo's type numbers comes first.
COLLIDERS = {
    (PLANE, SPHERE): Collider(planes.plane_sphere, 1),
    (PLANE, CAPSULE): Collider(planes.plane_capsule, 2, follows_axis=True),
    (PLANE, ELLIPSOID): Collider(planes.plane_ellipsoid, 1, (bounding_sphere_touches_plane,)),
    (PLANE, CYLINDER): Collider(planes.plane_cylinder, 4, (bounding_sphere_touches_plane,)),
    (PLANE, BOX): Collider(planes.plane_box, 4, (bounding_sphere_touches_plane,)),
    (PLANE, MESH): Collider(planes.plane_mesh, 4, (bounding_sphere_touches_plane,)),
    (SPHERE, SPHERE): Collider(rounded.sphere_sphere, 1, (bounding_spheres_overlap,)),
    (SPHERE, CAPSULE): Collider(rounded.sphere_capsule, 1, (rounded.sphere_overlaps_capsule,)),
    (SPHERE, BOX): Collider(boxes.sphere_box, 1, (bounding_spheres_overlap,)),
    (CAPSULE, CAPSULE): Collider(rounded.capsule_capsule, 2, (rounded.capsules_overlap,)),
    (CAPSULE, BOX): Collider(boxes.capsule_box, 2, (boxes.capsule_may_touch_box,)),
    (BOX, BOX): Collider(box_box.box_box, 13, (bounding_spheres_overlap, box_box.boxes_overlap)),
}
