"""Chooses the simulator and the device for a task."""

import functools
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from neuroevo.errors import UserError
from neuroevo.evaluation.fused import FusedSimulator, fused_dynamics
from neuroevo.evaluation.lockstep import LockstepSimulator
from neuroevo.evaluation.simulator import Setup, Simulator, Unsupported
from neuroevo.system.console import say
from neuroevo.tasks.task import Task

# A GPU thread is far slower than a core, so a GPU wins only with many worlds at once: this many for each core.
GPU_WORLDS_PER_CORE = {
    "fused": 512,
    "torch": 512,
    "mjx": 64,
    "warp": 64,
    "brax": 32,
    "playground": 32,
}
_LIBRARIES = {"mjx": "jax", "warp": "mujoco_warp"}

Opener = Callable[[Setup], Simulator]


@dataclass(frozen=True)
class Route:
    name: str
    device: torch.device
    open: Opener


def _cuda_device(name: str) -> torch.device:
    if not torch.cuda.is_available():
        cause = "torch sees no GPU" if torch.version.cuda else "this build of torch has no CUDA"
        raise UserError(f"--device {name} cannot be used: {cause}; use --device cpu")
    index = int(name.partition(":")[2] or torch.cuda.current_device())
    if index >= torch.cuda.device_count():
        raise UserError(
            f"--device {name} does not exist: there are {torch.cuda.device_count()} GPUs"
        )
    return torch.device("cuda", index)


def open_worlds(sim: str, task: Task, device: torch.device, count: int) -> Any:
    if sim == "mujoco":
        from neuroevo.evaluation.engines.mujoco_cpu import MujocoWorlds

        return MujocoWorlds(task.definition)
    if sim == "mjx":
        from neuroevo.evaluation.engines.mjx import mjx_worlds

        return mjx_worlds(task.definition, device, count)
    if sim == "warp":
        from neuroevo.evaluation.engines.warp import WarpWorlds

        return WarpWorlds(task.definition, device)
    return task.env if sim == "torch" else task.env.worlds(device, count)


def _opener(sim: str, task: Task, worlds: int, own_network: bool) -> Opener:
    if sim not in task.simulators:
        raise Unsupported(f"{task.info.env} runs on --sim {', '.join(task.simulators)}")
    if sim == "gymnasium":
        from neuroevo.evaluation.workers import WorkerSimulator

        return WorkerSimulator
    if lacks := getattr(task.definition, "lacks", None):
        raise Unsupported(
            f"the batched definition of {task.info.env} does not honor {', '.join(lacks)}"
        )
    if sim != "fused":
        return lambda setup: LockstepSimulator(
            setup, sim, open_worlds(sim, task, setup.device, worlds)
        )
    if own_network:
        raise Unsupported("a torch module cannot run inside a fused kernel")
    return functools.partial(FusedSimulator, dynamics=fused_dynamics(task))


def _gains_from_a_gpu(sim: str, worlds: int, threads: int) -> bool:
    if worlds < GPU_WORLDS_PER_CORE.get(sim, torch.inf) * threads or not torch.cuda.is_available():
        return False
    if sim in ("mjx", "brax", "playground"):
        from neuroevo.evaluation.engines.jax_worlds import import_jax

        return import_jax(f"--sim {sim}").default_backend() == "gpu"
    return True


def _by_speed(task: Task, device: str, worlds: int, threads: int) -> list[str]:
    def wanted(sim: str) -> bool:
        if sim in _LIBRARIES:  # on a CPU these are slower than MuJoCo itself
            on_gpu = device.startswith("cuda") or (device == "auto" and torch.cuda.is_available())
            installed = on_gpu and importlib.util.find_spec(_LIBRARIES[sim]) is not None
            return installed and (device != "auto" or _gains_from_a_gpu(sim, worlds, threads))
        return sim != "mujoco" or not device.startswith("cuda")

    return [sim for sim in task.simulators if wanted(sim)]


def choose_route(
    task: Task, sim: str, device: str, worlds: int, threads: int, own_network: bool = False
) -> Route:
    """`worlds` is how many episodes will be played at once."""
    lacks: dict[str, None] = {}
    for name in _by_speed(task, device, worlds, threads) if sim == "auto" else [sim]:
        try:
            opener = _opener(name, task, worlds, own_network)
            break
        except Unsupported as lack:
            lacks[str(lack)] = None
    else:
        advice = (
            "use --sim auto" if sim != "auto" else "use --device cpu, or install the warp extra"
        )
        raise UserError(
            f"--sim {sim} cannot be used: {'; '.join(lacks) or 'no GPU simulator is installed'}; {advice}"
        )
    if lacks:
        say(f"{'; '.join(lacks)}, so this runs on --sim {name}")
    if device == "auto":
        device = "cuda" if _gains_from_a_gpu(name, worlds, threads) else "cpu"
    chosen = torch.device("cpu") if device == "cpu" else _cuda_device(device)
    if name == "mujoco" and chosen.type == "cuda":
        raise UserError("--sim mujoco runs on the CPU; use --device cpu, or --sim warp or mjx")
    return Route(name, chosen, opener)
