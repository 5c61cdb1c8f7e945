"""Breaks off a collective that cannot finish, and finds out which ranks were missing from it."""

import contextlib
import ctypes
import datetime
import sys
import threading
import time
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

_ANSWER_TIME = 2  # seconds in which a rank that was waiting answers the roll call
_LISTEN_EVERY = 0.5  # seconds
_ROLL_CALL = "roll call"
_STORE_TIME = 3  # seconds more, for a store whose host may be the frozen rank
# Elsewhere gloo uses its uv transport, which reports no closed connection and closes none.
CAN_HANG_UP = sys.platform == "linux"


class MissingRanks(NamedTuple):
    """What one rank can tell of the others after a collective has failed."""

    closed: list[int]  # their connections had closed: they died, or gave up first
    silent: list[int] | None  # they were not waiting; None if the store did not answer

    @property
    def dead(self) -> list[int]:
        return [rank for rank in self.closed if self.silent is None or rank in self.silent]


class Listener:
    """Lets a rank hear of a roll call while it waits, perhaps for a frozen rank."""

    def __init__(self, store: dist.Store) -> None:
        self._store = store
        self._heard = False
        self._due = time.monotonic() + _LISTEN_EVERY
        self._thread: threading.Thread | None = None

    def _ask(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._heard = self._store.check([_ROLL_CALL])

    def hears_a_roll_call(self) -> bool:
        """Asks from a thread, since the store's host may be frozen."""
        is_asking = self._thread is not None and self._thread.is_alive()
        if time.monotonic() >= self._due and not is_asking:
            self._thread = threading.Thread(target=self._ask, daemon=True)
            self._thread.start()
            self._thread.join(_LISTEN_EVERY)
            self._due = time.monotonic() + _LISTEN_EVERY
        return self._heard


def _closed_connections(group: Any, others: list[int]) -> list[int]:
    """gloo refuses at once to receive over a connection that has closed."""
    closed = []
    for rank in others:
        try:
            group.recv([torch.zeros(1)], rank, 0)
        except RuntimeError:
            closed.append(rank)
    return closed


def _hang_up(group: Any, others: list[int]) -> None:
    """Fails every pending collective, here and on the ranks that wait for this one.

    gloo has no call for that, but it closes all of an interface's connections when a receive times
    out. A message's tag chooses the interface.
    """
    for tag in range(len(group.options._devices)):
        for rank in others:
            with contextlib.suppress(RuntimeError):
                receipt = group.recv([torch.zeros(1)], rank, tag)
                receipt.wait(datetime.timedelta(milliseconds=1))


def _silent_ranks(store: dist.Store, rank: int, others: list[int]) -> list[int] | None:
    """Each rank that was waiting says so in the store."""
    silent = None

    def roll_call() -> None:
        nonlocal silent
        with contextlib.suppress(RuntimeError):
            store.set(f"waiting/{rank}", "")
            store.set(_ROLL_CALL, "")
            time.sleep(_ANSWER_TIME)
            silent = [other for other in others if not store.check([f"waiting/{other}"])]

    thread = threading.Thread(target=roll_call, daemon=True)
    thread.start()
    thread.join(_ANSWER_TIME + _STORE_TIME)
    return silent


def break_off(group: Any, store: dist.Store, ended: list[int]) -> MissingRanks:
    """Tells the waiting ranks to give up, and finds the others. Nothing can be sent afterwards.

    `ended` are the ranks whose processes are known to have died.
    """
    others = [other for other in range(group.size()) if other != group.rank()]
    closed = set(ended)
    if CAN_HANG_UP:
        closed.update(_closed_connections(group, others))
        _hang_up(group, others)
    return MissingRanks(sorted(closed), _silent_ranks(store, group.rank(), others))


def abandon(*objects: object) -> None:
    """Keeps a gloo group and its pending collective from being destroyed, even at exit.

    The group's destructor would wait for the collective until its time-out.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(objects))
