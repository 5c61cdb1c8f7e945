"""Starts the other ranks of --processes. The calling process is rank 0."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import torch.distributed as dist

from neuroevo.errors import TrainingError, UserError
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.system.processes import Parcel, start_python, take_pipes_to_parent

_LOOPBACK = "127.0.0.1"  # where the ranks listen; they meet through a file


@dataclass(frozen=True)
class Handover:
    """What rank 0 sends to a new rank's standard input."""

    rank: int
    size: int
    store_file: str  # where the ranks meet
    timeout: float  # seconds
    work: Parcel  # holds the function to call with the rank's ProcessGroup


def _end(process: Any) -> None:
    """Lets a rank close its env. Then it is told to leave, by the end of its input, or killed."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(2)
    with contextlib.suppress(OSError):
        process.stdin.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(2)
    process.kill()
    process.wait()
    process.stdout.close()


def _join(rank: int, size: int, store_file: str, timeout: float) -> ProcessGroup:
    group = ProcessGroup(rank, size, local_rank=rank, local_size=size)
    group.connect(dist.FileStore(store_file, -1), timeout, _LOOPBACK)
    return group


@contextlib.contextmanager
def local_process_group(
    size: int, timeout: float, work: Callable[[ProcessGroup], object]
) -> Iterator[ProcessGroup]:
    """Starts `size` - 1 processes that each do `work`, and yields the caller's ProcessGroup as rank 0."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="neuroevo-"))
        store_file = str(Path(folder, "store"))
        parcel = Parcel.of(work)

        # Each step is taken for all ranks before the next, so that they start up side by side.
        processes = {}
        for rank in range(1, size):
            process = start_python(__name__, {"LOCAL_RANK": str(rank)})
            stack.callback(_end, process)
            processes[rank] = process

        for rank, process in processes.items():
            handover = Handover(rank, size, store_file, timeout, parcel)
            with contextlib.suppress(OSError):  # a rank that has ended is reported below
                process.stdin.write(pickle.dumps(handover))
                process.stdin.flush()

        for rank, process in processes.items():
            is_ready = process.stdout.read(1)
            if not is_ready:
                raise TrainingError(
                    f"rank {rank} ended with status {process.wait()} before it could start"
                )

        group = _join(0, size, store_file, timeout)
        stack.callback(group.close)
        # A rank that ends by itself has a status of 0, even after an error.
        group.find_ended = lambda: [rank for rank, each in processes.items() if each.poll()]
        yield group


def _leave_with_rank_0(from_rank_0: IO[bytes]) -> None:
    """Ends this process once the pipe closes, as it does when rank 0 ends."""
    from_rank_0.read(1)
    os._exit(1)


def main() -> None:
    """Runs a rank other than 0."""
    from_rank_0, to_rank_0 = take_pipes_to_parent()
    handover: Handover = pickle.load(from_rank_0)
    threading.Thread(target=_leave_with_rank_0, args=(from_rank_0,), daemon=True).start()
    work = handover.work.open()
    to_rank_0.write(b".")  # the sign of being ready
    to_rank_0.flush()
    try:
        group = _join(handover.rank, handover.size, handover.store_file, handover.timeout)
        work(group)
    except (UserError, TrainingError, KeyboardInterrupt, SystemExit):
        pass  # rank 0 reports these
    except Exception:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(0)
