"""Imports JAX, set up to share a machine with torch."""

import contextlib
import functools
import io
import os
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from neuroevo.errors import missing_extra
from neuroevo.kernels.cache import cache_folder


@dataclass
class _Confinement:
    """An option of jax.config that limits the devices which JAX opens at its first use."""

    option: str
    value: str
    default: str | None
    applied_to: Any = None  # JAX, once the option is set; the user's own value is left alone

    def apply(self, jax: Any) -> None:
        if jax.config.values[self.option] == self.default:
            jax.config.update(self.option, self.value)
            self.applied_to = jax

    def undo(self) -> None:
        if self.applied_to:
            self.applied_to.config.update(self.option, self.default)


_confinement: ContextVar[_Confinement | None] = ContextVar("confinement", default=None)


@contextlib.contextmanager
def jax_confined_to(gpu: int | None) -> Iterator[None]:
    """If JAX starts within the block, it opens only this GPU, or none. This does not import it."""
    if gpu is None:
        confinement = _Confinement("jax_platforms", "cpu", default=None)
    else:
        confinement = _Confinement("jax_cuda_visible_devices", str(gpu), default="all")
    token = _confinement.set(confinement)
    try:
        yield
    finally:
        _confinement.reset(token)
        confinement.undo()


def import_jax(purpose: str) -> Any:
    """JAX, set up before its first use unless the user has chosen otherwise."""
    jax = _imported(purpose)
    confinement = _confinement.get()
    if confinement:
        confinement.apply(jax)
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
