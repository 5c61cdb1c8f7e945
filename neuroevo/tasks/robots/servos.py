"""Makes every actuator of legs or an arm a position servo, whose control is its joint's angle."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.console import counted, say
from neuroevo.tasks.mujoco.mujoco_task import control_limits, limits_of
from neuroevo.tasks.robots.actuators import (
    bias_terms,
    overlap,
    refuse_actuators,
    require_affine_actuators,
    require_enabled_actuators,
)
from neuroevo.tasks.robots.settings import ServoSettings

SPEED_LIMIT = "speed_limit/"  # starts the name of a <numeric> that has a joint's, from a URDF
_SCALAR_JOINTS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
_MOTOR_OR_POSITION = "must be a <motor> or a <position> actuator"


class Tuning(NamedTuple):
    """Of a servo that is put on a torque motor."""

    saturation: float  # rad; it reaches its motor's limit at no smaller error than this
    damping_time: float  # s; its damping with its joint's, over its stiffness


LEG_TUNING = Tuning(saturation=0.5, damping_time=0.02)


@dataclass(frozen=True)
class Servos:
    """Each actuator's PD servo: torque = kp (target - angle) - kd speed, within its limits."""

    kp: np.ndarray
    kd: np.ndarray
    joint_damping: np.ndarray  # which the model applies beside `kd`
    torque_limits: np.ndarray  # [actuators, 2]
    target_limits: np.ndarray  # [actuators, 2]
    speed_limits: np.ndarray  # infinite where none is stated

    def constants(self) -> dict[str, np.ndarray]:
        """Returns the gains. `kd` includes the joints' damping, which a real servo must give."""
        return {
            "kp": self.kp,
            "kd": self.kd + self.joint_damping,
            "model_damping": self.joint_damping,
        }


def driven_joints(model: mujoco.MjModel) -> np.ndarray:
    """Returns the joint that each actuator drives."""
    joints = model.actuator_trnid[:, 0]
    on_scalar_joint = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT) & np.isin(
        joints, np.flatnonzero(np.isin(model.jnt_type, _SCALAR_JOINTS))
    )
    refuse_actuators(
        model,
        ~on_scalar_joint,
        "does not drive a hinge or slide joint, as all of a legged robot's must; remove it, "
        "or for a multirotor train robot/hover",
    )
    is_repeat = np.array([joint in joints[:actuator] for actuator, joint in enumerate(joints)])
    refuse_actuators(model, is_repeat, "is its joint's second; keep one for each")
    return joints.copy()


def _torque_motors(model: mujoco.MjModel) -> np.ndarray:
    """Returns a mask of the torque motors. The rest must be position servos already."""
    require_affine_actuators(model, _MOTOR_OR_POSITION)
    bias = bias_terms(model)
    is_motor = np.count_nonzero(bias, axis=1) == 0
    is_servo = bias[:, 1] < 0
    has_no_gear = model.actuator_gear[:, 0] == 0
    refuse_actuators(model, ~(is_motor | is_servo) | has_no_gear, _MOTOR_OR_POSITION)
    return is_motor


def _refuse_rescaled_lags(model: mujoco.MjModel) -> None:
    """Refuses filters and delays of other controls than angles, which the task's controls are."""
    offset, spring, _ = bias_terms(model).T
    gain_of_angles = -spring * model.actuator_gear[:, 0]
    takes_angles = np.isclose(model.actuator_gainprm[:, 0], gain_of_angles) & (offset == 0)
    lags = (model.actuator_dyntype != mujoco.mjtDyn.mjDYN_NONE) | (model.actuator_delay > 0)
    refuse_actuators(
        model,
        lags & ~takes_angles,
        "filters or delays a control that is not its joint's angle; remove its dyntype and its "
        "delay, or make it a <position> with a gear of 1",
    )


def _reflect_to_joints(model: mujoco.MjModel, dofs: np.ndarray) -> None:
    """Moves the actuators' armature and damping to their joints, where no gear scales them."""
    squared_gear = model.actuator_gear[:, 0] ** 2
    for name in ("armature", "damping", "dampingpoly"):
        values = getattr(model, f"actuator_{name}")
        getattr(model, f"dof_{name}")[dofs] += (values.T * squared_gear).T
        values[:] = 0


def _speed_limits(model: mujoco.MjModel, joints: np.ndarray) -> np.ndarray:
    stated = {each.name: each.data[0] for each in map(model.numeric, range(model.nnumeric))}
    return np.array([stated.get(SPEED_LIMIT + model.joint(each).name, np.inf) for each in joints])


def _read_servos(
    model: mujoco.MjModel, joints: np.ndarray, stiffness: Any, tuning: Tuning
) -> Servos:
    """Reads the servos in joint units. A torque motor gets `stiffness` if it can bear it."""
    is_motor = _torque_motors(model)
    gear = model.actuator_gear[:, 0]
    gain = model.actuator_gainprm[:, :1]
    offset = bias_terms(model)[:, :1]
    spring, damper = -bias_terms(model)[:, 1:].T
    controls = control_limits(model)

    forces = limits_of(model.actuator_forcelimited, model.actuator_forcerange)
    forces[is_motor] = overlap(forces, np.sort(controls * gain))[is_motor]
    of_joints = limits_of(model.jnt_actfrclimited, model.jnt_actfrcrange)[joints]
    torques = overlap(np.sort(forces * gear[:, None]), of_joints)

    angles = limits_of(model.jnt_limited, model.jnt_range)[joints]
    per_angle = np.where(is_motor, 1.0, spring * gear)[:, None]  # of force
    is_ranged = ~is_motor & model.actuator_ctrllimited.astype(bool)
    angles[is_ranged] = np.sort(controls * (gain / per_angle) + offset / per_angle)[is_ranged]

    dofs = model.jnt_dofadr[joints]
    strongest = abs(torques).min(1) / tuning.saturation
    stable = 1 / (model.dof_invweight0[dofs] * model.opt.timestep**2)
    derived = np.minimum(np.minimum(stiffness, strongest), stable)
    lacking = np.maximum(derived * tuning.damping_time - model.dof_damping[dofs], 0.0)
    has_dampers = not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_DAMPER
    return Servos(
        kp=np.where(is_motor, derived, spring * gear**2),
        kd=np.where(is_motor, lacking, damper * gear**2) + 0.0,
        joint_damping=(model.dof_damping[dofs] + model.actuator_damping) * has_dampers,
        torque_limits=torques,
        target_limits=angles,
        speed_limits=_speed_limits(model, joints),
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
    model: mujoco.MjModel,
    stiffness: Any,
    settings: ServoSettings,
    is_new_model: bool,
    tuning: Tuning = LEG_TUNING,
) -> Servos:
    """Turns the model's actuators into servos. A motor gets `stiffness`, unless `kp` is set."""
    if not is_new_model:  # it has the given gains already, and they may have been edited since
        settings = replace(settings, kp=(), kd=())
    joints = driven_joints(model)
    is_motor = _torque_motors(model)
    is_exact = settings.actuators == "exact"
    if is_exact:
        require_enabled_actuators(model)
        _refuse_rescaled_lags(model)
        _reflect_to_joints(model, model.jnt_dofadr[joints])
    else:
        model.actuator_biasprm[:, 0] = 0
    servos = _read_servos(model, joints, stiffness, tuning)
    if is_exact:
        low, high = servos.torque_limits.T
        is_one_way = is_motor & ((low >= 0) | (high <= 0))
        refuse_actuators(model, is_one_way, "cannot turn its joint both ways")

    for name, values in (
        ("kp", servos.kp),
        ("kd", servos.kd),
        ("joint_speed", servos.speed_limits),
    ):
        given = getattr(settings, name)
        if len(given) not in (0, 1, model.nu):
            raise UserError(f"{name} must be one number, or {model.nu}: one for each actuator")
        values[:] = given or values
    _write_servos(model, servos)

    gains = f"kp {_span(servos.kp)}, kd {_span(servos.kd)}"
    motors = int(is_motor.sum())
    if motors or settings.kd:  # other integrators are unstable with much damping on a light joint
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        gains += " and implicitfast"
    origin = f"put on {counted(motors, 'torque motor')}" if motors else "the model's own"
    say(
        f"servos: {origin}, with {gains}; the joints add a damping of {_span(servos.joint_damping)}"
    )
    return servos
