"""Keeps what a task's fields need of one forward pass, past the loop that it ran in."""

import functools
from collections.abc import Collection

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cells, each, when
from neuroevo.codegen.memory import Array, Table
from neuroevo.physics.forward import Forward
from neuroevo.physics.links import Mechanism
from neuroevo.physics.sensors.contact import CONTACT_SENSORS, GeomRange
from neuroevo.physics.spatial import six, wrench_from
from neuroevo.physics.vectors import nonzero, zeros

_NEED_CONTACT_WRENCHES = {"cfrc_ext", "sensordata"}


class Snapshot:
    """The state, and what the constraints did. The rest can be worked out again from those."""

    def __init__(self, mechanism: Mechanism, controls: np.ndarray, wanted: Collection[str]) -> None:
        model = mechanism.model
        self.mechanism = mechanism
        self.controls = controls
        self.wanted = set(wanted)
        self.qpos = Cells(zeros(model.nq))
        self.qvel = Cells(zeros(model.nv))
        self.qacc = Cells(zeros(model.nv))
        self.constraint_force = Cells(zeros(model.nv))
        # On each body, about the anchor of `Mechanism.origin`.
        self.contact_wrenches = Array(model.nbody, 6)
        for body in range(model.nbody):
            self.contact_wrenches.write(body, zeros(6))
        self.contact_readings = {}  # by sensor
        if "sensordata" in wanted:
            for sensor in nonzero(np.isin(model.sensor_type, list(CONTACT_SENSORS))):
                self.contact_readings[sensor] = Cells(zeros(model.sensor_dim[sensor]))

    def take(self, forward: Forward) -> None:
        """Stores a forward pass. It may run at most once in a control step."""
        self.qpos.set(forward.qpos)
        self.qvel.set(forward.qvel)
        self.qacc.set(forward.qacc)
        if "qfrc_constraint" in self.wanted:
            self.constraint_force.set(forward.constraint_force())
        if self.wanted & _NEED_CONTACT_WRENCHES:
            self._add_contact_wrenches(forward)
        for sensor, cells in self.contact_readings.items():
            cells.set(CONTACT_SENSORS[self.mechanism.model.sensor_type[sensor]](forward, sensor))

    @functools.cached_property
    def state(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stored qpos, qvel and qacc. They are read once, so what follows is traced once."""
        return self.qpos.get(), self.qvel.get(), self.qacc.get()

    def _add_contact_wrenches(self, forward: Forward) -> None:
        model = self.mechanism.model
        bodies = [body for body in range(1, model.nbody) if model.body_geomnum[body]]
        if not bodies:
            return
        geom_ranges = Table([GeomRange.of(model, range(body, body + 1)) for body in bodies])
        numbers = Table(bodies)
        for contact in forward.contacts():
            force, torque = contact.force.reshape(2, 3) @ contact.frame
            wrench = wrench_from(six(torque, force), contact.position)
            for index in each(len(bodies)):
                first, second = map(geom_ranges[index].has, contact.geoms)
                share = xp.where(second, 1.0, 0.0) - xp.where(first, 1.0, 0.0)
                with when(xp.logical_and(contact.present, xp.not_equal(share, 0.0))):
                    self.contact_wrenches.add(numbers[index], wrench * share)
