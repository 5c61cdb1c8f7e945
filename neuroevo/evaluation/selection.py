"""Chooses the simulator and the device for a request, and opens it."""

import importlib.util
from collections.abc import Iterator
from dataclasses import replace

import torch

from neuroevo.errors import UserError
from neuroevo.evaluation.simulator import Simulator, SimulatorRequest, Unsupported
from neuroevo.kernels import cards, cpu
from neuroevo.settings.registry import SIMULATORS
from neuroevo.system.console import say
from neuroevo.system.lazy import find
from neuroevo.tasks.jax_setup import import_jax
from neuroevo.tasks.task import Task

OPEN_ENDED_GENERATIONS = 300  # that --device auto assumes of work with no limit
# A fused step, for --device auto. Both are rounded from docs/performance.md.
_OPERATIONS_PER_DOF = 600  # in a step of MuJoCo's physics
_CORE_SECONDS_PER_OPERATION = 1e-10


def named_device(name: str) -> torch.device:
    """Returns the device that is named cpu, cuda or cuda:N."""
    if name == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "torch sees no GPU" if torch.version.cuda else "this build of torch has no CUDA"
        raise UserError(f"--device {name} cannot be used: {cause}; use --device cpu")
    if torch.version.hip:
        raise UserError(f"--device {name} cannot be used: {cards.NOT_NVIDIA}; use --device cpu")
    index = int(name.partition(":")[2] or torch.cuda.current_device())
    gpus = torch.cuda.device_count()
    if index >= gpus:
        raise UserError(f"--device {name} does not exist: there are {gpus} GPUs")
    return torch.device("cuda", index)


def require_honored(sim: str, task: Task) -> None:
    """Raises Unsupported unless the simulator takes this task with all of its arguments."""
    if sim not in task.simulators:
        raise Unsupported(f"{task.info.env} runs on --sim {', '.join(task.simulators)}")
    if task.side_effect and sim != task.reference:
        raise Unsupported(f"the task {task.side_effect.cause}")
    if task.lacks and sim != task.reference:
        raise Unsupported(
            f"the batched definition of {task.info.env} does not honor {', '.join(task.lacks)}"
        )


def _require_converged_solver(task: Task) -> None:
    """Refuses a model that cuts its solver short, since one that converges is other physics."""
    if task.definition is None:
        return
    from neuroevo.physics.support.blockers import find_blockers, short_solver

    model = task.definition.fused_model or task.definition.model
    short = None if find_blockers(model) else short_solver(model)
    if short:
        raise Unsupported(f"the model cuts its solver short with {short} ({short.remedy})")


def _usable_gpu(wanted: int | None) -> int | None:
    """Returns the GPU that --device auto may take, if there is one."""
    if not torch.cuda.is_available():
        return None
    gpu = torch.cuda.current_device() if wanted is None else wanted
    objection = cards.objection_to(gpu)
    if objection:
        say(f"--device auto takes the CPU: {objection}")
        return None
    return gpu


def _fused_step_seconds(request: SimulatorRequest) -> float:
    definition = request.task.definition
    operations = request.task.operations
    if definition:
        operations = _OPERATIONS_PER_DOF * definition.model.nv * definition.frame_skip
    return _CORE_SECONDS_PER_OPERATION * (operations + request.controller.genes)


def _gains_from_gpu(request: SimulatorRequest, sim: str) -> bool:
    """Whether a batch is wide enough for a GPU, and the work long enough to repay compiling."""
    threshold = SIMULATORS[sim].gpu_threshold
    threads = cpu.thread_count()
    if threshold is None or threads > threshold.most_threads:
        return False
    steps = request.total_steps or request.worlds * request.task.info.horizon
    step_seconds = threshold.core_step_seconds or _fused_step_seconds(request)
    cpu_seconds = min(steps * step_seconds / threads, request.time_limit)
    is_wide = request.worlds >= threshold.worlds_per_thread * threads
    return is_wide and cpu_seconds >= threshold.cpu_seconds


def _device_for(request: SimulatorRequest, sim: str, gpu: int | None) -> str:
    if request.device != "auto":
        return str(named_device(request.device))
    row = SIMULATORS[sim]
    # A simulator that is made for GPUs is slow on the CPU, so one that was named takes the GPU.
    is_named_for_gpu = row.gpu_library and request.sim == sim
    if gpu is None or not (is_named_for_gpu or _gains_from_gpu(request, sim)):
        return "cpu"
    sees_gpu = not row.uses_jax or import_jax(f"--sim {sim}").default_backend() == "gpu"
    return f"cuda:{gpu}" if sees_gpu else "cpu"


def _choices(request: SimulatorRequest) -> Iterator[SimulatorRequest]:
    """Yields the simulators to try, the fastest first, each with its device."""
    gpu = _usable_gpu(request.gpu) if request.device == "auto" else None
    is_auto = request.sim == "auto"
    for sim in request.task.simulators if is_auto else [request.sim]:
        row = SIMULATORS[sim]
        if is_auto and row.gpu_library and not importlib.util.find_spec(row.gpu_library):
            continue
        device = _device_for(request, sim, gpu)
        if row.cpu_only and device != "cpu":
            if not is_auto:
                raise UserError(
                    f"--sim {sim} runs on the CPU; use --device cpu, or --sim warp or mjx"
                )
        elif not (is_auto and row.gpu_library and device == "cpu"):
            measured = not row.worlds if request.measured is None else request.measured
            yield replace(request, sim=sim, device=device, measured=measured)


def open_simulator(request: SimulatorRequest) -> Simulator:
    """Opens the first simulator that takes this very task. The caller closes it."""
    lacks: dict[str, None] = {}
    for choice in _choices(request):
        try:
            if request.sim == "auto" and choice.sim == "fused":
                _require_converged_solver(request.task)
            require_honored(choice.sim, request.task)
            simulator = find(SIMULATORS[choice.sim].backend)(choice)
        except Unsupported as lack:
            lacks[str(lack)] = None
            continue
        if lacks:
            say(f"{'; '.join(lacks)}, so this runs on --sim {choice.sim}")
        return simulator
    cause = "; ".join(lacks) or "no GPU simulator is installed"
    advice = "use --sim auto"
    if request.sim == "auto":
        advice = "use --device cpu, or install the warp extra"
    raise UserError(f"--sim {request.sim} cannot be used: {cause}; {advice}")
