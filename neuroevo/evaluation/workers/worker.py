"""A worker process, which runs whole episodes. It imports torch only for a user's module."""

import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from neuroevo.controllers.controller import Controller
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
from neuroevo.kernels import cpu
from neuroevo.kernels.source import Kernel
from neuroevo.kernels.status import Status
from neuroevo.system.generators import seed_global_generators
from neuroevo.system.processes import (
    CLOSE_SECONDS,
    Parent,
    prepare_to_kill_session,
    terminate_main_thread,
)
from neuroevo.tasks.episode import (
    FAILED,
    Meter,
    blew_up,
    checked_step,
    first_observation,
    run_episode,
)
from neuroevo.tasks.gym_measures import InfoNumbers, bonus_only, full_meter, with_effort
from neuroevo.tasks.task import close_env


@dataclass(frozen=True)
class WorkerSetup:
    make: Callable[[], Any]
    stock: str | None
    task: TaskInfo
    controller: Controller
    bounds: np.ndarray
    tracks_moments: bool
    measured: bool


@dataclass(frozen=True)
class Job:
    genes: np.ndarray  # [members, genes]
    groups: np.ndarray  # [members]: among the job's
    shared: np.ndarray  # [groups, shared genes], of which there are none without low-rank noise
    observation_scaling: np.ndarray  # [groups, 2, inputs]
    episodes: list[tuple[int, int]]  # each one's member among the job's, and its seed
    horizon: int
    measured: bool
    with_info: bool


class StepJob(NamedTuple):
    """Resets or steps some envs that the worker keeps for a collector."""

    collector: int
    method: str  # "reset" or "step"
    worlds: list[int]
    arguments: np.ndarray  # each world's seed, or its controller's outputs


class Report(NamedTuple):
    """On one episode."""

    total: float
    length: int
    terminated: bool
    sums: dict[str, Any]
    moments: np.ndarray
    final_observation: np.ndarray | None
    info: dict[str, float]


class EpisodeRunner:
    """Runs the act kernel on one world, with arrays that stay the same from step to step."""

    def __init__(self, setup: WorkerSetup, env: Any) -> None:
        self.setup = setup
        self.task = setup.task
        self.env = env
        self.kept_envs: dict[tuple[int, int], Any] = {}  # by collector and world
        self.next_seeds: dict[tuple[int, int], int] = {}  # of the global generators
        self.meter: Meter = bonus_only
        if setup.measured:
            self.meter = with_effort(full_meter(self.env, setup.stock), self.task.actions)
        controller = setup.controller
        self.kernel = Kernel("act", controller.kernel_source(setup.tracks_moments))
        self.inputs = np.zeros(controller.inputs, np.float32)
        self.outputs = np.zeros(controller.outputs, np.float32)
        self.status = np.zeros(1, np.uint8)
        self.memory = np.zeros(controller.memory, np.float32)
        self.moments = np.zeros((2, controller.inputs if setup.tracks_moments else 0))

    def _flatten(self, observation: Any, out: np.ndarray | None = None) -> None:
        try:
            self.task.observations.flatten(observation, self.inputs if out is None else out)
        except (ValueError, TypeError, LookupError) as error:
            raise UserError(
                f"{self.task.env} gave an observation outside its space: {error}"
            ) from None

    def _actor(self, job: Job, member: int) -> Callable[[Any], Any]:
        group = job.groups[member]
        scaling = job.observation_scaling[group]
        feed = self.setup.controller.numpy_step_input(job.genes[member], scaling, self.inputs)
        # The launch holds only these arrays' addresses, so they must outlive it.
        self.arguments = {
            "genomes": feed.rows,
            "groups": np.zeros(1, np.int32),
            "shared": job.shared[group],
            "scaling": scaling,
            "bounds": self.setup.bounds,
            "observations": self.inputs,
            "status": self.status,
            "memory": self.memory,
            "moments": self.moments,
            "actions": self.outputs,
            "episodes": 1,
        }
        launch = cpu.prepare(self.kernel, 1, 1, self.arguments)
        status = self.status.data  # quicker to index than the array
        live = Status.LIVE.value
        space = self.task.action_space
        outputs = self.outputs
        decode: Callable[[np.ndarray], Any] = self.task.actions.decode
        if space["type"] == "Box" and space["dtype"] == "float32":  # the kernel has clipped them
            outputs = outputs.reshape(space["shape"])
            decode = np.array

        def act(observation: Any) -> Any:
            self._flatten(observation)
            feed.refresh()
            launch()
            return decode(outputs) if status[0] == live else FAILED

        return act

    def run(self, job: Job) -> list[Report]:
        task = self.task.cut_at(job.horizon)
        reports = []
        acting = None
        for member, seed in job.episodes:
            if member != acting:
                acting = member
                act = self._actor(job, member)
            self.status[:] = Status.LIVE
            self.memory[:] = 0
            self.moments[:] = 0
            seed_global_generators(seed)
            numbers = InfoNumbers(self.meter if job.measured else bonus_only)
            meter = numbers if job.with_info else numbers.meter
            episode = run_episode(self.env, task, seed, act, meter)
            final = None
            if job.measured:
                self._flatten(episode.final_observation)
                final = self.inputs.copy()
            report = Report(
                total=episode.total,
                length=episode.length,
                terminated=episode.terminated,
                sums=episode.sums,
                moments=self.moments.copy(),
                final_observation=final,
                info=numbers.metrics(),
            )
            reports.append(report)
        return reports

    def step(self, job: StepJob) -> tuple[np.ndarray, np.ndarray]:
        """Returns each env's observation, and a row of its reward, terminated and truncated."""
        observations = np.empty((len(job.worlds), len(self.inputs)), np.float32)
        signals = np.zeros((len(job.worlds), 3), np.float32)
        for row, (world, argument) in enumerate(zip(job.worlds, job.arguments, strict=True)):
            name = (job.collector, world)
            if name not in self.kept_envs:
                self.kept_envs[name] = self.setup.make()
            env = self.kept_envs[name]
            seed = int(argument) if job.method == "reset" else self.next_seeds[name]
            # Envs take turns, so one that draws from these must not see the others' draws.
            self.next_seeds[name] = hash((seed, 1)) % 2**31
            if not self.setup.stock:
                seed_global_generators(seed)
            if job.method == "reset":
                observation = first_observation(env, self.task, seed)
            else:
                action = self.task.actions.decode(argument)
                observation, reward, terminated, truncated, _ = checked_step(env, self.task, action)
                has_failed = blew_up(getattr(env.unwrapped, "data", None))
                signals[row] = (math.nan if has_failed else reward, terminated, truncated)
            self._flatten(observation, observations[row])
        return observations, signals


def _leave_with_parent() -> None:
    """Stops the main thread, even in mid-episode. If that does not end the process, kills it."""
    terminate_main_thread()
    time.sleep(CLOSE_SECONDS)
    kill_session = prepare_to_kill_session(os.getpid())
    kill_session()


def main(parent: Parent) -> None:
    is_leaving = False

    def stop(number: int, frame: FrameType | None) -> None:
        """Only the first signal interrupts, so that the env can be closed."""
        nonlocal is_leaving
        if not is_leaving:
            is_leaving = True
            raise SystemExit(128 + number)

    def receive() -> Any:
        message = parent.receive()
        if message is None:  # an idle process may miss the signal
            stop(signal.SIGTERM, None)
        return message

    env = runner = None
    status = 0
    try:
        signal.signal(signal.SIGTERM, stop)
        parent.listen(on_close=_leave_with_parent)
        setup = receive().load()
        env = setup.make()
        runner = EpisodeRunner(setup, env)
        while True:
            job = receive()
            parent.send(runner.step(job) if isinstance(job, StepJob) else runner.run(job))
    except SystemExit as ending:
        is_leaving = True
        status = ending.code if isinstance(ending.code, int) else 1
    except Exception as error:
        is_leaving = True
        parent.send(error if isinstance(error, UserError) else traceback.format_exc())
    try:
        for each in [env, *(runner.kept_envs.values() if runner else ())]:
            close_env(each)
    except Exception:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(status)  # without waiting for threads that the env has left
