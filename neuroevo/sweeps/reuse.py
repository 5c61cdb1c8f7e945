"""Checks that the runs which a sweep would skip or resume were made from today's code and files."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, suppress
from typing import NoReturn

from neuroevo.controllers.policy_file import load
from neuroevo.errors import UserError
from neuroevo.runs.fingerprint import Fingerprint, read_fingerprint
from neuroevo.runs.folder import CONFIG, LAST
from neuroevo.runs.formats.config_file import read_config
from neuroevo.runs.metrics import last_generation
from neuroevo.settings.fields import flag
from neuroevo.settings.saved import changed_settings
from neuroevo.sweeps.jobs import Job
from neuroevo.system.console import printable, quietly
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.task import Task

_DIFFERENCES = {
    "env": "other code or files of its env",
    "algo": "other code of its algorithm",
    "policy": "another torch module",
    "start": "another --init, teacher or initial weights (seed torch before making a module)",
    "edits": "settings that were edited before a resume",
}


def _refuse(job: Job, difference: str) -> NoReturn:
    raise UserError(
        printable(
            f"{job.folder} was trained with {difference}, so this sweep cannot count it; "
            "choose another --out, or delete that run to train it again"
        )
    )


def _opened_task(job: Job) -> AbstractContextManager[Task]:
    config = job.config
    factory = job.objects.get("env")
    with quietly():
        return closing(open_task(config.env, config.env_args, config.max_episode_steps, factory))


def _current(job: Job, opens_task: bool) -> Fingerprint:
    """Computes the fingerprint that the job would get today."""
    from neuroevo.training.startup import fingerprint  # these import torch
    from neuroevo.training.startup.request import OwnObjects

    objects = OwnObjects(**job.objects)
    found = fingerprint.method_fingerprint(job.config, objects)
    found |= fingerprint.start_fingerprint(job.config, objects)
    if opens_task:
        with _opened_task(job) as task:
            found |= fingerprint.env_fingerprint(task, objects)
    return found


def _require_same_sources(job: Job) -> None:
    """Checks a run of format 1 or 2, which recorded at most its task's files."""
    saved = None
    with suppress(UserError):
        saved = load(job.folder / LAST).task
    if saved and saved.sources:
        with _opened_task(job) as task:
            changed = saved.changed_sources(task.info)
        if changed:
            _refuse(job, f"another {changed[0]}")


def require_same_code(jobs: Sequence[Job]) -> None:
    """Refuses the sweep if a run that has begun differs in more than its stop rules."""
    by_group: dict[tuple[str, bool], Fingerprint] = {}  # a group's runs differ only by seed
    for job in jobs:
        if not (job.folder / CONFIG).exists():
            continue
        # A run fills in these where its sweep left them open.
        filled = {"sim", "max_episode_steps", "init", "try_ppo"}
        edited = set(changed_settings(read_config(job.folder / CONFIG), job.config.flat())) - filled
        if edited:
            _refuse(job, f"another {flag(min(edited))}")

        if not last_generation(job.folder):  # it failed at once, and its code may have been mended
            continue
        saved = read_fingerprint(job.folder)
        if saved is None:
            _require_same_sources(job)
            continue
        names_code = job.objects or ":" in job.config.algo + job.config.policy
        if not saved and not names_code:
            continue
        group = (str(job.folder.parent), "env" in saved)
        if group not in by_group:
            by_group[group] = _current(job, opens_task="env" in saved)
        for key, difference in _DIFFERENCES.items():
            is_unknown = key == "start" and key not in saved  # it began in format 1 or 2
            if saved.get(key) != by_group[group].get(key) and not is_unknown:
                _refuse(job, difference)
