"""The worker processes of one simulator."""

from typing import Any

from neuroevo.errors import TrainingError, UserError
from neuroevo.evaluation.workers.worker import Job, StepJob, WorkerSetup
from neuroevo.kernels import cpu
from neuroevo.kernels.cache import cache_folder
from neuroevo.system.portable import PortableObject
from neuroevo.system.processes import Child, end_children

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Worker(Child):
    def __init__(self, setup: PortableObject) -> None:
        environment = _ONE_THREAD | {"NEUROEVO_CACHE": str(cache_folder())}
        super().__init__("neuroevo.evaluation.workers.worker", environment)
        self.unsent = [setup]  # sending waits for the process to start, so that is put off
        self.most_episodes = 1  # in a job, by how long its last ones took

    def ask(self, job: Job | StepJob) -> None:
        if self.unsent:
            self.send(self.unsent.pop())
        self.send(job)

    def answer(self) -> Any:
        try:
            reply = self.receive()
        except EOFError:
            code = self.process.wait()
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise TrainingError(f"a worker process {cause} while it ran the env") from None
        if isinstance(reply, UserError):
            raise reply
        if isinstance(reply, str):
            raise TrainingError(f"the env failed in a worker process:\n{reply.rstrip()}")
        return reply


class WorkerPool:
    def __init__(self, setup: WorkerSetup) -> None:
        self.setup = PortableObject.of(setup)
        self.workers: list[Worker] = []

    def started(self, wanted: int) -> list[Worker]:
        """Returns this many workers, or one for each thread if that is fewer."""
        count = min(cpu.thread_count(), wanted)
        while len(self.workers) < count:
            self.workers.append(Worker(self.setup))
        return self.workers[:count]

    def close(self) -> None:
        """Ends the workers. A later call of `started` makes new ones."""
        workers, self.workers = self.workers, []
        end_children(workers)
