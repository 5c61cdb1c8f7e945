"""Saves and loads policies. `load` runs and imports nothing that the file names."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo.controllers.controller import Controller, TaskInfo
from neuroevo.controllers.policy import ModulePolicy, NetworkPolicy, Policy, TreePolicy
from neuroevo.errors import UserError, unknown
from neuroevo.system.files import load_arrays, save_arrays
from neuroevo.system.resources import data_folder
from neuroevo.trees.tree import check_arrays, from_arrays

BEST, LAST = "best.safetensors", "last.safetensors"
_NOT_POLICIES = {
    ".txt": "formulas as text need a task, so only replay, distill and --init take them",
    ".py": "distill takes a function in it as FILE.py:FUNCTION",
}


def describe(policy: Policy) -> dict[str, Any]:
    """What is stored beside `policy.arrays()`."""
    task, controller = dataclasses.asdict(policy.task), dataclasses.asdict(policy.controller)
    return {"task": task, "controller": controller, "details": policy.details}


def rebuild(arrays: dict[str, np.ndarray], description: dict[str, Any]) -> Policy:
    def with_tuples(values: dict[str, Any]) -> dict[str, Any]:
        return {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in values.items()
        }

    task = TaskInfo(**with_tuples(description["task"]))
    controller, details = (
        Controller(**with_tuples(description["controller"])),
        dict(description["details"]),
    )
    if (controller.inputs, controller.outputs) != (task.observations.inputs, task.actions.outputs):
        raise UserError("the controller does not fit the task's spaces")
    if controller.kind == "tree":
        check_arrays(arrays["kinds"], arrays["values"], arrays["sizes"], controller.inputs)
        if arrays["kinds"].shape[:-1] != (controller.outputs,):
            raise UserError("there is not one tree an output")
        return TreePolicy(task, details, from_arrays(arrays["kinds"], arrays["values"]))
    if controller.kind == "module":
        state = {
            name.removeprefix("state/"): array
            for name, array in arrays.items()
            if name != "normalizer"
        }
        return ModulePolicy(task, controller, details, state, arrays["normalizer"])
    genome, normalizer = arrays["genome"], arrays["normalizer"]
    if (genome.shape, normalizer.shape) != ((controller.genes,), (2, controller.inputs)):
        raise UserError("the weights do not fit the controller")
    return NetworkPolicy(
        task, controller, details, genome.astype(np.float32), normalizer.astype(np.float32)
    )


def save_policy(policy: Policy, path: Path) -> None:
    save_arrays(path, "policy", policy.arrays(), describe(policy))


def shipped_policies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(data_folder("policies").glob("*.safetensors"))}


def find_policy(name: str | os.PathLike[str]) -> Path:
    path, shipped = Path(name).expanduser(), shipped_policies()
    if path.is_file():
        return path
    if (path / BEST).is_file():
        return path / BEST
    if str(name).lower() in shipped:
        return shipped[str(name).lower()]
    if (path / "config.toml").is_file():
        raise UserError(f"the run in {path} has no {BEST} yet; continue it with `neuroevo resume`")
    if path.is_dir():
        raise UserError(f"{path} is not a run folder: it has no {BEST}")
    if path.suffix or len(path.parts) > 1:
        raise UserError(f"there is no policy file or run folder at {path}")
    raise unknown("policy file, run folder or shipped policy", str(name), shipped)


def load(policy: str | os.PathLike[str], module: Any = None) -> Policy:
    """Loads a policy file, a run folder's best policy, or a shipped policy by name.

    The weights of an evolved torch module go into `module`.
    """
    path = find_policy(policy)
    if advice := _NOT_POLICIES.get(path.suffix.lower()):
        raise UserError(f"{path} is not a policy file; {advice}")
    arrays, description = load_arrays(path, "policy")
    try:
        loaded = rebuild(arrays, description)
    except (LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a valid policy: {error}") from None
    if module is not None:
        if not isinstance(loaded, ModulePolicy):
            raise UserError(f"{path} holds a {loaded.kind} policy, not the weights of a module")
        loaded.attach(module)
    return loaded


def runnable_policy(name: str, factory: str | None = None) -> Policy:
    """Loads a policy and, if it is the weights of a user's module, imports and builds that module."""
    policy = load(name)
    if isinstance(policy, ModulePolicy):
        from neuroevo.controllers.module import build_module

        policy.attach(build_module(factory or policy.kind, policy.task, 0))
    return policy
