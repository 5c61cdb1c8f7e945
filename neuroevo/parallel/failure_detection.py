"""Aborts a collective that cannot finish, and finds out which ranks were missing from it."""

import contextlib
import ctypes
import datetime
import sys
import threading
import time
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

_CHECK_IN_TIME = 2  # seconds in which a rank that was waiting checks in at the store
_POLL_EVERY = 0.5  # seconds
_ABORT_KEY = "abort"
_STORE_TIME = 3  # seconds more, for a store whose host may be the frozen rank
# Elsewhere gloo uses its uv transport, which reports no closed connection and closes none.
CAN_CLOSE_CONNECTIONS = sys.platform == "linux"


class MissingRanks(NamedTuple):
    """What one rank can tell of the others after a collective has failed."""

    closed: list[int]  # their connections had closed: they died, or gave up first
    silent: list[int] | None  # they were not waiting; None if the store did not answer

    @property
    def dead(self) -> list[int]:
        return [rank for rank in self.closed if self.silent is None or rank in self.silent]


class AbortWatcher:
    """Tells a rank that waits, perhaps for a frozen one, that another has aborted."""

    def __init__(self, store: dist.Store) -> None:
        self._store = store
        self._aborted = False
        self._due = time.monotonic() + _POLL_EVERY
        self._thread: threading.Thread | None = None

    def _poll(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._aborted = self._store.check([_ABORT_KEY])

    def is_aborted(self) -> bool:
        """Whether a rank has aborted. It polls from a thread, as the store's host may be frozen."""
        is_polling = self._thread is not None and self._thread.is_alive()
        if time.monotonic() >= self._due and not is_polling:
            self._thread = threading.Thread(target=self._poll, daemon=True)
            self._thread.start()
            self._thread.join(_POLL_EVERY)
            self._due = time.monotonic() + _POLL_EVERY
        return self._aborted


def _closed_connections(group: Any, others: list[int]) -> list[int]:
    """Lists the ranks whose connections have closed, from which gloo refuses to receive."""
    closed = []
    for rank in others:
        try:
            group.recv([torch.zeros(1)], rank, 0)
        except RuntimeError:
            closed.append(rank)
    return closed


def _close_connections(group: Any, others: list[int]) -> None:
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
    """Checks in at the store, and lists the ranks that do not; None if the store is silent."""
    silent = None

    def check_in() -> None:
        nonlocal silent
        with contextlib.suppress(RuntimeError):
            store.set(f"waiting/{rank}", "")
            store.set(_ABORT_KEY, "")
            time.sleep(_CHECK_IN_TIME)
            silent = [other for other in others if not store.check([f"waiting/{other}"])]

    thread = threading.Thread(target=check_in, daemon=True)
    thread.start()
    thread.join(_CHECK_IN_TIME + _STORE_TIME)
    return silent


def abort(group: Any, store: dist.Store, ended: list[int]) -> MissingRanks:
    """Tells the waiting ranks to give up, and finds the others. Nothing can be sent afterwards.

    `ended` are the ranks whose processes are known to have died.
    """
    others = [other for other in range(group.size()) if other != group.rank()]
    closed = set(ended)
    if CAN_CLOSE_CONNECTIONS:
        closed.update(_closed_connections(group, others))
        _close_connections(group, others)
    return MissingRanks(sorted(closed), _silent_ranks(store, group.rank(), others))


def abandon(*objects: object) -> None:
    """Keeps a gloo group and its pending collective from being destroyed, even at exit.

    The group's destructor would wait for the collective until its time-out.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(objects))
