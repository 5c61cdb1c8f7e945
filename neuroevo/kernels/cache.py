"""The per-user store of compiled kernels."""

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from pathlib import Path

import platformdirs
from filelock import FileLock

from neuroevo.system import clock
from neuroevo.system.console import say, warn
from neuroevo.system.files import write_atomically

_LONG_SOURCE = 60_000  # characters; compiling more than this takes seconds, so it is announced

_only_looking = ContextVar("only_looking", default=False)


class _NotCached(Exception):
    """Raised in place of a build, within `is_cached`."""


def cache_folder() -> Path:
    """$NEUROEVO_CACHE, or else the platform's cache folder."""
    return _writable(os.environ.get("NEUROEVO_CACHE") or platformdirs.user_cache_dir("neuroevo"))


@functools.cache
def _writable(wanted: str) -> Path:
    """The wanted folder if it can be written to, or else one that lasts until the process ends."""
    folder = Path(wanted).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        warn(
            f"cannot cache kernels in {folder} ({error.strerror}); "
            "set NEUROEVO_CACHE to a writable folder"
        )
        folder = Path(tempfile.mkdtemp(prefix="neuroevo-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _intact(path: Path) -> bool:
    """Whether the file exists and matches the digest beside it."""
    try:
        expected = path.with_suffix(".sha256").read_bytes()
        return hashlib.sha256(path.read_bytes()).digest() == expected
    except OSError:
        return False


def _store(path: Path, content: bytes) -> None:
    write_atomically(path, content)
    write_atomically(path.with_suffix(".sha256"), hashlib.sha256(content).digest())


def cached(
    name: str, suffix: str, source: str, toolchain: Sequence[str], build: Callable[[], bytes]
) -> Path:
    """The file that `build` makes from `source`, built only if no intact copy exists.

    `toolchain` is everything else that decides the result: compiler, flags and processor.
    """
    key = hashlib.sha256("\0".join([source, *toolchain]).encode()).hexdigest()[:24]
    path = cache_folder() / f"{name}-{key}{suffix}"
    if _intact(path):
        return path
    if _only_looking.get():
        raise _NotCached

    # Of several ranks, one compiles and the rest wait.
    with clock.paused(), FileLock(path.with_suffix(".lock")):
        if _intact(path):
            return path
        is_slow = len(source) > _LONG_SOURCE
        start = time.perf_counter()
        if is_slow:
            say(f"compiling the {name} kernel (first use only) ...")
        _store(path, build())
        if is_slow:
            say(f"compiled in {time.perf_counter() - start:.1f} s")
    return path


def is_cached(fetch: Callable[[], Path]) -> bool:
    """Whether `fetch`, which calls `cached`, would find its file. Nothing is built."""
    token = _only_looking.set(True)
    try:
        fetch()
    except _NotCached:
        return False
    finally:
        _only_looking.reset(token)
    return True
