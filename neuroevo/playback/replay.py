"""Scores a saved policy."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuroevo.controllers.formula_file import is_formula_file
from neuroevo.controllers.policy import Policy
from neuroevo.controllers.policy_file import load, load_for
from neuroevo.controllers.task_info import require_fit, space_change
from neuroevo.errors import UserError
from neuroevo.playback.viewing import Viewing
from neuroevo.system.console import printable, say, warn
from neuroevo.system.trust import vouch_for
from neuroevo.tasks.catalog import canonical_name, open_task
from neuroevo.tasks.episode import Episode, play_policy
from neuroevo.tasks.task import Task


@dataclass(frozen=True)
class Scores:
    returns: list[float]  # NaN where an episode failed
    lengths: list[int]
    sim: str
    figures: dict[str, float] = field(default_factory=dict)  # see evaluation/figures.py

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        return float(np.std(self.returns))


def task_for(
    policy: Policy, env: str | None, env_args: Mapping[str, Any], horizon: int | None
) -> Task:
    """The policy's own task, with its arguments and time limit, or else another that it fits."""
    own = policy.task
    if not env:
        vouch_for(own.env, "--env")
    name = canonical_name(env) if env else own.env
    if own.is_named(name):
        task = open_task(name, {**own.env_args, **env_args}, horizon or own.max_episode_steps)
    else:
        task = open_task(name, env_args, horizon)
    try:
        require_fit(own, task.info)
        # The policy keeps its own bounds, and may act within other ones.
        change = space_change(own, task.info, ignored=("low", "high", "dtype", "parts"))
        if change and own.is_named(name) and not env_args:
            raise UserError(f"{change}; the policy does not fit it")
    except UserError:
        task.close()
        raise
    changed = own.changed_sources(task.info)
    if changed and own.is_named(name):
        warn(printable(f"{changed[0]} has changed since this policy was trained"))
    return task


def open_policy(
    name: str,
    factory: str | None,
    env: str | None,
    env_args: Mapping[str, Any],
    horizon: int | None,
) -> tuple[Policy, Task]:
    """`factory` makes the module, if the policy is the weights of one."""
    if not is_formula_file(name):
        policy = load(name)
        policy.build(factory)
        return policy, task_for(policy, env, env_args, horizon)
    if env is None:
        raise UserError(f"name the task for the formulas in {name} with --env")
    task = open_task(canonical_name(env), env_args, horizon)
    return load_for(name, task.info), task


def replay(
    policy: Policy,
    task: Task,
    episodes: int,
    seed: int,
    sim: str | None,
    device: str,
    viewing: Viewing | None = None,
) -> Scores:
    """Episode i starts as env.reset(seed=seed + i). `sim` is by default the task's reference."""
    seeds = range(seed, seed + episodes)
    on_gpu = device.startswith("cuda")
    sim = sim or ("auto" if on_gpu else task.reference)
    in_reference = sim == task.reference and not on_gpu
    played: list[Episode] = []
    with closing(task):
        if viewing:
            from neuroevo.playback.watch import watch

            if not in_reference:
                if viewing.trajectories:
                    raise UserError(f"--trajectories come from --sim {task.reference} on the CPU")
                say(
                    f"the pictures come from --sim {task.reference}, "
                    f"and the scores from --sim {sim}"
                )
            played = watch(policy, task, seeds, viewing)
        if in_reference and sim == "gymnasium":
            played += [
                play_policy(policy, task.env, task.info, each) for each in seeds[len(played) :]
            ]
        is_played = in_reference and len(played) == episodes
        returns = [episode.total for episode in played]
        lengths = [episode.length for episode in played]
        if is_played and not task.has_figures:
            say(f"{task.info.env}: simulator {sim} on cpu")
            return Scores(returns, lengths, sim)

        from neuroevo.evaluation.scoring import score_policy  # which imports torch

        result = score_policy(policy, task, tuple(seeds), sim, device)
        say(f"{task.info.env}: simulator {result.sim} on {result.device}")
        if is_played:  # the returns stay those of the episodes that were shown
            return Scores(returns, lengths, sim, result.figures)
        return Scores(result.returns.tolist(), result.lengths.tolist(), result.sim, result.figures)
