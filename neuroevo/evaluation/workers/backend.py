"""The worker backend: processes play whole episodes of any Gymnasium env."""

import contextlib
import pickle
import threading
import time
from collections.abc import Collection
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from neuroevo.controllers.controller import Controller
from neuroevo.errors import TrainingError, UserError
from neuroevo.evaluation.backend import Backend, Batch, OpenBackend, Setup
from neuroevo.evaluation.results import Evaluation
from neuroevo.evaluation.workers.worker import Assignment, Briefing, Job, Report
from neuroevo.kernels import cpu
from neuroevo.kernels.cache import cache_folder
from neuroevo.system import activity
from neuroevo.system.processes import Parcel, end_processes, start_python
from neuroevo.tasks.task import Task

JOB_SECONDS = 1.0  # a job is kept to about this long, so that a slow batch shows its progress
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Worker:
    def __init__(self) -> None:
        environment = _ONE_THREAD | {"NEUROEVO_CACHE": str(cache_folder())}
        self.process = start_python("neuroevo.evaluation.workers.worker", environment)
        self.briefed = False
        self.most_episodes = 1  # per job: as many as it has been playing in JOB_SECONDS

    def send(self, content: bytes) -> None:
        with contextlib.suppress(OSError):  # the reply, or the lack of one, will tell why
            self.process.stdin.write(pickle.dumps(content))
            self.process.stdin.flush()

    def play(self, briefing: bytes, job: Job) -> list[Report]:
        if not self.briefed:
            self.send(briefing)
            self.briefed = True
        began = time.perf_counter()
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
        self.most_episodes = int(JOB_SECONDS * len(reply) / (time.perf_counter() - began))
        return reply


class _Queue:
    """Hands out a batch's episodes in shares that shrink, so that the workers finish together."""

    def __init__(self, batch: Batch, workers: int) -> None:
        self.batch = batch
        self.workers = workers
        self.genes = batch.genes.cpu().numpy()
        self.groups = batch.groups.cpu().numpy()
        self.scaling = batch.observation_scaling.cpu().numpy()
        self.shared = np.empty((len(self.scaling), 0), np.float32)
        if batch.shared is not None:
            self.shared = batch.shared.cpu().numpy()
        self.worlds = len(self.genes) * batch.episodes
        self.taken = 0
        self.lock = threading.Lock()

    def take(self, most: int) -> range:
        with self.lock:
            first = self.taken
            size = max(1, min((self.worlds - first) // (3 * self.workers), most))
            self.taken = min(self.worlds, first + size)
            return range(first, self.taken)

    def job(self, share: range) -> Job:
        episodes = self.batch.episodes
        members = slice(share[0] // episodes, share[-1] // episodes + 1)
        assignments = []
        for world in share:
            member, episode = divmod(world, episodes)
            seed = int(self.batch.seeds[self.groups[member], episode])
            assignments.append(Assignment(member - members.start, seed))
        present, groups = np.unique(self.groups[members], return_inverse=True)
        return Job(
            genes=self.genes[members],
            groups=groups,
            shared=self.shared[present],
            observation_scaling=self.scaling[present],
            episodes=assignments,
            horizon=self.batch.horizon,
            measured=self.batch.measured,
            with_info=self.batch.with_info,
        )


def _wait_for(futures: Collection[Future[None]], reports: list[Report | None]) -> None:
    """Raises the first error of any."""
    while futures:
        done, futures = wait(futures, activity.INTERVAL, return_when=FIRST_EXCEPTION)
        for future in done:
            future.result()
        if futures:
            activity.report_share(1 - reports.count(None) / len(reports))


def worker_backend(task: Task, controller: Controller) -> OpenBackend:
    """Workers take any Gymnasium env, and any controller."""
    return WorkerBackend


class WorkerBackend(Backend):
    device = torch.device("cpu")

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        briefing = Briefing(
            make=setup.task.make,
            stock=setup.task.stock,
            task=setup.task.info,
            controller=setup.controller,
            bounds=setup.bounds,
            tracks_moments=setup.tracks_moments,
            measured=setup.measured,
        )
        self.briefing = pickle.dumps(Parcel.of(briefing))
        self.workers: list[_Worker] = []

    def play(self, batch: Batch) -> Evaluation:
        worlds = len(batch.genes) * batch.episodes
        while len(self.workers) < min(cpu.thread_count(), worlds):
            self.workers.append(_Worker())
        batch = replace(batch, measured=batch.measured and self.setup.measured)
        queue = _Queue(batch, len(self.workers))
        reports: list[Any] = [None] * worlds

        def serve(worker: _Worker) -> None:
            while share := queue.take(worker.most_episodes):
                reports[share.start : share.stop] = worker.play(self.briefing, queue.job(share))

        try:
            with ThreadPoolExecutor(len(self.workers)) as pool:
                try:
                    futures = [pool.submit(serve, worker) for worker in self.workers]
                    _wait_for(futures, reports)
                except BaseException:
                    end_processes([worker.process for worker in self.workers])
                    raise
        except BaseException:
            self.close()  # so that a later batch starts new workers
            raise
        return self._evaluation(reports, batch)

    def _evaluation(self, reports: list[Report], batch: Batch) -> Evaluation:
        def by_member(values: list[Any], dtype: type) -> torch.Tensor:
            tensor = torch.from_numpy(np.array(values, dtype)).to(batch.genes.device)
            return tensor.unflatten(0, (len(batch.genes), batch.episodes))

        # An episode that failed before its first step has no sums.
        examples = {name: total for report in reports for name, total in report.sums.items()}
        sums = {}
        for name, example in examples.items():
            nothing = np.zeros_like(example)
            sums[name] = by_member([each.sums.get(name, nothing) for each in reports], np.float64)
        finals = None
        if batch.measured:
            finals = by_member([report.final_observation for report in reports], np.float32)
        evaluation = Evaluation.from_sums(
            returns=by_member([report.total for report in reports], np.float64),
            lengths=by_member([report.length for report in reports], np.int32),
            sums=sums,
            moments=by_member([report.moments for report in reports], np.float64),
            final_observations=finals,
        )
        if not batch.with_info:
            return evaluation
        infos = [report.info for report in reports]
        firsts = range(0, len(infos), batch.episodes)
        return replace(
            evaluation, infos=[infos[first : first + batch.episodes] for first in firsts]
        )

    def close(self) -> None:
        processes = [worker.process for worker in self.workers if not worker.process.stdin.closed]
        end_processes(processes)
        while self.workers:
            self.workers.pop().process.stdout.close()
