"""Notes what a task was made from, so that a run can tell when that has changed."""

import platform
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym

from neuroevo.system.digests import ObjectDigest, bytes_digest, file_digest, user_modules
from neuroevo.system.user_code import UNNAMED, reference_to

Origin = Callable[..., Any] | ModuleType | None  # the function, class or module that the user named


def _named_files(values: Iterable[Any]) -> Iterator[Path]:
    for value in values:
        if isinstance(value, str) and len(value) < 1000 and "\n" not in value:
            yield Path(value)


def _file_digests(paths: Iterable[Path]) -> dict[str, str]:
    """Returns each file's digest by its name alone, since files may move."""
    digests = {}
    for path in sorted(paths):
        try:
            if path.is_file():
                digests[path.name] = file_digest(path)
        except (OSError, ValueError):  # text that is no path, or a file that is not ours to read
            continue
    return digests


def env_layers(env: Any) -> Iterator[Any]:
    """Yields each wrapper from the outermost inwards, and then the env itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def _classes(env: Any) -> list[type]:
    return [each for layer in env_layers(env) for each in type(layer).__mro__]


def _model_digest(env: Any) -> dict[str, str]:
    """Digests the compiled model, which covers includes and meshes but depends on the MuJoCo."""
    mujoco = sys.modules.get("mujoco")
    *_, innermost = env_layers(env)
    model = getattr(innermost, "model", None)
    if mujoco is None or not isinstance(model, mujoco.MjModel):
        return {}
    from neuroevo.tasks.mujoco.mujoco_task import model_bytes  # which imports MuJoCo

    name = f"its model (as MuJoCo {mujoco.__version__} compiles it on {platform.machine()})"
    return {name: bytes_digest(model_bytes(model))}


def sources_of(env: Any, arguments: Mapping[str, Any], origin: Origin) -> dict[str, str]:
    """Returns a digest of each of the user's files that the env was made from, by its name."""
    code = user_modules([origin, *_classes(env)]).values()
    sources = _file_digests([*code, *_named_files(arguments.values())])
    return sources | _model_digest(env) if sources else {}


def task_digest(env: Any, arguments: Mapping[str, Any], origin: Origin) -> str | None:
    """Computes one digest of the user's code, files and model that the env was made from.

    Returns None for an env that its name and its arguments describe in full.
    """
    code = ObjectDigest([origin, _classes(env)])
    files = _file_digests(_named_files(arguments.values()))
    is_unnamed = callable(origin) and reference_to(origin) == UNNAMED
    if not code.has_user_code and not files and not is_unnamed:
        return None
    model = _model_digest(env)
    if model:  # which leaves out the XML's comments and layout
        files = {name: each for name, each in files.items() if not name.lower().endswith(".xml")}
    return bytes_digest(repr([code.text, *files.values(), *model.values()]).encode())
