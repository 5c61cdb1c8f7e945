"""The rangefinder: mj_ray along a site's z axis."""

import itertools
from collections import defaultdict
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, when
from neuroevo.codegen.memory import Array, Table
from neuroevo.codegen.symbols import Position, Value
from neuroevo.physics.collision.library import ray_distance
from neuroevo.physics.collision.scene import shape_of
from neuroevo.physics.collision.shapes import FAR, HEIGHT_FIELD, MESH, PLANE, Shape
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.model import Model
from neuroevo.physics.sensors.intersection import spans_in
from neuroevo.physics.vectors import all_of, greatest, least, vector, where

RANGEFINDER = int(mujoco.mjtSensor.mjSENS_RANGEFINDER)
RAY_DATA = ("dist", "dir", "origin", "point")  # what a rangefinder may report


class _Ray(NamedTuple):
    number: Position
    body: Value  # whose own geoms it does not see
    origin: np.ndarray  # from the anchor of `Mechanism.origin`
    direction: np.ndarray


class _Target(NamedTuple):
    shape: Shape
    body: Value


def ray_data(model: Model, sensor: int) -> list[str]:
    """Returns the names in a rangefinder's `data`."""
    names = [name.removeprefix("mjRAYDATA_").lower() for name in mujoco.mjtRayDataField.__members__]
    return [name for bit, name in enumerate(names) if model.sensor_intprm[sensor, 0] >> bit & 1]


def visible_geoms(model: Model) -> list[int]:
    """Returns the geoms that are not fully transparent, if the model has any rangefinder."""
    if RANGEFINDER not in model.sensor_type:
        return []
    alphas = [
        model.mat_rgba[material, 3] if material >= 0 else own
        for material, own in zip(model.geom_matid, model.geom_rgba[:, 3], strict=True)
    ]
    return np.flatnonzero(alphas).tolist()


def _to_plane(plane: Shape, start: np.ndarray, direction: np.ndarray) -> Value:
    """A ray meets a plane from above, and within its size unless that is 0."""
    distance = start[2] / xp.maximum(-direction[2], 1e-15)
    reach = abs(start + direction * distance)[:2]
    within = map(
        xp.logical_or, xp.less_equal(plane.size[:2], 0.0), xp.less_equal(reach, plane.size[:2])
    )
    meets = all_of([xp.less(direction[2], -1e-15), xp.greater_equal(distance, 0.0), *within])
    return xp.where(meets, distance, FAR)


def _to_solid(shape: Shape, start: np.ndarray, direction: np.ndarray) -> Value:
    """A ray that starts inside a geom meets its surface on the way out."""
    spans = spans_in(shape.kind, shape.size, start, direction)
    exist = [xp.less_equal(span.enters, span.leaves) for span in spans]
    enters = least(where(exist, [span.enters for span in spans], FAR))
    leaves = greatest(where(exist, [span.leaves for span in spans], -FAR))
    return xp.where(leaves >= 0.0, xp.where(enters >= 0.0, enters, leaves), FAR)


def _distance(shape: Shape, origin: np.ndarray, direction: np.ndarray, lanes: Value) -> Value:
    local = shape.local(origin), direction @ shape.rotation
    if shape.kind in (MESH, HEIGHT_FIELD):
        return ray_distance(shape, *local, lanes)
    return (_to_plane if shape.kind == PLANE else _to_solid)(shape, *local)


def _may_meet(shape: Shape, ray: _Ray) -> Value:
    """Returns whether the ray passes through the geom's bounding sphere."""
    if shape.kind in (PLANE, HEIGHT_FIELD):
        return True
    between = shape.center - ray.origin
    miss = between - ray.direction * xp.maximum(between @ ray.direction, 0.0)
    return xp.less_equal(miss @ miss, xp.square(shape.rbound * 1.001))


def _reading(
    names: list[str], distance: Value, origin: np.ndarray, direction: np.ndarray
) -> np.ndarray:
    hits = distance < FAR
    values = {
        "dist": vector(xp.where(hits, distance, -1.0)),
        "dir": where(hits, direction, 0.0),
        "origin": origin,
        "point": where(hits, origin + direction * distance, 0.0),
    }
    return np.concatenate([values[name] for name in names])


def rangefinders(pose: Pose) -> dict[int, np.ndarray]:
    """Reads every rangefinder, by its sensor's index. One loop serves them all."""
    mechanism = pose.mechanism
    model = mechanism.model
    sensors = np.flatnonzero(model.sensor_type == RANGEFINDER).tolist()
    places = [mechanism.site(model.sensor_objid[sensor]) for sensor in sensors]
    origins = [pose.position(place, mechanism.origin) for place in places]
    directions = [pose.rotation(place)[:, 2] for place in places]
    bodies = model.site_bodyid[model.sensor_objid[sensors]].astype(float)
    rays = Table(list(map(_Ray, range(len(sensors)), bodies, origins, directions)))
    targets = defaultdict(list)
    for geom in visible_geoms(model):
        shape = shape_of(pose, geom)
        targets[shape.kind].append(_Target(shape, float(model.geom_bodyid[geom])))
    tables = list(map(Table, targets.values()))

    distances = Array(len(sensors))
    for ray in rays:
        nearest = Cell(FAR)
        for shape, body in itertools.chain(*tables):
            lanes = xp.logical_and(xp.not_equal(body, ray.body), _may_meet(shape, ray))
            with when(lanes):
                distance = _distance(shape, ray.origin, ray.direction, lanes)
                nearest.set(xp.where(lanes, xp.minimum(nearest.get(), distance), nearest.get()))
        distances.write(ray.number, nearest.get())

    anchor = pose.anchor(mechanism.origin)
    return {
        sensor: _reading(ray_data(model, sensor), distances.load(index), origin + anchor, direction)
        for sensor, (index, _, origin, direction) in zip(sensors, rays.rows, strict=True)
    }
