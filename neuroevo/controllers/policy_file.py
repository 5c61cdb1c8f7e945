"""Finds and loads policies. `load` runs and imports nothing that the file names."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.formula_file import is_formula_file, memory_in, read_formulas
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError, unknown
from neuroevo.runs.archive import read_archive
from neuroevo.runs.folder import BEST, CONFIG
from neuroevo.runs.formats.container import MALFORMED, read_container
from neuroevo.runs.formats.schema import PolicyHeader, Stored
from neuroevo.settings.registry import controller_row
from neuroevo.system.lazy import find
from neuroevo.system.resources import data_folder

_NOT_POLICIES = {
    ".txt": "formulas as text need a task, so only replay, distill and --init take them",
    ".py": "distill takes a function in it as FILE.py:FUNCTION",
}


# Evolution's usual noise would destroy a network that gradients have tuned.
REFINING = {
    "openes": {"sigma": 0.01, "learning_rate": 0.001, "weight_decay": 0.0, "sigma_decay": 1.0},
    "ars": {"sigma": 0.01, "learning_rate": 0.001},
    **{algo: {"sigma": 0.01} for algo in ("pgpe", "snes", "xnes", "cmaes", "sep-cmaes", "ga")},
}


def restore_policy(stored: Stored[PolicyHeader]) -> Policy:
    task = TaskInfo.from_header(stored.header["task"])
    shape = stored.header["controller"]
    if shape["inputs"] != task.observations.inputs or shape["outputs"] != task.actions.outputs:
        raise UserError("the controller does not fit the task's spaces")
    return find(controller_row(shape["kind"]).controller).restore_policy(task, stored)


def shipped_policies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(data_folder("policies").glob("*.safetensors"))}


def find_policy(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if (path / BEST).is_file():
        return path / BEST
    shipped = shipped_policies()
    if str(name).lower() in shipped:
        return shipped[str(name).lower()]
    if (path / CONFIG).is_file():
        raise UserError(f"the run in {path} has no {BEST} yet; continue it with `neuroevo resume`")
    if path.is_dir():
        raise UserError(f"{path} is not a run folder: it has no {BEST}")
    if path.suffix or len(path.parts) > 1:
        raise UserError(f"there is no policy file or run folder at {path}")
    raise unknown("policy file, run folder or shipped policy", str(name), shipped)


def _stored_entry(best: Path, entry: int) -> Stored[PolicyHeader]:
    """Reads an entry of the run whose best policy is in this file."""
    archive = read_archive(best.parent) if best.name == BEST else None
    if archive is None:
        raise UserError(f"--entry picks from a run's archive, and {best} is a single policy")
    if not isinstance(entry, int | np.integer) or not 0 <= entry < len(archive):
        raise UserError(
            f"there is no entry {entry!r}: the archive of {best.parent} has the entries 0 to "
            f"{len(archive) - 1}"
        )
    return archive.stored_policy(entry)


def load(policy: str | os.PathLike[str], module: Any = None, *, entry: int | None = None) -> Policy:
    """Loads a policy file, a run folder's best policy, or a shipped policy by name.

    `entry` picks a policy of a run's archive. The weights of a torch module go into `module`.
    """
    path = find_policy(policy)
    if path.suffix.lower() in _NOT_POLICIES:
        raise UserError(f"{path} is not a policy file; {_NOT_POLICIES[path.suffix.lower()]}")
    stored = read_container(path, "policy") if entry is None else _stored_entry(path, entry)
    try:
        loaded = restore_policy(stored)
    except MALFORMED as error:
        raise UserError(f"{path} is not a valid policy: {error}") from None
    if module is not None:
        loaded.attach(module)
    return loaded


def load_for(name: str, task: TaskInfo, entry: int | None = None) -> Policy:
    """Loads a policy as `load` does, or else a text file of formulas for this task."""
    if is_formula_file(name) and entry is None:
        return read_formulas(find_policy(name), task)
    return load(name, entry=entry)


def settings_of(name: str, entry: int | None = None) -> dict[str, Any]:
    """Returns the settings that give a run the controller of the policy that it starts from."""
    if is_formula_file(name):
        memory = memory_in(find_policy(name))
        return {"policy": "tree", "inputs": ()} | ({"memory": memory} if memory else {})
    policy = load(name, entry=entry)
    return policy.settings() | (REFINING if policy.details.get("algo") == "ppo" else {})
