"""What a collider takes, and what it gives."""

from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.collision.hulls import Hull
from neuroevo.physics.vectors import cross, nonzero, sign, unit, vector, where, zeros

FAR = 1e9  # the dist of a point that does not exist


class Shape(NamedTuple):
    """A geom, in the world's axes. Positions are from the anchor of `Mechanism.origin`."""

    center: np.ndarray
    rotation: np.ndarray
    size: np.ndarray
    rbound: Value  # the radius of its bounding sphere
    hull: Hull | None

    @property
    def axis(self) -> np.ndarray:
        """A plane's normal, or the direction of a capsule or a cylinder."""
        return self.rotation[:, 2]

    def local(self, position: np.ndarray) -> np.ndarray:
        return (position - self.center) @ self.rotation


class Point(NamedTuple):
    """Where two geoms may touch."""

    dist: Value  # negative where they overlap
    position: np.ndarray  # midway between the surfaces
    normal: np.ndarray  # from the first geom to the second

    def only_if(self, exists: Value) -> "Point":
        return self._replace(dist=xp.where(exists, self.dist, FAR))


def bounding_spheres_overlap(first: Shape, second: Shape, margin: Value) -> Value:
    between = second.center - first.center
    return between @ between < xp.square(first.rbound + second.rbound + margin)


def tangent_to(normal: np.ndarray, along: np.ndarray | None = None) -> np.ndarray:
    """Returns a contact's first tangent, as near to `along` as can be (mju_makeFrame)."""
    if along is None:
        far_from_y = xp.less(abs(normal[1]), 0.5)
        guess = where(far_from_y, vector(0.0, 1.0, 0.0), vector(0.0, 0.0, 1.0))
        return unit(guess - normal * (normal @ guess))

    flat = cross(normal, cross(along, normal))
    if len(nonzero(flat)) == 1:  # as in a planar model, which stays planar this way
        (axis,) = nonzero(flat)
        tangent = zeros(3)
        tangent[axis] = sign(flat[axis])
        return tangent
    spare = where(xp.less(abs(normal[0]), 0.999), vector(1.0, 0.0, 0.0), vector(0.0, 1.0, 0.0))
    return unit(where(xp.greater(flat @ flat, 1e-12), flat, spare - normal * (normal @ spare)))
