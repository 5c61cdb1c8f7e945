"""MuJoCo tasks on MJX, in float32."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from neuroevo.errors import UserError
from neuroevo.evaluation.engines.accelerated import MAX_VALUE, START_TIME, model_for
from neuroevo.evaluation.engines.jax_worlds import JaxWorlds, WorldFunctions, jax_device
from neuroevo.evaluation.route import Simulation
from neuroevo.tasks.arrays import FieldShapes, TaskMath
from neuroevo.tasks.jax_envs import JaxStep
from neuroevo.tasks.jax_setup import import_jax
from neuroevo.tasks.mujoco_task import Reading


class _State(NamedTuple):
    data: Any
    position: Any  # the task's, for the next step's velocity


def mjx_worlds(simulation: Simulation) -> JaxWorlds:
    jax = import_jax("--sim mjx")
    from mujoco import mjx

    xp = TaskMath(jax.numpy)
    task = simulation.task.mujoco_task
    reading = Reading(task, simulation.measured)
    shapes = FieldShapes(task.model, reading.fields)
    host_model = model_for(task, "MJX")
    device = jax_device(jax, simulation.device)
    try:
        model = mjx.put_model(host_model, device, impl="jax")
        blank = mjx.make_data(host_model, device, impl="jax")
    except NotImplementedError as error:
        raise UserError(f"MJX cannot run this model: {error}; use --sim mujoco") from None

    def fields(data: Any) -> SimpleNamespace:
        """As a batch of one, which is what the task's functions take."""
        every = vars(data._impl) | vars(data)
        every["time"] -= START_TIME
        return shapes.batch(1, every.__getitem__)

    def start_rows(seeds: list[int]) -> np.ndarray:
        return np.concatenate(task.starts(seeds), 1, dtype=np.float32)

    def start(row: Any) -> tuple[_State, Any]:
        qpos, qvel = xp.split(row, [host_model.nq])
        data = mjx.forward(model, blank.replace(qpos=qpos, qvel=qvel, time=xp.float32(START_TIME)))
        return _State(data, task.position(xp, fields(data))), task.observe(xp, fields(data))[0]

    def step(state: _State, action: Any) -> JaxStep:
        data = state.data.replace(ctrl=action)
        data = jax.lax.fori_loop(0, task.frame_skip, lambda _, data: mjx.step(model, data), data)
        if "cfrc_ext" in reading.fields:
            data = mjx.rne_postconstraint(model, data)
        after = reading.transition(xp, fields(data), action[None], state.position)
        is_bounded = (xp.abs(xp.concatenate([data.qpos, data.qvel])) < MAX_VALUE).all()
        is_stable = is_bounded & (data.time > state.data.time)
        return JaxStep(
            state=_State(data, after.position),
            observation=after.observations[0],
            reward=xp.where(is_stable, after.rewards[0], xp.nan),
            terminated=after.terminated[0],
            measures={name: values[0] for name, values in after.measures.items()},
        )

    return JaxWorlds("the model on MJX", simulation, WorldFunctions(start_rows, start, step))
