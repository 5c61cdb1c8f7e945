"""Evolves neural and symbolic controllers for control tasks."""

import importlib
from typing import TYPE_CHECKING, Any

from neuroevo.errors import TrainingError, UserError
from neuroevo.system import lazy
from neuroevo.system.resources import VERSION

if TYPE_CHECKING:
    from neuroevo.api import distill, resume, train
    from neuroevo.comparison.comparison import compare
    from neuroevo.controllers.policy import Policy
    from neuroevo.controllers.policy_file import load
    from neuroevo.evaluation.evaluator import Evaluator
    from neuroevo.evaluation.fused.vector_env import make_vec
    from neuroevo.exporters import export
    from neuroevo.exporters.sympy import to_sympy
    from neuroevo.exporters.torch import to_torch
    from neuroevo.playback.replay import replay
    from neuroevo.run import Run
    from neuroevo.sweeps.sweep import sweep
    from neuroevo.tasks.batched import BatchedTask, uniform
    from neuroevo.tasks.mujoco.mujoco_task import MujocoTask
    from neuroevo.tasks.robots.hover import Hover
    from neuroevo.tasks.robots.walk import Walk
    from neuroevo.trees.forest import Forest

__version__ = VERSION
__all__ = [
    "BatchedTask",
    "Evaluator",
    "Forest",
    "Hover",
    "MujocoTask",
    "Policy",
    "Run",
    "TrainingError",
    "UserError",
    "Walk",
    "compare",
    "distill",
    "export",
    "load",
    "make_vec",
    "replay",
    "resume",
    "sweep",
    "to_sympy",
    "to_torch",
    "train",
    "uniform",
]

# Imported on first use, so that neither `--help` nor a loaded policy waits for torch.
_HOMES = {
    "BatchedTask": "tasks.batched",
    "Evaluator": "evaluation.evaluator",
    "Forest": "trees.forest",
    "Hover": "tasks.robots.hover",
    "MujocoTask": "tasks.mujoco.mujoco_task",
    "Policy": "controllers.policy",
    "Run": "run",
    "Walk": "tasks.robots.walk",
    "compare": "comparison.comparison",
    "distill": "api",
    "export": "exporters",
    "load": "controllers.policy_file",
    "make_vec": "evaluation.fused.vector_env",
    "replay": "playback.replay",
    "resume": "api",
    "sweep": "sweeps.sweep",
    "to_sympy": "exporters.sympy",
    "to_torch": "exporters.torch",
    "train": "api",
    "uniform": "tasks.batched",
}
_MODULES = ("algorithms", "estimators")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"neuroevo.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'neuroevo' has no attribute {name!r}")
    return lazy.find(f"{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return list(__all__)
