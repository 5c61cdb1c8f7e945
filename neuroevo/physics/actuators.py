"""mj_transmission and mj_fwdActuation, for actuators with an affine gain and bias."""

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
from neuroevo.physics.tendons import Transmission
from neuroevo.physics.vectors import nonzero, vector, zeros

_NO_STATE = int(mujoco.mjtDyn.mjDYN_NONE)
_INTEGRATOR = int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
_FILTER = int(mujoco.mjtDyn.mjDYN_FILTER)
_FILTER_EXACT = int(mujoco.mjtDyn.mjDYN_FILTEREXACT)
DYNAMICS = (_NO_STATE, _INTEGRATOR, _FILTER, _FILTER_EXACT)
TRANSMISSIONS = (
    int(mujoco.mjtTrn.mjTRN_JOINT),
    int(mujoco.mjtTrn.mjTRN_TENDON),
    int(mujoco.mjtTrn.mjTRN_SITE),
)


def _to_joint(pose: Pose, joint: int, gear: np.ndarray) -> Transmission:
    model = pose.mechanism.model
    address = model.jnt_qposadr[joint]
    dofs = np.flatnonzero(model.dof_jntid == joint)
    moment = zeros(model.nv)
    moment[dofs] = gear[: len(dofs)]
    if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
        return Transmission(0.0, moment)
    if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_BALL:
        return Transmission(rotation_vector(pose.qpos[address : address + 4]) @ gear[:3], moment)
    return Transmission(pose.qpos[address] * gear[0], moment)


def _to_site(pose: Pose, site: int, gear: np.ndarray) -> Transmission:
    place = pose.mechanism.site(site)
    rotation = pose.rotation(place)
    wrench = wrench_from(six(rotation @ gear[3:], rotation @ gear[:3]), pose.arm(place))
    return Transmission(0.0, pose.joint_forces({place.link: wrench}))


def _transmission(pose: Pose, tendons: list[Transmission], actuator: int) -> Transmission:
    model = pose.mechanism.model
    target = model.actuator_trnid[actuator, 0]
    gear = model.actuator_gear[actuator]
    match mujoco.mjtTrn(model.actuator_trntype[actuator]):
        case mujoco.mjtTrn.mjTRN_JOINT:
            return _to_joint(pose, target, gear)
        case mujoco.mjtTrn.mjTRN_SITE:
            return _to_site(pose, target, gear)
    return Transmission(tendons[target].length * gear[0], tendons[target].moment * gear[0])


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


def _time_constant(model: Model, actuator: int) -> float:
    return max(model.actuator_dynprm[actuator, 0], mujoco.mjMINVAL)


def activation_rates(model: Model, act: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Computes act_dot."""
    rates = zeros(model.na)
    for actuator in nonzero(model.actuator_dyntype):
        address = model.actuator_actadr[actuator]
        if _is_disabled(model, actuator):
            continue
        if model.actuator_dyntype[actuator] == _INTEGRATOR:
            rates[address] = controls[actuator]
        else:
            rates[address] = (controls[actuator] - act[address]) / _time_constant(model, actuator)
    return rates


def next_activations(model: Model, act: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Advances act by one timestep, and keeps it within its range."""
    result = vector(*act)
    for actuator in nonzero(model.actuator_dyntype):
        address = model.actuator_actadr[actuator]
        duration = model.opt.timestep
        if model.actuator_dyntype[actuator] == _FILTER_EXACT:
            time_constant = _time_constant(model, actuator)
            duration = time_constant * -np.expm1(-duration / time_constant)
        result[address] += rates[address] * duration
        if model.actuator_actlimited[actuator] and not model.disables(Flag.mjDSBL_ACTUATION):
            result[address] = xp.clip(result[address], *model.actuator_actrange[actuator])
    return result


def _gain_inputs(model: Model, act: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Returns what each actuator's gain multiplies: its activation, or else its control."""
    early = next_activations(model, act, activation_rates(model, act, controls))
    inputs = vector(*controls)
    for actuator in nonzero(model.actuator_dyntype):
        activations = early if model.actuator_actearly[actuator] else act
        inputs[actuator] = activations[model.actuator_actadr[actuator]]
    return inputs


def _actuator(
    model: Model, actuator: int, transmission: Transmission, qvel: np.ndarray, control: Value
) -> Actuator:
    length, moment, _ = transmission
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


def actuate(
    pose: Pose, tendons: list[Transmission], qvel: np.ndarray, act: np.ndarray, controls: np.ndarray
) -> list[Actuator]:
    """Computes each actuator's length, velocity and force, for controls that are clamped."""
    model = pose.mechanism.model
    return [
        _actuator(model, index, _transmission(pose, tendons, index), qvel, control)
        for index, control in enumerate(_gain_inputs(model, act, controls))
    ]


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
