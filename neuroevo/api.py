"""Starts and resumes runs. The command line calls these too."""

import copy
import functools
import os
import shlex
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from neuroevo import settings as layers
from neuroevo import user_code
from neuroevo.config import Config
from neuroevo.console import quietly, say, warn
from neuroevo.controllers.policy import Policy
from neuroevo.controllers.policy_file import BEST, load
from neuroevo.errors import UserError
from neuroevo.kernels import cpu
from neuroevo.kernels.launch import torch_threads
from neuroevo.options import flag
from neuroevo.plan import make_plan
from neuroevo.resources import usable_cores
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.folder import RunFolder, require_run, require_unused
from neuroevo.runs.metrics import Row, read_metrics
from neuroevo.runs.progress import return_text
from neuroevo.runs.recorder import Recorder
from neuroevo.runs.signals import stopping_on_signals
from neuroevo.sims.catalog import EnvFactory, canonical_name, open_task
from neuroevo.sims.scoring import judge
from neuroevo.sims.task import Task
from neuroevo.trainer import Callback, Trainer

JUDGED_EPISODES = 16

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Run:
    """A run that has stopped."""

    path: Path
    stop_reason: str
    last_row: Row
    _module: torch.nn.Module | None = None

    @functools.cached_property
    def best(self) -> Policy:
        """The policy with the best held-out return."""
        if not (self.path / BEST).exists():
            raise UserError(f"the run in {self.path} has no best policy: every held-out evaluation failed")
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
    user_code.refuse_while_importing()
    file = layers.read_file(Path(config).expanduser()) if config else {}
    module = None if isinstance(policy, str) else policy
    flags = layers.read_layer(settings | {"policy": policy if module is None else user_code.UNNAMED})
    flags["env"] = _name_of(file.get("env", "") if env is None else env)
    if init := flags.get("init", file.get("init")):  # the controller is then that policy's, unless another is asked for
        start = load(init)
        file = {"policy": start.kind} | ({"hidden": start.controller.hidden} if start.controller.hidden else {}) | file
    chosen = layers.new_config(flags, file)
    if chosen.out:
        require_unused(Path(chosen.out).expanduser())
    with quietly(quiet):
        return _run(chosen, None if isinstance(env, str) else env, module, None, callbacks)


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
    flags = layers.read_layer(settings)
    for name in flags.keys() - set(layers.RESUME_SETTINGS):
        raise UserError(f"{flag(name)} cannot change in a resumed run; start a new one with --init {path}")
    if env is not None:
        flags["env"] = _name_of(env)
    config_file = require_run(Path(path).expanduser())
    with quietly(quiet), closing(RunFolder(config_file.parent)) as folder:
        chosen = layers.resumed_config(layers.read_file(config_file), flags)
        return _run(chosen, None if isinstance(env, str) else env, policy, folder, callbacks)


def _name_of(env: str | EnvFactory) -> str:
    if isinstance(env, str):
        return canonical_name(env.strip())
    if not callable(env):
        raise UserError(f"env must be a task's name or a function that makes the env, not a {type(env).__name__}")
    return user_code.reference_to(env)


def _let_mujoco_judge(best: Policy, task: Task, config: Config) -> None:
    verdict = judge(best, task, tuple(range(JUDGED_EPISODES)), config.device)
    scores = f"{return_text(verdict.fused)} fused and {return_text(verdict.mujoco)} in MuJoCo itself"
    say(f"on {verdict.episodes} new episodes the best policy scores {scores}")
    if not verdict.agree:
        warn(
            f"the simulators disagree on the best policy: {scores}. Trust MuJoCo's score, and train with --sim mujoco."
        )


def _run(
    config: Config,
    factory: EnvFactory | None,
    module: torch.nn.Module | None,
    folder: RunFolder | None,
    callbacks: Callback | Sequence[Callback],
) -> Run:
    with ExitStack() as stack:
        stack.enter_context(stopping_on_signals())
        stack.enter_context(cpu.using_threads(config.threads or usable_cores()))
        stack.enter_context(torch_threads(1))  # its sums change with the number of threads
        task = open_task(config.env, config.env_args, config.max_episode_steps, factory)
        stack.callback(task.close)
        saved = Checkpoint.load(folder.path) if folder else None
        plan = make_plan(config, task, module, needs_start=saved is None)
        say(plan.describe())
        trainer = Trainer(plan, stack.enter_context(plan.route.open(plan.setup)), saved)

        config = plan.config
        is_new = folder is None
        if folder is None:
            folder = stack.enter_context(closing(RunFolder.create(config)))
            say(f"writing to {folder.path}")
        else:
            folder.write_config(config)
            say(f"resuming {folder.path} after generation {trainer.row['generation'] if trainer.row else 0}")
        try:
            with closing(Recorder(folder, config, trainer.row)) as recorder:
                reason = trainer.run(recorder, [callbacks] if callable(callbacks) else callbacks)
        except BaseException as error:
            if isinstance(error, UserError) and trainer.row is None and is_new:
                folder.discard()
            else:
                say(f"stopped; continue with: neuroevo resume {shlex.quote(str(folder.path))}")
            raise
        assert trainer.row is not None
        if config.sim == "fused" and task.definition and trainer.best:
            _let_mujoco_judge(trainer.best, task, config)
        return Run(folder.location, reason, trainer.row, plan.setup.network.module if plan.setup.network else None)
