"""Messages for the person at the terminal. They go to stderr, so stdout holds only results."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_quiet = ContextVar("quiet", default=False)
_muted = ContextVar("muted", default=False)


def is_quiet() -> bool:
    return _quiet.get() or _muted.get()


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Holds back everything but warnings."""
    token = _quiet.set(quiet or is_quiet())
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def muted(mute: bool) -> Iterator[None]:
    """Holds back warnings too, for a rank that would only repeat rank 0."""
    token = _muted.set(mute)
    try:
        yield
    finally:
        _muted.reset(token)


def counted(count: int, noun: str) -> str:
    """The count with its noun in the right number: "1 rank", "2 ranks"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def printable(text: str) -> str:
    """Escapes line breaks and other control characters, so that a user's text stays on a line."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )


def say(message: str) -> None:
    if not is_quiet():
        print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    if not _muted.get():
        print(f"warning: {message}", file=sys.stderr, flush=True)
