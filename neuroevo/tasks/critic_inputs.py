"""Extends a task's observations with those that only a critic sees."""

import copy
from dataclasses import replace

from neuroevo.tasks.task import Task


def with_critic_inputs(task: Task) -> Task:
    """Returns a copy that observes both, or the task itself if it has nothing for a critic."""
    if task.reference != "mujoco":
        return task
    from neuroevo.tasks.mujoco.hooks import Hooks
    from neuroevo.tasks.mujoco.mujoco_task import MujocoTask

    if type(task.mujoco_task).observe_for_critic is MujocoTask.observe_for_critic:
        return task
    definition = copy.copy(task.mujoco_task)
    definition._policy_inputs = task.info.observations.inputs
    space = task.info.observation_space | {"shape": list(Hooks(definition).observation_shape())}
    return replace(task, definition=definition, info=replace(task.info, observation_space=space))
