"""The package's version, where its shipped data is, and how much of the machine this process may use."""

import math
import os
import sys
from pathlib import Path
from typing import Literal

VERSION = "0.1.0"


def data_folder(name: Literal["cuda", "envs", "policies"]) -> Path:
    """A folder that sits beside the package in a checkout and inside it in an install."""
    package = Path(__file__).parents[1]
    installed = package / "data" / name
    return installed if installed.is_dir() else package.parent / name


def _container_limit(name: str) -> list[int]:
    """The numbers in a control-group file; none if there is no such limit."""
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):
        return []


def usable_cores() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    if quota := _container_limit("cpu.max"):
        cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def usable_memory() -> int:
    """Bytes of main memory."""
    import psutil

    return min([psutil.virtual_memory().total, *_container_limit("memory.max")])


def has_display() -> bool:
    return sys.platform != "linux" or bool(
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    )
