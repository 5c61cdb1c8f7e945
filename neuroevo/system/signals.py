"""Turns SIGTERM into an exception like Ctrl-C, and holds both back during work that must finish."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def _handling(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Sends both signals to `handler`. Only the main thread may, so on others it does nothing."""
    before = {}
    if threading.current_thread() is threading.main_thread():
        before = {number: signal.signal(number, handler) for number in _STOP_SIGNALS}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    raise SystemExit(128 + number)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """SIGTERM raises SystemExit, and SIGINT KeyboardInterrupt even if a shell has it ignored."""
    with _handling(_stop):
        yield


@contextmanager
def holding_signals() -> Iterator[list[int]]:
    """Holds SIGINT and SIGTERM back until the block is over, then raises for the first of them.

    It yields the list that they are added to as they come.
    """
    held: list[int] = []
    with _handling(lambda number, frame: held.append(number)):
        yield held
    if held:
        _stop(held[0], None)
