"""Queues a sweep's runs over devices. Each device has a process, until a run fails in it."""

import contextlib
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from neuroevo.runs.folder import is_in_use
from neuroevo.sweeps.board import Board, State
from neuroevo.sweeps.jobs import Job
from neuroevo.system.console import live_text, say, warn
from neuroevo.system.portable import PortableObject
from neuroevo.system.processes import Child
from neuroevo.system.resources import usable_cores
from neuroevo.system.signals import stopping_on_signals

FOLDER_PATIENCE = 60  # seconds
REDRAW_SECONDS = 0.5


class _DeviceWorker:
    """The process that trains on one entry of --devices."""

    def __init__(self, device: str, threads: int) -> None:
        self.device = device
        self.threads = threads
        self.child: Child | None = None

    def train(self, job: Job, pool: ThreadPoolExecutor) -> Future[int]:
        """Starts a job. The future gives its exit status."""
        request = PortableObject.of((job, self.device, self.threads))
        child = self.child = self.child or Child("neuroevo.sweeps.worker")
        child.send(request)

        def status() -> int:
            try:
                return child.receive()
            except EOFError:
                return child.process.wait() or 1

        return pool.submit(status)

    def dismiss(self) -> None:
        """Tells its process to leave. A run that is going on saves a checkpoint first."""
        if self.child:
            self.child.dismiss()

    def close(self) -> None:
        self.dismiss()
        if self.child:
            self.child.process.wait()
            self.child = None


def _wait_for_the_folder(job: Job) -> None:
    """Waits for the run of a sweep that was just killed, which may still be saving."""
    deadline = time.monotonic() + FOLDER_PATIENCE
    if is_in_use(job.folder):
        say(f"waiting for the process that is training in {job.folder} ...")
    while is_in_use(job.folder) and time.monotonic() < deadline:
        time.sleep(0.1)


def _final_state(job: Job, status: int) -> State:
    if status == 0:
        job.save_settings(".done")
        return "finished"
    log = job.file(".log")
    text = log.read_text(errors="replace") if log.exists() else ""
    last_line = text.strip().rpartition("\n")[2]
    warn(f"{job.folder} failed with status {status}: {last_line} (see {log})")
    return "failed"


def run_jobs(jobs: Sequence[Job], devices: Sequence[str]) -> Board:
    """Runs one job at a time on each device. The board has each job's state and scores."""
    threads = max(1, usable_cores() // len(devices))
    workers = [_DeviceWorker(device, threads) for device in devices]
    idle = deque(workers)
    running: dict[Future[int], tuple[_DeviceWorker, Job]] = {}
    with contextlib.ExitStack() as stack:  # which undoes these from the last to the first
        stack.enter_context(stopping_on_signals())
        board = Board(jobs, len(devices), stack.enter_context(live_text()))
        pool = stack.enter_context(ThreadPoolExecutor(len(workers)))
        for worker in workers:
            stack.callback(worker.close)
        for worker in workers:
            stack.callback(worker.dismiss)

        waiting = deque(entry.job for entry in board.entries if entry.state == "waiting")
        while waiting or running:
            while waiting and idle:
                worker = idle.popleft()
                job = waiting.popleft()
                job.save_settings(".toml")
                job.file(".done").unlink(missing_ok=True)
                _wait_for_the_folder(job)
                running[worker.train(job, pool)] = (worker, job)
                board.started(job, worker.device)
            for future in wait(running, REDRAW_SECONDS, FIRST_COMPLETED).done:
                worker, job = running.pop(future)
                if future.result():
                    worker.close()  # its process or its GPU may be in a bad state
                board.ended(job, _final_state(job, future.result()))
                idle.append(worker)
            board.redraw()
    return board
