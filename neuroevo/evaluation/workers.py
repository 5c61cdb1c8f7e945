"""The worker route: processes play whole episodes of any Gymnasium env."""

import contextlib
import pickle
import subprocess
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import torch

from neuroevo.errors import TrainingError, UserError
from neuroevo.evaluation.simulator import Entrants, Rollouts, Setup, Simulator
from neuroevo.evaluation.worker import Briefing, Job
from neuroevo.kernels import cpu
from neuroevo.kernels.cache import cache_folder
from neuroevo.system.processes import Parcel, start_python

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Worker:
    def __init__(self) -> None:
        self.process = start_python(
            "neuroevo.evaluation.worker", _ONE_THREAD | {"NEUROEVO_CACHE": str(cache_folder())}
        )
        self.briefed = False

    def send(self, content: bytes) -> None:
        with contextlib.suppress(OSError):  # the reply, or the lack of one, will tell why
            self.process.stdin.write(pickle.dumps(content))
            self.process.stdin.flush()

    def play(self, briefing: bytes, job: Job) -> Any:
        if not self.briefed:
            self.send(briefing)
            self.briefed = True
        self.send(pickle.dumps(job))
        try:
            reply = pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError):
            code = self.process.wait()
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise TrainingError(f"a worker process {cause} while it ran the env") from None
        if isinstance(reply, UserError):
            raise reply
        if isinstance(reply, str):
            raise TrainingError(f"the env failed in a worker process:\n{reply.rstrip()}")
        return reply


class WorkerSimulator(Simulator):
    name = "gymnasium"
    device = torch.device("cpu")

    def __init__(self, setup: Setup) -> None:
        task, self.setup = setup.task, setup
        briefing = Briefing(
            task.make, task.info, setup.controller, setup.bounds, setup.track_moments, setup.network
        )
        self.briefing = pickle.dumps(Parcel.of(briefing))
        self.workers: list[_Worker] = []

    def play(self, entrants: Entrants) -> Rollouts:
        genomes, groups = entrants.genomes.cpu().numpy(), entrants.groups.cpu().numpy()
        normalizers, episodes = entrants.normalizers.cpu().numpy(), entrants.episodes
        worlds = len(genomes) * episodes
        results, moments = np.empty((worlds, 3)), np.empty((worlds, 2, self.setup.tracked))
        while len(self.workers) < min(cpu.thread_count(), worlds):
            self.workers.append(_Worker())
        taken, lock = 0, threading.Lock()

        def serve(worker: _Worker) -> None:
            nonlocal taken
            while True:
                with lock:  # shares shrink towards the end, so that the workers finish together
                    first, taken = (
                        taken,
                        min(worlds, taken + max(1, (worlds - taken) // (3 * len(self.workers)))),
                    )
                    share = range(first, taken)
                if not share:
                    return
                members = slice(first // episodes, share[-1] // episodes + 1)
                seeds = [
                    (
                        i // episodes - members.start,
                        entrants.seeds[groups[i // episodes]][i % episodes],
                    )
                    for i in share
                ]
                job = Job(genomes[members], normalizers[groups[members]], seeds, entrants.horizon)
                results[first : share.stop], moments[first : share.stop] = worker.play(
                    self.briefing, job
                )

        with ThreadPoolExecutor(len(self.workers)) as pool:
            try:
                done, _ = wait(
                    [pool.submit(serve, worker) for worker in self.workers],
                    return_when=FIRST_EXCEPTION,
                )
                for future in done:
                    future.result()
            except BaseException:
                for worker in self.workers:
                    worker.process.kill()
                raise
        returns, bonuses, lengths = (
            torch.from_numpy(results).to(entrants.genomes.device).view(-1, episodes, 3).unbind(2)
        )
        summed = torch.from_numpy(moments).to(returns.device).unflatten(0, returns.shape)
        return Rollouts(returns.contiguous(), bonuses.contiguous(), lengths.int(), summed)

    def close(self) -> None:
        for worker in self.workers:
            worker.send(pickle.dumps(None))
        while self.workers:
            process = self.workers.pop().process
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)
            process.kill()
            process.wait()
            with contextlib.suppress(OSError):
                process.stdin.close()
            process.stdout.close()
