"""The package's version, its shipped data, and how much of the machine this process may use."""

import math
import os
import sys
from pathlib import Path
from typing import Literal

VERSION = "0.1.0"
ON_WINDOWS = sys.platform == "win32"


def data_folder(name: Literal["cuda", "envs", "examples", "policies"]) -> Path:
    """Finds a folder that sits beside the package in a checkout and inside it in an install."""
    package = Path(__file__).parents[1]
    installed = package / "data" / name
    return installed if installed.is_dir() else package.parent / name


def shipped_file(path: Path) -> Path:
    """Returns the path, or the installed package's copy if only that has this example file."""
    if path.parts[:1] not in (("envs",), ("examples",)) or path.exists():
        return path
    shipped = data_folder("envs").parent / path
    return shipped if shipped.is_file() else path


def _container_limit(name: str) -> list[int]:
    """Reads the numbers in a cgroup file. There are none if there is no such limit."""
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):
        return []


def usable_cores() -> int:
    """Counts the cores that this process may run on, within its container's quota."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1

    limit = _container_limit("cpu.max")
    if limit:
        quota, period = limit  # microseconds of processor time per so many microseconds
        cores = min(cores, math.ceil(quota / period))
    return cores


def usable_memory() -> int:
    """Returns the bytes of main memory, within the container's limit."""
    import psutil

    return min([psutil.virtual_memory().total, *_container_limit("memory.max")])


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def has_display() -> bool:
    if sys.platform != "linux":
        return True
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
