"""The settings that tasks come with, in envs/, and those for a task that has none."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from neuroevo.settings.config import Config
from neuroevo.settings.layers import Layer, read_layer, read_toml
from neuroevo.system.lazy import find
from neuroevo.system.resources import data_folder

# Tuned on the fused tasks with their presets removed. results/ has that study.
GENERAL: Layer = {
    "algo": "sep-cmaes",  # which adapts its own step size
    "sep-cmaes": {"sigma": 0.2, "activation": "relu", "auto_restart": True, "eval_episodes": 50},
    # With a shorter view or fewer episodes, a policy that sometimes falls is taken for the best.
    "ppo": {"gamma": 0.995, "eval_episodes": 50},
}

GPU_WORLDS = 8192  # with fewer in a generation, a large card is mostly idle


def _files_by_task(folder: Path) -> dict[str, Path]:
    """A file's name has -- where its task has a slash."""
    return {path.stem.replace("--", "/"): path for path in sorted(folder.glob("*.toml"))}


def presets() -> dict[str, Path]:
    """By task."""
    return _files_by_task(data_folder("envs"))


def read_preset(env: str, preset: str = "cpu") -> Layer:
    """The task's own, or else the general one. `preset` is the value of --preset."""
    path = presets().get(env) if has_preset(env, preset) else None
    return read_toml(path) if path else read_layer(GENERAL)


def read_kind(env: str, env_args: Mapping[str, Any]) -> Layer:
    """What a kind of robot lays over its task's preset: a table for each algorithm, or nothing."""
    if env != "robot/walk" or "model" not in env_args:
        return {}
    kind = find("tasks.robots.legged.walk_model:walker_kind")(env_args)
    return read_variant(env, kind) if kind else {}


def has_preset(env: str, preset: str) -> bool:
    return preset != "none" and env in presets()


def read_variant(env: str, preset: str) -> Layer:
    """What --preset long lays over the task's preset. Empty if the task has no such file.

    It has the default `algo`, and a table for each algorithm that was tuned for the purpose.
    """
    path = _files_by_task(data_folder("envs") / preset).get(env)
    return read_toml(path) if path else {}


def widened_for_gpu(config: Config, chosen: set[str]) -> Config:
    """Doubles a generation's worlds until they fill a GPU, unless the user has `chosen` the width.

    The preset's limit of env steps grows alike, so that the run has as many generations.
    """
    algorithm = config.algorithm
    if algorithm.WIDTHS[0] in chosen:
        return config
    factor = 1
    while factor * config.islands * algorithm.worlds(config.episodes) < GPU_WORLDS:
        factor *= 2
    widths = {
        name: factor * getattr(algorithm, name) for name in algorithm.WIDTHS if name not in chosen
    }
    config = replace(config, algorithm=replace(algorithm, **widths))
    if config.max_env_steps and "max_env_steps" not in chosen:
        config = replace(config, max_env_steps=factor * config.max_env_steps)
    return config
