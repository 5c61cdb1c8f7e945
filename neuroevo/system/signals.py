"""Turns requests to stop into exceptions like Ctrl-C's, and holds them back during a save."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import NoReturn

# A closed terminal, and Slurm's warning. Windows has neither.
_FURTHER_SIGNALS = [
    getattr(signal, name) for name in ("SIGHUP", "SIGUSR1") if hasattr(signal, name)
]


def _stop_signals() -> list[int]:
    """Lists the signals to stop on, without further ones that are ignored (nohup) or handled."""
    further = [
        each for each in _FURTHER_SIGNALS if signal.getsignal(each) in (signal.SIG_DFL, _stop)
    ]
    return [signal.SIGINT, signal.SIGTERM, *further]


@contextmanager
def _handling(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Sends the signals to `handler`. Only the main thread may, so on others it does nothing."""
    before = {}
    if threading.current_thread() is threading.main_thread():
        before = {number: signal.signal(number, handler) for number in _stop_signals()}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    raise SystemExit(128 + number)


def stopping_on_signals() -> AbstractContextManager[None]:
    """Makes SIGINT raise KeyboardInterrupt, even if a shell ignores it, and the rest SystemExit."""
    return _handling(_stop)


@contextmanager
def holding_signals() -> Iterator[list[int]]:
    """Holds the signals back until the block is over, then raises for the first of them.

    It yields the list that they are added to as they come.
    """
    held: list[int] = []
    with _handling(lambda number, frame: held.append(number)):
        yield held
    if held:
        _stop(held[0], None)


def leave_imports_at_once(number: int, frame: FrameType | None) -> NoReturn:
    """Handles SIGINT by exiting during an import, or the library would raise its own error."""
    while frame is not None:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            os._exit(128 + number)
        frame = frame.f_back
    raise KeyboardInterrupt
