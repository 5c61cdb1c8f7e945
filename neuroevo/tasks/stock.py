"""Tells whether one of Gymnasium's own envs is still as Gymnasium made it."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from neuroevo.errors import UserError
from neuroevo.tasks.mujoco.timing import check_frame_skip

_GYMNASIUM = Path(gym.__file__).parent


def _is_foreign_method(value: Any) -> bool:
    if not inspect.isfunction(value):
        return False
    return not Path(value.__code__.co_filename).is_relative_to(_GYMNASIUM)


def has_foreign_methods(env_class: type) -> bool:
    return any(map(_is_foreign_method, vars(env_class).values()))


def changeable_attributes(env_class: type) -> dict[str, Any]:
    """Those that a script may have set on the class. A worker's own import would lack them."""
    return {
        name: value
        for name, value in vars(env_class).items()
        if _is_foreign_method(value)
        or (isinstance(value, int | float | str | list | tuple) and not name.startswith("_"))
    }


def refuse_a_shadowed_model(arguments: Mapping[str, Any]) -> None:
    """Refuses the bare name of a user's file, since Gymnasium would take its own model."""
    name = arguments.get("xml_file")
    if not isinstance(name, str) or name.startswith((".", "~")) or not Path(name).is_file():
        return
    gymnasiums = _GYMNASIUM / "envs/mujoco/assets" / name  # an absolute name stays as it is
    if not gymnasiums.is_file() or gymnasiums.read_bytes() != Path(name).read_bytes():
        raise UserError(
            f"xml_file={name} means Gymnasium's own {gymnasiums}, and not your "
            f"{Path(name).resolve()}; write xml_file=./{name} for yours, or the full path of either"
        )


def try_a_step(env: Any, arguments: Mapping[str, Any]) -> None:
    """These envs take most arguments unchecked, and fail on a bad one only when they run."""
    check_frame_skip(arguments.get("frame_skip", 1))
    if arguments.get("render_mode") != "human":  # which would open a window
        env.reset(seed=0)
        env.action_space.seed(0)
        float(env.step(env.action_space.sample())[1])
