"""Chooses the simulator and the device for a task."""

import importlib.util
from dataclasses import dataclass

import torch

from neuroevo.controllers.controller import Controller
from neuroevo.errors import UserError
from neuroevo.evaluation.lockstep import LockstepRoute
from neuroevo.evaluation.route import OpenRoute, Unsupported
from neuroevo.kernels import cpu
from neuroevo.settings.registry import SIMULATORS
from neuroevo.system.console import say
from neuroevo.system.lazy import find
from neuroevo.tasks.jax_setup import import_jax
from neuroevo.tasks.task import Task


@dataclass(frozen=True)
class Choice:
    sim: str
    device: torch.device
    open: OpenRoute


def named_device(name: str) -> torch.device:
    """For cpu, cuda or cuda:N."""
    if name == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "torch sees no GPU" if torch.version.cuda else "this build of torch has no CUDA"
        raise UserError(f"--device {name} cannot be used: {cause}; use --device cpu")
    index = int(name.partition(":")[2] or torch.cuda.current_device())
    gpus = torch.cuda.device_count()
    if index >= gpus:
        raise UserError(f"--device {name} does not exist: there are {gpus} GPUs")
    return torch.device("cuda", index)


def require_honored(sim: str, task: Task) -> None:
    """Raises Unsupported unless the simulator takes this task with all of its arguments."""
    if sim not in task.simulators:
        raise Unsupported(f"{task.info.env} runs on --sim {', '.join(task.simulators)}")
    if task.lacks and sim != task.reference:
        raise Unsupported(
            f"the batched definition of {task.info.env} does not honor {', '.join(task.lacks)}"
        )


def _opener(sim: str, task: Task, controller: Controller) -> OpenRoute:
    require_honored(sim, task)
    row = SIMULATORS[sim]
    if row.route:
        return find(row.route)(task, controller)
    return lambda setup: LockstepRoute(setup, find(row.worlds)(setup))


def _gains_from_a_gpu(sim: str, worlds: int) -> bool:
    row = SIMULATORS[sim]
    if worlds < row.gpu_worlds_per_core * cpu.thread_count() or not torch.cuda.is_available():
        return False
    return not row.uses_jax or import_jax(f"--sim {sim}").default_backend() == "gpu"


def _suits(sim: str, device: str, worlds: int) -> bool:
    """Whether `--sim auto` should try this simulator."""
    row = SIMULATORS[sim]
    wants_gpu = device.startswith("cuda")
    if not row.gpu_library:
        return not (row.cpu_only and wants_gpu)
    if device == "cpu" or importlib.util.find_spec(row.gpu_library) is None:
        return False
    return wants_gpu or _gains_from_a_gpu(sim, worlds)


def choose_simulator(
    task: Task, controller: Controller, sim: str, device: str, worlds: int
) -> Choice:
    """`worlds` is how many episodes will be played at once."""
    candidates = [sim]
    if sim == "auto":
        candidates = [name for name in task.simulators if _suits(name, device, worlds)]
    lacks: dict[str, None] = {}
    for name in candidates:
        try:
            opener = _opener(name, task, controller)
            break
        except Unsupported as lack:
            lacks[str(lack)] = None
    else:
        cause = "; ".join(lacks) or "no GPU simulator is installed"
        advice = (
            "use --device cpu, or install the warp extra" if sim == "auto" else "use --sim auto"
        )
        raise UserError(f"--sim {sim} cannot be used: {cause}; {advice}")
    if lacks:
        say(f"{'; '.join(lacks)}, so this runs on --sim {name}")

    if device == "auto":
        device = "cuda" if _gains_from_a_gpu(name, worlds) else "cpu"
    chosen = named_device(device)
    if SIMULATORS[name].cpu_only and chosen.type == "cuda":
        raise UserError(f"--sim {name} runs on the CPU; use --device cpu, or --sim warp or mjx")
    return Choice(name, chosen, opener)
