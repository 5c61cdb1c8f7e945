"""Starts and resumes runs. The command line calls these too."""

import functools
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

import torch

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.policy_file import load, settings_of
from neuroevo.distillation.teachers import Act, names_a_policy_file, teacher_name
from neuroevo.errors import UserError
from neuroevo.parallel.local import local_process_group
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.run import Run, closing_lines
from neuroevo.runs.folder import CONFIG, require_run
from neuroevo.runs.formats.config_file import read_config, read_user_config
from neuroevo.settings.config import Config
from neuroevo.settings.groups import RankSettings
from neuroevo.settings.layers import Layer, read_layer
from neuroevo.settings.resolve import new_config
from neuroevo.settings.saved import rank_settings, require_resumable_with
from neuroevo.system import user_code
from neuroevo.system.console import say_result
from neuroevo.system.files import PathLike
from neuroevo.system.resources import under_torchrun
from neuroevo.system.signals import stopping_on_signals
from neuroevo.system.trust import require_trusted
from neuroevo.tasks.catalog import name_of
from neuroevo.tasks.makers import EnvFactory
from neuroevo.training.callbacks import Callback
from neuroevo.training.startup.request import OwnObjects, Request
from neuroevo.training.startup.session import run_rank

Callbacks = Callback | Sequence[Callback]


def train(
    env: str | EnvFactory | None = None,
    *,
    algo: str | type | None = None,
    policy: str | torch.nn.Module | None = None,
    config: PathLike | None = None,
    callbacks: Callbacks = (),
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Trains on a task's name, or on a function that makes the env.

    `algo` is an algorithm's name or class, and `policy` a controller's name or a torch module.
    `settings` are the other flags of `neuroevo train`. Each callback is given every generation's
    row, and stops the run by returning True.
    """
    objects = OwnObjects(_object(env), _object(policy), _object(algo))
    named_policy = policy if objects.module is None else user_code.UNNAMED
    flags = read_layer(
        settings | {"algo": user_code.name_of_algorithm(algo), "policy": named_policy}
    )
    user_code.refuse_while_importing()
    return start_run(env, read_user_config(config), flags, objects, callbacks, quiet)


def distill(
    teacher: PathLike | Act,
    env: str | EnvFactory | None = None,
    *,
    config: PathLike | None = None,
    callbacks: Callbacks = (),
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Makes short formulas that act like `teacher`, and improves them on the true return.

    The teacher is a policy, as for `load`, or any function from an observation to an action. `env`
    is by default a policy's own task. `settings` are the flags of `neuroevo distill`.
    """
    user_code.refuse_while_importing()
    file = read_user_config(config)
    act = None
    if not callable(teacher) and hasattr(teacher, "predict"):  # a model of Stable-Baselines3
        teacher = teacher.predict
    if callable(teacher):
        act = teacher
        name = user_code.reference_to(teacher)
    elif isinstance(teacher, str | os.PathLike):
        name = teacher_name(os.fspath(teacher))
    else:
        raise UserError(
            f"the teacher must be a policy or a function, not a {type(teacher).__name__}"
        )
    flags = read_layer(settings | {"algo": "distill", "teacher": name})

    entry = (file | flags).get("entry")
    if entry is not None and (act or not names_a_policy_file(name)):
        raise UserError("--entry picks from a run's archive, and this teacher is no run")
    policy = load(name, entry=entry) if act is None and names_a_policy_file(name) else act
    if isinstance(policy, Policy):
        file = _with_task_of(policy, env, file)
    elif not env and "env" not in file:
        raise UserError(
            "this teacher does not say what its task is; name it with --env, or pass env="
        )
    return start_run(env, file, flags, OwnObjects(_object(env), teacher=act), callbacks, quiet)


def resume(
    path: PathLike,
    *,
    env: str | EnvFactory | None = None,
    algo: str | type | None = None,
    policy: str | torch.nn.Module | None = None,
    callbacks: Callbacks = (),
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Continues a run from its checkpoint.

    Stop rules count from the run's start, and new ones replace all the old. `env`, `algo` and
    `policy` are needed only if the run has no names that lead to them.
    """
    user_code.refuse_while_importing()
    changes = read_layer(settings | {"algo": user_code.name_of_algorithm(algo)})
    if isinstance(policy, str):
        changes |= read_layer({"policy": policy})
    if env is not None:
        changes["env"] = name_of(env)
    objects = OwnObjects(_object(env), _object(policy), _object(algo))
    return resume_run(path, changes, objects, callbacks, quiet)


def resume_run(
    path: PathLike, changes: Layer, objects: OwnObjects, callbacks: Callbacks, quiet: bool
) -> Run:
    folder = Path(path).expanduser()
    saved = {}
    if (folder / CONFIG).exists() or not under_torchrun():  # a new node gets it from the others
        saved = read_config(require_run(folder))
    require_resumable_with(saved, changes, str(Path(path)))
    if under_torchrun():
        saved["processes"] = 1
    request = Request(folder, objects, quiet, changes=changes)
    return _launch(request, rank_settings(saved | changes), callbacks)


def _object(given: Any) -> Any:
    """Returns what was passed in place of a name, or None for a name."""
    return None if isinstance(given, str) else given


def _with_task_of(policy: Policy, env: str | EnvFactory | None, file: Layer) -> Layer:
    """Lays the config over the policy's task and arguments, unless another task is named."""
    trained = policy.task
    named = name_of(env) if env else file.get("env", trained.env)
    if not trained.is_named(named):
        return file
    if not env and "env" not in file:
        require_trusted(trained.env, "--env")
    inherited = read_layer({"env": trained.env, "max_episode_steps": trained.max_episode_steps})
    return inherited | file | {"env_args": trained.env_args | file.get("env_args", {})}


def start_run(
    env: str | EnvFactory | None,
    file: Layer,
    flags: Layer,
    objects: OwnObjects,
    callbacks: Callbacks,
    quiet: bool,
) -> Run:
    flags["env"] = name_of(file.get("env", "") if env is None else env)
    if "WANDB_SWEEP_ID" in os.environ and "logger" not in file | flags:
        flags["logger"] = (*Config.logger, "wandb")  # a sweep's agent needs the run's metrics
    config = new_config(flags, file, settings_of)
    if under_torchrun() and not config.out:
        raise UserError(
            "under torchrun, name the run's folder with --out, so that a restart finds it"
        )
    path = Path(config.out).expanduser() if config.out else None
    return _launch(Request(path, objects, quiet, config), config, callbacks)


def _process_group(request: Request, ranks: RankSettings) -> AbstractContextManager[ProcessGroup]:
    if under_torchrun():
        if ranks.processes > 1:
            raise UserError(
                "torchrun starts the ranks itself; use its --nproc-per-node and not --processes"
            )
        return closing(ProcessGroup.from_torchrun(ranks.rank_timeout))
    if ranks.processes > 1:
        work = functools.partial(run_rank, request)
        return local_process_group(ranks.processes, ranks.rank_timeout, work)
    return closing(ProcessGroup())


def _launch(request: Request, ranks: RankSettings, callbacks: Callbacks) -> Run:
    connecting = _process_group(request, ranks)
    with stopping_on_signals(), connecting as group:
        outcome = run_rank(request, group, [callbacks] if callable(callbacks) else callbacks)
    run = Run(outcome.path, outcome.stop_reason, outcome.row, group.rank, outcome.controller)
    if group.rank == 0 and not request.quiet:
        say_result("\n".join(closing_lines(run)))
    return run
