"""Starts and resumes runs. The command line calls these too."""

import copy
import functools
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from neuroevo.controllers.formula_file import is_formula_file
from neuroevo.controllers.policy import Policy
from neuroevo.controllers.policy_file import BEST, load
from neuroevo.distillation.teachers import Act, names_a_function, teacher_name
from neuroevo.errors import UserError
from neuroevo.parallel.local import local_team
from neuroevo.parallel.team import Team
from neuroevo.runs.folder import CONFIG, require_run
from neuroevo.runs.metrics import Row, read_metrics
from neuroevo.settings import layers
from neuroevo.settings.config import Config
from neuroevo.settings.fields import flag
from neuroevo.system import user_code
from neuroevo.system.signals import stopping_on_signals
from neuroevo.tasks.catalog import EnvFactory, canonical_name
from neuroevo.training.session import Request, take_part
from neuroevo.training.trainer import Callback

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Run:
    """A run that has stopped."""

    path: Path
    stop_reason: str
    last_row: Row
    rank: int = 0  # under torchrun, of the process that got this
    _module: torch.nn.Module | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    @functools.cached_property
    def best(self) -> Policy:
        """The policy with the best held-out return."""
        if not (self.path / BEST).exists():
            raise UserError(
                f"the run in {self.path} has no best policy: every held-out evaluation failed"
            )
        return load(self.path, copy.deepcopy(self._module))

    @functools.cached_property
    def history(self) -> list[Row]:
        """The rows of metrics.jsonl."""
        return read_metrics(self.path)


def train(
    env: str | EnvFactory | None = None,
    *,
    policy: str | torch.nn.Module | None = None,
    config: PathLike | None = None,
    callbacks: Callback | Sequence[Callback] = (),
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Trains on a task's name or on a function that makes the env. `settings` are the flags of `neuroevo train`.

    Each callback is given every generation's row, and stops the run by returning True.
    """
    module = None if isinstance(policy, str) else policy
    flags = layers.read_layer(
        settings | {"policy": policy if module is None else user_code.UNNAMED}
    )
    return _start(env, _read_config(config), flags, callbacks, quiet, module=module)


def distill(
    teacher: PathLike | Act,
    env: str | EnvFactory | None = None,
    *,
    config: PathLike | None = None,
    callbacks: Callback | Sequence[Callback] = (),
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Makes short formulas that act like `teacher`, and improves them on the true return.

    The teacher is a policy, as for `load`, or any function from an observation to an action. `env` is by default
    a policy's own task. `settings` are the flags of `neuroevo distill`.
    """
    act, file = teacher if callable(teacher) else None, _read_config(config)
    if not callable(teacher) and not isinstance(teacher, str | os.PathLike):
        raise UserError(
            f"the teacher must be a policy or a function, not a {type(teacher).__name__}"
        )
    name = (
        user_code.reference_to(teacher) if callable(teacher) else teacher_name(os.fspath(teacher))
    )
    flags = layers.read_layer(settings | {"algo": "distill", "teacher": name})
    policy = act if act or names_a_function(name) or is_formula_file(name) else load(name)
    if isinstance(policy, Policy):
        own, named = policy.task, _name_of(env) if env else file.get("env", policy.task.env)
        if own.is_named(named):
            inherited = layers.read_layer(
                {"env": own.env, "max_episode_steps": own.max_episode_steps}
            )
            file = inherited | file | {"env_args": own.env_args | file.get("env_args", {})}
    elif not env and "env" not in file:
        raise UserError(
            "this teacher does not say what its task is; name it with --env, or pass env="
        )
    return _start(env, file, flags, callbacks, quiet, teacher=act)


def _read_config(config: PathLike | None) -> layers.Layer:
    user_code.refuse_while_importing()
    return layers.read_file(Path(config).expanduser()) if config else {}


def _start(
    env: str | EnvFactory | None,
    file: layers.Layer,
    flags: layers.Layer,
    callbacks: Callback | Sequence[Callback],
    quiet: bool,
    module: torch.nn.Module | None = None,
    teacher: Act | None = None,
) -> Run:
    flags["env"] = _name_of(file.get("env", "") if env is None else env)
    if (
        "WANDB_SWEEP_ID" in os.environ and "logger" not in file | flags
    ):  # the agent needs the run's metrics
        flags["logger"] = (*Config.logger, "wandb")
    chosen = layers.new_config(flags, file)
    if under_torchrun() and not chosen.out:
        raise UserError(
            "under torchrun, name the run's folder with --out, so that a restart finds it"
        )
    path = Path(chosen.out).expanduser() if chosen.out else None
    request = Request(
        chosen, path, {}, None if isinstance(env, str) else env, module, quiet, teacher
    )
    return _launch(request, chosen.values(), callbacks)


def resume(
    path: PathLike,
    *,
    env: str | EnvFactory | None = None,
    policy: torch.nn.Module | None = None,
    callbacks: Callback | Sequence[Callback] = (),
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Continues a run from its checkpoint. Stop rules count from the run's start; new ones replace all the old.

    `env` and `policy` are needed only if the run has no names that lead to them.
    """
    user_code.refuse_while_importing()
    flags, path = layers.read_layer(settings), Path(path)
    for name in flags.keys() - set(layers.RESUME_SETTINGS):
        raise UserError(
            f"{flag(name)} cannot change in a resumed run; start a new one with --init {path}"
        )
    if env is not None:
        flags["env"] = _name_of(env)
    folder = path.expanduser()
    # Under torchrun, a new node gets the run from the others.
    saved = (
        {}
        if under_torchrun() and not (folder / CONFIG).exists()
        else layers.read_file(require_run(folder))
    )
    was, now = (layer.get("env", user_code.UNNAMED).rpartition(":")[2] for layer in (saved, flags))
    if user_code.UNNAMED not in (was, now) and was != now:
        raise UserError(
            f"the run in {path} is on {was}, not {now}; start a new one with --init {path}"
        )
    request = Request(None, folder, flags, None if isinstance(env, str) else env, policy, quiet)
    return _launch(
        request, saved | ({"processes": 1} if under_torchrun() else {}) | flags, callbacks
    )


def _name_of(env: str | EnvFactory) -> str:
    if isinstance(env, str):
        return canonical_name(env.strip())
    if not callable(env):
        raise UserError(
            f"env must be a task's name or a function that makes the env, not a {type(env).__name__}"
        )
    return user_code.reference_to(env)


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def _launch(
    request: Request, settings: layers.Layer, callbacks: Callback | Sequence[Callback]
) -> Run:
    processes, timeout = (
        settings.get("processes", 1),
        settings.get("rank_timeout", Config.rank_timeout),
    )
    place: AbstractContextManager[Team]
    if under_torchrun():
        if processes > 1:
            raise UserError(
                "torchrun starts the ranks itself; use its --nproc-per-node and not --processes"
            )
        place = closing(Team.from_torchrun(timeout))
    else:
        place = (
            local_team(processes, timeout, functools.partial(take_part, request))
            if processes > 1
            else closing(Team())
        )
    with stopping_on_signals(), place as team:
        outcome = take_part(request, team, [callbacks] if callable(callbacks) else callbacks)
    return Run(outcome.path, outcome.stop_reason, outcome.row, team.rank, outcome.module)
