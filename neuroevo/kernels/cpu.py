"""Runs kernels on CPU threads. ctypes releases the GIL, so Python's threads work in parallel."""

import ctypes
import functools
import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from neuroevo.kernels.compiler import library_for
from neuroevo.kernels.source import Kernel, defines
from neuroevo.system import activity
from neuroevo.system.resources import usable_cores

# Costs are rough counts of arithmetic operations.
_WORTH_A_THREAD = 1_000_000  # waking a thread takes about as long as this
_WORTH_A_GRAIN = 20_000  # taking items from the shared queue takes far less than this
_NOTICEABLE = 2_000_000_000  # a launch that would keep Ctrl-C waiting

# A kernel with this define keeps megabytes of contacts on its stack, so only the pool runs it.
LARGE_STACK = defines(large_stack=True)
_POOL_STACK_BYTES = 64 << 20  # of which only the pages in use take memory

_threads = ContextVar("threads", default=usable_cores())


class _Queue(ctypes.Structure):
    """The items of one launch. Each thread takes `grain` at a time until `count` are taken."""

    _fields_ = (("taken", ctypes.c_int64), ("count", ctypes.c_int64), ("grain", ctypes.c_int64))


def thread_count() -> int:
    return _threads.get()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Lets the launches that are prepared within use up to `count` threads."""
    token = _threads.set(count)
    try:
        yield
    finally:
        _threads.reset(token)


@functools.cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """Returns a thread pool per process, since a forked child inherits none of the threads."""
    pool = ThreadPoolExecutor(size, thread_name_prefix="kernel")
    # The stack size is the whole process's setting, so all of the threads start now.
    started = threading.Barrier(size + 1)
    before = threading.stack_size(_POOL_STACK_BYTES)
    try:
        for _ in range(size):
            pool.submit(started.wait)
        started.wait()
    except BaseException:
        started.abort()
        raise
    finally:
        threading.stack_size(before)
    return pool


@functools.cache
def load(kernel: Kernel) -> Callable[..., None]:
    """Loads the kernel's entry point, which takes pointers to its `Arguments` and to a queue."""
    function = ctypes.CDLL(str(library_for(kernel.name, kernel.source))).kernel
    function.restype = None
    return function


def prepare(
    kernel: Kernel, items: int, cost: int, arguments: Mapping[str, Any], grain: int = 0
) -> Callable[[], None]:
    """Returns a call that runs `items` items of about `cost` operations each.

    A thread takes `grain` items at a time; 0 chooses that from the cost. The caller keeps the
    arrays in `arguments` alive.
    """
    grain = grain or max(1, _WORTH_A_GRAIN // cost)
    queue = _Queue(taken=0, count=items, grain=grain)
    work = functools.partial(
        load(kernel), ctypes.byref(kernel.pack(arguments)), ctypes.byref(queue)
    )

    grains = math.ceil(items / grain)
    total_cost = items * cost
    threads = max(1, min(thread_count(), grains, total_cost // _WORTH_A_THREAD))
    # Python handles signals only between calls, so the caller joins in only if the launch is short.
    caller_joins_in = (
        total_cost < _NOTICEABLE * threads and LARGE_STACK not in kernel.specialization
    )
    helper_count = threads - 1 if caller_joins_in else threads

    def run_alone() -> None:
        queue.taken = 0
        work()

    def run_with_helpers() -> None:
        queue.taken = 0
        pool = _pool(thread_count(), os.getpid())
        helpers = []
        try:
            for _ in range(helper_count):
                helpers.append(pool.submit(work))
            if caller_joins_in:
                work()
            while not caller_joins_in and wait(helpers, activity.INTERVAL).not_done:
                activity.report_share(min(queue.taken / items, 1))
            for helper in helpers:
                helper.result()
        except BaseException:
            queue.count = 0  # the helpers stop at their next item; the arrays must outlive them
            wait(helpers)
            raise

    return run_with_helpers if helper_count else run_alone
