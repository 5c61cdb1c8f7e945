"""One rank's part in a run, from opening the task to the last checkpoint."""

import dataclasses
import math
import shlex
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import torch

from neuroevo.controllers.policy import Policy
from neuroevo.distillation.imitation import Imitation
from neuroevo.distillation.search import Lesson
from neuroevo.distillation.teachers import Act, Teacher, find_teacher
from neuroevo.errors import UserError
from neuroevo.evaluation.scoring import judge
from neuroevo.evaluation.simulator import Simulator
from neuroevo.kernels import cpu
from neuroevo.kernels.launch import torch_threads
from neuroevo.parallel.team import Team
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.metrics import Row
from neuroevo.runs.recorder import Recorder
from neuroevo.settings import layers
from neuroevo.settings.config import Config
from neuroevo.settings.fields import flag
from neuroevo.system.console import muted, quietly, say, warn
from neuroevo.system.numbers import return_text
from neuroevo.system.resources import usable_cores
from neuroevo.system.signals import stopping_on_signals
from neuroevo.tasks.catalog import EnvFactory, open_task
from neuroevo.tasks.task import require_fit
from neuroevo.training.plan import Plan, make_plan, versions
from neuroevo.training.storage import Storage
from neuroevo.training.trainer import Callback, Trainer

JUDGED_EPISODES = 16


@dataclass(frozen=True)
class Request:
    """A new run, or else the folder of an old one with the flags that change it."""

    config: Config | None
    path: Path | None
    flags: layers.Layer
    factory: EnvFactory | None
    module: torch.nn.Module | None
    quiet: bool
    teacher: Act | None = None


@dataclass(frozen=True)
class Outcome:
    path: Path
    stop_reason: str
    row: Row
    module: torch.nn.Module | None


def _require_agreement(plan: Plan, team: Team) -> None:
    own = {
        flag(name): repr(value)
        for name, value in plan.config.flat().items()
        if name not in ("threads", "out")
    }
    everyone = team.gather(
        own | {f"{name} version": version for name, version in versions().items()}
    )
    for rank, theirs in enumerate(everyone):
        for name in sorted(everyone[0].keys() | theirs.keys()):
            if everyone[0].get(name) != theirs.get(name):
                raise UserError(
                    f"the ranks differ in {name}: "
                    f"rank 0 has {everyone[0].get(name)} and rank {rank} has {theirs.get(name)}"
                )


def _let_mujoco_judge(best: Policy, plan: Plan) -> None:
    verdict = judge(best, plan.setup.task, tuple(range(JUDGED_EPISODES)), str(plan.route.device))
    scores = (
        f"{return_text(verdict.fused)} fused and {return_text(verdict.mujoco)} in MuJoCo itself"
    )
    say(f"on {verdict.episodes} new episodes the best policy scores {scores}")
    if not verdict.agree:
        warn(
            f"the simulators disagree on the best policy: {scores}. Trust MuJoCo's, and train with --sim mujoco."
        )


def _lesson(
    plan: Plan, simulator: Simulator, team: Team, act: Act | None, saved: Checkpoint | None
) -> Lesson:
    """Rank 0 imitates for all, since a teacher need not answer alike twice."""
    if saved:
        return Lesson.from_state(saved.islands[0].tensors)
    task, arrays = plan.setup.task.info, {}
    if team.rank == 0:
        act = act or find_teacher(plan.config.algorithm.values().get("teacher"), task)
        if isinstance(act, Policy):
            require_fit(act.task, task)
            if act.task == task and "eval_return" in act.details:
                say(f"the teacher's held-out return was {return_text(act.details['eval_return'])}")
        lesson = Imitation(plan, simulator, Teacher(act, task)).run()
        arrays = {name: tensor.numpy() for name, tensor in lesson.state_dict().items()}
    return Lesson.from_state(
        {name: torch.tensor(array) for name, array in team.gather(arrays)[0].items()}
    )


def take_part(request: Request, team: Team, callbacks: Sequence[Callback] = ()) -> Outcome:
    with ExitStack() as stack:
        for context in (
            stopping_on_signals(),
            quietly(request.quiet),
            muted(team.rank > 0),
            torch_threads(1),
        ):
            stack.enter_context(
                context
            )  # torch keeps one thread because its sums change with their number
        try:
            return _train(request, team, callbacks, stack)
        except BaseException as error:
            team.tell_of(error)
            raise


def _train(
    request: Request, team: Team, callbacks: Sequence[Callback], stack: ExitStack
) -> Outcome:
    storage = stack.enter_context(
        closing(Storage(request.path, team, resuming=request.config is None))
    )
    saved_settings, saved = storage.recover()
    config = request.config or layers.resumed_config(saved_settings, request.flags)
    if saved and saved.row and request.flags.get("generations", math.inf) < saved.row["generation"]:
        raise UserError(
            f"--generations is the run's total, and it has done {saved.row['generation']} already"
        )
    if saved and len(saved.islands) != config.islands:
        raise UserError(
            f"the checkpoint has {len(saved.islands)} islands, which does not fit these settings"
        )

    stack.enter_context(
        cpu.using_threads(config.threads or max(1, usable_cores() // team.local_size))
    )
    task = stack.enter_context(
        closing(open_task(config.env, config.env_args, config.max_episode_steps, request.factory))
    )
    plan = make_plan(config, task, team, request.module, saved)
    _require_agreement(plan, team)
    for policy in (policy for island in (saved.islands if saved else ()) for policy in island.kept):
        policy.task = dataclasses.replace(
            policy.task, env=config.env
        )  # the env's file may have moved
    team.device = plan.route.device
    say(plan.describe())
    simulator, seconds_before = stack.enter_context(plan.route.open(plan.setup)), 0.0
    if config.algo == "distill":
        began = time.perf_counter()
        plan = dataclasses.replace(
            plan, lesson=_lesson(plan, simulator, team, request.teacher, saved)
        )
        seconds_before = time.perf_counter() - began
    trainer = Trainer(plan, simulator, team, saved)

    folder = storage.open(plan.config)
    done = trainer.row["generation"] if trainer.row else 0
    say(
        f"resuming {storage.path} after generation {done}"
        if saved_settings
        else f"writing to {storage.path}"
    )
    try:
        with ExitStack() as recording:
            # Every node keeps the folder, but there is one W&B run.
            loggers = tuple(name for name in config.logger if name != "wandb" or team.rank == 0)
            recorded = dataclasses.replace(plan.config, logger=loggers)
            recorder = (
                recording.enter_context(closing(Recorder(folder, recorded, trainer.row)))
                if folder
                else None
            )
            reason = trainer.run(recorder, callbacks, seconds_before)
    except BaseException as error:
        if isinstance(error, UserError) and trainer.row is None and not saved_settings:
            storage.discard()
        else:
            say(f"stopped; continue with: neuroevo resume {shlex.quote(str(storage.path))}")
        raise
    team.gather()  # the folder is complete before any rank returns
    if team.rank == 0 and plan.config.sim == "fused" and task.definition and trainer.best:
        _let_mujoco_judge(trainer.best, plan)
    assert trainer.row is not None
    return Outcome(
        storage.location,
        reason,
        trainer.row,
        plan.setup.network.module if plan.setup.network else None,
    )
