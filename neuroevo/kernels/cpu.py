"""Runs kernels on CPU threads. ctypes releases the GIL, so Python's threads run them in parallel."""

import ctypes
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from neuroevo.kernels.compiler import library_for
from neuroevo.kernels.source import Kernel
from neuroevo.system.resources import usable_cores

# Costs are rough counts of arithmetic operations.
_WORTH_A_THREAD = 1_000_000  # waking a thread takes about as long as this
_WORTH_A_GRAIN = 20_000  # taking items from the shared queue takes far less than this
_NOTICEABLE = 2_000_000_000  # a launch that would keep Ctrl-C waiting

_threads = ContextVar("threads", default=usable_cores())


class _Queue(ctypes.Structure):
    _fields_ = (("taken", ctypes.c_int64), ("count", ctypes.c_int64), ("grain", ctypes.c_int64))


def thread_count() -> int:
    return _threads.get()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    token = _threads.set(count)
    try:
        yield
    finally:
        _threads.reset(token)


@functools.cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process id, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(size, thread_name_prefix="kernel")


@functools.cache
def load(kernel: Kernel) -> Callable[..., None]:
    function = ctypes.CDLL(str(library_for(kernel.name, kernel.source))).kernel
    function.restype = None
    return function


def prepare(
    kernel: Kernel, items: int, cost: int, arguments: Mapping[str, Any], grain: int = 0
) -> Callable[[], None]:
    """A call that runs `items` items of about `cost` operations each. The caller keeps the arrays alive.

    A thread takes `grain` items at a time.
    """
    queue = _Queue(0, items, grain or max(1, _WORTH_A_GRAIN // cost))
    share = functools.partial(
        load(kernel), ctypes.byref(kernel.pack(arguments)), ctypes.byref(queue)
    )
    threads = max(1, min(thread_count(), -(-items // queue.grain), items * cost // _WORTH_A_THREAD))
    # Python handles signals only between calls, so the caller joins in only if the launch is short.
    joins_in = items * cost < _NOTICEABLE * threads

    def run_alone() -> None:
        queue.taken = 0
        share()

    def run_with_helpers() -> None:
        queue.taken = 0
        pool, helpers = _pool(thread_count(), os.getpid()), []
        try:
            for _ in range(threads - joins_in):
                helpers.append(pool.submit(share))
            if joins_in:
                share()
            for helper in helpers:
                helper.result()
        except BaseException:
            queue.count = 0  # the helpers stop at their next item; the arrays must outlive them
            wait(helpers)
            raise

    return run_alone if threads == 1 and joins_in else run_with_helpers
