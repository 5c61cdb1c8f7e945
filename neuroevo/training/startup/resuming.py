"""Reads a checkpoint back, and deals with whatever has changed since it was saved."""

import math
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from neuroevo.controllers.policy import Policy
from neuroevo.controllers.policy_file import load, restore_policy
from neuroevo.controllers.task_info import TaskInfo, space_change
from neuroevo.errors import UserError
from neuroevo.evaluation.simulator import Simulator
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.folder import BEST, CHECKPOINT, CONFIG, RunFolder
from neuroevo.runs.formats.container import MALFORMED
from neuroevo.runs.metrics import METRICS, Row, last_generation
from neuroevo.runs.summary import SUMMARY
from neuroevo.settings.config import Config
from neuroevo.settings.fields import flag
from neuroevo.settings.layers import Layer
from neuroevo.settings.resolve import changed_settings
from neuroevo.system.console import printable, say, warn
from neuroevo.system.numbers import return_text
from neuroevo.system.trust import vouch_for
from neuroevo.training.islands.archive import Archive, validation_return
from neuroevo.training.islands.island import IslandState
from neuroevo.training.islands.stagnation import Stagnation
from neuroevo.training.islands.validation import validation_seeds
from neuroevo.training.startup.request import Request


@dataclass(frozen=True)
class SavedRun:
    """A checkpoint, in the classes that training uses."""

    row: Row | None
    islands: list[IslandState]
    start: Policy | None
    task: TaskInfo | None  # as it was then
    edited: list[str]  # the settings in which config.toml differs from the checkpoint
    is_rescored: bool = False

    @property
    def generation(self) -> int:
        return self.row["generation"] if self.row else 0

    @property
    def archive(self) -> Archive:
        return Archive.merged(island.archive for island in self.islands)


def vouch_for_saved_code(config: Config, request: Request) -> None:
    """A run's folder may be a stranger's. What the caller names is the caller's own choice."""
    if "env" not in request.changes:
        vouch_for(config.env, "--env")
    if "algo" not in request.changes:
        vouch_for(config.algo, "--algo")
    if "policy" not in request.changes and request.objects.module is None:
        vouch_for(config.policy, "--policy")


def saved_run(checkpoint: Checkpoint, config: Config, request: Request, file: Layer) -> SavedRun:
    """`file` has the settings in the run's config.toml."""
    done = checkpoint.generation
    if request.changes.get("generations", math.inf) < done:
        raise UserError(f"--generations is the run's total, and it has done {done} already")
    if len(checkpoint.islands) != config.islands:
        raise UserError(
            f"the checkpoint has {len(checkpoint.islands)} islands, "
            "which does not fit these settings"
        )
    try:
        saved = SavedRun(
            row=checkpoint.row,
            islands=[IslandState.from_stored(island) for island in checkpoint.islands],
            start=restore_policy(checkpoint.start) if checkpoint.start else None,
            task=TaskInfo.from_header(checkpoint.task) if checkpoint.task else None,
            edited=changed_settings(checkpoint.settings, file) if checkpoint.settings else [],
        )
    except MALFORMED as error:
        raise UserError(f"the run's checkpoint is not valid: {error}") from None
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


def _scored_again(policy: Policy, config: Config, simulator: Simulator) -> float:
    setup = simulator.setup
    setup.controller.equip(policy)
    member = setup.controller.member_of(policy, setup.device)
    seeds = validation_seeds(config, setup.device)
    return float(
        simulator.evaluate_one_group(member, policy.observation_scaling, seeds).returns.mean()
    )


def _with_new_scores(saved: SavedRun, scores: list[float]) -> SavedRun:
    """Every older return is forgotten, since it would keep better policies out."""
    policies = []
    for policy, score in zip(saved.archive.policies, scores, strict=True):
        if math.isfinite(score):
            policy.details["eval_return"] = score
            policies.append(policy)
    islands = []
    for index, island in enumerate(saved.islands):
        before = island.stagnation
        stagnation = Stagnation(
            before.restarts,
            started_in=before.started_in,
            improved_in=saved.generation,
            retired=before.retired,
        )
        own = [policy for policy in policies if policy.details["island"] == index]
        islands.append(replace(island, stagnation=stagnation, archive=Archive().with_policies(own)))
    row = None
    if saved.row:
        outdated = ("eval_return", "eval_episodes", "rescored_return")
        row = {name: value for name, value in saved.row.items() if name not in outdated}
        row["rescored"] = 1
        if policies:
            row["rescored_return"] = max(map(validation_return, policies))
    return replace(saved, row=row, islands=islands, is_rescored=True)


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
    if saved.row and "eval_episodes" in saved.row:
        return "the time limit had cut this run's evaluation short"
    return None


def on_todays_task(
    saved: SavedRun,
    config: Config,
    simulator: Simulator,
    group: ProcessGroup,
    env_has_changed: bool,
) -> SavedRun:
    """Scores the run's policies again if its task or its settings have changed."""
    task = simulator.setup.task.info
    change = group.broadcast(_task_change(saved, task, env_has_changed))
    for island in saved.islands:
        for policy in island.archive.policies:
            policy.task = task
    if not change:
        return saved

    news = printable(change)
    policies = saved.archive.policies
    before = list(map(validation_return, policies))
    scores = group.broadcast([_scored_again(policy, config, simulator) for policy in policies])
    if all(map(math.isclose, before, scores)):
        say(f"{news}; its best policy scores as before" if policies else news)
        return saved
    warn(
        f"{news}; its best policy scored {return_text(before[-1])}, "
        f"and now {return_text(scores[-1])}"
    )
    return _with_new_scores(saved, scores)


def keep_what_would_be_lost(folder: RunFolder, saved: SavedRun | None) -> None:
    """A resume rewrites the best policy and the metrics as of its checkpoint."""
    done = saved.generation if saved else 0
    copies = []
    recorded = last_generation(folder.location)
    if recorded > done:
        copies.append(folder.keep_copy(METRICS, recorded))
    if (folder.location / BEST).exists():
        kept = saved.archive.best if saved else None
        try:
            details = load(folder.location / BEST).details
        except UserError:
            details = {}
        if kept is None or details.get("eval_return") != kept.details["eval_return"]:
            copies.append(folder.keep_copy(BEST, int(details.get("generation", done))))
    if saved and saved.is_rescored and (folder.location / SUMMARY).exists():
        copies.append(folder.keep_copy(SUMMARY, done))
        (folder.location / SUMMARY).unlink()
    if copies:
        say(f"kept {' and '.join(map(str, copies))}, which the checkpoint does not have")

    latest = folder.location / CHECKPOINT
    if latest.exists() and not Checkpoint.is_whole(latest):  # or it would replace the previous one
        folder.keep_copy(CHECKPOINT, done)
        latest.unlink()
