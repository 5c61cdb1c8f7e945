"""The tuned settings that tasks come with, in envs/."""

import tomllib
from pathlib import Path

from neuroevo.settings.layers import Layer, read_layer, read_toml
from neuroevo.settings.registry import ALGORITHMS
from neuroevo.system.files import read_text
from neuroevo.system.resources import data_folder


def presets() -> dict[str, Path]:
    """By task. A file's name has -- where its task has a slash."""
    paths = sorted(data_folder("envs").glob("*.toml"))
    return {path.stem.replace("--", "/"): path for path in paths}


def read_preset(env: str, variant: str = "cpu") -> Layer:
    """Empty if the task has none.

    The `gpu` variant is laid over the preset, and over each algorithm's table in it.
    """
    path = presets().get(env)
    preset = read_toml(path) if path else {}
    if variant == "cpu":
        return preset
    sizes = tomllib.loads(read_text(data_folder("envs") / "gpu" / "sizes.toml"))
    larger = read_layer(sizes["default"] | sizes.get(env, {}))
    for algo in preset.keys() & ALGORITHMS:
        preset[algo] |= larger
    return preset | larger
