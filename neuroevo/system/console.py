"""Messages for the person at the terminal. They go to stderr, so stdout holds only results."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_quiet = ContextVar("quiet", default=False)
_muted = ContextVar("muted", default=False)
_said: ContextVar[set[str] | None] = ContextVar("said", default=None)
_is_command = ContextVar("is_command", default=False)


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


@contextmanager
def each_message_once() -> Iterator[None]:
    token = _said.set(set())
    try:
        yield
    finally:
        _said.reset(token)


def _is_news(message: str) -> bool:
    said = _said.get()
    if said is None:
        return True
    is_news = message not in said
    said.add(message)
    return is_news


def counted(count: int, noun: str) -> str:
    """The count with its noun in the right number: "1 rank", "2 ranks"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def printable(text: str) -> str:
    """Escapes line breaks and other control characters, so that a user's text stays on a line."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )


def table_text(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def say(message: str) -> None:
    """A notebook shows stderr as an error, and has no use for a clean stdout."""
    if not is_quiet() and _is_news(message):
        print(message, file=sys.stdout if in_notebook() else sys.stderr, flush=True)


@contextmanager
def as_a_command() -> Iterator[None]:
    """The caller prints the results itself."""
    token = _is_command.set(True)
    try:
        yield
    finally:
        _is_command.reset(token)


def say_result(message: str) -> None:
    """For the person who called a function, and who may not print what it returns."""
    if not _is_command.get():
        say(message)


def warn(message: str) -> None:
    if not _muted.get() and _is_news(message):
        print(f"warning: {message}", file=sys.stderr, flush=True)
