"""Evolves neural and symbolic controllers for control tasks."""

import importlib
from typing import TYPE_CHECKING, Any

from neuroevo.errors import TrainingError, UserError
from neuroevo.system.resources import VERSION

if TYPE_CHECKING:
    from neuroevo.api import Run, distill, resume, train
    from neuroevo.controllers.policy import Policy
    from neuroevo.controllers.policy_file import load
    from neuroevo.exporters import export
    from neuroevo.exporters.sympy import to_sympy
    from neuroevo.exporters.torch import to_torch
    from neuroevo.tasks.batched import BatchedTask, uniform
    from neuroevo.tasks.mujoco_task import MujocoTask
    from neuroevo.trees.forest import Forest

__version__ = VERSION
__all__ = [
    "BatchedTask",
    "Forest",
    "MujocoTask",
    "Policy",
    "Run",
    "TrainingError",
    "UserError",
    "distill",
    "export",
    "load",
    "resume",
    "to_sympy",
    "to_torch",
    "train",
    "uniform",
]

# Imported on first use: torch takes over a second, and neither `--help` nor a loaded policy needs it.
_HOMES = {
    "BatchedTask": "tasks.batched",
    "MujocoTask": "tasks.mujoco_task",
    "uniform": "tasks.batched",
    "Forest": "trees.forest",
    "Policy": "controllers.policy",
    "Run": "api",
    "load": "controllers.policy_file",
    "distill": "api",
    "export": "exporters",
    "to_sympy": "exporters.sympy",
    "to_torch": "exporters.torch",
    "resume": "api",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'neuroevo' has no attribute {name!r}")
    return getattr(importlib.import_module(f"neuroevo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
