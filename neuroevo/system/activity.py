"""Lets whoever waits for a long batch of episodes hear how far it has got."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar

from neuroevo.system.console import bound

INTERVAL = 0.2  # seconds between the reports of code that is only waiting

Listener = Callable[[float], None]  # takes the share that is done, and may raise to stop the work

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def listening(listener: Listener) -> AbstractContextManager[None]:
    return bound(_listener, listener)


def report_share(done: float) -> None:
    listener = _listener.get()
    if listener:
        listener(done)


def part_of_the_work(start: float, length: float) -> AbstractContextManager[None]:
    """Makes the shares that a block reports those of a part of the whole."""
    listener = _listener.get()
    return listening(lambda share: listener and listener(min(start + share * length, 1)))
