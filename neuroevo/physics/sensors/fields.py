"""MjData's fields after a step, for a task to read. Each is a row of `FIELDS`."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from neuroevo.codegen.symbols import Value
from neuroevo.physics.actuators import actuator_force
from neuroevo.physics.integrator import Stepped
from neuroevo.physics.links import Placement
from neuroevo.physics.sensors.bodies import Bodies
from neuroevo.physics.sensors.readers import sensordata


class After:
    """A world after a step, with `shift` added to qpos. `time` is at the step's end."""

    def __init__(self, stepped: Stepped, ctrl: np.ndarray, time: Value, shift: np.ndarray) -> None:
        self.stepped = stepped
        self.ctrl = ctrl
        self.time = time
        self.shift = shift
        self.mechanism = stepped.last.mechanism
        self.model = self.mechanism.model

    @functools.cached_property
    def bodies(self) -> Bodies:
        return Bodies(self.stepped.last, self.shift)

    def geoms(self) -> Iterable[Placement]:
        return map(self.mechanism.geom, range(self.model.ngeom))

    def sites(self) -> Iterable[Placement]:
        return map(self.mechanism.site, range(self.model.nsite))

    def positions(self, places: Iterable[Placement]) -> list[np.ndarray]:
        return [self.bodies.pose.position(place) for place in places]

    def rotations(self, places: Iterable[Placement]) -> list[np.ndarray]:
        return [self.bodies.pose.rotation(place).ravel() for place in places]

    def by_body(self, value: Callable[[Bodies, int], np.ndarray]) -> list[np.ndarray]:
        return [value(self.bodies, body) for body in range(self.model.nbody)]

    def subtree_com(self) -> list[np.ndarray]:
        origin = self.bodies.pose.anchor(self.mechanism.origin)
        return [center + origin for center in self.bodies.subtree_centers]

    def sensordata(self) -> np.ndarray:
        stepped = self.stepped
        bodies = (
            self.bodies if stepped.sensed is stepped.last else Bodies(stepped.sensed, self.shift)
        )
        return sensordata(bodies, self.time - self.model.opt.timestep)


FIELDS: dict[str, Callable[[After], Any]] = {
    "time": lambda after: after.time,
    "qpos": lambda after: after.stepped.qpos + after.shift,
    "qvel": lambda after: after.stepped.qvel,
    "act": lambda after: after.stepped.act,
    "qacc": lambda after: after.stepped.qacc,
    "ctrl": lambda after: after.ctrl,
    "mocap_pos": lambda after: after.model.body_pos[after.model.body_mocapid >= 0],
    "mocap_quat": lambda after: after.model.body_quat[after.model.body_mocapid >= 0],
    "xpos": lambda after: after.positions(after.mechanism.bodies),
    "xmat": lambda after: after.rotations(after.mechanism.bodies),
    "xquat": lambda after: after.bodies.quaternions,
    "xipos": lambda after: after.positions(after.mechanism.centers),
    "ximat": lambda after: after.rotations(after.mechanism.centers),
    "geom_xpos": lambda after: after.positions(after.geoms()),
    "geom_xmat": lambda after: after.rotations(after.geoms()),
    "site_xpos": lambda after: after.positions(after.sites()),
    "site_xmat": lambda after: after.rotations(after.sites()),
    "subtree_com": After.subtree_com,
    "cinert": lambda after: after.by_body(Bodies.cinert),
    "cvel": lambda after: after.by_body(Bodies.cvel),
    "cfrc_ext": lambda after: after.by_body(Bodies.cfrc_ext),
    "actuator_length": lambda after: [each.length for each in after.bodies.actuators],
    "actuator_velocity": lambda after: [each.velocity for each in after.bodies.actuators],
    "actuator_force": lambda after: [each.force for each in after.bodies.actuators],
    "qfrc_actuator": lambda after: actuator_force(after.bodies.pose, after.bodies.actuators),
    "qfrc_constraint": lambda after: after.stepped.last.constraint_force.get(),
    "sensordata": After.sensordata,
}
