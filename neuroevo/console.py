"""Messages for the person at the terminal. They go to stderr, so stdout holds only results."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_quiet = ContextVar("quiet", default=False)


def is_quiet() -> bool:
    return _quiet.get()


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Holds back everything but warnings."""
    token = _quiet.set(quiet or is_quiet())
    try:
        yield
    finally:
        _quiet.reset(token)


def say(message: str) -> None:
    if not is_quiet():
        print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr, flush=True)
