"""Computes a run's fingerprint. runs/fingerprint.py says what it covers."""

from pathlib import Path
from typing import Any

from neuroevo.controllers.policy_file import find_policy
from neuroevo.distillation.teachers import names_a_function
from neuroevo.runs.fingerprint import Fingerprint
from neuroevo.settings.config import Config
from neuroevo.system import user_code
from neuroevo.system.digests import ObjectDigest, file_digest
from neuroevo.tasks.sources import task_digest
from neuroevo.tasks.task import Task
from neuroevo.training.startup.request import OwnObjects


def _find_named(reference: str, flag: str) -> Any:
    """Returns what MODULE:NAME names, the module if NAME is an env's id, or None for no module."""
    source, _, name = reference.rpartition(":")
    if not source or source == user_code.UNNAMED:
        return None
    module = user_code.import_module(source, flag)
    return getattr(module, name, module)


def env_fingerprint(task: Task, objects: OwnObjects) -> Fingerprint:
    origin = objects.env or _find_named(task.info.env, "--env")
    digest = task_digest(task.env, task.info.env_args, origin)
    return {"env": digest} if digest else {}


def method_fingerprint(config: Config, objects: OwnObjects) -> Fingerprint:
    """Covers the user's algorithm and torch module."""
    algorithm = objects.algorithm if ":" in config.algo else None  # a built-in class has a name
    module = objects.module
    parts = {
        "algo": algorithm or _find_named(config.algo, "--algo"),
        "policy": _find_named(config.policy, "--policy") if module is None else module,
    }
    return {
        key: ObjectDigest(part, with_tensors=key != "policy").text
        for key, part in parts.items()
        if part is not None
    }


def start_fingerprint(config: Config, objects: OwnObjects) -> Fingerprint:
    """Covers what a new run starts from. A resumed one has that in its checkpoint."""
    if config.init:
        return {"start": file_digest(find_policy(config.init))}
    if objects.module is not None:
        return {"start": ObjectDigest(dict(objects.module.state_dict())).text}
    if objects.teacher:
        return {"start": ObjectDigest(objects.teacher).text}
    teacher = config.flat().get("teacher")
    if teacher and names_a_function(teacher):
        return {"start": ObjectDigest(_find_named(teacher, "--teacher")).text}
    return {"start": file_digest(Path(teacher))} if teacher and Path(teacher).is_file() else {}
