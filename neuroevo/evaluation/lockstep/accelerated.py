"""What MJX and MuJoCo Warp share."""

import copy

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.physics.model import Flag
from neuroevo.physics.support.blockers import float32_engine_blockers
from neuroevo.system.console import say
from neuroevo.tasks.mujoco.keyframe import keyframe_fields, start_time
from neuroevo.tasks.mujoco.mujoco_task import MujocoTask

MAX_VALUE = 1e10  # MuJoCo calls a larger qpos or qvel unstable
# An engine that resets an unstable world sets its clock to zero, which a later start reveals.
START_TIME = 1.0


def model_for(original: mujoco.MjModel, engine: str) -> mujoco.MjModel:
    for blocker in float32_engine_blockers(original):
        raise UserError(f"{engine} lacks {blocker}; {blocker.remedy}, or use --sim mujoco")
    model = copy.copy(original)
    model.opt.disableflags &= ~int(Flag.mjDSBL_MIDPHASE)  # they have none, and refuse the flag
    if model.opt.solver == mujoco.mjtSolver.mjSOL_PGS:
        say(f"{engine} has no PGS solver, so this model runs on the Newton solver")
        model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    return model


def start_fields(task: MujocoTask) -> dict[str, np.ndarray]:
    """Gives the fields of MjData that every world starts with, apart from qpos and qvel."""
    return keyframe_fields(task) | {"time": np.array(START_TIME)}


def clock_offsets(task: MujocoTask) -> dict[str, np.ndarray]:
    """Gives what turns the engine's clock into the task's, for each field that shows it."""
    model = task.model
    offsets = {"time": np.array(start_time(task) - START_TIME)}
    is_clock = model.sensor_type == int(mujoco.mjtSensor.mjSENS_CLOCK)
    if is_clock.any():
        offsets["sensordata"] = np.repeat(is_clock, model.sensor_dim) * offsets["time"]
    return offsets
