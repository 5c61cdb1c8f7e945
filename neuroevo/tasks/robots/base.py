"""A robot's base: the body with the free joint, which carries its inertial sensor."""

import itertools
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.mujoco.task_data import element_id
from neuroevo.tasks.robots.collisions import floor_of

DOWN = (0.0, 0.0, -1.0)
_NEARLY_UPRIGHT = 0.9  # cosine; a base that leans less than this has its own z axis as up


def _free_joint(model: mujoco.MjModel, name: str | None) -> int:
    joints = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE)
    if not len(joints):
        raise UserError("the model has no free joint; add <freejoint/> to the robot's base body")
    bodies = model.jnt_bodyid[joints]
    if name is None:  # a scene may also hold loose objects
        sizes = [(model.body_rootid[model.dof_bodyid] == body).sum() for body in bodies]
        return int(joints[np.lexsort([model.body_subtreemass[bodies], sizes])[-1]])
    body = element_id(model, "body", name)
    if body not in bodies:
        raise UserError(f"base={name} must name a body that has a free joint")
    return int(joints[bodies == body][0])


def posed(model: mujoco.MjModel, qpos: np.ndarray) -> mujoco.MjData:
    """Returns an MjData at this qpos, with its kinematics done and ready for Jacobians."""
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    return data


class Base:
    """A robot's base. Methods that take `data` return [worlds, ...], with vectors in its frame."""

    def __init__(self, model: mujoco.MjModel, name: str | None = None) -> None:
        joint = _free_joint(model, name)
        self.model = model
        self.body = int(model.jnt_bodyid[joint])
        self.name = model.body(self.body).name or f"body {self.body}"
        self.bodies = np.flatnonzero(model.body_rootid == self.body)  # the whole robot's
        self.mass = float(model.body_subtreemass[self.body])
        self.weight = self.mass * -float(model.opt.gravity[2])
        self.floor = floor_of(model)
        self.floor_height = float(posed(model, model.qpos0).geom_xpos[self.floor, 2])
        address = int(model.jnt_qposadr[joint])
        dof = int(model.jnt_dofadr[joint])
        self.position_in_qpos = slice(address, address + 3)
        self.quaternion_in_qpos = slice(address + 3, address + 7)
        self.velocity_in_qvel = slice(dof, dof + 3)
        self.spin_in_qvel = slice(dof + 3, dof + 6)
        self.axes = np.eye(3)  # its columns are forward, left and up
        self._box_center, self._box_size = self._bounding_box()

    def _bounding_box(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the center and half-sizes of a box around the base's geoms."""
        model = self.model
        data = posed(model, model.qpos0)
        rotation = data.xmat[self.body].reshape(3, 3)
        signs = np.array(list(itertools.product((-1, 1), repeat=3)))
        corners = [np.zeros(3)]
        for geom in np.flatnonzero(model.body_weldid[model.geom_bodyid] == self.body):
            local = model.geom_aabb[geom, :3] + signs * model.geom_aabb[geom, 3:]
            in_world = data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T
            corners.extend((in_world - data.xpos[self.body]) @ rotation)
        low = np.min(corners, 0)
        high = np.max(corners, 0)
        return (low + high) / 2, (high - low) / 2

    def orient(self, qpos: np.ndarray, forward: Sequence[float] = ()) -> None:
        """Finds `axes` from a pose in which the robot is upright."""
        rotation = posed(self.model, qpos).xmat[self.body].reshape(3, 3)
        up = np.eye(3)[2] if rotation[2, 2] > _NEARLY_UPRIGHT else rotation[2]
        ahead = np.eye(3)[0] if abs(up[0]) < _NEARLY_UPRIGHT else rotation[0]
        left = np.cross(up, forward or ahead)
        if np.linalg.norm(left) < 1e-3:
            raise UserError(f"forward={list(forward)} must not point up or down")
        left /= np.linalg.norm(left)
        self.axes = np.column_stack([np.cross(left, up), left, up]).round(12)

    def position(self, data: Any) -> Array:
        """Returns the base's position in the world frame."""
        return data.qpos[:, self.position_in_qpos]

    def height(self, data: Any) -> Array:
        return self.position(data)[:, 2] - self.floor_height

    def from_world(self, xp: Any, data: Any, vector: Any) -> Array:
        return xp.rotate_inverse(data.qpos[:, self.quaternion_in_qpos], vector)

    def gravity(self, xp: Any, data: Any) -> Array:
        """Returns the unit vector that points down."""
        return self.from_world(xp, data, DOWN)

    def gyro(self, data: Any) -> Array:
        return data.qvel[:, self.spin_in_qvel]

    def velocity(self, xp: Any, data: Any) -> Array:
        return self.from_world(xp, data, data.qvel[:, self.velocity_in_qvel])

    def along_axes(self, xp: Any, vector: Array) -> Array:
        """Returns a vector's forward, left and up components."""
        return vector @ xp.asarray(self.axes)

    def uprightness(self, xp: Any, data: Any) -> Array:
        """Returns the cosine of the tilt."""
        return -self.along_axes(xp, self.gravity(xp, data))[:, 2]

    def depth(self, xp: Any, down: Array) -> Array:
        """Returns how far the box around the base's geoms reaches along a unit vector."""
        parts = down * xp.asarray(self._box_center) + xp.abs(down) * xp.asarray(self._box_size)
        return parts.sum(1)

    def clearance(self, xp: Any, data: Any) -> Array:
        """Returns the distance from the floor to that box."""
        return self.height(data) - self.depth(xp, self.gravity(xp, data))
