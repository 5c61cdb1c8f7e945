"""Evolves neural and symbolic controllers for control tasks."""

import importlib
from typing import TYPE_CHECKING, Any

from neuroevo.errors import TrainingError, UserError
from neuroevo.resources import VERSION

if TYPE_CHECKING:
    from neuroevo.api import Run, distill, resume, train
    from neuroevo.controllers.policy import Policy
    from neuroevo.controllers.policy_file import load
    from neuroevo.report.export import export
    from neuroevo.report.export.sympy import to_sympy
    from neuroevo.report.export.torch import to_torch
    from neuroevo.sims.batched import BatchedTask, uniform
    from neuroevo.sims.mujoco_task import MujocoTask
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
    "BatchedTask": "sims.batched",
    "MujocoTask": "sims.mujoco_task",
    "uniform": "sims.batched",
    "Forest": "trees.forest",
    "Policy": "controllers.policy",
    "Run": "api",
    "load": "controllers.policy_file",
    "distill": "api",
    "export": "report.export",
    "to_sympy": "report.export.sympy",
    "to_torch": "report.export.torch",
    "resume": "api",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'neuroevo' has no attribute {name!r}")
    return getattr(importlib.import_module(f"neuroevo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
