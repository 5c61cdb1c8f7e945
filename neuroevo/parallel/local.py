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
from typing import Any

import torch.distributed as dist

from neuroevo.errors import TrainingError, UserError
from neuroevo.parallel.team import Team
from neuroevo.system.processes import Parcel, start_python

# They meet through a file, and their sockets are on loopback.
_LOOPBACK = dict.fromkeys(
    ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo0" if sys.platform == "darwin" else "lo"
)


@contextlib.contextmanager
def _environment(changes: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


def _end(process: Any) -> None:
    with contextlib.suppress(OSError):
        process.stdin.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(2)
    process.kill()
    process.wait()
    process.stdout.close()


@contextlib.contextmanager
def local_team(size: int, timeout: float, work: Callable[[Team], object]) -> Iterator[Team]:
    """Has `size` - 1 new processes do `work`, and gives the caller's place among them."""
    with contextlib.ExitStack() as stack:
        store_file = os.path.join(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="neuroevo-")), "store"
        )  # noqa: PTH118
        stack.enter_context(_environment(_LOOPBACK))
        parcel, processes = Parcel.of(work), []
        for rank in range(1, size):
            processes.append(start_python(__name__, {"LOCAL_RANK": str(rank)}))
            stack.callback(_end, processes[-1])
        for rank, process in enumerate(processes, 1):
            with contextlib.suppress(OSError):
                process.stdin.write(pickle.dumps((rank, size, store_file, timeout, parcel)))
                process.stdin.flush()
        for rank, process in enumerate(processes, 1):
            if not process.stdout.read(1):
                raise TrainingError(
                    f"rank {rank} ended with status {process.wait()} before it could start"
                )
        team = Team(0, size, 0, size)
        team.connect(dist.FileStore(store_file, -1), timeout)
        stack.callback(team.close)
        yield team


def main() -> None:
    def leave_with_rank_0() -> None:
        os.read(0, 1)
        os._exit(1)

    ready = os.dup(1)
    os.dup2(2, 1)
    rank, size, store_file, timeout, parcel = pickle.load(sys.stdin.buffer)
    threading.Thread(target=leave_with_rank_0, daemon=True).start()
    work, team = parcel.open(), Team(rank, size, rank, size)
    os.write(ready, b".")
    try:
        team.connect(dist.FileStore(store_file, -1), timeout)
        work(team)
    except (UserError, TrainingError, KeyboardInterrupt, SystemExit):
        pass  # rank 0 reports these
    except Exception:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(0)
