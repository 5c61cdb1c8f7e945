"""A rank that freezes or dies is named, and a rank that waits for it still hears signals."""

import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.slow

# Each rank does as its argument says, and then gathers. None may ask torch about a GPU.
RANK = """
import os, signal, sys, time
import torch
import torch.distributed as dist
from neuroevo.errors import TrainingError
from neuroevo.parallel import failure_detection, process_group
from neuroevo.system.signals import stopping_on_signals

rank, size, grace, transport, deed = sys.argv[1:]
failure_detection.CAN_CLOSE_CONNECTIONS = transport == "tcp"
process_group.GRACE = float(grace)
torch.cuda.is_available = None
group = process_group.ProcessGroup(int(rank), int(size))
group.connect(dist.FileStore("store", -1), 60, "127.0.0.1")
group.barrier()
with stopping_on_signals():
    try:
        print("ready", flush=True)
        if deed == "work":
            time.sleep(60)
        elif deed != "wait":
            os.kill(os.getpid(), getattr(signal, deed))
        group.barrier()
    except TrainingError as error:
        sys.exit(str(error))
    except BaseException as error:
        group.report_failure(error)
        raise
    finally:
        group.close()
"""


@pytest.fixture
def ranks():
    processes = []

    def begin(*deeds, grace=0.2, transport="tcp"):
        for rank, deed in enumerate(deeds):
            arguments = map(str, (rank, len(deeds), grace, transport, deed))
            process = subprocess.Popen(
                [sys.executable, "-c", RANK, *arguments],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            processes.append(process)
        for process in processes:
            assert process.stdout.readline() == "ready\n"
        return processes

    yield begin
    for process in processes:
        process.kill()
        process.communicate()


def ending(process):
    """Its status and its stderr, long before the ranks' time-out."""
    _, err = process.communicate(timeout=30)
    return process.returncode, err


def test_a_dead_rank_is_named_and_a_busy_one_is_not(ranks):
    waiting, _, _ = ranks("wait", "work", "SIGKILL")
    status, err = ending(waiting)
    assert status == 1
    assert "lost touch with rank 2, which has probably died" in err


@pytest.mark.parametrize("transport", ["tcp", "uv"])
def test_a_signal_ends_the_wait_for_a_frozen_rank_on_every_rank(transport, ranks):
    """Linux has no uv transport. As there, "uv" leaves the collective pending."""
    signalled, _, bystander = ranks("wait", "SIGSTOP", "wait", transport=transport)
    time.sleep(0.5)
    signalled.terminate()
    status, err = ending(signalled)
    assert status == 143
    assert "stopping with no word from rank 1;" in err
    status, err = ending(bystander)
    assert status == 1
    assert "no word from rank 1:" in err


def test_a_second_signal_cuts_short_the_wait_that_follows_the_first(ranks):
    signalled, _ = ranks("SIGTERM", "work", grace=60)
    time.sleep(1)
    assert signalled.poll() is None
    signalled.send_signal(signal.SIGTERM)
    status, err = ending(signalled)
    assert status == 143
    assert "stopping with no word from rank 1;" in err
