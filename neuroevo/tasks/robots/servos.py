"""Makes every actuator of a legged robot a position servo, whose control is its joint's angle."""

from dataclasses import dataclass

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.console import counted, say
from neuroevo.tasks.mujoco_task import control_limits, limits_of

SATURATION = 0.5  # rad; a derived servo reaches its motor's limit at no smaller error than this
DAMPING_TIME = 0.02  # s; a derived servo's damping with its joint's, over its stiffness
_SCALAR_JOINTS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))


@dataclass(frozen=True)
class Servos:
    """torque = kp (target - angle) - kd speed, within `torque_limits`. By actuator."""

    kp: np.ndarray
    kd: np.ndarray
    torque_limits: np.ndarray  # [actuators, 2]
    target_limits: np.ndarray  # [actuators, 2]


def _label(model: mujoco.MjModel, actuator: int) -> str:
    return f"actuator {model.actuator(actuator).name or actuator}"


def driven_joints(model: mujoco.MjModel) -> np.ndarray:
    """The joint that each actuator drives."""
    joints = model.actuator_trnid[:, 0]
    for actuator, joint in enumerate(joints):
        on_joint = model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT
        if not on_joint or model.jnt_type[joint] not in _SCALAR_JOINTS:
            raise UserError(
                f"{_label(model, actuator)} does not drive a hinge or slide joint, as all of a "
                "legged robot's must; remove it, or for a multirotor train robot/hover"
            )
        if joint in joints[:actuator]:
            raise UserError(f"{_label(model, actuator)} is its joint's second; keep one for each")
    return joints.copy()


def _overlap(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.column_stack([np.maximum(one, other)[:, 0], np.minimum(one, other)[:, 1]])


def _torque_motors(model: mujoco.MjModel) -> np.ndarray:
    """A mask. All other actuators are position servos already."""
    is_biased = model.actuator_biastype != mujoco.mjtBias.mjBIAS_NONE
    is_motor = ~is_biased | ~model.actuator_biasprm[:, :3].any(1)
    is_affine = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
    is_servo = is_affine & (model.actuator_biasprm[:, 1] < 0)
    is_fixed = model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED
    has_strength = model.actuator_gainprm[:, 0] * model.actuator_gear[:, 0] != 0
    integrates = model.actuator_dyntype == mujoco.mjtDyn.mjDYN_INTEGRATOR
    others = np.flatnonzero(~((is_motor | is_servo) & is_fixed & has_strength) | integrates)
    if len(others):
        raise UserError(f"{_label(model, others[0])} must be a <motor> or a <position> actuator")
    return is_motor


def _read_servos(model: mujoco.MjModel, joints: np.ndarray, stiffness: float) -> Servos:
    """In the joints' own units. A torque motor gets `stiffness` if it can bear it."""
    is_motor = _torque_motors(model)
    gear = model.actuator_gear[:, 0]
    gain = model.actuator_gainprm[:, 0]
    spring, damper = -model.actuator_biasprm[:, 1:3].T
    controls = control_limits(model)

    forces = limits_of(model.actuator_forcelimited, model.actuator_forcerange)
    forces[is_motor] = _overlap(forces, np.sort(controls * gain[:, None]))[is_motor]
    of_joints = limits_of(model.jnt_actfrclimited, model.jnt_actfrcrange)[joints]
    torques = _overlap(np.sort(forces * gear[:, None]), of_joints)

    angles = limits_of(model.jnt_limited, model.jnt_range)[joints]
    per_control = gain / np.where(is_motor, 1.0, spring * gear)
    is_ranged = ~is_motor & model.actuator_ctrllimited.astype(bool)
    angles[is_ranged] = np.sort(controls * per_control[:, None])[is_ranged]

    dofs = model.jnt_dofadr[joints]
    strongest = abs(torques).min(1) / SATURATION
    stable = 1 / (model.dof_invweight0[dofs] * model.opt.timestep**2)
    derived = np.minimum(np.minimum(stiffness, strongest), stable)
    lacking = np.maximum(derived * DAMPING_TIME - model.dof_damping[dofs], 0.0)
    return Servos(
        kp=np.where(is_motor, derived, spring * gear**2),
        kd=np.where(is_motor, lacking, damper * gear**2) + 0.0,
        torque_limits=torques,
        target_limits=angles,
    )


def _write_servos(model: mujoco.MjModel, servos: Servos) -> None:
    model.actuator_gear[:, 0] = 1
    model.actuator_biastype[:] = mujoco.mjtBias.mjBIAS_AFFINE
    model.actuator_gainprm[:, 0] = servos.kp
    model.actuator_biasprm[:, :3] = np.column_stack([np.zeros(model.nu), -servos.kp, -servos.kd])
    for kind, limits in (("ctrl", servos.target_limits), ("force", servos.torque_limits)):
        is_limited = np.isfinite(limits).all(1)
        getattr(model, f"actuator_{kind}limited")[:] = is_limited
        getattr(model, f"actuator_{kind}range")[:] = np.where(is_limited[:, None], limits, 0.0)


def _span(values: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(f"{value:.3g}" for value in (values.min(), values.max())))


def make_servos(
    model: mujoco.MjModel, stiffness: float, kp: tuple[float, ...], kd: tuple[float, ...]
) -> Servos:
    """Changes the model. `kp` and `kd` are empty, or one value for all, or one for each."""
    motors = int(_torque_motors(model).sum())
    servos = _read_servos(model, driven_joints(model), stiffness)
    for name, given in (("kp", kp), ("kd", kd)):
        if len(given) not in (0, 1, model.nu):
            raise UserError(f"{name} must be one number, or {model.nu}: one for each actuator")
        if given:
            getattr(servos, name)[:] = given
    _write_servos(model, servos)

    gains = f"kp {_span(servos.kp)}, kd {_span(servos.kd)}"
    if motors or kd:  # other integrators are unstable with much damping on a light joint
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        gains += " and implicitfast"
    if motors:
        say(f"servos: put on {counted(motors, 'torque motor')}, with {gains}")
    else:
        say(f"servos: the model's own, with {gains}")
    return servos
