"""The per-user store of compiled kernels."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import platformdirs
from filelock import FileLock

from neuroevo.errors import UserError
from neuroevo.system import clock
from neuroevo.system.console import say
from neuroevo.system.files import write_atomically

_LONG_SOURCE = 60_000  # characters; compiling more than this takes seconds, so it is announced


def cache_folder() -> Path:
    """Returns $NEUROEVO_CACHE, or else the platform's cache folder."""
    named = os.environ.get("NEUROEVO_CACHE") or platformdirs.user_cache_dir("neuroevo")
    return Path(named).absolute()


def cached(
    name: str, suffix: str, source: str, toolchain: Sequence[str], build: Callable[[], bytes]
) -> Path:
    """Returns the file that `build` makes from `source`, and builds it if it is not there.

    `toolchain` is everything else that decides the result: compiler, flags and processor.
    """
    key = hashlib.sha256("\0".join([source, *toolchain]).encode()).hexdigest()[:24]
    path = cache_folder() / f"{name}-{key}{suffix}"
    if os.path.exists(path):  # noqa: PTH110 - Path raises where it may not look
        return path
    try:
        # Of several ranks, one compiles and the rest wait.
        with clock.paused(), FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with (
                    compiling(f"the {name} kernel") if len(source) > _LONG_SOURCE else nullcontext()
                ):
                    write_atomically(path, build())
    except OSError as error:
        raise UserError(
            f"cannot cache kernels in {path.parent} ({error.strerror}); "
            "set NEUROEVO_CACHE to a writable folder"
        ) from None
    return path


@contextmanager
def compiling(what: str) -> Iterator[None]:
    """Tells the user of a long compile, and stops the run's clock for it."""
    say(f"compiling {what} (first use only) ...")
    began = time.perf_counter()
    with clock.paused():
        yield
    say(f"compiled in {time.perf_counter() - began:.1f} s")
