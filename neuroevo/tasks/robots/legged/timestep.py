"""Finds how few physics steps a control step can take, and still move a robot alike."""

import copy
import math

import mujoco
import numpy as np

from neuroevo.system.console import say

TOLERANCE = 0.01  # rad or m, of the root mean square difference in any one coordinate of qpos


def _motion(
    model: mujoco.MjModel, qpos: np.ndarray, controls: np.ndarray, steps: int
) -> np.ndarray:
    data = mujoco.MjData(model)
    data.qpos = qpos
    poses = []
    for data.ctrl in controls:
        mujoco.mj_step(model, data, steps)
        poses.append(data.qpos.copy())
    return np.array(poses)


def fewest_steps(
    model: mujoco.MjModel, qpos: np.ndarray, controls: np.ndarray, steps: int, longest: float
) -> int:
    """Tries timesteps of up to `longest` in MuJoCo, each against the model's own `steps`.

    Each try starts from `qpos`, and holds each row of `controls` for one control step.
    """
    period = steps * model.opt.timestep
    expected = _motion(model, qpos, controls, steps)
    coarse = copy.copy(model)
    for fewer in range(math.ceil(period / longest - 1e-9), steps):
        coarse.opt.timestep = period / fewer
        errors = _motion(coarse, qpos, controls, fewer) - expected
        error = np.sqrt(np.square(errors).mean(0)).max()
        if error < TOLERANCE:
            say(
                f"timestep: {1000 * period / fewer:.3g} ms when fused, which moves the robot "
                f"within {error:.2g} rad of the model's own {1000 * model.opt.timestep:.3g} ms"
            )
            return fewer
    return steps
