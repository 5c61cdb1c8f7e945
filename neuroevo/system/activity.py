"""Lets whoever waits for a long batch of episodes hear how far it has got."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

INTERVAL = 0.2  # seconds between the reports of code that is only waiting

Listener = Callable[[float], None]  # takes the share that is done, and may raise to stop the work

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_share(done: float) -> None:
    listener = _listener.get()
    if listener:
        listener(done)
