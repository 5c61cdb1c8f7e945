"""A legged robot as it stands: its pose, its feet, and how its joints move them."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.polynomial import Polynomial

from neuroevo.errors import UserError
from neuroevo.tasks.mujoco.mujoco_task import limits_of
from neuroevo.tasks.mujoco.task_data import element_id
from neuroevo.tasks.robots.base import Base, posed
from neuroevo.tasks.robots.feet import FOOT_LEVEL, Foot, far_end, find_feet, heights, touching_geoms
from neuroevo.tasks.robots.legged.limbs import refuse_wheels
from neuroevo.tasks.robots.legged.posing import bend, stand_up
from neuroevo.tasks.robots.servos import driven_joints

STANDING_KEYFRAMES = ("home", "stand", "standing")  # in order of preference
_POINT_FOOT_JOINTS = 3  # a leg with more also keeps its foot flat


def _ties(model: mujoco.MjModel, driven: np.ndarray) -> list[tuple[int, int, Polynomial]]:
    """Lists each passive joint that follows a driven one, as a URDF's mimic joint does."""
    ties = np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & model.eq_active0)
    return [
        (model.eq_obj1id[tie], model.eq_obj2id[tie], Polynomial(model.eq_data[tie, :5]))
        for tie in ties
        if model.eq_obj2id[tie] in driven and model.eq_obj1id[tie] not in driven
    ]


class Legs:
    """Legs in a `pose`: a keyframe, or each actuator's angle. `feet` names geoms or bodies.

    With `is_as_written`, only the limbs that are lowest in the pose are legs, and the actuator that
    a leg lists first is at its hip.
    """

    def __init__(
        self, base: Base, pose: Any = None, feet: Sequence[str] = (), is_as_written: bool = False
    ) -> None:
        model = base.model
        self._is_as_written = is_as_written
        self.base = base
        self.model = model
        self.joints = driven_joints(model)
        self.addresses = model.jnt_qposadr[self.joints].tolist()  # in qpos, by actuator
        self.dofs = model.jnt_dofadr[self.joints].tolist()
        self.ranges = limits_of(model.jnt_limited, model.jnt_range)[self.joints]
        self._rest = posed(model, model.qpos0)
        self._ties = [] if is_as_written else _ties(model, self.joints)
        qpos, self.origin = self._given_pose(pose)
        self.qpos = self.with_ties(qpos)
        self.given_height = float(self.qpos[base.position_in_qpos][2])  # of the base, in the world
        if isinstance(feet, str):
            feet = [name.strip(" '\"") for name in feet.strip("[]").split(",")]
        if not isinstance(feet, Sequence) or not all(isinstance(name, str) for name in feet):
            raise UserError(f"feet must be a list of names of geoms or bodies, not {feet!r:.60}")

        self.feet = find_feet(base, self.joints, self.qpos, feet)
        if pose is None:
            carrying = {each for foot in self.feet for each in foot.actuators}
            has_bent = bend(self)
            self.feet = find_feet(base, self.joints, self.qpos, feet)
            if has_bent and not is_as_written:  # which may have brought the hands down too
                self.feet = [foot for foot in self.feet if carrying.intersection(foot.actuators)]
        if pose is None and not is_as_written and stand_up(self, are_feet_named=bool(feet)):
            self.feet = find_feet(base, self.joints, self.qpos, feet)
        if not is_as_written:
            refuse_wheels(base, self.qpos, self.feet)
        if not touching_geoms(base):
            raise UserError(
                "cannot find two feet, since no geom of the robot collides with the floor; give "
                "them a contype, or in a URDF a <collision>"
            )
        if len(self.feet) < 2:
            raise UserError(
                "cannot find two feet, which are the lowest geoms that collide with the floor; "
                'name them as --env-args \'feet=["left_foot", "right_foot"]\', '
                "or give a standing keyframe as pose=NAME"
            )
        self._put_on_floor()

    @property
    def angles(self) -> np.ndarray:
        """Each actuator's angle in the standing pose."""
        return self.qpos[self.addresses]

    @property
    def soles(self) -> list[int]:
        """The geoms of all feet."""
        return [geom for foot in self.feet for geom in foot.geoms]

    @property
    def hips(self) -> np.ndarray:
        """Each leg's joint that is nearest to the base."""
        legs = (self.joints[foot.actuators] for foot in self.feet)
        return np.array([joints[0] if self._is_as_written else joints.min() for joints in legs])

    @property
    def base_height(self) -> float:
        return float(self.qpos[self.base.position_in_qpos][2] - self.base.floor_height)

    @property
    def height(self) -> float:
        """The height of the hips over the soles."""
        hip_height = posed(self.model, self.qpos).xanchor[self.hips, 2].mean()
        lowest = self.base.floor_height + heights(self.base, self.qpos, self.soles).min()
        return float(hip_height - lowest)

    def shin_geoms(self, foot: Foot) -> list[int]:
        """Lists the colliding geoms that share a body with a sole, and reach well above it."""
        alongside = np.intersect1d(
            touching_geoms(self.base), np.flatnonzero(self.model.geom_bodyid == foot.body)
        )
        data = posed(self.model, self.qpos)
        middles = data.geom_xpos[alongside, 2] - self.base.floor_height
        is_shin = ~np.isin(alongside, foot.geoms) & (middles > FOOT_LEVEL / 2 * self.height)
        return alongside[is_shin].tolist()

    def _given_pose(self, pose: Any) -> tuple[np.ndarray, str]:
        model = self.model
        qpos = model.qpos0.copy()
        if pose is not None and not isinstance(pose, str):
            angles = np.asarray(pose)
            is_numeric = angles.dtype.kind in "fi" and np.isfinite(angles).all()
            if angles.shape != (model.nu,) or not is_numeric:
                raise UserError(f"pose must be a keyframe's name, or a list of {model.nu} angles")
            qpos[self.addresses] = angles
            return qpos, "as given"
        if pose is not None:
            key = element_id(model, "key", pose)
        elif model.nkey:
            names = [model.key(index).name.lower() for index in range(model.nkey)]
            key = next((names.index(name) for name in STANDING_KEYFRAMES if name in names), 0)
        else:
            return qpos, "the model's rest pose"
        return model.key_qpos[key].copy(), f"the keyframe {model.key(key).name or key}"

    def _put_on_floor(self) -> None:
        self.qpos[self.base.position_in_qpos][2] -= heights(self.base, self.qpos, self.soles).min()

    def place(self, foot: Foot, data: mujoco.MjData) -> np.ndarray:
        """Returns the middle of a foot's sole, in the world frame."""
        rotations = data.geom_xmat[foot.geoms].reshape(-1, 3, 3)
        ends = data.geom_xpos[foot.geoms] + np.einsum("gij,gj->gi", rotations, self.ends(foot))
        return ends.mean(0)

    def ends(self, foot: Foot) -> np.ndarray:
        """Returns where each geom of a sole stands, in its own frame: a shin does on its end."""
        if self._is_as_written or len(foot.actuators) > _POINT_FOOT_JOINTS:
            return np.zeros((len(foot.geoms), 3))
        knee = self._rest.xanchor[self.joints[foot.actuators].max()]
        return np.array([far_end(self.model, self._rest, geom, knee) for geom in foot.geoms])

    def with_ties(self, qpos: np.ndarray) -> np.ndarray:
        """Returns a copy in which the joints that an equality ties to a driven one follow it."""
        qpos = qpos.copy()
        for follower, leader, polynomial in self._ties:
            at, by = self.model.jnt_qposadr[[follower, leader]]
            qpos[at] = self.model.qpos0[at] + polynomial(qpos[by] - self.model.qpos0[by])
        return qpos

    def jacobian(self, foot: Foot) -> np.ndarray:
        """Returns the Jacobian [6, actuators] of a foot by its leg's joints, in the world frame."""
        data = posed(self.model, self.qpos)
        full = np.zeros((6, self.model.nv))
        mujoco.mj_jac(self.model, data, full[:3], full[3:], self.place(foot, data), foot.body)
        for follower, leader, polynomial in self._ties:
            at, by = self.model.jnt_dofadr[[follower, leader]]
            address = self.model.jnt_qposadr[leader]
            slope = polynomial.deriv()(self.qpos[address] - self.model.qpos0[address])
            full[:, by] += slope * full[:, at]
        return full[:, self.dofs] * np.isin(np.arange(self.model.nu), foot.actuators)

    def priorities(self, foot: Foot, height: float) -> np.ndarray:
        """Returns the weights [6] of errors in a foot's position and orientation."""
        keeps_flat = len(foot.actuators) > _POINT_FOOT_JOINTS
        return np.repeat([1.0, 0.3 * height if keeps_flat else 0.0], 3)

    def joint_motion(self, foot: Foot, motion: np.ndarray) -> np.ndarray:
        """Returns the change of angles [actuators] that best gives a foot this small motion [6]."""
        priorities = self.priorities(foot, self.height)
        inverse = np.linalg.pinv(self.jacobian(foot) * priorities[:, None], rcond=1e-2)
        return inverse @ (motion * priorities)
