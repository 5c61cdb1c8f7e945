"""The versions that a result may depend on."""

import contextlib
import functools
import importlib.metadata
import platform

from neuroevo.system.resources import VERSION

_LIBRARIES = ("torch", "numpy", "gymnasium", "mujoco", "jax", "brax", "playground", "warp-lang")


@functools.cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "neuroevo": VERSION}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found
