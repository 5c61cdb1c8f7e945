"""A fixed arm: the chain of joints from the world to a tip, and its kinematics on any engine."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from neuroevo.errors import UserError, unknown
from neuroevo.system.console import say
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.robots.base import posed
from neuroevo.tasks.robots.feet import lineage
from neuroevo.tasks.robots.servos import driven_joints

_HINGE, _SLIDE = mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE
_JOINT = mujoco.mjtTrn.mjTRN_JOINT


def home_pose(model: mujoco.MjModel) -> np.ndarray:
    """Returns the keyframe `home`, or else the first, or else qpos0 within the joints' ranges."""
    names = [model.key(index).name.lower() for index in range(model.nkey)]
    if names:
        return model.key_qpos[names.index("home") if "home" in names else 0].copy()
    qpos = model.qpos0.copy()
    for joint in map(model.joint, np.flatnonzero(model.jnt_limited)):
        if not joint.range[0] < qpos[joint.qposadr[0]] < joint.range[1]:
            qpos[joint.qposadr[0]] = joint.range.mean()
    return qpos


class Tip(NamedTuple):
    name: str
    body: int
    offset: np.ndarray  # in the body's frame

    def place(self, data: mujoco.MjData) -> np.ndarray:
        return data.xpos[self.body] + data.xmat[self.body].reshape(3, 3) @ self.offset


def _hand(model: mujoco.MjModel) -> int:
    """Finds the end of the longest chain of driven joints, short of where it parts into fingers."""
    joints = model.actuator_trnid[model.actuator_trntype == _JOINT, 0]
    driven = set(model.jnt_bodyid[joints].tolist())
    if not driven:
        raise UserError("no actuator drives a joint, as those of an arm must")
    line = max(
        (lineage(model, body) for body in sorted(driven)), key=lambda each: len(driven & set(each))
    )
    moving = np.flatnonzero(model.body_jntnum)
    carriers = model.body_weldid[model.body_parentid[moving]].tolist()
    forks = [body for body in line if body in driven and carriers.count(body) > 1]
    return forks[-1] if forks and len(driven & set(lineage(model, forks[-1]))) > 2 else line[0]


def find_tip(model: mujoco.MjModel, name: str | None) -> Tip:
    """By default it is the hand's farthest site, or else empty link such as tool0, or else geom."""
    sites = [model.site(index) for index in range(model.nsite)]
    if name is not None:
        bodies = (model.body(index) for index in range(1, model.nbody))
        known = {body.name: Tip(name, body.id, np.zeros(3)) for body in bodies}
        known |= {site.name: Tip(name, int(site.bodyid[0]), site.pos.copy()) for site in sites}
        if not name or name not in known:
            raise unknown("site or body", name, filter(None, known))
        return known[name]
    hand = _hand(model)
    data = posed(model, model.qpos0)
    welded = [body for body in map(model.body, range(model.nbody)) if body.weldid[0] == hand]
    ids = [body.id for body in welded]
    geoms = (model.geom(index) for index in range(model.ngeom))
    marks = [body for body in welded if not body.geomnum[0] and body.id not in model.body_parentid]
    for tips in (
        [
            Tip(f"the site {each.name}", each.bodyid[0], each.pos)
            for each in sites
            if each.bodyid[0] in ids
        ],
        [Tip(f"the body {each.name}", each.id, np.zeros(3)) for each in marks],
        [
            Tip(f"a geom of {model.body(each.bodyid[0]).name}", each.bodyid[0], each.pos)
            for each in geoms
            if each.bodyid[0] in ids
        ],
    ):
        if tips:
            return max(
                tips, key=lambda tip: float(np.linalg.norm(tip.place(data) - data.xpos[hand]))
            )
    return Tip(model.body(hand).name, hand, np.zeros(3))


def hold_other_joints(spec: mujoco.MjSpec, model: mujoco.MjModel, tip: Tip) -> None:
    """Removes the actuators that do not move the tip, and holds the robots' other joints at home.

    `model` must be what `spec` last compiled to.
    """
    in_chain = np.isin(model.jnt_bodyid, lineage(model, tip.body))
    for joint in np.flatnonzero(in_chain & ~np.isin(model.jnt_type, [int(_HINGE), int(_SLIDE)])):
        raise UserError(
            f"the joint {model.joint(joint).name or joint} is free or a ball, and robot/reach is "
            "for a fixed arm of hinges and slides; remove it, or for legs train robot/walk"
        )
    kept = model.actuator_trntype == _JOINT
    kept[kept] = in_chain[model.actuator_trnid[kept, 0]]
    for joint in sorted(set(np.flatnonzero(in_chain)) - set(model.actuator_trnid[kept, 0])):
        raise UserError(
            f"the joint {model.joint(joint).name or joint} moves {tip.name} and has no actuator; "
            "add one, or name a site nearer to the base as site=NAME"
        )
    if kept.all():
        return
    home = home_pose(model)
    roots = model.body_rootid[model.jnt_bodyid]
    is_robots = np.isin(roots, roots[model.actuator_trnid[model.actuator_trntype == _JOINT, 0]])
    is_robots &= np.isin(model.jnt_type, [int(_HINGE), int(_SLIDE)])
    held = [joint for joint in spec.joints if is_robots[joint.id] and not in_chain[joint.id]]
    for joint in held:
        address = model.jnt_qposadr[joint.id]
        angle = home[address] - model.qpos0[address]
        joint.name = joint.name or f"neuroevo/joint{joint.id}"
        hold = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, objtype=mujoco.mjtObj.mjOBJ_JOINT)
        hold.name1 = joint.name
        hold.data[:2] = angle, 0
    for key in spec.keys:
        key.ctrl, key.act = [], []
    for actuator in [each for each in spec.actuators if not kept[each.id]]:
        spec.delete(actuator)
    say(f"held at home, since they do not move the tip: {', '.join(joint.name for joint in held)}")


class Arm:
    """Every actuator of the model must drive a joint between the world and the tip."""

    def __init__(self, model: mujoco.MjModel, tip: Tip) -> None:
        self.model = model
        self.tip = tip
        self.qpos = home_pose(model)
        self.joints = driven_joints(model)
        self.addresses = model.jnt_qposadr[self.joints].tolist()  # in qpos, by actuator
        self.dofs = model.jnt_dofadr[self.joints].tolist()
        self.home = self.qpos[self.addresses]
        data = posed(model, self.qpos)
        self._order = np.argsort(self.joints).tolist()  # of the actuators, from the base
        wrist = model.jnt_bodyid[self.joints.max()]
        self.hand = [body for body in range(model.nbody) if wrist in lineage(model, body)]
        moved = np.flatnonzero(np.isin(model.body_weldid, model.jnt_bodyid[self.joints]))
        self.links = np.setdiff1d(moved, self.hand).tolist()  # the other bodies that it moves
        self._anchors = data.xanchor[self.joints].copy()
        self._axes = data.xaxis[self.joints].round(12)
        self._home_tip = tip.place(data)
        spans = np.diff([*self._anchors[self._order], self._home_tip], axis=0)
        self.length = float(np.linalg.norm(spans, axis=1).sum()) or 1.0

    def kinematics(self, xp: Any, angles: Array) -> tuple[Array, list[Array]]:
        """Returns the tip's position [worlds, 3], and its derivative by each actuator's angle.

        From the tip inwards, each joint moves all that is beyond it away from the home pose.
        """
        zeros = xp.stack([xp.zeros_like(angles[:, 0])] * 3, 1)
        tip = zeros + xp.asarray(self._home_tip)
        columns: dict[int, Array] = {}
        for actuator in reversed(self._order):
            change = angles[:, actuator, None] - float(self.home[actuator])
            axis, anchor = xp.asarray(self._axes[actuator]), xp.asarray(self._anchors[actuator])
            if self.model.jnt_type[self.joints[actuator]] == _SLIDE:
                tip = tip + change * axis
                columns[actuator] = zeros + axis
                continue
            turn = xp.concatenate([xp.cos(change / 2), xp.sin(change / 2) * axis], axis=1)
            columns = {each: xp.rotate(turn, column) for each, column in columns.items()}
            arm = xp.rotate(turn, tip - anchor)
            columns[actuator] = xp.cross(self._axes[actuator], arm)
            tip = anchor + arm
        return tip, [columns[actuator] for actuator in range(len(columns))]


def damped_least_squares(xp: Any, columns: list[Array], motion: Array, damping: float) -> Array:
    """Returns the change of angles [worlds, actuators] that best gives the tip this motion."""
    rows = [
        sum(column * column[:, axis, None] for column in columns) + xp.asarray(damping**2 * unit)
        for axis, unit in enumerate(np.eye(3))
    ]
    cofactors = [xp.cross(rows[axis - 2], rows[axis - 1]) for axis in range(3)]
    determinant = (rows[0] * cofactors[0]).sum(1)[:, None]
    force = sum(each * motion[:, axis, None] for axis, each in enumerate(cofactors)) / determinant
    return xp.stack([(column * force).sum(1) for column in columns], 1)
