"""Where a line is inside a site's shape, for the sensors that a site confines."""

from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.vectors import any_of, greatest, least

_ENDLESS = 1e9


class _Span(NamedTuple):
    """The t for which start + t direction is inside. It is empty if `enters` is after `leaves`."""

    enters: Value
    leaves: Value


def _common(spans: list[_Span]) -> _Span:
    return _Span(greatest(span.enters for span in spans), least(span.leaves for span in spans))


def _in_ball(start: np.ndarray, direction: np.ndarray) -> _Span:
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
    return _Span(middle - half, middle + half)


def _spans(pose: Pose, site: int, position: np.ndarray, direction: np.ndarray) -> list[_Span]:
    """Intersects a line with each convex piece. `position` is relative to `Mechanism.origin`."""
    model = pose.mechanism.model
    place = pose.mechanism.site(site)
    start = (position - pose.position(place, pose.mechanism.origin)) @ pose.rotation(place)
    direction = direction @ pose.rotation(place)
    size = model.site_size[site]

    def ball(axes: list[int], radii: Value, center: float = 0.0) -> _Span:
        return _in_ball((start - (0.0, 0.0, center))[axes] / radii, direction[axes] / radii)

    match mujoco.mjtGeom(model.site_type[site]):
        case mujoco.mjtGeom.mjGEOM_SPHERE:
            return [ball([0, 1, 2], size[0])]
        case mujoco.mjtGeom.mjGEOM_ELLIPSOID:
            return [ball([0, 1, 2], size)]
        case mujoco.mjtGeom.mjGEOM_BOX:
            return [_common([ball([axis], size[axis]) for axis in range(3)])]
    spans = [_common([ball([0, 1], size[0]), ball([2], size[1])])]
    if model.site_type[site] == mujoco.mjtGeom.mjGEOM_CAPSULE:
        spans += [ball([0, 1, 2], size[0], end) for end in (-size[1], size[1])]
    return spans


def ray_intersects(pose: Pose, site: int, position: np.ndarray, direction: np.ndarray) -> Value:
    spans = _spans(pose, site, position, direction)
    return any_of(xp.less_equal(xp.maximum(span.enters, 0.0), span.leaves) for span in spans)


def is_inside(pose: Pose, site: int, position: np.ndarray) -> Value:
    spans = _spans(pose, site, position, np.zeros(3))
    return any_of(xp.less_equal(span.enters, span.leaves) for span in spans)
