"""The runs of a sweep: their settings and folders, checked before any of them starts."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from neuroevo.controllers.policy_file import settings_of
from neuroevo.errors import UserError
from neuroevo.runs.folder import folder_name
from neuroevo.runs.formats.config_file import config_text, read_config
from neuroevo.settings.config import Config
from neuroevo.settings.fields import fields_of, flag
from neuroevo.settings.layers import RUN_FIELDS, Layer, read_layer
from neuroevo.settings.registry import algorithm_row
from neuroevo.settings.resolve import (
    RESUME_SETTINGS,
    STOP_RULES,
    changed_settings,
    chosen_algorithm,
    new_config,
    resumed_config,
)
from neuroevo.sweeps.grid import MOST_RUNS, Grid, Point, points_of
from neuroevo.system.console import each_message_once, warn
from neuroevo.system.files import write_atomically
from neuroevo.system.user_code import UNNAMED, name_of_algorithm
from neuroevo.tasks.catalog import name_of


@dataclass(frozen=True)
class Job:
    """One run. Beside its folder are three files.

    They hold its settings (.toml), its output (.log), and the settings that it last finished with
    (.done).
    """

    config: Config
    folder: Path
    objects: dict[str, Any] = field(default_factory=dict)  # the arguments of OwnObjects

    def file(self, suffix: str) -> Path:
        return self.folder.with_name(self.folder.name + suffix)

    def save_settings(self, suffix: str) -> None:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.file(suffix), config_text(self.config).encode())

    @property
    def finished(self) -> bool:
        done = self.file(".done")
        if not done.exists() or not self.folder.exists():
            return False
        return resumed_config(read_config(done), {}).flat() == self.config.flat()


class Plan(NamedTuple):
    """What a sweep varies, and what all of its runs share. None stands for the usual value."""

    tasks: Sequence[Any]  # names, or functions that make the env
    algos: Sequence[Any]  # names or classes
    seeds: Sequence[int | None]
    grid: Grid
    out: Path
    file: Layer
    flags: Layer
    module: Any = None  # a torch module as the policy


def _as_begun(job: Job, given: Layer) -> Job:
    """A run that has begun goes on with its own settings, even if its preset has changed since."""
    if not job.folder.exists() or not job.file(".toml").exists():
        return job
    saved = read_config(job.file(".toml"))
    wanted = job.config.flat()
    changed = ["env"] if saved["env"] != job.config.env else changed_settings(saved, wanted)
    refused = [name for name in changed if name in given]
    if refused:
        raise UserError(
            f"{job.folder} was started with another {flag(refused[0])}; choose another --out"
        )
    if not changed:
        return job
    flags = ", ".join(flag(name) for name in changed if name != "eval_early")
    if flags:
        warn(f"the runs in {job.folder.parent} that have begun keep their earlier {flags}")
    free = set(RESUME_SETTINGS) - (set() if given.keys() & STOP_RULES else set(STOP_RULES))
    return replace(
        job, config=resumed_config(saved, {name: wanted[name] for name in free & wanted.keys()})
    )


def _has_use_for(name: str, algo: str) -> bool:
    table = name.partition(".")[0]
    own = fields_of(algorithm_row(algo).settings)
    return table in RUN_FIELDS or table in own


def _job(plan: Plan, task: Any, algo: Any, seed: int | None, point: Point) -> Job:
    """An algorithm does not repeat its runs for a setting of the grid that it lacks."""
    env = name_of(task)
    if env == UNNAMED:  # its own name still tells it from the sweep's other tasks
        env = f"{UNNAMED}:{getattr(task, '__name__', 'env')}"
    flags = plan.flags | read_layer({"env": env, "algo": name_of_algorithm(algo), "seed": seed})
    chosen = chosen_algorithm(point.over(flags), plan.file)
    unused = [name for name in point.values if not _has_use_for(name, chosen)]
    for name in unused:
        warn(f"--algo {folder_name(chosen)} has no {flag(name)}, so --grid does not vary it there")
    point = Point({name: value for name, value in point.values.items() if name not in unused})
    flags = point.over(flags)
    config = new_config(flags, plan.file, settings_of)

    names = [folder_name(env), folder_name(config.algo), point.name]
    group = "-".join(filter(None, names))
    config = replace(
        config,
        wandb_group=config.wandb_group or group,
        wandb_name=f"{group}-seed{config.seed}",
        out=None,
    )
    given = {"env": task, "algorithm": algo, "module": plan.module}
    objects = {name: each for name, each in given.items() if callable(each)}
    job = Job(config, plan.out.joinpath(*names, f"seed{config.seed}"), objects)
    return _as_begun(job, plan.file | plan.file.get(config.algo, {}) | flags)


def plan_jobs(plan: Plan) -> list[Job]:
    """Seeds vary slowest, so a sweep that is cut short is even."""
    count = math.prod(map(len, (plan.seeds, plan.tasks, plan.algos, *plan.grid.values())))
    if count > MOST_RUNS:
        raise UserError(f"this sweep would have {count:,} runs, and the most is {MOST_RUNS:,}")
    jobs: dict[Path, Job] = {}
    combinations = itertools.product(plan.seeds, plan.tasks, plan.algos, points_of(plan.grid))
    with each_message_once():
        for seed, task, algo, point in combinations:
            job = _job(plan, task, algo, seed, point)
            if jobs.setdefault(job.folder, job) != job:
                raise UserError(f"two different runs would share the folder {job.folder}")
    return list(jobs.values())
