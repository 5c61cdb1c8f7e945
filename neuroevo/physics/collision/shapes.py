"""What a collider takes, and what it gives."""

from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.vectors import cross, nonzero, sign, unit, vector, where, zeros

PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
HEIGHT_FIELD = int(mujoco.mjtGeom.mjGEOM_HFIELD)
SPHERE = int(mujoco.mjtGeom.mjGEOM_SPHERE)
CAPSULE = int(mujoco.mjtGeom.mjGEOM_CAPSULE)
ELLIPSOID = int(mujoco.mjtGeom.mjGEOM_ELLIPSOID)
CYLINDER = int(mujoco.mjtGeom.mjGEOM_CYLINDER)
BOX = int(mujoco.mjtGeom.mjGEOM_BOX)
MESH = int(mujoco.mjtGeom.mjGEOM_MESH)

FAR = 1e9  # the dist of a point that does not exist


class Shape(NamedTuple):
    """A geom, in the world's axes. Positions are from the anchor of `Mechanism.origin`."""

    kind: int
    geom: Value  # its index in the model
    center: np.ndarray
    rotation: np.ndarray
    size: np.ndarray
    rbound: Value  # the radius of its bounding sphere
    box_center: np.ndarray  # of its bounding box, in its own frame
    box_size: np.ndarray

    @property
    def bounding_box(self) -> "Shape":
        center = self.center + self.rotation @ self.box_center
        return self._replace(kind=BOX, center=center, size=self.box_size)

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
