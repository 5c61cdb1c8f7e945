"""What the robot tasks read from any actuator of a model, whether it is a servo or a rotor."""

import mujoco
import numpy as np

from neuroevo.errors import UserError


def refuse_actuators(model: mujoco.MjModel, refused: np.ndarray, reason: str) -> None:
    """Raises an error that names the first actuator of the mask `refused`, if there is one."""
    if refused.any():
        first = int(np.argmax(refused))
        name = model.actuator(first).name
        if not name and model.actuator_trntype[first] == mujoco.mjtTrn.mjTRN_JOINT:
            joint = model.joint(model.actuator_trnid[first, 0]).name
            name = joint and f"{first}, on the joint {joint},"
        raise UserError(f"actuator {name or first} {reason}")


def require_affine_actuators(model: mujoco.MjModel, remedy: str) -> None:
    """Refuses an actuator unless its force is a fixed gain times its control, plus an affine bias.

    The control may be filtered or delayed. `remedy` says what the actuator must be.
    """
    dynamics = mujoco.mjtDyn
    filters = [dynamics.mjDYN_NONE, dynamics.mjDYN_FILTER, dynamics.mjDYN_FILTEREXACT]
    biases = [mujoco.mjtBias.mjBIAS_NONE, mujoco.mjtBias.mjBIAS_AFFINE]
    is_affine = (
        (model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED)
        & np.isin(model.actuator_biastype, np.array(biases, int))
        & np.isin(model.actuator_dyntype, np.array(filters, int))
        & (model.actuator_plugin < 0)
    )
    refuse_actuators(model, ~is_affine, remedy)
    refuse_actuators(model, model.actuator_gainprm[:, 0] == 0, "has a gain of 0")


def require_enabled_actuators(model: mujoco.MjModel) -> None:
    disabled_groups = [group for group in range(31) if model.opt.disableactuator >> group & 1]
    is_disabled = np.isin(model.actuator_group, disabled_groups)
    is_disabled |= bool(model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_ACTUATION)
    refuse_actuators(model, is_disabled, "is disabled in the model's <option>")


def bias_terms(model: mujoco.MjModel) -> np.ndarray:
    """Returns [actuators, 3]: the coefficients of 1, the length and the velocity in each force."""
    is_biased = model.actuator_biastype != mujoco.mjtBias.mjBIAS_NONE
    return np.where(is_biased[:, None], model.actuator_biasprm[:, :3], 0.0)


def overlap(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Intersects two arrays of ranges [n, 2]."""
    return np.column_stack([np.maximum(one, other)[:, 0], np.minimum(one, other)[:, 1]])
