"""Pictures of the env that an episode is being played in, whatever its simulator."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.playback.scene import Scene
from neuroevo.tasks.task import Task

_POSE = ("qpos", "mocap_pos", "mocap_quat")


@dataclass(frozen=True)
class Camera:
    picture: Callable[[], np.ndarray]  # RGB [height, width, 3]
    step_seconds: float


def _pose(data: Any) -> dict[str, Any]:
    return {name: getattr(data, name) for name in _POSE}


def _own_drawing(task: Task) -> Camera:
    """Of an env that draws itself."""
    env, name = getattr(task.env, "unwrapped", task.env), task.info.env
    metadata = getattr(env, "metadata", {})
    if isinstance(env, gym.Env):
        if "rgb_array" not in metadata.get("render_modes", ()):
            raise UserError(f"{name} cannot be drawn: it has no rgb_array render mode")
        env.render_mode = "rgb_array"
        os.environ.setdefault(
            "SDL_AUDIODRIVER", "dummy"
        )  # pygame complains where there is no sound card
    elif not hasattr(env, "render"):
        raise UserError(
            f"{name} cannot be drawn: give it a render() that returns a picture of its first world"
        )

    def picture() -> np.ndarray:
        try:
            pixels = np.asarray(task.env.render())
        except gym.error.DependencyNotInstalled as error:
            raise UserError(f"{name} cannot be drawn: {error}") from None
        if pixels.ndim != 3 or pixels.shape[2] not in (3, 4) or pixels.dtype != np.uint8:
            raise UserError(
                f"{name} did not draw a uint8 picture [height, width, 3]; it may need --env-args render_mode=rgb_array"
            )
        return pixels[:, :, :3]

    return Camera(picture, 1 / (metadata.get("render_fps") or 30))


def open_camera(task: Task, env: Any, width: int, stack: ExitStack) -> Camera:
    """`env` is the task's `single_env`. `width` is for MuJoCo's pictures; other envs choose their own."""

    def of_model(
        model: Any, state: Callable[[], Mapping[str, Any]], seconds: float, view: Any = None
    ) -> Camera:
        scene = stack.enter_context(closing(Scene(model, width, view or {})))
        return Camera(lambda: scene.draw(state()), float(seconds))

    if task.reference == "mujoco":
        definition = task.definition
        return of_model(
            definition.model, lambda: {"qpos": env.worlds.batch.bind("qpos")[0]}, definition.dt
        )
    if task.reference in ("brax", "playground"):
        own, seconds = task.env.env, task.env.env.dt * task.env.action_repeat
        if task.reference == "playground":
            return of_model(
                own.mj_model,
                lambda: {k: v[0] for k, v in _pose(env.worlds.states[0].data).items()},
                seconds,
            )
        if hasattr(own, "sys"):
            return of_model(
                own.sys.mj_model,
                lambda: {"qpos": env.worlds.states[0].pipeline_state.q[0]},
                seconds,
            )
    inner = env.unwrapped
    if hasattr(inner, "mujoco_renderer") and isinstance(
        getattr(inner, "model", None), mujoco.MjModel
    ):
        return of_model(
            inner.model,
            lambda: _pose(inner.data),
            inner.dt,
            inner.mujoco_renderer.default_cam_config,
        )
    return _own_drawing(task)
