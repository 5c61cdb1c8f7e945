"""MuJoCo tasks on MJX, in float32."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from neuroevo.errors import UserError
from neuroevo.evaluation.engines.accelerated import MAX_VALUE, START_TIME, model_for
from neuroevo.evaluation.engines.jax_worlds import JaxWorlds, import_jax, jax_device
from neuroevo.tasks.mujoco_task import MujocoTask


def mjx_worlds(task: MujocoTask, device: torch.device, worlds: int) -> JaxWorlds:
    jax = import_jax("--sim mjx")
    from mujoco import mjx

    xp, host_model, nq = jax.numpy, model_for(task, "MJX"), task.model.nq
    try:
        model = mjx.put_model(host_model, jax_device(jax, device), impl="jax")
        blank = mjx.make_data(host_model, jax_device(jax, device), impl="jax")
    except NotImplementedError as error:
        raise UserError(f"MJX cannot run this model: {error}; use --sim mujoco") from None

    def fields(data: Any) -> SimpleNamespace:
        """As a batch of one, which is what the task's functions take."""
        public = vars(data)
        return SimpleNamespace(
            **{
                name: (public[name] if name in public else getattr(data._impl, name))[None]
                for name in task.fields
            }
        )

    def start(row: Any) -> Any:
        data = mjx.forward(
            model, blank.replace(qpos=row[:nq], qvel=row[nq:], time=xp.float32(START_TIME))
        )
        return (data, task.position(xp, fields(data))), task.observe(xp, fields(data))[0]

    def step(state: Any, action: Any) -> Any:
        data = jax.lax.fori_loop(
            0, task.frame_skip, lambda _, data: mjx.step(model, data), state[0].replace(ctrl=action)
        )
        if "cfrc_ext" in task.fields:
            data = mjx.rne_postconstraint(model, data)
        observation, reward, terminated, bonus, position = task.transition(
            xp, fields(data), action[None], state[1]
        )
        stable = (xp.abs(xp.concatenate([data.qpos, data.qvel])) < MAX_VALUE).all() & (
            data.time > state[0].time
        )
        return (
            (data, position),
            observation[0],
            xp.where(stable, reward[0], xp.nan),
            terminated[0],
            bonus[0],
        )

    def start_rows(seeds: list[int]) -> np.ndarray:
        return np.concatenate(task.starts(seeds), 1, dtype=np.float32)

    result = JaxWorlds("the model on MJX", device, worlds, start_rows, start, step)
    result.action_space = task.action_space
    return result
