"""Imports JAX, set up to share a machine with torch."""

import contextlib
import functools
import io
import os
from typing import Any

from neuroevo.errors import missing_extra
from neuroevo.kernels.cache import cache_folder


@functools.cache
def import_jax(purpose: str) -> Any:
    """JAX, set up before its first use unless the user has chosen otherwise."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # torch shares the GPU
    if "LOCAL_RANK" in os.environ:
        os.environ.setdefault("JAX_CUDA_VISIBLE_DEVICES", os.environ["LOCAL_RANK"])
    try:
        import jax

        with contextlib.redirect_stdout(io.StringIO()):  # it prints a line if Warp is missing
            import mujoco.mjx  # noqa: F401
    except ImportError:
        raise missing_extra(purpose, "jax") from None
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    return jax
