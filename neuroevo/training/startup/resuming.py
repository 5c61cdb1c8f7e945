"""Reads a checkpoint back, and deals with whatever has changed since it was saved."""

import math
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.policy_file import load, restore_policy
from neuroevo.controllers.task_info import TaskInfo, space_change
from neuroevo.errors import UserError
from neuroevo.runs.archive import ARCHIVE
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.folder import BEST, CHECKPOINT, CONFIG, RunFolder
from neuroevo.runs.formats.container import MALFORMED
from neuroevo.runs.metrics import METRICS, Row, last_generation
from neuroevo.runs.summary import SUMMARY, read_summary
from neuroevo.settings.config import Config
from neuroevo.settings.fields import flag
from neuroevo.settings.layers import Layer
from neuroevo.settings.resolve import STOP_RULES
from neuroevo.settings.saved import changed_settings
from neuroevo.system.console import printable, say, warn
from neuroevo.system.numbers import return_text
from neuroevo.system.trust import require_trusted
from neuroevo.training.context import RunContext
from neuroevo.training.islands.front import Front, validation_return
from neuroevo.training.islands.island import Island
from neuroevo.training.islands.validation import validation_seeds
from neuroevo.training.learner import Learner
from neuroevo.training.startup.request import Request


@dataclass(frozen=True)
class SavedRun:
    """A checkpoint, with its policy and its task restored."""

    checkpoint: Checkpoint
    start: Policy | None  # the policy of --init
    task: TaskInfo | None  # as it was then
    edited: list[str]  # the settings in which config.toml differs from the checkpoint


@contextmanager
def _reading_checkpoint() -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise UserError(f"the run's checkpoint is not valid: {error}") from None


def require_trusted_code(config: Config, request: Request) -> None:
    """Checks the code that the folder names, which may be a stranger's, unless the caller does."""
    if "env" not in request.changes:
        require_trusted(config.env, "--env")
    if "algo" not in request.changes:
        require_trusted(config.algo, "--algo")
    if "policy" not in request.changes and request.objects.module is None:
        require_trusted(config.policy, "--policy")


def saved_run(checkpoint: Checkpoint, config: Config, request: Request, file: Layer) -> SavedRun:
    """Checks a checkpoint against the settings. `file` has those in the run's config.toml."""
    done = checkpoint.generation
    if request.changes.get("generations", math.inf) < done:
        raise UserError(f"--generations is the run's total, and it has done {done} already")
    if len(checkpoint.islands) != config.searches:
        raise UserError(
            f"the checkpoint has {len(checkpoint.islands)} islands, "
            "which does not fit these settings"
        )
    with _reading_checkpoint():
        saved = SavedRun(
            checkpoint=checkpoint,
            start=restore_policy(checkpoint.start) if checkpoint.start else None,
            task=TaskInfo.from_header(checkpoint.task) if checkpoint.task else None,
            edited=changed_settings(checkpoint.settings, file) if checkpoint.settings else [],
        )
    if saved.edited:
        warn(
            f"{CONFIG} has another {', '.join(map(flag, saved.edited))} than the checkpoint. "
            "A setting that only starts a search, as --sigma or --seed may, has no effect on a "
            f"saved one; for that, start a new run with --init {request.path}"
        )
    return saved


@contextmanager
def naming_moved_files(config: Config, request: Request) -> Iterator[None]:
    """Adds the remedy to the error of a resumed run whose env's file is no longer there."""
    try:
        yield
    except UserError as error:
        if request.config is None:
            for key, value in config.env_args.items():
                if isinstance(value, str) and os.path.isabs(value) and not os.path.exists(value):  # noqa: PTH110, PTH117
                    command = f"neuroevo resume {shlex.quote(str(request.path))} --env-args {key}"
                    raise UserError(f"{error}; if it has moved, run: {command}=NEW_PATH") from None
        raise


def require_same_spaces(saved: SavedRun, task: TaskInfo, request: Request) -> None:
    change = space_change(saved.task, task) if saved.task else None
    if change:
        raise UserError(
            f"{change}. Undo that, or start a new run, which may take --init {request.path}"
        )


def _score_again(policy: Policy, context: RunContext) -> float:
    controller = context.problem.controller
    controller.equip(policy)
    evaluation = context.simulator.evaluate_one_group(
        controller.member_of(policy, context.device),
        policy.observation_scaling,
        validation_seeds(context),
    )
    return float(evaluation.returns.mean())


def _forget_returns(
    islands: Sequence[Island], row: Row, rescored: Sequence[Policy]
) -> tuple[list[Island], Row]:
    """Drops every return but those of `rescored`, since an old one would keep better ones out."""
    forgetful = []
    for island in islands:
        local = [policy for policy in rescored if policy.details["island"] == island.index]
        stagnation = island.stagnation.rescored(row["generation"])
        front = Front().with_policies(local)
        forgetful.append(replace(island, stagnation=stagnation, front=front))
    outdated = ("eval_return", "eval_episodes", "rescored_return")
    row = {name: value for name, value in row.items() if name not in outdated} | {"rescored": 1}
    if rescored:
        row["rescored_return"] = max(map(validation_return, rescored))
    return forgetful, row


def _task_change(saved: SavedRun, task: TaskInfo, env_has_changed: bool) -> str | None:
    """Says what may make the saved returns differ from today's. None if nothing does."""
    then = saved.task or task
    changed = then.changed_sources(task)
    if changed:
        return f"{changed[0]} has changed since this run was saved"
    if env_has_changed or then != task:
        return "the task has changed since this run was saved"
    if saved.edited:
        return f"{CONFIG} has changed since this run was saved"
    if "eval_episodes" in (saved.checkpoint.row or ()):
        return "the time limit had cut this run's validation short"
    return None


def restore_islands(
    new: Sequence[Island], saved: SavedRun, learner: Learner, env_has_changed: bool
) -> tuple[list[Island], Row | None]:
    """Returns the run's islands and its last row. A changed task scores their policies again."""
    context = learner.context
    group = context.exchange.group
    task = context.problem.task
    row = saved.checkpoint.row
    with _reading_checkpoint():
        islands = list(map(Island.restored, new, saved.checkpoint.islands))
    for island in islands:
        for policy in island.front.policies:
            policy.task = task
    change = group.broadcast(_task_change(saved, task, env_has_changed))
    if not change:
        return islands, row

    for island in islands:
        learner.outdate_returns(island.learner_state)
    news = printable(change)
    policies = Front.merged(island.front for island in islands).policies
    before = list(map(validation_return, policies))
    scores = group.broadcast([_score_again(policy, context) for policy in policies])
    if row is None or np.allclose(scores, before, rtol=1e-5, atol=0):  # versions round differently
        say(f"{news}; its best policy scores as before" if policies else news)
        return islands, row
    warn(
        f"{news}; its best policy scored {return_text(before[-1])}, "
        f"and now {return_text(scores[-1])}"
    )
    for policy, score in zip(policies, scores, strict=True):
        policy.details["eval_return"] = score
    working = [policy for policy in policies if math.isfinite(validation_return(policy))]
    return _forget_returns(islands, row, working)


def earlier_stop_reason(request: Request, folder: RunFolder | None, row: Row) -> str | None:
    """Returns why a finished run stopped, if the request asks only for another test of it."""
    asked = request.changes.keys() & {"test_episodes", *STOP_RULES}
    if asked != {"test_episodes"} or not folder:
        return None
    summary = read_summary(folder.location, row["generation"])
    return summary["stop_reason"] if summary else None


def keep_what_would_be_lost(
    folder: RunFolder, islands: Sequence[Island], done: int, is_rescored: bool
) -> None:
    """Copies the files that are ahead of the checkpoint, since a resume writes them again."""
    copies = []
    recorded = last_generation(folder.location)
    if recorded > done:
        copies.append(folder.keep_copy(METRICS, recorded))
    if (folder.location / BEST).exists():
        kept = Front.merged(island.front for island in islands).best
        try:
            details = load(folder.location / BEST).details
        except UserError:
            details = {}
        if kept is None or details.get("eval_return") != kept.details["eval_return"]:
            copies.append(folder.keep_copy(BEST, int(details.get("generation", done))))
    if is_rescored and (folder.location / SUMMARY).exists():
        copies.append(folder.keep_copy(SUMMARY, done))
        (folder.location / SUMMARY).unlink()
    has_final_archive = "archive" in (read_summary(folder.location, done) or ())
    if has_final_archive and (folder.location / ARCHIVE).exists():
        copies.append(folder.keep_copy(ARCHIVE, done))  # whose entries' numbers are about to change
    if copies:
        say(f"kept {' and '.join(map(str, copies))}, which the checkpoint does not have")

    latest = folder.location / CHECKPOINT
    if latest.exists() and not Checkpoint.is_intact(latest):  # or it would replace the previous one
        folder.keep_copy(CHECKPOINT, done)
        latest.unlink()
