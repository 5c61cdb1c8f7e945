"""Messages for the person at the terminal. They go to stderr, so stdout holds only results."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

_quiet = ContextVar("quiet", default=False)
_muted = ContextVar("muted", default=False)
_said: ContextVar[set[str] | None] = ContextVar("said", default=None)
_is_command = ContextVar("is_command", default=False)


Redraw = Callable[[str], None]  # replaces a text that is shown in place
Value = TypeVar("Value")


@contextmanager
def bound(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    """Gives a context variable this value for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def is_quiet() -> bool:
    return _quiet.get() or _muted.get()


def quietly(quiet: bool = True) -> AbstractContextManager[None]:
    """Holds back everything but warnings."""
    return bound(_quiet, quiet or is_quiet())


def muted(mute: bool) -> AbstractContextManager[None]:
    """Holds back warnings too, for a rank that would only repeat rank 0."""
    return bound(_muted, mute)


def each_message_once() -> AbstractContextManager[None]:
    return bound(_said, set())


def _is_news(message: str) -> bool:
    said = _said.get()
    if said is None:
        return True
    is_news = message not in said
    said.add(message)
    return is_news


def counted(count: int, noun: str) -> str:
    """Writes a count with its noun in the right number: "1 rank", "2 ranks"."""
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
    """Prints a message to stderr, or in a notebook, which shows that as an error, to stdout."""
    if not is_quiet() and _is_news(message):
        print(message, file=sys.stdout if in_notebook() else sys.stderr, flush=True)


def as_a_command() -> AbstractContextManager[None]:
    """Silences `say_result`, since a command prints its results itself."""
    return bound(_is_command, True)


def say_result(message: str) -> None:
    """Prints a result for a Python caller, who may not print what the function returns."""
    if not _is_command.get():
        say(message)


def warn(message: str) -> None:
    if not _muted.get() and _is_news(message):
        print(f"warning: {message}", file=sys.stderr, flush=True)


@contextmanager
def live_text() -> Iterator[Redraw | None]:
    """Yields a call that redraws one text, at a terminal or in a notebook.

    It yields None where nothing can be redrawn, or nothing may be shown. The text goes at the end.
    """
    if is_quiet():
        yield None
    elif in_notebook():
        display = sys.modules["IPython.display"].display
        handle = display({"text/plain": ""}, raw=True, display_id=True)
        try:
            yield lambda text: handle.update({"text/plain": text}, raw=True)
        finally:
            handle.update({"text/plain": ""}, raw=True)
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        if console.is_dumb_terminal:
            yield None
            return
        with Live(
            console=console, transient=True, auto_refresh=False, redirect_stdout=False
        ) as live:
            yield lambda text: live.update(text, refresh=True)
    else:
        yield None
