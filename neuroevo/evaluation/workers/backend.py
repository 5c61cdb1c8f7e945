"""The worker backend: processes play whole episodes of any Gymnasium env."""

import threading
import time
from collections.abc import Collection
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from neuroevo.evaluation.collector import Collector
from neuroevo.evaluation.results import Evaluation
from neuroevo.evaluation.simulator import Batch, Simulator, SimulatorRequest
from neuroevo.evaluation.stepped_collector import SteppedCollector
from neuroevo.evaluation.workers.pool import Worker, WorkerPool
from neuroevo.evaluation.workers.worker import Job, Report, WorkerSetup
from neuroevo.evaluation.workers.worlds import WorkerWorlds
from neuroevo.system import activity
from neuroevo.tasks.task import Task

JOB_SECONDS = 1.0  # a job is kept to about this long, so that a slow batch shows its progress


class _Queue:
    """Hands out a batch's episodes in shares that shrink, so that the workers finish together."""

    def __init__(self, batch: Batch, workers: int) -> None:
        self.batch = batch
        self.workers = workers
        self.genes = batch.genomes.cpu().numpy()
        self.groups = batch.group_index.cpu().numpy()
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
            assignments.append((member - members.start, seed))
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


class WorkerSimulator(Simulator):
    """Takes any Gymnasium env, and any controller."""

    suits_ppo = False  # it would make 64 instances of an env that may allow only one in a process

    def __init__(self, request: SimulatorRequest) -> None:
        super().__init__(request)
        setup = WorkerSetup(
            make=self.task.make,
            stock=self.task.stock,
            task=self.task.info,
            controller=self.controller,
            bounds=request.bounds,
            tracks_moments=request.tracks_moments,
            measured=bool(request.measured),
        )
        self.pool = WorkerPool(setup)
        self.collectors_opened = 0

    def open_collector(self, task: Task, worlds: int, horizon: int) -> Collector:
        self.collectors_opened += 1
        envs = WorkerWorlds(
            self.pool, self.collectors_opened, worlds, task.info.observations.inputs
        )
        return SteppedCollector(envs, task, self.controller, self.device, worlds, horizon)

    def roll_out(self, batch: Batch) -> Evaluation:
        worlds = len(batch.genomes) * batch.episodes
        workers = self.pool.started(worlds)
        batch = replace(batch, measured=batch.measured and bool(self.request.measured))
        queue = _Queue(batch, len(workers))
        reports: list[Any] = [None] * worlds

        def serve(worker: Worker) -> None:
            while share := queue.take(worker.most_episodes):
                began = time.perf_counter()
                worker.ask(queue.job(share))
                reports[share.start : share.stop] = worker.answer()
                worker.most_episodes = int(JOB_SECONDS * len(share) / (time.perf_counter() - began))

        with ThreadPoolExecutor(len(workers)) as pool:
            try:
                _wait_for([pool.submit(serve, worker) for worker in workers], reports)
            except BaseException:
                self.close()  # so that the threads end, and a later batch starts new workers
                raise
        return self._evaluation(reports, batch)

    def _evaluation(self, reports: list[Report], batch: Batch) -> Evaluation:
        def by_member(values: list[Any], dtype: type) -> torch.Tensor:
            tensor = torch.from_numpy(np.array(values, dtype)).to(batch.genomes.device)
            return tensor.unflatten(0, (len(batch.genomes), batch.episodes))

        # An episode that failed before its first step has no sums.
        examples = {name: total for report in reports for name, total in report.sums.items()}
        sums = {}
        for name, example in examples.items():
            nothing = np.zeros_like(example)
            sums[name] = by_member([each.sums.get(name, nothing) for each in reports], np.float64)
        finals = None
        if batch.measured:
            finals = by_member([report.final_observation for report in reports], np.float32)
        infos = [report.info for report in reports] if batch.with_info else []
        firsts = range(0, len(infos), batch.episodes)
        return Evaluation.from_sums(
            returns=by_member([report.total for report in reports], np.float64),
            lengths=by_member([report.length for report in reports], np.int32),
            terminated=by_member([report.terminated for report in reports], np.bool_),
            sums=sums,
            moments=by_member([report.moments for report in reports], np.float64),
            final_observations=finals,
            infos=[infos[first : first + batch.episodes] for first in firsts],
        )

    def close(self) -> None:
        self.pool.close()
