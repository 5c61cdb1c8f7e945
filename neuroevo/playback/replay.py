"""Scores a saved policy."""

import math
import os
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.formula_file import is_formula_file
from neuroevo.controllers.policy_file import load, load_for
from neuroevo.controllers.task_info import require_fit, space_change
from neuroevo.errors import UserError
from neuroevo.kernels import cpu
from neuroevo.playback.settings import ReplaySettings
from neuroevo.system.console import counted, printable, say, warn
from neuroevo.system.files import PathLike
from neuroevo.system.numbers import return_text
from neuroevo.system.resources import usable_cores
from neuroevo.system.trust import require_trusted
from neuroevo.tasks.catalog import canonical_name, name_of, open_task
from neuroevo.tasks.episode import Episode, run_policy
from neuroevo.tasks.gym_measures import episode_metrics, task_meter
from neuroevo.tasks.makers import EnvFactory
from neuroevo.tasks.task import Task


@dataclass(frozen=True)
class Scores:
    """The return and the length of each episode of a replay."""

    returns: list[float]  # NaN where an episode failed
    lengths: list[int]
    sim: str
    metrics: dict[str, float] = field(default_factory=dict)  # see evaluation/metrics.py

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        return float(np.std(self.returns))

    def __repr__(self) -> str:
        episodes = counted(len(self.returns), "episode")
        return f"<mean return {return_text(self.mean)}, std {return_text(self.std)}, in {episodes}>"


def _task_for(policy: Policy, settings: ReplaySettings, factory: EnvFactory | None) -> Task:
    """Opens the policy's task, with its arguments and time limit, or another that it fits."""
    trained = policy.task
    env_args = settings.env_args
    horizon = settings.max_episode_steps
    if not settings.env:
        require_trusted(trained.env, "--env")
    name = canonical_name(settings.env) if settings.env else trained.env
    if trained.is_named(name):
        arguments = {**trained.env_args, **env_args}
        task = open_task(name, arguments, horizon or trained.max_episode_steps, factory)
    else:
        task = open_task(name, env_args, horizon, factory)
    try:
        require_fit(trained, task.info)
        # The policy keeps its own bounds, and may act within other ones.
        change = space_change(trained, task.info, ignored=("low", "high", "dtype", "parts"))
        if change and trained.is_named(name) and not env_args:
            raise UserError(f"{change}; the policy does not fit it")
    except UserError:
        task.close()
        raise
    changed = trained.changed_sources(task.info)
    if changed and trained.is_named(name):
        warn(printable(f"{changed[0]} has changed since this policy was trained"))
    return task


def open_policy(
    given: Policy | PathLike, settings: ReplaySettings, factory: EnvFactory | None = None
) -> tuple[Policy, Task]:
    """Loads a policy and opens its task. A `factory` makes the env in place of its name."""
    if isinstance(given, Policy):
        if settings.entry is not None:
            raise UserError("entry picks from a run's archive, and this is a single policy")
        return given, _task_for(given, settings, factory)
    name = os.fspath(given)
    if not is_formula_file(name) or settings.entry is not None:
        policy = load(name, entry=settings.entry)
        policy.build(settings.policy)
        return policy, _task_for(policy, settings, factory)
    if settings.env is None:
        raise UserError(f"name the task for the formulas in {name} with --env")
    env = canonical_name(settings.env)
    task = open_task(env, settings.env_args, settings.max_episode_steps, factory)
    try:
        return load_for(name, task.info), task
    except UserError:
        task.close()
        raise


def replay(
    policy: Policy | PathLike, /, env: str | EnvFactory | None = None, **settings: Any
) -> Scores:
    """Runs a policy, or a run's best one, and gives its `returns`, `lengths`, `mean` and `std`.

    `env` is by default the policy's own task. `settings` are the flags of `neuroevo replay`.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    chosen = ReplaySettings.from_keywords(given | {"env": name_of(env) if env else None})
    chosen = chosen.with_outputs_checked(may_open_window=False)
    if not isinstance(policy, str | Policy) and chosen.policy is None and chosen.entry is None:
        best = getattr(policy, "best", None)  # of a Run, which may hold the module that it trained
        policy = best if best and best.is_built else policy
    return evaluate(*open_policy(policy, chosen, env if callable(env) else None), chosen)


def evaluate(policy: Policy, task: Task, settings: ReplaySettings) -> Scores:
    """Runs the episodes and closes the task. Episode i starts as env.reset(seed=seed + i)."""
    with cpu.using_threads(settings.threads or usable_cores()):
        scores = _run_episodes(policy, task, settings)
    failed = sum(map(math.isnan, scores.returns))
    if failed:
        warn(
            f"{failed} of the episodes met a NaN, an infinity or a simulator error, "
            "and have no return"
        )
    return scores


def _run_episodes(policy: Policy, task: Task, settings: ReplaySettings) -> Scores:
    seeds = range(settings.seed, settings.seed + settings.episodes)
    on_gpu = settings.device.startswith("cuda")
    sim = settings.sim or ("auto" if on_gpu else task.reference)
    in_reference = sim == task.reference and not on_gpu
    episodes: list[Episode] = []
    with closing(task):
        if settings.video or settings.trajectories or settings.plot or settings.allows_window:
            from neuroevo.playback.watch import watch

            if not in_reference:
                if settings.trajectories or settings.plot:
                    what = "--trajectories" if settings.trajectories else "the steps of --plot"
                    raise UserError(f"{what} come from --sim {task.reference} on the CPU")
                say(
                    f"the pictures come from --sim {task.reference}, "
                    f"and the scores from --sim {sim}"
                )
            episodes = watch(policy, task, seeds, settings)
        if in_reference and sim == "gymnasium":
            meter = task_meter(task)
            for seed in seeds[len(episodes) :]:
                episodes.append(run_policy(policy, task.env, task.info, seed, meter=meter))
        has_all = in_reference and len(episodes) == len(seeds)
        returns = [episode.total for episode in episodes]
        lengths = [episode.length for episode in episodes]
        if has_all and sim != "mujoco":
            say(f"{task.info.env}: simulator {sim} on cpu")
            return Scores(returns, lengths, sim, episode_metrics(episodes))

        from neuroevo.evaluation.metrics import warn_of_bounds  # these import torch
        from neuroevo.evaluation.scoring import score_policy

        result = score_policy(policy, task, tuple(seeds), sim, settings.device)
        say(f"{task.info.env}: simulator {result.sim} on {result.device}")
        warn_of_bounds(task, result.metrics)
        if has_all:  # the returns stay those of the episodes that were shown
            return Scores(returns, lengths, sim, result.metrics)
        return Scores(result.returns.tolist(), result.lengths.tolist(), result.sim, result.metrics)
