"""One rank's part in a run, from opening the task to the last checkpoint."""

import math
import shlex
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from neuroevo.controllers.controller import Controller
from neuroevo.errors import UserError
from neuroevo.evaluation.simulator import Simulator
from neuroevo.kernels import cpu
from neuroevo.kernels.launch import torch_threads
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.runs.fingerprint import Fingerprint, extend_fingerprint
from neuroevo.runs.folder import RunFolder
from neuroevo.runs.metrics import Row
from neuroevo.runs.recorder import Recorder
from neuroevo.runs.summary import read_summary
from neuroevo.settings.config import Config
from neuroevo.settings.fields import flag
from neuroevo.settings.idle import warn_of_idle_settings
from neuroevo.settings.registry import LOGGERS
from neuroevo.settings.resolve import STOP_RULES, resumed_config
from neuroevo.system.console import muted, quietly, say
from neuroevo.system.resources import usable_cores
from neuroevo.system.signals import stopping_on_signals
from neuroevo.system.user_code import short_name
from neuroevo.system.versions import versions
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.task import Task
from neuroevo.training.callbacks import Callback
from neuroevo.training.checkpointer import Checkpointer
from neuroevo.training.exchange import Exchange
from neuroevo.training.islands.islands import Islands
from neuroevo.training.reporting.finalize import finalize
from neuroevo.training.startup.advice import advise_on_task
from neuroevo.training.startup.fingerprint import (
    env_fingerprint,
    method_fingerprint,
    start_fingerprint,
)
from neuroevo.training.startup.placement import jax_on_own_device
from neuroevo.training.startup.plan import Plan, make_plan
from neuroevo.training.startup.preparation import Preparation, prepare
from neuroevo.training.startup.request import Request
from neuroevo.training.startup.resuming import (
    SavedRun,
    keep_what_would_be_lost,
    naming_moved_files,
    on_todays_task,
    require_same_spaces,
    saved_run,
    vouch_for_saved_code,
)
from neuroevo.training.startup.storage import Storage
from neuroevo.training.trainer import Start, Trainer


@dataclass(frozen=True)
class Outcome:
    path: Path
    stop_reason: str
    row: Row
    controller: Controller


def run_rank(request: Request, group: ProcessGroup, callbacks: Sequence[Callback] = ()) -> Outcome:
    with ExitStack() as stack:
        stack.enter_context(stopping_on_signals())
        stack.enter_context(quietly(request.quiet))
        stack.enter_context(muted(group.rank > 0))
        stack.enter_context(torch_threads(1))  # torch's sums change with the number of threads
        try:
            return _train(request, group, callbacks, stack)
        except BaseException as error:
            group.report_failure(error)
            raise


def _train(
    request: Request, group: ProcessGroup, callbacks: Sequence[Callback], stack: ExitStack
) -> Outcome:
    storage = stack.enter_context(closing(Storage(request.path, group, request.config is None)))
    checkpoint = storage.recover()
    config = request.config or resumed_config(storage.saved_settings, request.changes)
    if request.config is None:
        vouch_for_saved_code(config, request)
        warn_of_idle_settings(config, request.changes)
    saved = saved_run(checkpoint, config, request, storage.saved_settings) if checkpoint else None

    threads = config.threads or max(1, usable_cores() // group.local_size)
    stack.enter_context(cpu.using_threads(threads))
    stack.enter_context(jax_on_own_device(config.device, group))
    with naming_moved_files(config, request):
        task = open_task(config.env, config.env_args, config.max_episode_steps, request.objects.env)
    envs = stack.enter_context(ExitStack())
    envs.callback(task.close)
    if saved:
        require_same_spaces(saved, task.info, request)
    own = _fingerprint(config, task, request, storage, saved) if group.rank == 0 else {}
    fingerprint = group.broadcast(own)
    plan = make_plan(config, task, group, request.objects.module, saved.start if saved else None)
    _require_agreement(plan, group)
    say(plan.describe())
    advise_on_task(task, is_new=not storage.saved_settings)
    simulator = envs.enter_context(closing(Simulator(plan.setup, plan.choice)))
    if saved:
        env_has_changed = fingerprint.get("env") != (storage.saved_fingerprint or fingerprint).get(
            "env"
        )
        saved = on_todays_task(saved, plan.config, simulator, group, env_has_changed)
    preparation = prepare(plan.config, request.objects, simulator, group, saved)
    islands = _open_islands(plan, preparation, saved)
    exchange = Exchange(group, plan.layout, plan.setup.device)
    start = _start(plan, preparation, saved)

    folder = storage.open(plan.config, fingerprint)
    start = start._replace(stop_reason=group.broadcast(_reason_to_stay(request, folder, saved)))
    if storage.saved_settings:
        done = checkpoint.generation if checkpoint else 0
        say(f"resuming {storage.path} after generation {done}")
        if folder:
            keep_what_would_be_lost(folder, saved)
    else:
        say(f"writing to {storage.path}")
    checkpointer = None
    try:
        with ExitStack() as recording:
            recorder = None
            if folder:
                recorder = Recorder(folder, plan.config, _loggers(config, group), start.row)
                recording.callback(recorder.close)
            checkpointer = Checkpointer(islands, exchange, recorder, start.row)
            stop = Trainer(islands, simulator, exchange, checkpointer, recorder, start).run(
                callbacks
            )
            finalize(stop, checkpointer.archive.best, plan, simulator, group, recorder)
    except BaseException as error:
        has_trained = storage.saved_settings or (checkpointer and checkpointer.whole.row)
        if isinstance(error, UserError) and not has_trained:
            storage.discard()
        elif islands.searches.resumable and (folder is None or folder.is_in_place):
            say(f"stopped; continue with: neuroevo resume {shlex.quote(str(storage.path))}")
        raise
    if group.rank > 0:  # these end as soon as rank 0 does
        envs.close()
    group.barrier()  # the folder is complete before any rank returns
    return Outcome(storage.location, stop.reason, stop.row, plan.problem.controller)


def _fingerprint(
    config: Config, task: Task, request: Request, storage: Storage, saved: SavedRun | None
) -> Fingerprint:
    code = env_fingerprint(task, request.objects) | method_fingerprint(config, request.objects)
    if not saved:
        return code | start_fingerprint(config, request.objects)
    earlier = storage.saved_fingerprint
    if earlier is None:  # formats 1 and 2 record at most the task's files
        has_changed = saved.task and saved.task.changed_sources(task.info)
        earlier = code | {"env": "unknown"} if has_changed else code
    fingerprint = extend_fingerprint(earlier, code)
    if saved.edited:
        edit = f"{' '.join(saved.edited)} in generation {saved.generation}"
        fingerprint["edits"] = "; ".join(filter(None, [fingerprint.get("edits"), edit]))
    return fingerprint


def _require_agreement(plan: Plan, group: ProcessGroup) -> None:
    settings = plan.config.flat()
    own = {flag(name): repr(settings[name]) for name in settings.keys() - {"threads", "out"}}
    own |= {f"{name} version": version for name, version in versions().items()}
    first, *others = group.all_gather(own)
    for rank, theirs in enumerate(others, 1):
        for name in sorted(first | theirs):
            if first.get(name) != theirs.get(name):
                raise UserError(
                    f"the ranks differ in {name}: "
                    f"rank 0 has {first.get(name)} and rank {rank} has {theirs.get(name)}"
                )


def _open_islands(plan: Plan, preparation: Preparation, saved: SavedRun | None) -> Islands:
    states = {index: saved.islands[index] for index in plan.layout.held} if saved else None
    islands = Islands(plan, preparation.make_searches, states)
    if not islands.searches.resumable:
        name = short_name(plan.config.algo)
        if saved and saved.row:
            raise UserError(
                f"this run cannot be resumed: {name} needs state_dict and load_state_dict from the "
                "run's start. A new run can begin from the best policy, with --init"
            )
        say(f"this run cannot be resumed, since {name} lacks state_dict or load_state_dict")
    return islands


def _start(plan: Plan, preparation: Preparation, saved: SavedRun | None) -> Start:
    if saved and saved.row:
        records = [island.archive.best_return for island in saved.islands]
        return Start(saved.row, records, saved.row["env_steps"], saved.row["seconds"])
    records = [-math.inf] * plan.config.islands
    return Start(None, records, preparation.env_steps, preparation.seconds)


def _reason_to_stay(
    request: Request, folder: RunFolder | None, saved: SavedRun | None
) -> str | None:
    """Asking a finished run for another test does not train it further, whatever had stopped it."""
    asks_only_for_a_test = request.changes.keys() & {"test_episodes", *STOP_RULES} == {
        "test_episodes"
    }
    if not (asks_only_for_a_test and folder and saved):
        return None
    summary = read_summary(folder.location, saved.generation)
    return summary["stop_reason"] if summary else None


def _loggers(config: Config, group: ProcessGroup) -> list[str]:
    return [
        name
        for name, row in LOGGERS.items()
        if name in config.logger and (group.rank == 0 or not row.once_per_run)
    ]
