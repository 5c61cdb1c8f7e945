"""A worker process: plays whole episodes for the process that started it.

Messages are pickles on its standard input and output, between two processes of one run. It
imports torch only if the controller is a user's module.
"""

import contextlib
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import IO, Any, NamedTuple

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
    prepare_to_kill_session,
    receive_until_closed,
    take_pipes_to_parent,
)
from neuroevo.tasks.episode import FAILED, Meter, play_episode
from neuroevo.tasks.gym_measures import AllMeasures, InfoNumbers, bonus_only
from neuroevo.tasks.task import close_env


@dataclass(frozen=True)
class Briefing:
    make: Callable[[], Any]
    stock: str | None
    task: TaskInfo
    controller: Controller
    bounds: np.ndarray
    tracks_moments: bool
    measured: bool


class Assignment(NamedTuple):
    member: int  # among the job's
    seed: int


@dataclass(frozen=True)
class Job:
    genes: np.ndarray  # [members, genes]
    groups: np.ndarray  # [members]: among the job's
    shared: np.ndarray  # [groups, shared genes], of which there are none without low-rank noise
    observation_scaling: np.ndarray  # [groups, 2, inputs]
    episodes: list[Assignment]
    horizon: int
    measured: bool
    with_info: bool


class Report(NamedTuple):
    """On one episode."""

    total: float
    length: int
    sums: dict[str, Any]
    moments: np.ndarray
    final_observation: np.ndarray | None
    info: dict[str, float]


class Player:
    """Runs the act kernel on one world, with arrays that stay the same from step to step."""

    def __init__(self, briefing: Briefing, env: Any) -> None:
        self.briefing = briefing
        self.task = briefing.task
        self.env = env
        self.meter: Meter = (
            AllMeasures(self.env, briefing.stock) if briefing.measured else bonus_only
        )
        controller = briefing.controller
        self.kernel = Kernel("act", controller.kernel_source(briefing.tracks_moments))
        self.inputs = np.zeros(controller.inputs, np.float32)
        self.outputs = np.zeros(controller.outputs, np.float32)
        self.status = np.zeros(1, np.uint8)
        self.memory = np.zeros(controller.memory, np.float32)
        self.moments = np.zeros((2, controller.inputs if briefing.tracks_moments else 0))

    def _flatten(self, observation: Any) -> None:
        try:
            self.task.observations.flatten(observation, self.inputs)
        except (ValueError, TypeError, LookupError) as error:
            raise UserError(
                f"{self.task.env} gave an observation outside its space: {error}"
            ) from None

    def _actor(self, job: Job, member: int) -> Callable[[Any], Any]:
        group = job.groups[member]
        scaling = job.observation_scaling[group]
        feed = self.briefing.controller.feed_one(job.genes[member], scaling, self.inputs)
        # The launch holds only these arrays' addresses, so they must outlive it.
        self.arguments = {
            "genomes": feed.rows,
            "groups": np.zeros(1, np.int32),
            "shared": job.shared[group],
            "normalizers": scaling,
            "bounds": self.briefing.bounds,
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

    def play(self, job: Job) -> list[Report]:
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
            episode = play_episode(self.env, task, seed, act, meter)
            final = None
            if job.measured:
                self._flatten(episode.final_observation)
                final = self.inputs.copy()
            report = Report(
                total=episode.total,
                length=episode.length,
                sums=episode.sums,
                moments=self.moments.copy(),
                final_observation=final,
                info=numbers.metrics(),
            )
            reports.append(report)
        return reports


def _listen(requests: IO[bytes], inbox: "queue.SimpleQueue[bytes | None]") -> None:
    """Receives the parent's requests. When the parent ends, so does this, even in mid-episode."""
    receive_until_closed(requests, inbox)
    time.sleep(CLOSE_SECONDS)
    kill_session = prepare_to_kill_session(os.getpid())
    kill_session()


class _Leaving:
    """Handles the signals to stop. Only the first interrupts, so that the env can be closed."""

    def __init__(self) -> None:
        self.has_begun = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if not self.has_begun:
            self.has_begun = True
            raise SystemExit(128 + number)


def main() -> None:
    requests, replies = take_pipes_to_parent()
    inbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    leaving = _Leaving()

    def receive() -> Any:
        message = inbox.get()
        if message is None:
            leaving.has_begun = True  # the signal that follows must not interrupt the closing
            raise SystemExit(128 + signal.SIGTERM)
        return pickle.loads(message)

    def reply(message: Any) -> None:
        sys.stdout.flush()
        with contextlib.suppress(BrokenPipeError):
            replies.write(pickle.dumps(message))
            replies.flush()

    env = None
    status = 0
    try:
        signal.signal(signal.SIGTERM, leaving)
        threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
        briefing = receive().open()
        env = briefing.make()
        player = Player(briefing, env)
        while True:
            reply(player.play(receive()))
    except SystemExit as stop:
        leaving.has_begun = True
        status = stop.code if isinstance(stop.code, int) else 1
    except Exception as error:
        leaving.has_begun = True
        reply(error if isinstance(error, UserError) else traceback.format_exc())
    try:
        close_env(env)
    except Exception:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(status)  # the listener holds the pipe's lock, on which an orderly exit would wait
