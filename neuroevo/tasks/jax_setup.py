"""Imports JAX, set up to share a machine with torch."""

import contextlib
import functools
import io
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from neuroevo.errors import missing_extra
from neuroevo.kernels.cache import cache_folder
from neuroevo.system.console import bound

# What `import_jax` must do to JAX within `jax_confined_to`.
_confine: ContextVar[Callable[[Any], None] | None] = ContextVar("confine", default=None)


@contextlib.contextmanager
def jax_confined_to(gpu: int | None) -> Iterator[None]:
    """Makes JAX open only this GPU, or none, if it starts within the block. Imports nothing."""
    if gpu is None:
        option, value, default = "jax_platforms", "cpu", None
    else:
        option, value, default = "jax_cuda_visible_devices", str(gpu), "all"

    def confine(jax: Any) -> None:
        if jax.config.values[option] == default:  # the user's own value is left alone
            jax.config.update(option, value)
            undo.callback(jax.config.update, option, default)

    with contextlib.ExitStack() as undo, bound(_confine, confine):
        yield


def import_jax(purpose: str) -> Any:
    """Imports JAX, and sets it up before its first use unless the user has chosen otherwise."""
    jax = _imported(purpose)
    if confine := _confine.get():
        confine(jax)
    return jax


@functools.cache
def _imported(purpose: str) -> Any:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # torch shares the GPU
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
