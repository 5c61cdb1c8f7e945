"""A legged robot as it stands: its pose, its feet, and how its joints move them."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from mujoco import minimize

from neuroevo.errors import UserError
from neuroevo.tasks.mujoco.mujoco_task import limits_of
from neuroevo.tasks.mujoco.task_data import element_id
from neuroevo.tasks.robots.base import Base, posed
from neuroevo.tasks.robots.feet import FOOT_LEVEL, Foot, find_feet, heights, touching_geoms
from neuroevo.tasks.robots.limbs import carries, find_limbs, legs_among, refuse_wheels
from neuroevo.tasks.robots.servos import driven_joints

STANDING_KEYFRAMES = ("home", "stand", "standing")  # in order of preference
# A leg's straightness is the turn of a joint, in rad, that lifts its foot by a tenth of the height.
TOO_STRAIGHT = 1.0
BENT_FOR_TWO_LEGS = 0.55
BENT_FOR_MORE = 0.3
_CROUCH_STEP = 0.03  # share of the height
_MOST_CROUCH_STEPS = 12
LYING = 0.3  # a robot whose hips are lower than this share of a leg's length is stood up
_STANDING = 0.55  # to this share, with feet no farther than that to the side
_POINT_FOOT_JOINTS = 3  # a leg with more also keeps its foot flat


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
        self.qpos, self.origin = self._given_pose(pose)
        self.given_height = float(self.qpos[base.position_in_qpos][2])  # of the base, in the world
        if isinstance(feet, str):
            feet = [name.strip(" '\"") for name in feet.strip("[]").split(",")]
        if not isinstance(feet, Sequence) or not all(isinstance(name, str) for name in feet):
            raise UserError(f"feet must be a list of names of geoms or bodies, not {feet!r:.60}")

        self.feet = find_feet(base, self.joints, self.qpos, feet)
        if pose is None:
            self._derive_pose()
            self.feet = find_feet(base, self.joints, self.qpos, feet)
        if pose is None and not is_as_written and self._stand_up(are_feet_named=bool(feet)):
            self.feet = find_feet(base, self.joints, self.qpos, feet)
        if not is_as_written:
            refuse_wheels(base, self.qpos, self.feet)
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
        return data.geom_xpos[foot.geoms].mean(0)

    def jacobian(self, foot: Foot) -> np.ndarray:
        """Returns the Jacobian [6, actuators] of a foot by its leg's joints, in the world frame."""
        data = posed(self.model, self.qpos)
        full = np.zeros((6, self.model.nv))
        mujoco.mj_jac(self.model, data, full[:3], full[3:], self.place(foot, data), foot.body)
        return full[:, self.dofs] * np.isin(np.arange(self.model.nu), foot.actuators)

    def _priorities(self, foot: Foot, height: float) -> np.ndarray:
        """Returns the weights [6] of errors in a foot's position and orientation."""
        keeps_flat = len(foot.actuators) > _POINT_FOOT_JOINTS
        return np.repeat([1.0, 0.3 * height if keeps_flat else 0.0], 3)

    def joint_motion(self, foot: Foot, motion: np.ndarray) -> np.ndarray:
        """Returns the change of angles [actuators] that best gives a foot this small motion [6]."""
        priorities = self._priorities(foot, self.height)
        inverse = np.linalg.pinv(self.jacobian(foot) * priorities[:, None], rcond=1e-2)
        return inverse @ (motion * priorities)

    def _straightness(self) -> float:
        lift = 0.1 * self.height
        values = []
        for foot in self.feet:
            turns = self.joint_motion(foot, np.eye(6)[2] * lift)
            reached = self.jacobian(foot)[2] @ turns / lift
            values.append(abs(turns).max() / reached**2 if reached > 0.01 else np.inf)
        return max(values)

    def _derive_pose(self) -> None:
        """Bends straight legs, or moves joints into their limits, so that the robot can step."""
        low, high = self.ranges.T
        outside = (self.angles < low - 0.05) | (self.angles > high + 0.05)
        is_erect = len(self.feet) > 1 and self.height > 0.5 * self._leg_length()
        if is_erect and self._straightness() > TOO_STRAIGHT:
            self._crouch()
            self.origin += ", with bent legs"
        elif outside.any():
            self.qpos[np.array(self.addresses)[outside]] = self.ranges[outside].mean(1)
            self.origin += ", moved into the joints' ranges"

    def _leg_length(self) -> float:
        data = posed(self.model, self.qpos)
        hips = data.xanchor[self.hips]
        places = [self.place(foot, data) for foot in self.feet]
        return float(np.linalg.norm(hips - places, axis=1).mean())

    def _crouch(self) -> None:
        """Draws the feet straight up, until the legs are bent enough."""
        upright = posed(self.model, self.qpos)
        height = self.height
        enough = BENT_FOR_TWO_LEGS if len(self.feet) == 2 else BENT_FOR_MORE
        for step in range(1, _MOST_CROUCH_STEPS + 1):
            for foot in self.feet:
                goal = self.place(foot, upright) + np.eye(3)[2] * step * _CROUCH_STEP * height
                self._reach(foot, goal, upright.xquat[foot.body], self.height)
            if self._straightness() < enough:
                return

    def _stand_up(self, are_feet_named: bool) -> bool:
        """Puts down the legs that lie flat or are in the air. Returns whether there were any."""
        limbs = find_limbs(self.base, self.joints)
        legs = legs_among(limbs, self.feet)
        if are_feet_named:
            legs = [limb for limb in limbs if carries(limb, self.feet)]
        if len(legs) < 2:
            return False
        length = np.mean([leg.length for leg in legs])
        is_up = len(self.feet) > 1 and self.height > LYING * length
        if is_up and all(carries(leg, self.feet) for leg in legs):
            return False

        rest = posed(self.model, self.model.qpos0)
        for part in (self.base.position_in_qpos, self.base.quaternion_in_qpos):
            self.qpos[part] = self.model.qpos0[part]
        depth = _STANDING * length
        if is_up:
            depth = np.clip(self.height, depth, 0.8 * length)
        self.feet = [leg.tip for leg in legs]
        for leg in legs:
            aside = (self.place(leg.tip, rest) - leg.hip) * [1, 1, 0]
            aside *= min(1, _STANDING * length / (np.linalg.norm(aside) + 1e-9))
            self._plant(leg.tip, leg.hip + aside - [0, 0, depth], rest.xquat[leg.tip.body], depth)
        self.origin += ", stood up on all legs"
        return True

    def _plant(self, foot: Foot, goal: np.ndarray, orientation: np.ndarray, height: float) -> None:
        """Of the ways to bend a leg so that its foot is at the goal, takes one with high knees."""
        addresses = np.array(self.addresses)[foot.actuators]
        middle = self.ranges[foot.actuators].clip(-np.pi, np.pi).mean(1)
        own = self.qpos[addresses]
        starts = [
            own,
            middle,
            *(middle + sign * bend for bend in np.eye(len(own)) for sign in (1, -1)),
        ]
        found = []
        for start in starts:
            self.qpos[addresses] = start
            self._reach(foot, goal, orientation, height)
            data = posed(self.model, self.qpos)
            miss = np.linalg.norm(self.place(foot, data) - goal)
            knees = data.xanchor[self.joints[foot.actuators], 2].mean()
            turn = abs(self.qpos[addresses] - middle).sum()
            found.append(
                (((10 * miss - knees) / height + 0.02 * turn).round(2), self.qpos[addresses])
            )
        self.qpos[addresses] = min(found, key=lambda each: each[0])[1]

    def _reach(self, foot: Foot, goal: np.ndarray, orientation: np.ndarray, height: float) -> None:
        """Moves a foot by inverse kinematics. Knees bend towards the middle of their ranges."""
        addresses = np.array(self.addresses)[foot.actuators]
        low, high = self.ranges[foot.actuators].clip(-2 * np.pi, 2 * np.pi).T
        margin = 0.05 * (high - low)
        bounds = [low + margin, high - margin]
        before = self.qpos[addresses].clip(*bounds)
        priorities = self._priorities(foot, height)

        def errors(angles: np.ndarray) -> np.ndarray:
            qpos = self.qpos.copy()
            qpos[addresses] = angles
            data = posed(self.model, qpos)
            turn = np.zeros(3)
            mujoco.mju_subQuat(turn, data.xquat[foot.body], orientation)
            miss = np.concatenate([self.place(foot, data) - goal, turn]) * priorities / height
            return np.concatenate([miss, 0.003 * (angles - before)])

        start = before + 0.1 * np.sign((low + high) / 2 - before + 1e-3)
        self.qpos[addresses], _ = minimize.least_squares(
            start.clip(*bounds),
            lambda columns: np.column_stack([errors(angles) for angles in columns.T]),
            bounds,
            verbose=minimize.Verbosity.SILENT,
        )
