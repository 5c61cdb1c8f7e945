"""A multirotor's mixer: the controls that give it a thrust and three torques."""

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.tasks.mujoco.mujoco_task import control_limits, limits_of
from neuroevo.tasks.robots.actuators import (
    bias_terms,
    overlap,
    refuse_actuators,
    require_affine_actuators,
    require_enabled_actuators,
)
from neuroevo.tasks.robots.base import Base

# At an action of 1: thrust in g, then roll, pitch and yaw in rad/s^2.
MOST_ACCELERATIONS = np.array([1.0, 60.0, 60.0, 10.0])
_ROTOR = 'must be a <motor site="..."/> as a rotor is; remove it, or for legs train robot/walk'


def _accelerations(base: Base, qpos: np.ndarray) -> np.ndarray:
    """Returns [4, actuators] per unit of control: upwards, and about forward, left and up."""
    model = base.model
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_forward(model, data)
    moments = np.zeros((model.nu, model.nv))
    mujoco.mju_sparse2dense(
        moments, data.actuator_moment, data.moment_rownnz, data.moment_rowadr, data.moment_colind
    )
    forces = moments * model.actuator_gainprm[:, :1]
    qacc = np.zeros_like(forces)
    mujoco.mj_solveM(model, data, qacc, forces)
    upwards = forces[:, base.velocity_in_qvel][:, 2] / base.weight
    return np.vstack([upwards, (qacc[:, base.spin_in_qvel] @ base.axes).T])


def _effective_limits(model: mujoco.MjModel) -> np.ndarray:
    """Returns the range [actuators, 2] of controls within which each force follows its control."""
    forces = limits_of(model.actuator_forcelimited, model.actuator_forcerange)
    unsaturated = np.sort((forces - bias_terms(model)[:, :1]) / model.actuator_gainprm[:, :1])
    filtered = limits_of(model.actuator_actlimited, model.actuator_actrange)
    return overlap(overlap(control_limits(model), filtered), unsaturated)


class Rotors:
    """A mixer: controls = hover + action @ mixer, for thrust, roll, pitch and yaw."""

    def __init__(self, base: Base, qpos: np.ndarray, is_exact: bool) -> None:
        """Derives the mixer. Unless `is_exact`, it takes a force to be gain times control."""
        model = base.model
        if is_exact:
            require_affine_actuators(model, _ROTOR)
            require_enabled_actuators(model)
            refuse_actuators(model, bias_terms(model)[:, 1] != 0, _ROTOR)
        effects = _accelerations(base, qpos)
        if np.linalg.matrix_rank(effects[:3], tol=1e-6) < 3:
            raise UserError(
                "the model's actuators cannot lift, roll and pitch it; give each rotor a <site> "
                'and a <motor site="..." gear="0 0 1 0 0 0.02"/>, or for legs train robot/walk'
            )
        per_acceleration = np.linalg.pinv(effects, rcond=1e-8).T
        self.limits = control_limits(model)
        self.hover = per_acceleration[0].copy()
        if is_exact:
            self.limits = _effective_limits(model)
            self.hover -= bias_terms(model)[:, 0] / model.actuator_gainprm[:, 0]
        low, high = self.limits.T
        is_beyond = (self.hover > high) | (self.hover < low - 1e-9)
        first = np.argmax(is_beyond)
        refuse_actuators(
            model,
            is_beyond,
            f"follows controls from {low[first]:.3g} to {high[first]:.3g}, by its ctrlrange and "
            f"forcerange, so the model cannot hover: that takes {self.hover[first]:.3g}",
        )
        # No axis asks for more than the weakest rotor can give, either way.
        headroom = np.minimum(high - self.hover, self.hover - low)
        with np.errstate(divide="ignore", invalid="ignore"):
            reach = np.where(abs(per_acceleration) > 1e-9, headroom / abs(per_acceleration), np.inf)
        self.mixer = per_acceleration * np.minimum(MOST_ACCELERATIONS, reach.min(1))[:, None]
