"""Turns SIGTERM into an exception like Ctrl-C, and holds both back while a checkpoint is written."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


@contextmanager
def _handling(numbers: list[signal.Signals], handler: Callable[[int, Any], None]) -> Iterator[None]:
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if on_main_thread}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


def _stop(number: int, frame: Any) -> NoReturn:
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """SIGINT raises KeyboardInterrupt, also where a shell has set it to be ignored. SIGTERM raises SystemExit."""
    with _handling([signal.SIGINT, signal.SIGTERM], _stop):
        yield


@contextmanager
def holding_signals() -> Iterator[None]:
    held: list[int] = []
    with _handling([signal.SIGINT, signal.SIGTERM], lambda number, frame: held.append(number)):
        yield
    if held:
        _stop(held[0], None)
