"""The runs of a sweep: their settings and folders, checked before any of them starts."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from neuroevo.controllers.policy_file import settings_of
from neuroevo.errors import UserError
from neuroevo.runs.folder import folder_name
from neuroevo.runs.formats.config_file import config_text, read_config
from neuroevo.settings.config import Config
from neuroevo.settings.fields import fields_of, flag
from neuroevo.settings.layers import RUN_FIELDS, Layer, read_layer
from neuroevo.settings.registry import algorithm_row
from neuroevo.settings.resolve import STOP_RULES, chosen_algorithm, new_config
from neuroevo.settings.saved import RESUME_SETTINGS, changed_settings, resumed_config
from neuroevo.sweeps.grid import Point, point_name, with_point
from neuroevo.system.console import warn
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


def _as_begun(job: Job, given: Layer) -> Job:
    """Gives a run that has begun its saved settings, even if its preset has changed since."""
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
    algo_fields = fields_of(algorithm_row(algo).settings)
    return table in RUN_FIELDS or table in algo_fields


def make_job(
    task: Any,
    algo: Any,
    seed: int | None,
    point: Point,
    *,
    module: Any,
    file: Layer,
    flags: Layer,
    out: Path,
) -> Job:
    """Makes one run of a sweep. An algorithm ignores the grid's settings that it lacks.

    `task` is a name or a function that makes the env, `algo` a name or a class, and `module` a
    torch module as the policy. None stands for the usual value.
    """
    env = name_of(task)
    if env == UNNAMED:  # its own name still tells it from the sweep's other tasks
        env = f"{UNNAMED}:{getattr(task, '__name__', 'env')}"
    flags = flags | read_layer({"env": env, "algo": name_of_algorithm(algo), "seed": seed})
    chosen = chosen_algorithm(with_point(flags, point), file)
    unused = [name for name in point if not _has_use_for(name, chosen)]
    for name in unused:
        warn(f"--algo {folder_name(chosen)} has no {flag(name)}, so --grid does not vary it there")
    point = {name: value for name, value in point.items() if name not in unused}
    flags = with_point(flags, point)
    config = new_config(flags, file, settings_of)

    names = [folder_name(env), folder_name(config.algo), point_name(point)]
    group = "-".join(filter(None, names))
    config = replace(
        config,
        wandb_group=config.wandb_group or group,
        wandb_name=f"{group}-seed{config.seed}",
        out=None,
    )
    given = {"env": task, "algorithm": algo, "module": module}
    objects = {name: each for name, each in given.items() if callable(each)}
    job = Job(config, out.joinpath(*names, f"seed{config.seed}"), objects)
    return _as_begun(job, file | file.get(config.algo, {}) | flags)
