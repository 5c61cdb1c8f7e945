"""The bodies as a snapshot found them: mj_comPos, mj_comVel and mj_rnePostConstraint."""

import functools
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.physics.actuators import Actuator, actuate
from neuroevo.physics.dynamics import inertial_wrench
from neuroevo.physics.kinematics import Motion, Pose
from neuroevo.physics.links import Inertia, Placement
from neuroevo.physics.rotations import axis_quaternion, product
from neuroevo.physics.sensors.rangefinder import rangefinders
from neuroevo.physics.sensors.snapshot import Snapshot
from neuroevo.physics.spatial import motion_at, wrench_from
from neuroevo.physics.tendons import Transmission, tendon_paths
from neuroevo.physics.vectors import ZERO, nonzero, symmetric, unit, vector, zeros

_FREE = mujoco.mjtJoint.mjJNT_FREE


class Frame(NamedTuple):
    """A body, its center of mass, a geom or a site."""

    body: int
    place: Placement
    quaternion: np.ndarray  # a quaternion, from the body's frame


class Bodies:
    """The bodies at a snapshot's qpos + `shift`. Local positions are from `Mechanism.origin`."""

    def __init__(self, snapshot: Snapshot, shift: np.ndarray) -> None:
        self.snapshot = snapshot
        self.mechanism = snapshot.mechanism
        self.model = snapshot.mechanism.model
        qpos, self.qvel, self.act, self.qacc = snapshot.state
        self.qpos = qpos + shift
        self.pose = Pose(self.mechanism, self.qpos)

    def frame(self, kind: int, index: int) -> Frame:
        model = self.model
        mechanism = self.mechanism
        match mujoco.mjtObj(kind):
            case mujoco.mjtObj.mjOBJ_BODY:
                return Frame(index, mechanism.centers[index], model.body_iquat[index])
            case mujoco.mjtObj.mjOBJ_GEOM:
                return Frame(
                    model.geom_bodyid[index], mechanism.geom(index), model.geom_quat[index]
                )
            case mujoco.mjtObj.mjOBJ_SITE:
                return Frame(
                    model.site_bodyid[index], mechanism.site(index), model.site_quat[index]
                )
        return Frame(index, mechanism.bodies[index], np.array([1.0, 0.0, 0.0, 0.0]))

    def local(self, place: Placement) -> np.ndarray:
        return self.pose.position(place, self.mechanism.origin)

    @functools.cached_property
    def tendons(self) -> list[Transmission]:
        return tendon_paths(self.pose)

    @functools.cached_property
    def actuators(self) -> list[Actuator]:
        return actuate(self.pose, self.tendons, self.qvel, self.act, self.snapshot.controls)

    @functools.cached_property
    def rangefinders(self) -> dict[int, np.ndarray]:
        return rangefinders(self.pose)

    def _joint_quaternion(self, joint: int) -> np.ndarray:
        model = self.model
        address = model.jnt_qposadr[joint]
        match mujoco.mjtJoint(model.jnt_type[joint]):
            case mujoco.mjtJoint.mjJNT_FREE:
                return unit(self.qpos[address + 3 : address + 7])
            case mujoco.mjtJoint.mjJNT_BALL:
                return unit(self.qpos[address : address + 4])
            case mujoco.mjtJoint.mjJNT_HINGE:
                return axis_quaternion(
                    model.jnt_axis[joint], self.qpos[address] - model.qpos0[address]
                )
        return vector(1.0, 0.0, 0.0, 0.0)

    @functools.cached_property
    def quaternions(self) -> list[np.ndarray]:
        """The bodies' xquat. It is a product of quaternions, to have the same sign as MuJoCo's."""
        model = self.model
        result = [vector(1.0, 0.0, 0.0, 0.0)]
        for body in range(1, model.nbody):
            quaternion = result[model.body_parentid[body]]
            if model.body_dofnum[body] < 6 or model.jnt_type[model.body_jntadr[body]] != _FREE:
                quaternion = product(quaternion, model.body_quat[body])
            for joint in nonzero(model.jnt_bodyid == body):
                quaternion = product(quaternion, self._joint_quaternion(joint))
            result.append(quaternion)
        return result

    @functools.cached_property
    def _link_motions(self) -> dict[int, Motion]:
        added = self.pose.link_motions(self.qacc)
        return {
            link: Motion(
                velocity=motion.velocity,
                spin=motion.spin,
                acceleration=motion.acceleration + added[link][3:],
                spin_rate=motion.spin_rate + added[link][:3],
            )
            for link, motion in self.pose.motions(self.qvel).items()
        }

    def motion(self, place: Placement) -> Motion:
        """Returns a placement's motion at qacc. Gravity counts as an acceleration upward."""
        return self._link_motions[place.link].at(self.pose.arm(place))

    def tensor(self, body: int) -> np.ndarray:
        """Returns a body's inertia tensor about its center of mass, in the world's axes."""
        rotation = self.pose.rotation(self.mechanism.centers[body])
        return symmetric((rotation * self.model.body_inertia[body]) @ rotation.T)

    def subtree_mean(self, root: int, values: list[np.ndarray]) -> np.ndarray:
        """Averages the bodies' vectors over a subtree, by mass. With no mass, gives the root's."""
        bodies = self.model.subtree(root)
        if self.model.body_subtreemass[root] < mujoco.mjMINVAL:
            return values[root]
        masses = self.model.body_mass[bodies]
        return (masses * (1 / masses.sum())) @ np.array([values[body] for body in bodies], object)

    @functools.cached_property
    def centers(self) -> list[np.ndarray]:
        """Each body's center of mass, locally."""
        return [self.local(center) for center in self.mechanism.centers]

    @functools.cached_property
    def subtree_centers(self) -> list[np.ndarray]:
        return [self.subtree_mean(body, self.centers) for body in range(self.model.nbody)]

    def tree_center(self, body: int) -> np.ndarray:
        """Returns the point about which MuJoCo gives a body's c-fields, locally."""
        return self.subtree_centers[self.model.body_rootid[body]]

    def cinert(self, body: int) -> np.ndarray:
        mass = self.model.body_mass[body]
        arm = self.centers[body] - self.tree_center(body)
        moment = arm * mass
        tensor = self.tensor(body) + np.eye(3) * (moment @ arm) - np.outer(moment, arm)
        return vector(*tensor.diagonal(), tensor[1, 0], tensor[2, 0], tensor[2, 1], *moment, mass)

    def cvel(self, body: int) -> np.ndarray:
        motion = self.motion(self.mechanism.centers[body])
        return motion_at(motion.rate, self.tree_center(body) - self.centers[body])

    def cfrc_ext(self, body: int) -> np.ndarray:
        return wrench_from(self.snapshot.external_wrenches.read(body), -self.tree_center(body))

    def cfrc_int(self, root: int, about: np.ndarray) -> np.ndarray:
        """Returns the wrench that a body's parent exerts on it, about a local position."""
        total = zeros(6)
        for body in self.model.subtree(root):
            inertia = Inertia(self.model.body_mass[body], ZERO, self.tensor(body))
            needed = inertial_wrench(inertia, self.motion(self.mechanism.centers[body]))
            total = total + wrench_from(needed, self.centers[body] - about)
            total = total - wrench_from(self.snapshot.external_wrenches.read(body), -about)
        return total
