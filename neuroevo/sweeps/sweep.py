"""Starts a sweep. The command line calls this too."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from neuroevo.errors import TrainingError, UserError
from neuroevo.run import Run
from neuroevo.runs.formats.config_file import read_user_config
from neuroevo.settings.fields import flag
from neuroevo.settings.groups import require_device_name
from neuroevo.settings.layers import Layer, read_layer
from neuroevo.sweeps.board import Board
from neuroevo.sweeps.grid import MOST_RUNS, Grid, points_of, read_grid, read_seeds
from neuroevo.sweeps.jobs import Job, make_job
from neuroevo.sweeps.reuse import require_same_code
from neuroevo.sweeps.running import run_jobs
from neuroevo.system import user_code
from neuroevo.system.console import counted, each_message_once, quietly, say_result, warn
from neuroevo.system.files import PathLike


def _as_list(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def _require_given_once(grid: Grid, flags: Layer) -> None:
    for name in grid:
        table, _, key = name.partition(".")
        if table in flags and (not key or key in flags[table]):
            raise UserError(f"{name} is in --grid, and is also set by {flag(table)}")


def _plan_jobs(
    seeds: list[Any], tasks: list[Any], algos: list[Any], grid: Grid, make: Callable[..., Job]
) -> list[Job]:
    """Makes a job of each combination. Seeds vary slowest, so a sweep that is cut short is even."""
    count = math.prod(map(len, (seeds, tasks, algos, *grid.values())))
    if count > MOST_RUNS:
        raise UserError(f"this sweep would have {count:,} runs, and the most is {MOST_RUNS:,}")
    jobs: dict[Path, Job] = {}
    with each_message_once():
        for seed, task, algo, point in itertools.product(seeds, tasks, algos, points_of(grid)):
            job = make(task, algo, seed, point)
            if jobs.setdefault(job.folder, job) != job:
                raise UserError(f"two different runs would share the folder {job.folder}")
    return list(jobs.values())


def run_sweep(
    envs: Any,
    *,
    algo: Any = None,
    seeds: Any = None,
    grid: Any = None,
    devices: Any = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> Board:
    user_code.refuse_while_importing()
    file = read_user_config(config)
    if "wandb_name" in file:
        warn("a sweep names its W&B runs itself, so the config's wandb_name has no effect")
    module = settings.pop("policy") if callable(settings.get("policy")) else None
    flags = read_layer(settings) | ({} if module is None else {"policy": user_code.UNNAMED})
    if seeds is None:
        seeds = flags.pop("seed", None)
    varied = read_grid(grid or {})
    given = {"algo": algo, "seed": seeds}
    _require_given_once(
        varied, flags | {name: each for name, each in given.items() if each is not None}
    )

    named_devices = devices or flags.get("device") or file.get("device", "auto")
    devices = " ".join(map(str, _as_list(named_devices))).lower().replace(",", " ").split()
    for device in devices or [""]:
        require_device_name(device)
    folder = Path(out or file.get("out", "runs/sweep")).expanduser()
    jobs = _plan_jobs(
        seeds=varied.pop("seed", [None] if seeds is None else read_seeds(seeds)),
        tasks=_as_list(envs),
        algos=varied.pop("algo", _as_list(algo)),
        grid=varied,
        make=functools.partial(make_job, module=module, file=file, flags=flags, out=folder),
    )
    if not jobs:
        raise UserError("a sweep needs at least one task and one algorithm")
    require_same_code(jobs)
    return run_jobs(jobs, devices)


def sweep(
    envs: Any,
    *,
    algo: Any = None,
    seeds: int | str | Iterable[int] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    devices: str | Iterable[str] | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    quiet: bool = False,
    **settings: Any,
) -> list[Run]:
    """Trains every combination of tasks, algorithms, values of the `grid` and seeds.

    `envs` and `algo` are each one or a list, of what `train` takes. `settings` apply to every run.
    If a run fails, the others go on, and a TrainingError follows. The same call again skips the
    finished runs and resumes the rest.
    """
    with quietly(quiet):
        board = run_sweep(
            envs,
            algo=algo,
            seeds=seeds,
            grid=grid,
            devices=devices,
            out=out,
            config=config,
            **settings,
        )
        say_result(board.final_table())
    failed = [entry.job for entry in board.entries if entry.state == "failed"]
    if failed:
        raise TrainingError(
            f"{counted(len(failed), 'run')} of the sweep failed; see {failed[0].file('.log')}"
        )
    return [Run(entry.job.folder) for entry in board.entries]
