"""Starts the other ranks of --processes. The calling process is rank 0."""

import contextlib
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import torch.distributed as dist

from neuroevo.errors import TrainingError, UserError
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.system.portable import PortableObject
from neuroevo.system.processes import Child, Parent, end_children

_LOOPBACK = "127.0.0.1"  # where the ranks listen; their rendezvous is a file


def _end(child: Child) -> None:
    """Gives a rank time to close its env, before it is told to leave."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.process.wait(2)
    end_children([child], seconds=2)


def _join(rank: int, size: int, store_file: str, timeout: float) -> ProcessGroup:
    group = ProcessGroup(rank, size, local_rank=rank, local_size=size)
    group.connect(dist.FileStore(store_file, -1), timeout, _LOOPBACK)
    return group


@contextlib.contextmanager
def local_process_group(
    size: int, timeout: float, work: Callable[[ProcessGroup], object]
) -> Iterator[ProcessGroup]:
    """Starts `size` - 1 processes that each do `work`, and yields the group as rank 0."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="neuroevo-"))
        store_file = str(Path(folder, "store"))
        portable_work = PortableObject.of(work)

        # Each step is taken for all ranks before the next, so that they start up side by side.
        children = {}
        for rank in range(1, size):
            children[rank] = Child(__name__, {"LOCAL_RANK": str(rank)})
            stack.callback(_end, children[rank])
        for rank, child in children.items():
            child.send((portable_work, (rank, size, store_file, timeout)))
        for rank, child in children.items():
            try:
                child.receive()
            except EOFError:
                raise TrainingError(
                    f"rank {rank} ended with status {child.process.wait()} before it could start"
                ) from None

        group = _join(0, size, store_file, timeout)
        stack.callback(group.close)
        # A rank that ends by itself has a status of 0, even after an error.
        group.find_ended = lambda: [rank for rank, each in children.items() if each.process.poll()]
        yield group


def main(parent: Parent) -> None:
    """Runs a rank other than 0. It ends at once if rank 0 does."""
    parent.listen(on_close=lambda: os._exit(1))
    portable_work, place = parent.receive()
    work = portable_work.load()
    parent.send("ready")
    try:
        work(_join(*place))
    except (UserError, TrainingError, KeyboardInterrupt, SystemExit):
        pass  # rank 0 reports these
    except Exception:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(0)
