"""What a task's `start_keyframe` sets, beside the qpos and qvel that its `start` gives."""

import copy

import mujoco
import numpy as np

from neuroevo.tasks.mujoco.mujoco_task import MujocoTask
from neuroevo.tasks.mujoco.task_data import element_id


def start_key(task: MujocoTask) -> int | None:
    """Returns the index of the keyframe that the task starts from, if it names one."""
    name = task.start_keyframe
    return None if name is None else element_id(task.model, "key", name)


def start_time(task: MujocoTask) -> float:
    """Returns `data.time` at the start of an episode."""
    key = start_key(task)
    return 0.0 if key is None else float(task.model.key_time[key])


def reset_data(task: MujocoTask, data: mujoco.MjData) -> None:
    """Resets an MjData to the task's keyframe, or else to the model's defaults."""
    key = start_key(task)
    if key is None:
        mujoco.mj_resetData(task.model, data)
    else:
        mujoco.mj_resetDataKeyframe(task.model, data, key)


def keyframe_fields(task: MujocoTask) -> dict[str, np.ndarray]:
    """Returns the fields of MjData that the task's keyframe sets, apart from qpos and qvel."""
    if task.start_keyframe is None:
        return {}
    data = mujoco.MjData(task.model)
    reset_data(task, data)
    names = ("time", "act", "ctrl", "mocap_pos", "mocap_quat")
    return {name: np.array(getattr(data, name)) for name in names if np.size(getattr(data, name))}


def with_mocap_of_key(model: mujoco.MjModel, key: int | None) -> mujoco.MjModel:
    """Returns a model whose mocap bodies stand where this keyframe puts them."""
    if key is None:
        return model
    moved = copy.copy(model)
    is_mocap = model.body_mocapid >= 0
    quaternions = model.key_mquat[key].reshape(-1, 4)
    moved.body_pos[is_mocap] = model.key_mpos[key].reshape(-1, 3)
    moved.body_quat[is_mocap] = quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)
    return moved
