"""A worker process: plays whole episodes for the trainer that started it.

Messages are pickles on its standard input and output, between two processes of one run.
"""

import contextlib
import os
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from neuroevo.controllers.controller import Controller, TaskInfo
from neuroevo.errors import UserError
from neuroevo.kernels import cpu
from neuroevo.kernels.source import Kernel
from neuroevo.tasks.episode import FAILED, Episode, play_episode, seed_global_generators

LIVE = 1  # see cuda/platform.h


@dataclass(frozen=True)
class Briefing:
    make: Callable[[], Any]
    task: TaskInfo
    controller: Controller
    bounds: np.ndarray
    track_moments: bool
    network: (
        Any  # the OwnNetwork, if the controller is a user's module; only then is torch imported
    )


@dataclass(frozen=True)
class Job:
    genomes: np.ndarray  # [members, genes]
    normalizers: np.ndarray  # [members, 2, inputs]
    episodes: list[tuple[int, int]]  # member, seed
    horizon: int


class Player:
    def __init__(self, briefing: Briefing) -> None:
        controller, self.task = briefing.controller, briefing.task
        self.env = briefing.make()
        self.tracked = controller.inputs * briefing.track_moments
        self.arrays: dict[str, Any] = {
            "genomes": np.zeros(controller.genes, np.float32),
            "groups": np.zeros(1, np.int32),
            "normalizers": np.zeros((2, controller.inputs), np.float32),
            "bounds": briefing.bounds,
            "observations": np.zeros(controller.inputs, np.float32),
            "status": np.zeros(1, np.uint8),
            "memory": np.zeros(controller.memory, np.float32),
            "moments": np.zeros((2, self.tracked)),
            "actions": np.zeros(controller.outputs, np.float32),
            "episodes": 1,
        }
        self.network = briefing.network
        if self.network:
            self.act = self._actor(self._run_module)
        else:
            kernel = Kernel("act", controller.specialization(briefing.track_moments))
            self.act = self._actor(cpu.prepare(kernel, 1, 1, self.arrays))

    def _run_module(self) -> None:
        """What cuda/act.cu does, around a user's module."""
        arrays = self.arrays
        outputs = self.network.run_numpy(arrays["observations"], arrays["normalizers"])
        arrays["status"][:] = (
            np.isfinite(arrays["observations"]).all() and np.isfinite(outputs).all()
        )
        arrays["actions"][:] = outputs.clip(*arrays["bounds"][2:])
        if self.tracked:
            deviations = arrays["observations"].astype(np.float64) - arrays["normalizers"][0]
            arrays["moments"] += [deviations, deviations**2]

    def _actor(self, control: Callable[[], None]) -> Callable[[Any], Any]:
        flatten = self.task.observations.flatten
        decode: Callable[[np.ndarray], Any] = self.task.actions.decode
        inputs, outputs, status = (
            self.arrays["observations"],
            self.arrays["actions"],
            self.arrays["status"].data,
        )
        if self.task.action_space["type"] == "Box" and self.task.action_space["dtype"] == "float32":
            outputs, decode = (
                outputs.reshape(self.task.action_space["shape"]),
                np.array,
            )  # already clipped

        def act(observation: Any) -> Any:
            try:
                flatten(observation, inputs)
            except (ValueError, TypeError, LookupError) as error:
                raise UserError(
                    f"{self.task.env} gave an observation outside its space: {error}"
                ) from None
            control()
            return decode(outputs) if status[0] == LIVE else FAILED

        return act

    def play(self, job: Job) -> tuple[list[Episode], np.ndarray]:
        arrays, episodes, moments = self.arrays, [], np.zeros((len(job.episodes), 2, self.tracked))
        task = self.task.cut_at(job.horizon)
        for index, (member, seed) in enumerate(job.episodes):
            arrays["genomes"][:], arrays["normalizers"][:] = (
                job.genomes[member],
                job.normalizers[member],
            )
            arrays["status"][:], arrays["memory"][:], arrays["moments"][:] = LIVE, 0, 0
            if self.network:
                self.network.load(arrays["genomes"])
            seed_global_generators(seed)
            episodes.append(play_episode(self.env, task, seed, self.act))
            moments[index] = arrays["moments"]
        return episodes, moments


def _listen(requests: IO[bytes], inbox: "queue.SimpleQueue[bytes]") -> None:
    """The pipe closes when the trainer ends, however it ends. Then this process goes too, even in mid-episode."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError, OSError):
        while True:
            inbox.put(pickle.load(requests))
    os._exit(0)


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever the env prints must not land among the replies
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()

    def reply(message: Any) -> None:
        sys.stdout.flush()
        with contextlib.suppress(BrokenPipeError):
            replies.write(pickle.dumps(message))
            replies.flush()

    try:
        player = Player(pickle.loads(inbox.get()).open())
        while job := pickle.loads(inbox.get()):
            reply(player.play(job))
        player.env.close()
    except UserError as error:
        reply(error)
    except Exception:
        reply(traceback.format_exc())
    sys.stdout.flush()
    os._exit(0)  # the listener holds the pipe's lock, on which an orderly exit would wait
