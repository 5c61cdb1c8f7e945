"""Keeps what a task's fields need of one forward pass, past the loop that it ran in."""

import functools
from collections.abc import Collection

import numpy as np

from neuroevo.codegen.flow import Cells
from neuroevo.codegen.memory import Array
from neuroevo.physics.forward import Forward
from neuroevo.physics.links import Mechanism
from neuroevo.physics.sensors.contact import CONTACT_SENSORS
from neuroevo.physics.sensors.external_wrenches import add_external_wrenches
from neuroevo.physics.vectors import nonzero, zeros

_NEED_WRENCHES = {"cfrc_ext", "sensordata"}


class Snapshot:
    """The state, and what the constraints did. The rest can be worked out again from those."""

    def __init__(self, mechanism: Mechanism, controls: np.ndarray, wanted: Collection[str]) -> None:
        model = mechanism.model
        self.mechanism = mechanism
        self.controls = controls
        self.wanted = set(wanted)
        self.qpos = Cells(zeros(model.nq))
        self.qvel = Cells(zeros(model.nv))
        self.act = Cells(zeros(model.na))
        self.qacc = Cells(zeros(model.nv))
        self.constraint_force = Cells(zeros(model.nv))
        # cfrc_ext, about the anchor of `Mechanism.origin`.
        self.external_wrenches = Array(model.nbody, 6)
        for body in range(model.nbody):
            self.external_wrenches.write(body, zeros(6))
        self.contact_readings = {}  # by sensor
        if "sensordata" in wanted:
            for sensor in nonzero(np.isin(model.sensor_type, list(CONTACT_SENSORS))):
                self.contact_readings[sensor] = Cells(zeros(model.sensor_dim[sensor]))

    def take(self, forward: Forward) -> None:
        """Stores a forward pass. It may run at most once in a control step."""
        self.qpos.set(forward.qpos)
        self.qvel.set(forward.qvel)
        self.act.set(forward.act)
        self.qacc.set(forward.qacc)
        if "qfrc_constraint" in self.wanted:
            self.constraint_force.set(forward.constraint_force())
        if self.wanted & _NEED_WRENCHES:
            add_external_wrenches(forward, self.external_wrenches)
        for sensor, cells in self.contact_readings.items():
            cells.set(CONTACT_SENSORS[self.mechanism.model.sensor_type[sensor]](forward, sensor))

    @functools.cached_property
    def state(self) -> tuple[np.ndarray, ...]:
        """The stored qpos, qvel, act and qacc, read once so that what follows is traced once."""
        return self.qpos.get(), self.qvel.get(), self.act.get(), self.qacc.get()
