"""Draws the env that an episode runs in, whatever its simulator."""

import functools
from contextlib import ExitStack, closing
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from neuroevo.errors import UserError
from neuroevo.evaluation.one_world import drawable
from neuroevo.playback.scene import Scene
from neuroevo.playback.screens import Picture
from neuroevo.playback.settings import ReplaySettings
from neuroevo.system.processes import changed_environment
from neuroevo.system.resources import has_display
from neuroevo.tasks.task import Task

_DEFAULT_FPS = 30


def _render_camera(task: Task) -> tuple[Picture, float]:
    """Does what `open_camera` does, with the env's own render()."""
    env = getattr(task.env, "unwrapped", task.env)
    name = task.info.env
    metadata = getattr(env, "metadata", {})
    if isinstance(env, gym.Env):
        if "rgb_array" not in metadata.get("render_modes", ()):
            raise UserError(
                f"{name} cannot be drawn: it has no rgb_array render mode; try --plot FILE.png"
            )
        env.render_mode = "rgb_array"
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
                f"{name} did not draw a uint8 picture [height, width, 3]; "
                "it may need --env-args render_mode=rgb_array"
            )
        return pixels[:, :, :3]

    frames_per_second = metadata.get("render_fps") or _DEFAULT_FPS
    return picture, 1 / frames_per_second


def _captioned(pixels: np.ndarray, text: str) -> np.ndarray:
    if not text:
        return pixels
    image = Image.fromarray(pixels)
    size = max(8, image.width // 32)
    ImageDraw.Draw(image).multiline_text(
        (size // 2, size // 2), text, "white", _font(size), stroke_width=2, stroke_fill="black"
    )
    return np.asarray(image)


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Loads a monospaced font, so that changing digits stay in place."""
    from matplotlib.font_manager import findfont

    return ImageFont.truetype(findfont("DejaVu Sans Mono"), size)


def open_camera(
    task: Task, env: Any, settings: ReplaySettings, stack: ExitStack
) -> tuple[Picture, float]:
    """Returns a call that draws `env` until `stack` closes, and the seconds of one step.

    `env` is the task's `single_env`.
    """
    subject = drawable(env)
    if subject is None:
        # Otherwise pygame looks for unused devices, and prints errors.
        drivers = {"SDL_AUDIODRIVER": "dummy"}
        if not (settings.allows_window and has_display()):
            drivers["SDL_VIDEODRIVER"] = "dummy"
        stack.enter_context(changed_environment(drivers))
        return _render_camera(task)
    scene = stack.enter_context(closing(Scene(subject.model, settings.width, subject.view)))

    def picture() -> np.ndarray:
        return _captioned(scene.draw(subject.pose()), subject.caption())

    return picture, float(subject.step_seconds)
