"""Cheap tests that two geoms may touch. Each holds wherever their dist is under the margin."""

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.collision.shapes import Shape
from neuroevo.physics.vectors import greatest


def spheres_overlap(first: Shape, second: Shape, margin: Value) -> Value:
    between = second.center - first.center
    return between @ between < xp.square(first.rbound + second.rbound + margin)


def sphere_touches_plane(plane: Shape, geom: Shape, margin: Value) -> Value:
    return plane.axis @ geom.center - plane.axis @ plane.center - geom.rbound < margin


def box_touches_plane(plane: Shape, geom: Shape, margin: Value) -> Value:
    box = geom.bounding_box
    extent = abs(plane.axis @ box.rotation) @ box.size
    return plane.axis @ (box.center - plane.center) - extent < margin


def sphere_touches_box(sphere: Shape, geom: Shape, margin: Value) -> Value:
    box = geom.bounding_box
    beyond = np.asarray(xp.maximum(abs(box.local(sphere.center)) - box.size, 0.0))
    return beyond @ beyond < xp.square(sphere.size[0] + margin)


def boxes_overlap(first: Shape, second: Shape, margin: Value) -> Value:
    """Returns whether no face of either geom's bounding box separates the two boxes."""
    first, second = first.bounding_box, second.bounding_box
    between = second.center - first.center
    spread = abs(first.rotation.T @ second.rotation)
    dists = [
        *(abs(between @ first.rotation) - first.size - spread @ second.size),
        *(abs(between @ second.rotation) - second.size - first.size @ spread),
    ]
    return greatest(dists) < margin
