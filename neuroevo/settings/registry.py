"""What --algo, --policy, --sim and --logger can name, and where the code of each is.

To add one, write its file and give it a row here. A row names code as "module:name", so the code
is imported only when it is needed.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.system.lazy import find

Genome = Literal["vector", "trees"]


@dataclass(frozen=True)
class AlgorithmRow:
    """`--help` reads every algorithm's settings, so their module must import without torch."""

    implementation: str  # a subclass of Algorithm, which has ask and tell, or of Learner
    settings_apart: str = ""  # its settings, if its own module needs torch
    genome: Genome | Literal["either"] = "vector"

    @property
    def settings(self) -> type[AlgorithmSettings]:
        if self.settings_apart:
            return find(self.settings_apart)
        return find(self.implementation).Settings


ALGORITHMS = {
    "pgpe": AlgorithmRow("algorithms.es.pgpe:PGPE"),
    "openes": AlgorithmRow("algorithms.es.openes:OpenES"),
    "gp": AlgorithmRow(
        "algorithms.genetic.gp:GeneticProgramming",
        "algorithms.genetic.gp_settings:GPSettings",
        "trees",
    ),
    "ars": AlgorithmRow("algorithms.es.ars:ARS"),
    "snes": AlgorithmRow("algorithms.es.snes:SNES"),
    "xnes": AlgorithmRow("algorithms.es.xnes:XNES"),
    "cmaes": AlgorithmRow("algorithms.es.cmaes:CMAES"),
    "sep-cmaes": AlgorithmRow("algorithms.es.sep_cmaes:SepCMAES"),
    "ga": AlgorithmRow("algorithms.genetic.ga:GeneticAlgorithm"),
    "map-elites": AlgorithmRow(
        "training.archives.learner:MapElitesLearner",
        "algorithms.archives.settings:MapElitesSettings",
        "either",
    ),
    "nsga2": AlgorithmRow(
        "training.archives.learner:NSGA2Learner",
        "algorithms.archives.settings:NSGA2Settings",
        "either",
    ),
    "ppo": AlgorithmRow("training.ppo:PPOLearner", "algorithms.ppo.settings:PPOSettings"),
    "distill": AlgorithmRow(
        "training.distillation:DistillationLearner",
        "distillation.settings:DistillSettings",
        "trees",
    ),
}
OWN_ALGORITHM = AlgorithmRow("algorithms.user:UserAlgorithm")


def algorithm_row(algo: str) -> AlgorithmRow:
    """`algo` is a built-in algorithm's name, or a reference to the user's class."""
    return ALGORITHMS.get(algo, OWN_ALGORITHM)


@dataclass(frozen=True)
class ControllerRow:
    controller: str  # a subclass of Controller
    genome: Genome = "vector"
    uses_hidden: bool = False


CONTROLLERS = {
    "linear": ControllerRow("controllers.network:Network"),
    "mlp": ControllerRow("controllers.network:Network", uses_hidden=True),
    "recurrent": ControllerRow("controllers.network:Network", uses_hidden=True),
    "tree": ControllerRow("controllers.formulas:Formulas", "trees"),
}
OWN_CONTROLLER = ControllerRow("controllers.module:Module")


def controller_row(policy: str) -> ControllerRow:
    """`policy` is a built-in controller's name, or a reference to the user's torch module."""
    return CONTROLLERS.get(policy, OWN_CONTROLLER)


class GpuThreshold(NamedTuple):
    """The least work for which --device auto takes a GPU, whose threads are slow."""

    worlds_per_thread: int  # in a batch, for each CPU thread
    cpu_seconds: float  # that all of the work would take on the CPU, to repay compiling
    core_step_seconds: float = 0  # of one world; 0 to work it out from the fused task
    most_threads: int = 256  # more CPU threads than this outrun a full card


@dataclass(frozen=True)
class SimulatorRow:
    forms: tuple[str, ...]  # of the tasks that it takes; see `Task.forms`
    worlds: str = ""  # what makes its `Worlds`, if the lock-step backend steps it
    backend: str = "evaluation.lockstep.backend:LockstepSimulator"  # from a request to a Simulator
    gpu_threshold: GpuThreshold | None = None  # without one, --device auto keeps to the CPU
    gpu_library: str = ""  # if named, `auto` takes this simulator only on a GPU and if installed
    uses_jax: bool = False
    cpu_only: bool = False
    # A MuJoCo world's memory: a fixed part, and a part per degree of freedom.
    bytes_per_world: int = 0
    bytes_per_dof: int = 0

    def world_bytes(self, dofs: int) -> int:
        return self.bytes_per_world + self.bytes_per_dof * dofs


# Brax and Playground compile on either device, so that time decides nothing.
_JAX_ENV = GpuThreshold(worlds_per_thread=32, cpu_seconds=1, core_step_seconds=1e-4)

# Fastest first. On a CPU, Warp and MJX are slower than MuJoCo itself.
SIMULATORS = {
    "fused": SimulatorRow(
        ("numpy", "mujoco"),
        backend="evaluation.fused.backend:open_fused",
        gpu_threshold=GpuThreshold(worlds_per_thread=64, cpu_seconds=5),
    ),
    "warp": SimulatorRow(
        ("mujoco",),
        "evaluation.lockstep.warp:WarpWorlds",
        gpu_threshold=GpuThreshold(worlds_per_thread=64, cpu_seconds=60, core_step_seconds=3e-4),
        gpu_library="mujoco_warp",
        bytes_per_world=31_000,  # the room for its contacts and constraints
        bytes_per_dof=1750,
    ),
    "mjx": SimulatorRow(
        ("mujoco",),
        "evaluation.lockstep.mjx:mjx_worlds",
        gpu_threshold=GpuThreshold(64, 60, core_step_seconds=3e-4, most_threads=8),
        gpu_library="jax",
        uses_jax=True,
        bytes_per_dof=4000,
    ),
    "mujoco": SimulatorRow(
        ("mujoco",), "evaluation.lockstep.mujoco_cpu:MujocoWorlds", cpu_only=True, bytes_per_dof=500
    ),
    "gymnasium": SimulatorRow(("gymnasium",), backend="evaluation.workers.backend:WorkerSimulator"),
    "brax": SimulatorRow(
        ("brax",),
        "evaluation.lockstep.jax_worlds:env_worlds",
        gpu_threshold=_JAX_ENV,
        uses_jax=True,
    ),
    "playground": SimulatorRow(
        ("playground",),
        "evaluation.lockstep.jax_worlds:env_worlds",
        gpu_threshold=_JAX_ENV,
        uses_jax=True,
    ),
    "torch": SimulatorRow(
        ("torch",),
        "evaluation.lockstep.torch_task:TorchWorlds",
        gpu_threshold=GpuThreshold(worlds_per_thread=512, cpu_seconds=1, core_step_seconds=1e-6),
    ),
}


@dataclass(frozen=True)
class LoggerRow:
    logger: str  # a class with the Logger protocol
    library: str = ""  # that it needs, from the extra of the same name
    once_per_run: bool = False  # rather than on every node that keeps the run's folder


LOGGERS = {
    "tensorboard": LoggerRow("runs.loggers.tensorboard:TensorBoardLogger"),
    "wandb": LoggerRow("runs.loggers.wandb:WandbLogger", "wandb", once_per_run=True),
}


def can_evolve(algo: str, policy: str) -> bool:
    return algorithm_row(algo).genome in (controller_row(policy).genome, "either")
