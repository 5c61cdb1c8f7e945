"""The geoms that a robot may walk on, and how it is put down on them."""

import itertools
from collections.abc import Iterator

import mujoco
import numpy as np

from neuroevo.tasks.robots.base import DOWN, posed
from neuroevo.tasks.robots.collisions import fixed_geoms
from neuroevo.tasks.robots.feet import Foot, heights
from neuroevo.tasks.robots.legged.legs import Legs

_PLANE = mujoco.mjtGeom.mjGEOM_PLANE
_AROUND = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
_FAR = 1e3  # m, from which rays start
_LEVEL = 1e-6  # a normal's largest part along an axis that it is square to


class Ground:
    """Every geom that cannot move, or with `is_floor_only` the floor alone, taken to be level."""

    def __init__(self, legs: Legs, is_floor_only: bool) -> None:
        self.legs = legs
        self.base = base = legs.base
        self.model = model = legs.model
        self._data = data = posed(model, legs.qpos)
        self.geoms = np.array([base.floor]) if is_floor_only else fixed_geoms(model)
        is_wall = (model.geom_type == _PLANE) & (abs(data.geom_xmat[:, 8]) < _LEVEL)
        self._surfaces = self.geoms[~is_wall[self.geoms]]
        is_floor_level = abs(data.geom_xmat[base.floor, 6:8]).max() < _LEVEL
        self.is_level = is_floor_only or (is_floor_level and set(self._surfaces) <= {base.floor})

        points = [point for foot in legs.feet for point in self._underside(foot)]
        self._soles = np.array(points) - data.xpos[base.body]

    def _underside(self, foot: Foot) -> Iterator[list[float]]:
        """Yields points at the level of a sole: under its end, and around the box of a flat one."""
        level = self.base.floor_height + heights(self.base, self.legs.qpos, foot.geoms).min()
        for geom, end in zip(foot.geoms, self.legs.ends(foot), strict=True):
            center, halves = self.model.geom_aabb[geom].reshape(2, 3)
            is_flat = not end.any() and self.model.geom_type[geom] != mujoco.mjtGeom.mjGEOM_SPHERE
            points = center + _AROUND * halves if is_flat else end[None]
            rotation = self._data.geom_xmat[geom].reshape(3, 3)
            places = self._data.geom_xpos[geom] + points @ rotation.T
            yield from (
                [x, y, level]
                for x, y in np.unique(places[:, :2].round(3) if is_flat else places[:, :2], axis=0)
            )

    def _distance(self, geom: int, start: np.ndarray, direction: np.ndarray) -> float:
        """Returns how far a ray goes to a geom, or -1."""
        model, data = self.model, self._data
        kind = model.geom_type[geom]
        if kind == mujoco.mjtGeom.mjGEOM_HFIELD:
            return mujoco.mj_rayHfield(model, data, geom, start, direction)
        if kind == mujoco.mjtGeom.mjGEOM_MESH:
            return mujoco.mj_rayMesh(model, data, geom, start, direction)
        size = np.zeros(3) if kind == _PLANE else model.geom_size[geom]  # it collides without end
        return mujoco.mju_rayGeom(
            data.geom_xpos[geom], data.geom_xmat[geom], size, start, direction, kind
        )

    def height_at(self, x: float, y: float, ceiling: float) -> float:
        """Returns the ground's height. A geom that is wholly above `ceiling` is a roof."""
        down = np.array(DOWN)
        tops = [-_FAR]
        for geom in self._surfaces.tolist():
            from_above = self._distance(geom, np.array([x, y, _FAR]), down)
            if from_above >= 0:
                is_solid = self.model.geom_type[geom] > mujoco.mjtGeom.mjGEOM_HFIELD.value
                if (
                    not is_solid
                    or self._distance(geom, np.array([x, y, -_FAR]), -down) < _FAR + ceiling
                ):
                    tops.append(_FAR - from_above)
        return max(tops)

    def standing(self, place: np.ndarray | None = None, heading: float = 0.0) -> np.ndarray:
        """Returns the standing qpos, at the pose's own x and y or else at `place`.

        A robot with more than two legs leans as the ground under its feet does.
        """
        base = self.base
        qpos = self.legs.qpos.copy()
        if self.is_level:
            return qpos
        position = qpos[base.position_in_qpos]
        ceiling = max(position[2], self.legs.given_height)
        if place is not None:
            position[:2] = place

        def turned(soles: np.ndarray, rotation: np.ndarray) -> np.ndarray:
            quaternion = np.array([1.0, 0, 0, 0])
            mujoco.mju_quatIntegrate(quaternion, rotation, 1)
            matrix = np.empty(9)
            mujoco.mju_quat2Mat(matrix, quaternion)
            own = qpos[base.quaternion_in_qpos]
            mujoco.mju_mulQuat(own, quaternion, own.copy())
            return soles @ matrix.reshape(3, 3).T

        def depths(soles: np.ndarray) -> np.ndarray:
            return np.array([self.height_at(x, y, ceiling) - z for x, y, z in soles + position])

        soles = turned(self._soles, np.array([0, 0, heading]))
        if len(self.legs.feet) > 2:
            across = np.column_stack([soles[:, :2], np.ones(len(soles))])
            x_slope, y_slope, _ = np.linalg.lstsq(across, depths(soles))[0].clip(-0.5, 0.5)
            soles = turned(soles, np.arctan([y_slope, -x_slope, 0]))
        position[2] += depths(soles).max()
        return qpos
