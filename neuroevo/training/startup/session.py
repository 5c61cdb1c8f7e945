"""Runs one rank, from opening the task to the last checkpoint."""

import functools
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from neuroevo.algorithms.batched import OneIsland
from neuroevo.algorithms.searches import looped_searches
from neuroevo.algorithms.user import UserAlgorithm, find_user_class
from neuroevo.controllers.controller import Controller
from neuroevo.errors import UserError
from neuroevo.kernels import cpu
from neuroevo.kernels.launch import torch_threads
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.runs.fingerprint import Fingerprint, extend_fingerprint
from neuroevo.runs.metrics import Row
from neuroevo.runs.recorder import Recorder
from neuroevo.settings.config import Config
from neuroevo.settings.fields import flag
from neuroevo.settings.idle import warn_of_idle_settings
from neuroevo.settings.registry import ALGORITHMS, LOGGERS
from neuroevo.settings.saved import resumed_config
from neuroevo.system import clock
from neuroevo.system.console import muted, quietly, say
from neuroevo.system.lazy import find
from neuroevo.system.resources import usable_cores
from neuroevo.system.signals import stopping_on_signals
from neuroevo.system.user_code import short_name
from neuroevo.system.versions import versions
from neuroevo.tasks.catalog import open_task
from neuroevo.training.callbacks import Callback
from neuroevo.training.context import RunContext
from neuroevo.training.evolution import EvolutionLearner
from neuroevo.training.islands.island import Island
from neuroevo.training.islands.islands import Islands
from neuroevo.training.learner import Learner
from neuroevo.training.reporting.finalize import finalize
from neuroevo.training.startup import resuming
from neuroevo.training.startup.advice import advise_on_task
from neuroevo.training.startup.fingerprint import (
    env_fingerprint,
    method_fingerprint,
    start_fingerprint,
)
from neuroevo.training.startup.placement import jax_on_own_device
from neuroevo.training.startup.plan import describe_run, plan_run
from neuroevo.training.startup.request import Request
from neuroevo.training.startup.resuming import SavedRun
from neuroevo.training.startup.storage import Storage
from neuroevo.training.trainer import Trainer


@dataclass(frozen=True)
class Outcome:
    path: Path
    stop_reason: str
    row: Row
    controller: Controller


def run_rank(request: Request, group: ProcessGroup, callbacks: Sequence[Callback] = ()) -> Outcome:
    """Starts or resumes a run as one of `group`. If it fails, the other ranks are told."""
    with ExitStack() as stack:
        stack.enter_context(stopping_on_signals())
        stack.enter_context(quietly(request.quiet))
        stack.enter_context(muted(group.rank > 0))
        stack.enter_context(torch_threads(1))  # torch's sums change with the number of threads
        try:
            storage = Storage(request.path, group, resuming=request.config is None)
            stack.callback(storage.close)
            config, saved = _read_settings(request, storage)
            with ExitStack() as envs:
                context = _open_context(request, config, saved, storage, envs)
                stop_reason, row = _train(request, context, saved, storage, callbacks)
            group.barrier()  # the folder is complete and every env closed before any rank returns
        except BaseException as error:
            group.report_failure(error)
            raise
    return Outcome(storage.location, stop_reason, row, context.problem.controller)


def _read_settings(request: Request, storage: Storage) -> tuple[Config, SavedRun | None]:
    checkpoint = storage.recover()
    config = request.config or resumed_config(storage.saved_settings, request.changes)
    if request.config is None:
        resuming.require_trusted_code(config, request)
        warn_of_idle_settings(config, request.changes)
    if checkpoint is None:
        return config, None
    return config, resuming.saved_run(checkpoint, config, request, storage.saved_settings)


def _open_context(
    request: Request, config: Config, saved: SavedRun | None, storage: Storage, stack: ExitStack
) -> RunContext:
    """Opens the task and its simulator, which `stack` closes."""
    group = storage.group
    threads = config.threads or max(1, usable_cores() // group.local_size)
    stack.enter_context(cpu.using_threads(threads))
    stack.enter_context(jax_on_own_device(config.device, group))
    with resuming.naming_moved_files(config, request):
        task = open_task(config.env, config.env_args, config.max_episode_steps, request.objects.env)
    stack.callback(task.close)
    if saved:
        resuming.require_same_spaces(saved, task.info, request)
    context = plan_run(config, task, group, request.objects, saved.start if saved else None)
    stack.callback(context.simulator.close)
    _require_agreement(context.config, group)
    say(describe_run(context))
    advise_on_task(task, context.config, is_new=not storage.saved_settings)
    return context


def _train(
    request: Request,
    context: RunContext,
    saved: SavedRun | None,
    storage: Storage,
    callbacks: Sequence[Callback],
) -> tuple[str, Row]:
    """Makes or restores the islands, opens the run's folder, trains and finalizes."""
    config = context.config
    group = storage.group
    fingerprint = group.broadcast(_fingerprint(context, storage, saved) if group.rank == 0 else {})
    states = new_islands(context)
    began = clock.now()
    learner = make_learner(context)
    row = None
    if saved:
        earlier = storage.saved_fingerprint or fingerprint
        env_has_changed = fingerprint.get("env") != earlier.get("env")
        states, row = resuming.restore_islands(states, saved, learner, env_has_changed)
    is_rescored = saved is not None and row is not saved.checkpoint.row

    env_steps = learner.prepare(states[0].learner_state or None)
    seconds = group.broadcast(clock.now() - began)
    row = row or {"generation": 0, "env_steps": env_steps, "seconds": seconds}
    islands = Islands(learner, states)
    _check_resumable(learner, row)

    folder = storage.open(config, fingerprint)
    stop_reason = group.broadcast(resuming.earlier_stop_reason(request, folder, row))
    if storage.saved_settings:
        say(f"resuming {storage.path} after generation {row['generation']}")
        if folder:
            resuming.keep_what_would_be_lost(folder, states, row["generation"], is_rescored)
    else:
        say(f"writing to {storage.path}")
    trainer = None
    try:
        with ExitStack() as recording:
            recorder = None
            if folder:
                last = row if row["generation"] else None
                recorder = Recorder(folder, config, _loggers(config, group), last)
                recording.callback(recorder.close)
            trainer = Trainer(islands, recorder, row)
            stop_reason, row = trainer.run(callbacks, stop_reason)
            finalize(islands, trainer.checkpointer.front.best, row, stop_reason, recorder)
    except BaseException as error:
        has_trained = storage.saved_settings or (trainer and trainer.checkpointer.row["generation"])
        if isinstance(error, UserError) and not has_trained:
            storage.discard()
        elif learner.resumable and (folder is None or folder.is_in_place):
            say(f"stopped; continue with: neuroevo resume {shlex.quote(str(storage.path))}")
        raise
    return stop_reason, row


def new_islands(context: RunContext) -> list[Island]:
    config = context.config
    definition = context.simulator.task.definition
    # An archive's scores must all be of one difficulty.
    is_graded = definition and definition.has_curriculum and not config.algorithm.SHARES_AN_ARCHIVE
    difficulty = 0.0 if is_graded else None
    return [
        Island(index, context.key(index), config.of_island(index), difficulty=difficulty)
        for index in range(config.searches)
    ]


def make_learner(context: RunContext) -> Learner:
    """Makes the run's learner, which may hand over to a second."""
    config = context.config
    if config.algorithm.values().get("refine_after"):
        return find("training.relays.refinement:Refinement")(context)
    learner = _named_learner(context)
    if config.try_ppo == "never":
        return learner
    return find("training.relays.ppo_trial:PPOTrial")(learner)


def _named_learner(context: RunContext) -> Learner:
    """Makes the learner that --algo names, or an EvolutionLearner if it names a search."""
    algo = context.config.algo
    if algo not in ALGORITHMS:
        own_class = context.objects.algorithm or find_user_class(algo)
        return EvolutionLearner(
            context, looped_searches(functools.partial(UserAlgorithm, own_class))
        )
    named = find(ALGORITHMS[algo].implementation)
    if issubclass(named, Learner):
        return named(context)
    if issubclass(named, OneIsland):
        return EvolutionLearner(context, named.Batched.for_islands)
    return EvolutionLearner(context, looped_searches(named.for_island))


def _check_resumable(learner: Learner, row: Row) -> None:
    if learner.resumable:
        return
    name = short_name(learner.context.config.algo)
    if row["generation"]:
        raise UserError(
            f"this run cannot be resumed: {name} needs state_dict and load_state_dict from the "
            "run's start. A new run can begin from the best policy, with --init"
        )
    say(f"this run cannot be resumed, since {name} lacks state_dict or load_state_dict")


def _fingerprint(context: RunContext, storage: Storage, saved: SavedRun | None) -> Fingerprint:
    config = context.config
    task = context.simulator.task
    code = env_fingerprint(task, context.objects) | method_fingerprint(config, context.objects)
    if not saved or not saved.checkpoint.generation:
        return code | start_fingerprint(config, context.objects)
    earlier = storage.saved_fingerprint
    if earlier is None:  # formats 1 and 2 record at most the task's files
        has_changed = saved.task and saved.task.changed_sources(task.info)
        earlier = code | {"env": "unknown"} if has_changed else code
    fingerprint = extend_fingerprint(earlier, code)
    if saved.edited:
        edit = f"{' '.join(saved.edited)} in generation {saved.checkpoint.generation}"
        fingerprint["edits"] = "; ".join(filter(None, [fingerprint.get("edits"), edit]))
    return fingerprint


def _require_agreement(config: Config, group: ProcessGroup) -> None:
    settings = config.flat()
    local = {flag(name): repr(settings[name]) for name in settings.keys() - {"threads", "out"}}
    local |= {f"{name} version": version for name, version in versions().items()}
    first, *others = group.all_gather(local)
    for rank, theirs in enumerate(others, 1):
        for name in sorted(first | theirs):
            if first.get(name) != theirs.get(name):
                raise UserError(
                    f"the ranks differ in {name}: "
                    f"rank 0 has {first.get(name)} and rank {rank} has {theirs.get(name)}"
                )


def _loggers(config: Config, group: ProcessGroup) -> list[str]:
    return [
        name
        for name, row in LOGGERS.items()
        if name in config.logger and (group.rank == 0 or not row.once_per_run)
    ]
