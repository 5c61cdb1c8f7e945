"""The two sensors that read contacts: `touch` and `contact`."""

import enum
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, Cells, when
from neuroevo.codegen.symbols import Value
from neuroevo.physics.collision.shapes import FAR
from neuroevo.physics.constraints.contacts import Contact
from neuroevo.physics.forward import Forward
from neuroevo.physics.model import Model
from neuroevo.physics.sensors.intersection import is_inside, ray_intersects
from neuroevo.physics.spatial import six, wrench_from
from neuroevo.physics.vectors import TINY, all_of, norm, vector, where, zeros

Object = mujoco.mjtObj
# What a contact sensor may report, in MuJoCo's order, with the size of each.
DATA_SIZES = {"found": 1, "force": 3, "torque": 3, "dist": 1, "pos": 3, "normal": 3, "tangent": 3}


class Reduction(enum.IntEnum):
    NONE = 0
    MINDIST = 1
    MAXFORCE = 2
    NETFORCE = 3


class GeomRange(NamedTuple):
    """The geoms of a body or of a subtree, which MuJoCo numbers consecutively."""

    first: Value
    end: Value

    @classmethod
    def of(cls, model: Model, bodies: range) -> "GeomRange":
        return cls(*np.searchsorted(model.geom_bodyid, [bodies.start, bodies.stop]).astype(float))

    def has(self, geom: Value) -> Value:
        return xp.logical_and(xp.greater_equal(geom, self.first), xp.less(geom, self.end))


def _geoms_of(model: Model, kind: int, index: int) -> GeomRange:
    if kind == Object.mjOBJ_GEOM:
        return GeomRange(float(index), index + 1.0)
    if kind == Object.mjOBJ_BODY:
        return GeomRange.of(model, range(index, index + 1))
    if kind == Object.mjOBJ_XBODY:
        return GeomRange.of(model, model.subtree(index))
    return GeomRange(0.0, float(model.ngeom))


def touch(forward: Forward, sensor: int) -> np.ndarray:
    """Sums the normal forces of the contacts of the site's body whose normal ray hits the site."""
    model = forward.pose.mechanism.model
    site = model.sensor_objid[sensor]
    body_geoms = _geoms_of(model, Object.mjOBJ_BODY, model.site_bodyid[site])
    total = Cell(0.0)
    for contact in forward.contacts():
        is_first, is_second = map(body_geoms.has, contact.geoms)
        involved = xp.logical_and(contact.present, xp.logical_or(is_first, is_second))
        with when(involved):
            outward = contact.frame[0] * xp.where(is_second, -1.0, 1.0)
            counts = xp.logical_and(
                involved, ray_intersects(forward.pose, site, contact.position, outward)
            )
            total.add(xp.where(counts, xp.maximum(contact.force[0], 0.0), 0.0))
    return vector(total.get())


def reported_data(model: Model, sensor: int) -> list[str]:
    bits = model.sensor_intprm[sensor, 0]
    names = [name.removeprefix("mjCONDATA_").lower() for name in mujoco.mjtConDataField.__members__]
    return [name for bit, name in enumerate(names) if bits >> bit & 1]


def _match(forward: Forward, sensor: int, contact: Contact) -> tuple[Value, Value]:
    """Returns whether the contact matches, and -1 if its geoms are swapped or else 1."""
    model = forward.pose.mechanism.model
    one = _geoms_of(model, model.sensor_objtype[sensor], model.sensor_objid[sensor])
    other = _geoms_of(model, model.sensor_reftype[sensor], model.sensor_refid[sensor])
    first, second = contact.geoms
    in_order = xp.logical_and(one.has(first), other.has(second))
    swapped = xp.logical_and(one.has(second), other.has(first))
    conditions = [contact.present, xp.logical_or(in_order, swapped)]
    if model.sensor_objtype[sensor] == Object.mjOBJ_SITE:
        conditions.append(is_inside(forward.pose, model.sensor_objid[sensor], contact.position))
    return all_of(conditions), xp.where(in_order, 1.0, -1.0)


def _packed(names: list[str], **values: Value) -> np.ndarray:
    return vector(*(value for name in names for value in np.ravel(values[name])))


def _ranked_contacts(forward: Forward, sensor: int) -> np.ndarray:
    """Reads the first few matching contacts, by insertion into a sorted list."""
    model = forward.pose.mechanism.model
    names = reported_data(model, sensor)
    _, reduction, wanted = model.sensor_intprm[sensor, :3]
    width = model.sensor_dim[sensor] // wanted
    count = Cell(0.0)
    ranking = [Cells([FAR, *zeros(width)]) for _ in range(wanted)]  # each is a key, then the data
    for contact in forward.contacts():
        matches, orientation = _match(forward, sensor, contact)
        with when(matches):
            count.add(xp.where(matches, 1.0, 0.0))
            force, torque = contact.force.reshape(2, 3) * vector(1.0, 1.0, orientation)
            data = _packed(
                names,
                found=1.0,
                force=force,
                torque=torque,
                dist=contact.dist,
                pos=contact.position,
                normal=contact.frame[0] * orientation,
                tangent=contact.frame[1] * orientation,
            )
            key = -norm(force) if reduction == Reduction.MAXFORCE else contact.dist
            entry = vector(xp.where(matches, key, FAR), *data)
            for place in ranking:
                held = place.get()
                is_ahead = entry[0] < held[0]
                place.set(where(is_ahead, entry, held))
                entry = where(is_ahead, held, entry)

    readings = []
    for place in ranking:
        held = place.get()
        reading = _completed(forward, names, held[1:], count.get())
        readings.append(where(held[0] < FAR, reading, 0.0))
    return np.concatenate(readings)


def _completed(forward: Forward, names: list[str], data: np.ndarray, count: Value) -> np.ndarray:
    """Fills in the number of matches, and moves the position to the world's origin."""
    ends = np.cumsum([DATA_SIZES[name] for name in names])
    values = dict(zip(names, np.split(data, ends[:-1]), strict=True))
    origin = forward.pose.anchor(forward.pose.mechanism.origin)
    return _packed(names, **values | {"found": count, "pos": values.get("pos", 0.0) + origin})


def _net_contact(forward: Forward, sensor: int) -> np.ndarray:
    """Merges the matches into one contact in the world's axes, at their force-weighted center."""
    model = forward.pose.mechanism.model
    names = reported_data(model, sensor)
    count = Cell(0.0)
    weight = Cell(0.0)
    weighted_position = Cells(zeros(3))
    wrench = Cells(zeros(6))
    for contact in forward.contacts():
        matches, orientation = _match(forward, sensor, contact)
        with when(matches):
            local_wrench = where(matches, contact.force * orientation, 0.0)
            force, torque = local_wrench.reshape(2, 3) @ contact.frame
            count.add(xp.where(matches, 1.0, 0.0))
            weight.add(norm(force))
            weighted_position.add(contact.position * norm(force))
            wrench.add(wrench_from(six(torque, force), contact.position))

    center = weighted_position.get() * (1 / xp.maximum(weight.get(), TINY))
    torque, force = wrench_from(wrench.get(), -center).reshape(2, 3)
    normal, tangent, _ = np.eye(3)
    data = _packed(
        names,
        found=1.0,
        force=force,
        torque=torque,
        dist=0.0,
        pos=center,
        normal=normal,
        tangent=tangent,
    )
    reading = zeros(model.sensor_dim[sensor])
    reading[: len(data)] = where(
        count.get() > 0.0, _completed(forward, names, data, count.get()), 0.0
    )
    return reading


def contact(forward: Forward, sensor: int) -> np.ndarray:
    if forward.pose.mechanism.model.sensor_intprm[sensor, 1] == Reduction.NETFORCE:
        return _net_contact(forward, sensor)
    return _ranked_contacts(forward, sensor)


CONTACT_SENSORS = {
    int(mujoco.mjtSensor.mjSENS_TOUCH): touch,
    int(mujoco.mjtSensor.mjSENS_CONTACT): contact,
}
