"""Chooses the simulator and the device for a task."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch

from neuroevo.console import say
from neuroevo.errors import UserError
from neuroevo.sims.fused import FusedSimulator, fused_dynamics
from neuroevo.sims.simulator import Setup, Simulator, Unsupported
from neuroevo.sims.task import Task

# A GPU thread is far slower than a core's SIMD lanes together, so a GPU wins only with many worlds at once.
GPU_WORLDS_PER_CORE = 512


@dataclass(frozen=True)
class Route:
    name: str
    device: torch.device
    open: Callable[[Setup], Simulator]


def _cuda_device(name: str) -> torch.device:
    if not torch.cuda.is_available():
        cause = "torch sees no GPU" if torch.version.cuda else "this build of torch has no CUDA"
        raise UserError(f"--device {name} cannot be used: {cause}; use --device cpu")
    index = int(name.partition(":")[2] or torch.cuda.current_device())
    if index >= torch.cuda.device_count():
        raise UserError(f"--device {name} does not exist: there are {torch.cuda.device_count()} GPUs")
    return torch.device("cuda", index)


def _opener(sim: str, task: Task) -> Callable[[Setup], Simulator]:
    if sim == "fused":
        return functools.partial(FusedSimulator, dynamics=fused_dynamics(task))
    from neuroevo.sims.workers import WorkerSimulator

    return WorkerSimulator


def choose_route(task: Task, sim: str, device: str, worlds: int, threads: int) -> Route:
    """`worlds` is how many episodes will be played at once."""
    if sim == "auto":
        sim = "fused" if task.stock and "classic_control" in task.stock else "gymnasium"
        try:
            opener = _opener(sim, task)
        except Unsupported as lack:
            say(f"{lack}, so this runs on --sim gymnasium")
            sim, opener = "gymnasium", _opener("gymnasium", task)
    else:
        try:
            opener = _opener(sim, task)
        except Unsupported as lack:
            raise UserError(f"--sim {sim} cannot be used: {lack}; use --sim auto") from None
    if device == "auto":
        gains = sim == "fused" and worlds >= GPU_WORLDS_PER_CORE * threads
        device = "cuda" if gains and torch.cuda.is_available() else "cpu"
    return Route(sim, torch.device("cpu") if device == "cpu" else _cuda_device(device), opener)
