"""The worker route: processes play whole episodes of any Gymnasium env."""

import contextlib
import pickle
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import torch

from neuroevo.controllers.controller import Controller
from neuroevo.errors import TrainingError, UserError
from neuroevo.evaluation.results import Evaluation
from neuroevo.evaluation.route import Batch, OpenRoute, Route, Setup
from neuroevo.evaluation.worker import Assignment, Briefing, Job, Report
from neuroevo.kernels import cpu
from neuroevo.kernels.cache import cache_folder
from neuroevo.system.processes import Parcel, end_processes, start_python
from neuroevo.tasks.task import Task

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Worker:
    def __init__(self) -> None:
        environment = _ONE_THREAD | {"NEUROEVO_CACHE": str(cache_folder())}
        self.process = start_python("neuroevo.evaluation.worker", environment)
        self.briefed = False

    def send(self, content: bytes) -> None:
        with contextlib.suppress(OSError):  # the reply, or the lack of one, will tell why
            self.process.stdin.write(pickle.dumps(content))
            self.process.stdin.flush()

    def play(self, briefing: bytes, job: Job) -> list[Report]:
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


class _Queue:
    """Hands out a batch's episodes in shares that shrink, so that the workers finish together."""

    def __init__(self, batch: Batch, workers: int) -> None:
        self.batch = batch
        self.workers = workers
        self.genes = batch.genes.cpu().numpy()
        self.groups = batch.groups.cpu().numpy()
        self.tables = batch.tables.cpu().numpy()
        self.shared = np.empty((len(self.tables), 0), np.float32)
        if batch.shared is not None:
            self.shared = batch.shared.cpu().numpy()
        self.worlds = len(self.genes) * batch.episodes
        self.taken = 0
        self.lock = threading.Lock()

    def take(self) -> range:
        with self.lock:
            first = self.taken
            size = max(1, (self.worlds - first) // (3 * self.workers))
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
            tables=self.tables[present],
            episodes=assignments,
            horizon=self.batch.horizon,
        )


def worker_route(task: Task, controller: Controller) -> OpenRoute:
    """Workers take any Gymnasium env, and any controller."""
    return WorkerRoute


class WorkerRoute(Route):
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
        queue = _Queue(batch, len(self.workers))
        reports: list[Any] = [None] * worlds

        def serve(worker: _Worker) -> None:
            while share := queue.take():
                reports[share.start : share.stop] = worker.play(self.briefing, queue.job(share))

        try:
            with ThreadPoolExecutor(len(self.workers)) as pool:
                try:
                    futures = [pool.submit(serve, worker) for worker in self.workers]
                    for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                        future.result()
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
        if self.setup.measured:
            finals = by_member([report.final_observation for report in reports], np.float32)
        return Evaluation.from_sums(
            returns=by_member([report.total for report in reports], np.float64),
            lengths=by_member([report.length for report in reports], np.int32),
            sums=sums,
            moments=by_member([report.moments for report in reports], np.float64),
            final_observations=finals,
        )

    def close(self) -> None:
        processes = [worker.process for worker in self.workers if not worker.process.stdin.closed]
        end_processes(processes)
        while self.workers:
            self.workers.pop().process.stdout.close()
