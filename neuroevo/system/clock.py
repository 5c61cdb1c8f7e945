"""The clock of time limits and reported durations. It stands still while code is compiled.

Compiling happens on first use only, so counting it would make a run's result depend on the cache.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_pauses = 0  # those in progress, in any thread
_paused_at = 0.0
_paused_seconds = 0.0  # of the pauses that have ended


def now() -> float:
    """Returns seconds from an arbitrary origin, without those spent in `paused`."""
    with _lock:
        return (_paused_at if _pauses else time.perf_counter()) - _paused_seconds


@contextmanager
def paused() -> Iterator[None]:
    """Stops the clock. Pauses may nest or overlap."""
    global _pauses, _paused_at, _paused_seconds
    with _lock:
        if not _pauses:
            _paused_at = time.perf_counter()
        _pauses += 1
    try:
        yield
    finally:
        with _lock:
            _pauses -= 1
            if not _pauses:
                _paused_seconds += time.perf_counter() - _paused_at
