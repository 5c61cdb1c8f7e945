"""Gymnasium envs in worker processes, as a batch of worlds that step together."""

import numpy as np
import torch
from torch import Tensor

from neuroevo.evaluation.lockstep.worlds import Step
from neuroevo.evaluation.workers.pool import WorkerPool
from neuroevo.evaluation.workers.worker import StepJob


class WorkerWorlds:
    """Each worker holds an equal run of the envs. `name` tells them from other islands' envs."""

    def __init__(self, pool: WorkerPool, name: int, count: int, inputs: int) -> None:
        self.pool = pool
        self.name = name
        self.observations = np.zeros((count, inputs), np.float32)

    def reset(self, seeds: Tensor) -> Tensor:
        return self.restart(torch.ones_like(seeds, dtype=torch.bool), seeds)

    def restart(self, worlds: Tensor, seeds: Tensor) -> Tensor:
        return self._call("reset", worlds, seeds).observations

    def step(self, actions: Tensor, live: Tensor) -> Step:
        return self._call("step", live, actions)

    def _call(self, method: str, mask: Tensor, arguments: Tensor) -> Step:
        count = len(self.observations)
        workers = self.pool.started(count)
        worlds = np.flatnonzero(mask.cpu().numpy())
        values = arguments.cpu().numpy()
        owners = worlds * len(workers) // count
        shares = {worker: worlds[owners == index] for index, worker in enumerate(workers)}
        shares = {worker: share for worker, share in shares.items() if len(share)}
        signals = np.zeros((count, 3), np.float32)
        try:
            for worker, share in shares.items():
                worker.ask(StepJob(self.name, method, share.tolist(), values[share]))
            for worker, share in shares.items():
                self.observations[share], signals[share] = worker.answer()
        except BaseException:
            self.pool.close()  # or a reply that is on its way would answer a later question
            raise
        rewards, terminated, truncated = torch.from_numpy(signals).to(mask.device).T
        observations = torch.from_numpy(self.observations).to(mask.device)
        return Step(observations, rewards, terminated, {}, truncated=truncated.bool())
