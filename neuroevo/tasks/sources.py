"""Notes what a task was made from, so that a run can tell when that has changed."""

import hashlib
import inspect
import platform
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym

from neuroevo.system.user_code import is_users_own

LARGEST_FILE = 2**28  # bytes; a larger one is known by its size


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _file_digest(path: Path) -> str:
    size = path.stat().st_size
    return f"{size} bytes" if size > LARGEST_FILE else _digest(path.read_bytes())


def _named_files(values: Iterable[Any]) -> Iterator[Path]:
    for value in values:
        if isinstance(value, str) and len(value) < 1000 and "\n" not in value:
            yield Path(value)


def _layers(env: Any) -> Iterator[Any]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def _own_modules(roots: Iterable[Any]) -> list[ModuleType]:
    """The user's modules that define these objects, and those that they import in turn."""
    found: dict[str, ModuleType] = {}
    waiting = list(roots)
    while waiting:
        item = waiting.pop()
        if inspect.isclass(item) or inspect.isfunction(item):
            item = sys.modules.get(item.__module__)
        if not isinstance(item, ModuleType) or item.__name__ in found:
            continue
        file = vars(item).get("__file__")
        if file and is_users_own(Path(file)):
            found[item.__name__] = item
            waiting += vars(item).values()
    return list(found.values())


def _model_digest(env: Any) -> dict[str, str]:
    """It covers included files and meshes. Another MuJoCo would compile the model otherwise."""
    mujoco = sys.modules.get("mujoco")
    model = getattr(env, "model", None)
    if mujoco is None or not isinstance(model, mujoco.MjModel):
        return {}
    from neuroevo.tasks.mujoco_task import model_bytes  # which imports MuJoCo

    name = f"its model (as MuJoCo {mujoco.__version__} compiles it on {platform.machine()})"
    return {name: _digest(model_bytes(model))}


def sources_of(
    env: Any, arguments: Mapping[str, Any], factory: Callable[..., Any] | ModuleType | None
) -> dict[str, str]:
    """Files go by their names alone, since they may move."""
    layers = list(_layers(env))
    classes = [each for layer in layers for each in type(layer).__mro__]
    files = [Path(str(module.__file__)) for module in _own_modules([factory, *classes])]
    files += _named_files(arguments.values())
    sources = {}
    for path in sorted(files):
        try:
            if path.is_file():
                sources[path.name] = _file_digest(path)
        except (OSError, ValueError):  # text that is no path, or a file that is not ours to read
            continue
    if sources:
        sources |= _model_digest(layers[-1])
    return sources
