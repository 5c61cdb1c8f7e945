"""mj_transmission and mj_fwdActuation, for actuators with an affine gain and bias, and no state."""

from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.model import Flag, Model
from neuroevo.physics.passive import gravity_compensation
from neuroevo.physics.rotations import rotation_vector
from neuroevo.physics.spatial import six, wrench_from
from neuroevo.physics.vectors import vector, zeros


class Transmission(NamedTuple):
    length: Value
    moment: np.ndarray  # [nv]: the force on each joint, for an actuator force of 1


def _to_joint(pose: Pose, qpos: np.ndarray, joint: int, gear: np.ndarray) -> Transmission:
    model = pose.mechanism.model
    address = model.jnt_qposadr[joint]
    dofs = np.flatnonzero(model.dof_jntid == joint)
    moment = zeros(model.nv)
    moment[dofs] = gear[: len(dofs)]
    if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
        return Transmission(0.0, moment)
    if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_BALL:
        return Transmission(rotation_vector(qpos[address : address + 4]) @ gear[:3], moment)
    return Transmission(qpos[address] * gear[0], moment)


def _to_tendon(pose: Pose, qpos: np.ndarray, tendon: int, gear: np.ndarray) -> Transmission:
    model = pose.mechanism.model
    length = model.tendon_length(tendon, qpos)
    return Transmission(length * gear[0], model.tendon_moment(tendon) * gear[0])


def _to_site(pose: Pose, qpos: np.ndarray, site: int, gear: np.ndarray) -> Transmission:
    place = pose.mechanism.site(site)
    rotation = pose.rotation(place)
    wrench = wrench_from(six(rotation @ gear[3:], rotation @ gear[:3]), pose.arm(place))
    return Transmission(0.0, pose.joint_forces({place.link: wrench}))


TRANSMISSIONS = {
    int(mujoco.mjtTrn.mjTRN_JOINT): _to_joint,
    int(mujoco.mjtTrn.mjTRN_TENDON): _to_tendon,
    int(mujoco.mjtTrn.mjTRN_SITE): _to_site,
}


class Actuator(NamedTuple):
    length: Value
    velocity: Value
    force: Value
    damping: Value  # minus the force's derivative by the velocity
    moment: np.ndarray


def force_law(model: Model, actuator: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the coefficients of 1, the length and the velocity, in the gain and in the bias."""
    gain = vector(*model.actuator_gainprm[actuator, :3])
    bias = vector(*model.actuator_biasprm[actuator, :3])
    if model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED:
        gain[1:] = 0.0
    if model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_NONE:
        bias[:] = 0.0
    return gain, bias


def _is_disabled(model: Model, actuator: int) -> bool:
    group = int(model.actuator_group[actuator])
    in_disabled_group = 0 <= group <= 30 and model.opt.disableactuator >> group & 1
    return bool(in_disabled_group) or model.disables(Flag.mjDSBL_ACTUATION)


def _nearest_setpoint(model: Model, actuator: int, control: Value, length: Value) -> Value:
    """Moves a position servo's control on a ball joint by whole turns, to within half a turn."""
    is_on_ball = (
        model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT
        and model.jnt_type[model.actuator_trnid[actuator, 0]] == mujoco.mjtJoint.mjJNT_BALL
    )
    is_servo = (
        model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED
        and model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_AFFINE
    )
    radius = float(np.linalg.norm(model.actuator_gear[actuator, :3]))
    if not (is_on_ball and is_servo and radius):
        return control
    gain, bias = force_law(model, actuator)
    error = (control - length) / radius
    nearest = length + radius * xp.arctan2(xp.sin(error), xp.cos(error))
    return xp.where(xp.equal(gain[0], -bias[1]), nearest, control)


def _actuator(
    pose: Pose, qpos: np.ndarray, qvel: np.ndarray, actuator: int, control: Value
) -> Actuator:
    model = pose.mechanism.model
    transmit = TRANSMISSIONS[model.actuator_trntype[actuator]]
    target = model.actuator_trnid[actuator, 0]
    length, moment = transmit(pose, qpos, target, model.actuator_gear[actuator])
    velocity = 0.0 if model.disables(Flag.mjDSBL_ACTUATION) else moment @ qvel
    if _is_disabled(model, actuator):
        return Actuator(length, velocity, force=0.0, damping=0.0, moment=moment)

    gain, bias = force_law(model, actuator)
    law = gain * _nearest_setpoint(model, actuator, control, length) + bias
    force = law @ vector(1.0, length, velocity)
    damping = -law[2]
    if model.actuator_forcelimited[actuator]:
        low, high = model.actuator_forcerange[actuator]
        damping = xp.where((force > low) & (force < high), damping, 0.0)
        force = xp.clip(force, low, high)
    return Actuator(length, velocity, force, damping, moment)


def clamped_controls(model: Model, ctrl: np.ndarray) -> np.ndarray:
    controls = vector(*ctrl)
    for actuator in np.flatnonzero(model.actuator_ctrllimited):
        controls[actuator] = xp.clip(ctrl[actuator], *model.actuator_ctrlrange[actuator])
    return controls


def actuate(pose: Pose, qpos: np.ndarray, qvel: np.ndarray, controls: np.ndarray) -> list[Actuator]:
    """Computes each actuator's length, velocity and force, for controls that are clamped."""
    return [_actuator(pose, qpos, qvel, index, control) for index, control in enumerate(controls)]


def actuator_force(pose: Pose, actuators: list[Actuator]) -> np.ndarray:
    """Computes qfrc_actuator."""
    model = pose.mechanism.model
    force = zeros(model.nv)
    if not actuators or model.disables(Flag.mjDSBL_ACTUATION):
        return force
    for actuator in actuators:
        force = force + actuator.moment * actuator.force
    force += np.where(model.jnt_actgravcomp[model.dof_jntid], gravity_compensation(pose), 0.0)
    for joint in np.flatnonzero(model.jnt_actfrclimited):
        dof = model.jnt_dofadr[joint]
        force[dof] = xp.clip(force[dof], *model.jnt_actfrcrange[joint])
    return force
