"""What MJX and MuJoCo Warp share."""

import copy

import mujoco

from neuroevo.system.console import say

MAX_VALUE = 1e10  # MuJoCo calls a larger qpos or qvel unstable
# An engine that resets an unstable world sets its clock to zero, which a later start reveals.
START_TIME = 1.0


def model_for(original: mujoco.MjModel, engine: str) -> mujoco.MjModel:
    model = copy.copy(original)
    if model.opt.solver == mujoco.mjtSolver.mjSOL_PGS:
        say(f"{engine} has no PGS solver, so this model runs on the Newton solver")
        model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    return model
