"""Where a line is inside a shape: for rays, and for the sensors that a site confines."""

from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.vectors import any_of, greatest, least, vector

_ENDLESS = 1e9


class Span(NamedTuple):
    """The t for which start + t direction is inside. It is empty if `enters` is after `leaves`."""

    enters: Value
    leaves: Value


def _common(spans: list[Span]) -> Span:
    return Span(greatest(span.enters for span in spans), least(span.leaves for span in spans))


def _in_ball(start: np.ndarray, direction: np.ndarray) -> Span:
    """Intersects a line with the unit ball of any dimension: a slab, a cylinder or a sphere."""
    inverse = 1 / xp.maximum(direction @ direction, 1e-12)
    middle = -(start @ direction) * inverse
    nearest = start + direction * middle
    squared_half_chord = 1 - nearest @ nearest
    half = xp.where(
        xp.less(squared_half_chord, 0.0),
        -_ENDLESS,
        xp.sqrt(xp.maximum(squared_half_chord, 0.0) * inverse),
    )
    return Span(middle - half, middle + half)


def spans_in(kind: int, size: np.ndarray, start: np.ndarray, direction: np.ndarray) -> list[Span]:
    """Intersects a line with each convex piece of a shape, in that shape's frame."""

    def ball(axes: list[int], radii: Value, center: Value = 0.0) -> Span:
        return _in_ball((start - vector(0.0, 0.0, center))[axes] / radii, direction[axes] / radii)

    match mujoco.mjtGeom(kind):
        case mujoco.mjtGeom.mjGEOM_SPHERE:
            return [ball([0, 1, 2], size[0])]
        case mujoco.mjtGeom.mjGEOM_ELLIPSOID:
            return [ball([0, 1, 2], size)]
        case mujoco.mjtGeom.mjGEOM_BOX:
            return [_common([ball([axis], size[axis]) for axis in range(3)])]
    spans = [_common([ball([0, 1], size[0]), ball([2], size[1])])]
    if kind == mujoco.mjtGeom.mjGEOM_CAPSULE:
        spans += [ball([0, 1, 2], size[0], end) for end in (-size[1], size[1])]
    return spans


def _spans(pose: Pose, site: int, position: np.ndarray, direction: np.ndarray) -> list[Span]:
    """Intersects a line with a site. `position` is relative to `Mechanism.origin`."""
    model = pose.mechanism.model
    place = pose.mechanism.site(site)
    rotation = pose.rotation(place)
    start = (position - pose.position(place, pose.mechanism.origin)) @ rotation
    return spans_in(model.site_type[site], model.site_size[site], start, direction @ rotation)


def ray_intersects(pose: Pose, site: int, position: np.ndarray, direction: np.ndarray) -> Value:
    spans = _spans(pose, site, position, direction)
    return any_of(xp.less_equal(xp.maximum(span.enters, 0.0), span.leaves) for span in spans)


def is_inside(pose: Pose, site: int, position: np.ndarray) -> Value:
    spans = _spans(pose, site, position, np.zeros(3))
    return any_of(xp.less_equal(span.enters, span.leaves) for span in spans)
