"""Chooses the simulator and the device for a task."""

import importlib.util
from collections.abc import Iterable
from dataclasses import dataclass, field

import torch

from neuroevo.controllers.controller import Controller
from neuroevo.errors import UserError
from neuroevo.evaluation.backend import OpenBackend, Setup, Unsupported
from neuroevo.evaluation.fused.backend import FusedBackend
from neuroevo.evaluation.lockstep.backend import LockstepBackend
from neuroevo.evaluation.selection import estimate
from neuroevo.kernels import cards, cpu
from neuroevo.kernels.source import Kernel
from neuroevo.settings.registry import SIMULATORS, Pace
from neuroevo.system.console import say
from neuroevo.system.lazy import find
from neuroevo.tasks.jax_setup import import_jax
from neuroevo.tasks.task import Task


@dataclass(frozen=True)
class Choice:
    sim: str
    device: torch.device
    open: OpenBackend


@dataclass(frozen=True)
class Outlook:
    """What `--device auto` knows of the work, beyond the size of a batch."""

    length: estimate.Length = field(default_factory=estimate.Length)
    normalize: bool = False  # the setting; a kernel that sums moments is another kernel
    gpu: int | None = None  # the one to consider, if not torch's current one


def named_device(name: str) -> torch.device:
    """For cpu, cuda or cuda:N."""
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


def _opener(sim: str, task: Task, controller: Controller) -> OpenBackend:
    require_honored(sim, task)
    row = SIMULATORS[sim]
    if row.backend:
        return find(row.backend)(task, controller)
    return lambda setup: LockstepBackend(setup, find(row.worlds)(setup))


def _require_converged_solver(task: Task) -> None:
    """A solver that converges is other physics for a model that stops short."""
    if task.definition is None:
        return
    from neuroevo.physics.support.blockers import find_blockers, short_solver

    model = task.definition.fused_model or task.definition.model
    short = None if find_blockers(model) else short_solver(model)
    if short:
        raise Unsupported(f"the model cuts its solver short with {short} ({short.remedy})")


def _usable_gpu(wanted: int | None) -> int | None:
    """The GPU that `--device auto` may take."""
    if not torch.cuda.is_available():
        return None
    gpu = torch.cuda.current_device() if wanted is None else wanted
    objection = cards.objection_to(gpu)
    if objection:
        say(f"--device auto takes the CPU: {objection}")
        return None
    return gpu


@dataclass(frozen=True)
class _Contest:
    """The CPU against a usable GPU, for one piece of work."""

    task: Task
    controller: Controller
    worlds: int
    outlook: Outlook
    gpu: int

    def can_use_gpu(self, sim: str) -> bool:
        return not SIMULATORS[sim].uses_jax or import_jax(f"--sim {sim}").default_backend() == "gpu"

    def gpu_wins(self, sim: str, opener: OpenBackend | None = None) -> bool:
        pace = SIMULATORS[sim].pace
        if pace is None:
            return False
        if sim == "fused" and opener:
            pace = self._fused_pace(pace, opener)
        length = self.outlook.length
        steps = self.task.info.cut_at(length.horizon).horizon
        machine = estimate.machine_with(self.gpu, cpu.thread_count())
        seconds = estimate.whole_seconds(pace, self.worlds, steps, length, machine)
        return seconds.gpu < seconds.cpu and self.can_use_gpu(sim)

    def _fused_pace(self, pace: Pace, opener: OpenBackend) -> Pace:
        """Opening the backend on the CPU compiles nothing, and shows which kernel it would run."""
        controller = self.controller
        setup = Setup(
            self.task,
            torch.device("cpu"),
            self.worlds,
            controller=controller,
            tracks_moments=self.outlook.normalize and controller.uses_normalizer,
        )
        backend = opener(setup)
        if not isinstance(backend, FusedBackend):  # a torch module, which is stepped from the host
            return Pace()
        operations = backend.dynamics.step_cost + controller.genes
        rollout = Kernel("rollout", backend.specialization)
        return estimate.rollout_pace(pace, rollout, operations, self.gpu)


def _suits(sim: str, device: str, contest: _Contest | None) -> bool:
    """Whether `--sim auto` should try this simulator."""
    row = SIMULATORS[sim]
    wants_gpu = device.startswith("cuda")
    if not row.gpu_library:
        return not (row.cpu_only and wants_gpu)
    if device == "cpu" or importlib.util.find_spec(row.gpu_library) is None:
        return False
    return contest is None or contest.gpu_wins(sim)


def _first_that_opens(
    task: Task, controller: Controller, sim: str, candidates: Iterable[str]
) -> tuple[str, OpenBackend]:
    lacks: dict[str, None] = {}
    for name in candidates:
        try:
            if sim == "auto" and name == "fused":
                _require_converged_solver(task)
            opener = _opener(name, task, controller)
        except Unsupported as lack:
            lacks[str(lack)] = None
            continue
        if lacks:
            say(f"{'; '.join(lacks)}, so this runs on --sim {name}")
        return name, opener
    cause = "; ".join(lacks) or "no GPU simulator is installed"
    advice = "use --device cpu, or install the warp extra" if sim == "auto" else "use --sim auto"
    raise UserError(f"--sim {sim} cannot be used: {cause}; {advice}")


def _faster_device(sim: str, opener: OpenBackend, contest: _Contest) -> str:
    row = SIMULATORS[sim]
    # A simulator that is made for GPUs compiles on the CPU too, and is slow there.
    takes_gpu = contest.can_use_gpu(sim) if row.gpu_library else contest.gpu_wins(sim, opener)
    return f"cuda:{contest.gpu}" if takes_gpu else "cpu"


def choose_simulator(
    task: Task,
    controller: Controller,
    sim: str,
    device: str,
    worlds: int,
    outlook: Outlook | None = None,
) -> Choice:
    """`worlds` is how many episodes will be played at once. With no outlook, they play once."""
    outlook = outlook or Outlook()
    contest = None
    if device == "auto":
        gpu = _usable_gpu(outlook.gpu)
        if gpu is None:
            device = "cpu"
        else:
            contest = _Contest(task, controller, worlds, outlook, gpu)

    candidates: Iterable[str] = [sim]
    if sim == "auto":  # lazily, since weighing a later simulator may import JAX
        candidates = (name for name in task.simulators if _suits(name, device, contest))
    name, opener = _first_that_opens(task, controller, sim, candidates)

    chosen = named_device(_faster_device(name, opener, contest) if contest else device)
    if SIMULATORS[name].cpu_only and chosen.type == "cuda":
        raise UserError(f"--sim {name} runs on the CPU; use --device cpu, or --sim warp or mjx")
    return Choice(name, chosen, opener)
