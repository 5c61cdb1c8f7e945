"""The tuned settings that tasks come with, in envs/."""

from pathlib import Path

from neuroevo.settings.layers import Layer, read_toml
from neuroevo.system.resources import data_folder


def _files_by_task(folder: Path) -> dict[str, Path]:
    """A file's name has -- where its task has a slash."""
    return {path.stem.replace("--", "/"): path for path in sorted(folder.glob("*.toml"))}


def presets() -> dict[str, Path]:
    """By task."""
    return _files_by_task(data_folder("envs"))


def read_preset(env: str) -> Layer:
    """Empty if the task has none."""
    path = presets().get(env)
    return read_toml(path) if path else {}


def read_gpu_preset(env: str) -> Layer:
    """The task's default `algo` on a GPU, and a table for each algorithm that was measured there.

    Empty if none was.
    """
    path = _files_by_task(data_folder("envs") / "gpu").get(env)
    return read_toml(path) if path else {}
