"""MuJoCo tasks on MJX, in float32."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch

from neuroevo.errors import UserError
from neuroevo.evaluation.lockstep.accelerated import (
    MAX_VALUE,
    clock_offsets,
    model_for,
    start_fields,
)
from neuroevo.evaluation.lockstep.jax_worlds import JaxWorlds, WorldFunctions, jax_device
from neuroevo.evaluation.variation import Variation
from neuroevo.tasks.jax_envs import JaxStep
from neuroevo.tasks.jax_setup import import_jax
from neuroevo.tasks.measures import MeasureLayout
from neuroevo.tasks.mujoco.arrays import FieldShapes, TaskMath
from neuroevo.tasks.mujoco.hooks import Hooks, TaskState
from neuroevo.tasks.task import Task


class _State(NamedTuple):
    data: Any
    varied: dict[str, Any]  # this world's own fields of the model
    task_state: TaskState  # as a batch of one


def mjx_worlds(task: Task, device: torch.device, count: int, measured: bool) -> JaxWorlds:
    definition = task.mujoco_task
    jax = import_jax("--sim mjx")
    from mujoco import mjx

    xp = TaskMath(jax.numpy)
    hooks = Hooks(definition, measured)
    variation = Variation(definition)
    shapes = FieldShapes(definition.model, hooks.fields)
    host_model = model_for(variation.shared_model(), "MJX")
    on_device = jax_device(jax, device)
    try:
        model = mjx.put_model(host_model, on_device, impl="jax")
        blank = mjx.make_data(host_model, on_device, impl="jax")
    except NotImplementedError as error:
        raise UserError(f"MJX cannot run this model: {error}; use --sim mujoco") from None

    def fields(data: Any) -> SimpleNamespace:
        """As a batch of one, which is what the task's functions take."""
        every = vars(data._impl) | vars(data)
        for name, offset in clock_offsets(definition).items():
            every[name] += xp.asarray(offset, xp.float32)
        return shapes.batch(1, every.__getitem__)

    varied_names = [name for name in variation.names if name in vars(model)]

    def start_parts(seeds: list[int]) -> dict[str, np.ndarray]:
        qpos, qvel = definition.starts(seeds)
        key, memory = hooks.keys_and_memories(seeds)
        return {"qpos": qpos, "qvel": qvel, "key": key, "memory": memory} | variation.arrays(seeds)

    row_layout = MeasureLayout.of(start_parts([0]))

    def start_rows(seeds: list[int]) -> np.ndarray:
        parts = [part.reshape(len(seeds), -1) for part in start_parts(seeds).values()]
        return np.concatenate(parts, 1, dtype=np.float32)

    def start(row: Any) -> tuple[_State, Any]:
        parts = row_layout.split(row)
        varied = {name: parts[name] for name in varied_names}
        shared = {
            name: xp.asarray(each, xp.float32) for name, each in start_fields(definition).items()
        }
        data = blank.replace(qpos=parts["qpos"], qvel=parts["qvel"], **shared)
        data = mjx.forward(model.replace(**varied), data)
        task_state = hooks.begin(xp, fields(data), parts["key"][None], parts["memory"][None])
        return _State(data, varied, task_state), task_state.observation[0]

    def step(state: _State, action: Any) -> JaxStep:
        own_model = model.replace(**state.varied)
        data = state.data
        drive = hooks.drive(xp, data.qpos[None], data.qvel[None], state.task_state, action[None])
        data = data.replace(ctrl=drive.ctrl[0], qvel=drive.qvel[0])
        data = jax.lax.fori_loop(
            0, definition.frame_skip, lambda _, d: mjx.step(own_model, d), data
        )
        if "cfrc_ext" in hooks.fields:
            data = mjx.rne_postconstraint(own_model, data)
        after = hooks.transition(xp, fields(data), state.task_state, action[None])
        is_bounded = (xp.abs(xp.concatenate([data.qpos, data.qvel])) < MAX_VALUE).all()
        is_stable = is_bounded & (data.time > state.data.time)
        return JaxStep(
            state=_State(data, state.varied, after.task_state),
            observation=after.task_state.observation[0],
            reward=xp.where(is_stable, after.rewards[0], xp.nan),
            terminated=after.terminated[0],
            measures={name: values[0] for name, values in after.measures.items()},
        )

    return JaxWorlds(
        "the model on MJX", task, device, count, WorldFunctions(start_rows, start, step)
    )
