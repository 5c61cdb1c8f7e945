"""sensordata. A type of sensor is one method of `_Reader`."""

from collections.abc import Callable

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.actuators import actuator_force
from neuroevo.physics.model import Flag
from neuroevo.physics.rotations import conjugate, product
from neuroevo.physics.sensors.bodies import Bodies, Frame
from neuroevo.physics.vectors import cross, unit, vector, zeros

Sensor = mujoco.mjtSensor


class _Reader:
    """One sensor. Each public method reads the type of that name in mjtSensor."""

    def __init__(self, bodies: Bodies, sensor: int, time: Value) -> None:
        self.bodies = bodies
        self.model = bodies.model
        self.pose = bodies.pose
        self.sensor = sensor
        self.target = self.model.sensor_objid[sensor]
        self.time = time

    @property
    def _frame(self) -> Frame:
        return self.bodies.frame(self.model.sensor_objtype[self.sensor], self.target)

    @property
    def _reference(self) -> Frame:
        """The sensor's reference frame, or the world's if it has none."""
        index = self.model.sensor_refid[self.sensor]
        if index < 0:
            return self.bodies.frame(mujoco.mjtObj.mjOBJ_XBODY, 0)
        return self.bodies.frame(self.model.sensor_reftype[self.sensor], index)

    def _in_sensor_axes(self, values: np.ndarray) -> np.ndarray:
        return values @ self.pose.rotation(self._frame.place)

    def _in_reference_axes(self, values: np.ndarray) -> np.ndarray:
        return values @ self.pose.rotation(self._reference.place)

    def _from_reference(self) -> np.ndarray:
        reference = self._reference.place
        return self.pose.position(self._frame.place, reference.link) - self.pose.arm(reference)

    def accelerometer(self) -> np.ndarray:
        return self._in_sensor_axes(self.framelinacc())

    def velocimeter(self) -> np.ndarray:
        return self._in_sensor_axes(self.bodies.motion(self._frame.place).velocity)

    def gyro(self) -> np.ndarray:
        return self._in_sensor_axes(self.bodies.motion(self._frame.place).spin)

    def magnetometer(self) -> np.ndarray:
        return self._in_sensor_axes(self.model.opt.magnetic)

    def _cfrc_int(self) -> np.ndarray:
        return self.bodies.cfrc_int(self._frame.body, self.bodies.local(self._frame.place))

    def force(self) -> np.ndarray:
        return self._in_sensor_axes(self._cfrc_int()[3:])

    def torque(self) -> np.ndarray:
        return self._in_sensor_axes(self._cfrc_int()[:3])

    def jointpos(self) -> Value:
        return self.bodies.qpos[self.model.jnt_qposadr[self.target]]

    def jointvel(self) -> Value:
        return self.bodies.qvel[self.model.jnt_dofadr[self.target]]

    def jointactfrc(self) -> Value:
        return actuator_force(self.pose, self.bodies.actuators)[self.model.jnt_dofadr[self.target]]

    def ballquat(self) -> np.ndarray:
        return unit(self.bodies.qpos[self.model.jnt_qposadr[self.target] :][:4])

    def ballangvel(self) -> np.ndarray:
        return self.bodies.qvel[self.model.jnt_dofadr[self.target] :][:3]

    def tendonpos(self) -> Value:
        return self.bodies.tendons[self.target].length

    def tendonvel(self) -> Value:
        return self.bodies.tendons[self.target].moment @ self.bodies.qvel

    def actuatorpos(self) -> Value:
        return self.bodies.actuators[self.target].length

    def actuatorvel(self) -> Value:
        return self.bodies.actuators[self.target].velocity

    def actuatorfrc(self) -> Value:
        return self.bodies.actuators[self.target].force

    def framepos(self) -> np.ndarray:
        return self._in_reference_axes(self._from_reference())

    def framequat(self) -> np.ndarray:
        target, reference = (
            product(self.bodies.quaternions[frame.body], frame.quaternion)
            for frame in (self._frame, self._reference)
        )
        return product(conjugate(reference), target)

    def framexaxis(self) -> np.ndarray:
        return self._in_reference_axes(self.pose.rotation(self._frame.place)[:, 0])

    def frameyaxis(self) -> np.ndarray:
        return self._in_reference_axes(self.pose.rotation(self._frame.place)[:, 1])

    def framezaxis(self) -> np.ndarray:
        return self._in_reference_axes(self.pose.rotation(self._frame.place)[:, 2])

    def framelinvel(self) -> np.ndarray:
        reference = self.bodies.motion(self._reference.place)
        carried = reference.velocity + cross(reference.spin, self._from_reference())
        return self._in_reference_axes(self.bodies.motion(self._frame.place).velocity - carried)

    def frameangvel(self) -> np.ndarray:
        carried = self.bodies.motion(self._reference.place).spin
        return self._in_reference_axes(self.bodies.motion(self._frame.place).spin - carried)

    def framelinacc(self) -> np.ndarray:
        return self.bodies.motion(self._frame.place).acceleration

    def frameangacc(self) -> np.ndarray:
        return self.bodies.motion(self._frame.place).spin_rate

    def subtreecom(self) -> np.ndarray:
        origin = self.pose.anchor(self.pose.mechanism.origin)
        return self.bodies.subtree_centers[self.target] + origin

    def subtreelinvel(self) -> np.ndarray:
        velocities = [self.bodies.motion(center).velocity for center in self.pose.mechanism.centers]
        return self.bodies.subtree_mean(self.target, velocities)

    def subtreeangmom(self) -> np.ndarray:
        bodies = self.bodies
        total = zeros(3)
        for body in self.model.subtree(self.target):
            motion = bodies.motion(self.pose.mechanism.centers[body])
            arm = bodies.centers[body] - bodies.subtree_centers[self.target]
            orbit = cross(arm, motion.velocity) * self.model.body_mass[body]
            total = total + bodies.tensor(body) @ motion.spin + orbit
        return total

    def rangefinder(self) -> np.ndarray:
        return self.bodies.rangefinders[self.sensor]

    def clock(self) -> Value:
        return self.time

    def contact(self) -> np.ndarray:
        """Returns what the snapshot read while the contacts were there."""
        return self.bodies.snapshot.contact_readings[self.sensor].get()

    touch = contact


SENSORS: dict[int, Callable[[_Reader], Value]] = {
    int(kind): read
    for name, kind in Sensor.__members__.items()
    if (read := getattr(_Reader, name.removeprefix("mjSENS_").lower(), None))
}


def _cut_off(reader: _Reader, values: np.ndarray) -> np.ndarray:
    model = reader.model
    cutoff = model.sensor_cutoff[reader.sensor]
    is_scalar = model.sensor_datatype[reader.sensor] in (
        mujoco.mjtDataType.mjDATATYPE_REAL.value,
        mujoco.mjtDataType.mjDATATYPE_POSITIVE.value,
    )
    if cutoff > 0 and is_scalar and model.sensor_type[reader.sensor] != Sensor.mjSENS_CONTACT:
        return xp.clip(values, -cutoff, cutoff)
    return values


def sensordata(bodies: Bodies, time: Value) -> np.ndarray:
    model = bodies.model
    if model.disables(Flag.mjDSBL_SENSOR):
        return zeros(model.nsensordata)
    data: list[Value] = []
    for sensor, kind in enumerate(model.sensor_type):
        reader = _Reader(bodies, sensor, time)
        data.extend(_cut_off(reader, np.ravel(SENSORS[kind](reader))))
    return vector(*data)
