"""Finds a standing pose for a model that has none, by inverse kinematics on `Legs.qpos`."""

from typing import TYPE_CHECKING

import mujoco
import numpy as np
from mujoco import minimize

from neuroevo.tasks.robots.base import posed
from neuroevo.tasks.robots.feet import Foot
from neuroevo.tasks.robots.legged.limbs import carries, find_limbs, legs_among

if TYPE_CHECKING:
    from neuroevo.tasks.robots.legged.legs import Legs

# A leg's straightness is the turn of a joint, in rad, that lifts its foot by a tenth of the height.
TOO_STRAIGHT = 1.0
BENT_FOR_TWO_LEGS = 0.55
BENT_FOR_MORE = 0.3
_CROUCH_STEP = 0.03  # share of the height
_MOST_CROUCH_STEPS = 12
LYING = 0.3  # a robot whose hips are lower than this share of a leg's length is stood up
_STANDING = 0.55  # to this share, with feet no farther than that to the side


def _straightness(legs: "Legs") -> float:
    lift = 0.1 * legs.height
    values = []
    for foot in legs.feet:
        turns = legs.joint_motion(foot, np.eye(6)[2] * lift)
        reached = legs.jacobian(foot)[2] @ turns / lift
        values.append(abs(turns).max() / reached**2 if reached > 0.01 else np.inf)
    return max(values)


def bend(legs: "Legs") -> bool:
    """Bends straight legs, or else moves joints into their limits. Returns whether it bent."""
    low, high = legs.ranges.T
    outside = (legs.angles < low - 0.05) | (legs.angles > high + 0.05)
    is_erect = len(legs.feet) > 1 and legs.height > 0.5 * _leg_length(legs)
    if is_erect and _straightness(legs) > TOO_STRAIGHT:
        _crouch(legs)
        legs.origin += ", with bent legs"
        return True
    if outside.any():
        legs.qpos[np.array(legs.addresses)[outside]] = legs.ranges[outside].mean(1)
        legs.origin += ", moved into the joints' ranges"
    return False


def _leg_length(legs: "Legs") -> float:
    data = posed(legs.model, legs.qpos)
    hips = data.xanchor[legs.hips]
    places = [legs.place(foot, data) for foot in legs.feet]
    return float(np.linalg.norm(hips - places, axis=1).mean())


def _crouch(legs: "Legs") -> None:
    """Draws the feet straight up, until the legs are bent enough."""
    upright = posed(legs.model, legs.qpos)
    height = legs.height
    enough = BENT_FOR_TWO_LEGS if len(legs.feet) == 2 else BENT_FOR_MORE
    for step in range(1, _MOST_CROUCH_STEPS + 1):
        for foot in legs.feet:
            goal = legs.place(foot, upright) + np.eye(3)[2] * step * _CROUCH_STEP * height
            _reach(legs, foot, goal, upright.xquat[foot.body], legs.height)
        if _straightness(legs) < enough:
            return


def stand_up(legs: "Legs", are_feet_named: bool) -> bool:
    """Puts down the legs that lie flat or are in the air. Returns whether there were any."""
    limbs = find_limbs(legs.base, legs.joints)
    if are_feet_named:
        limbs = [limb for limb in limbs if carries(limb, legs.feet)]
    else:
        limbs = legs_among(limbs, legs.feet)
    if len(limbs) < 2:
        return False
    length = np.mean([limb.length for limb in limbs])
    is_up = len(legs.feet) > 1 and legs.height > LYING * length
    if is_up and all(carries(limb, legs.feet) for limb in limbs):
        return False

    rest = posed(legs.model, legs.model.qpos0)
    for part in (legs.base.position_in_qpos, legs.base.quaternion_in_qpos):
        legs.qpos[part] = legs.model.qpos0[part]
    depth = _STANDING * length
    if is_up:
        depth = np.clip(legs.height, depth, 0.8 * length)
    legs.feet = [limb.tip for limb in limbs]
    for limb in limbs:
        aside = (legs.place(limb.tip, rest) - limb.hip) * [1, 1, 0]
        aside *= min(1, _STANDING * length / (np.linalg.norm(aside) + 1e-9))
        _plant(legs, limb.tip, limb.hip + aside - [0, 0, depth], rest.xquat[limb.tip.body], depth)
    legs.origin += ", stood up on all legs"
    return True


def _plant(
    legs: "Legs", foot: Foot, goal: np.ndarray, orientation: np.ndarray, height: float
) -> None:
    """Of the ways to bend a leg so that its foot is at the goal, takes one with high knees."""
    addresses = np.array(legs.addresses)[foot.actuators]
    middle = legs.ranges[foot.actuators].clip(-np.pi, np.pi).mean(1)
    own = legs.qpos[addresses]
    starts = [
        own,
        middle,
        *(middle + sign * bend for bend in np.eye(len(own)) for sign in (1, -1)),
    ]
    found = []
    for start in starts:
        legs.qpos[addresses] = start
        _reach(legs, foot, goal, orientation, height)
        data = posed(legs.model, legs.qpos)
        miss = np.linalg.norm(legs.place(foot, data) - goal)
        knees = data.xanchor[legs.joints[foot.actuators], 2].mean()
        turn = abs(legs.qpos[addresses] - middle).sum()
        cost = (10 * miss - knees) / height + 0.02 * turn
        found.append((cost.round(2), legs.qpos.copy()))
    legs.qpos = min(found, key=lambda each: each[0])[1]


def _reach(
    legs: "Legs", foot: Foot, goal: np.ndarray, orientation: np.ndarray, height: float
) -> None:
    """Moves a foot by inverse kinematics. Knees bend towards the middle of their ranges."""
    addresses = np.array(legs.addresses)[foot.actuators]
    low, high = legs.ranges[foot.actuators].clip(-2 * np.pi, 2 * np.pi).T
    margin = 0.05 * (high - low)
    bounds = [low + margin, high - margin]
    before = legs.qpos[addresses].clip(*bounds)
    priorities = legs.priorities(foot, height)

    def errors(angles: np.ndarray) -> np.ndarray:
        qpos = legs.qpos.copy()
        qpos[addresses] = angles
        data = posed(legs.model, legs.with_ties(qpos))
        turn = np.zeros(3)
        mujoco.mju_subQuat(turn, data.xquat[foot.body], orientation)
        miss = np.concatenate([legs.place(foot, data) - goal, turn]) * priorities / height
        return np.concatenate([miss, 0.003 * (angles - before)])

    start = before + 0.1 * np.sign((low + high) / 2 - before + 1e-3)
    legs.qpos[addresses], _ = minimize.least_squares(
        start.clip(*bounds),
        lambda columns: np.column_stack([errors(angles) for angles in columns.T]),
        bounds,
        verbose=minimize.Verbosity.SILENT,
    )
    legs.qpos = legs.with_ties(legs.qpos)
