"""Scores a saved policy."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroevo.controllers.formula_file import is_formula_file, read_formulas
from neuroevo.controllers.policy import Policy
from neuroevo.controllers.policy_file import find_policy, runnable_policy
from neuroevo.errors import UserError
from neuroevo.playback.viewing import Viewing
from neuroevo.system.console import say
from neuroevo.tasks.catalog import canonical_name, open_task
from neuroevo.tasks.episode import Episode, play_policy
from neuroevo.tasks.task import Task, require_fit


@dataclass(frozen=True)
class Scores:
    returns: list[float]  # NaN where an episode failed
    lengths: list[int]
    sim: str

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
    name = canonical_name(env) if env else own.env
    same = own.is_named(name)
    arguments = {**own.env_args, **env_args} if same else env_args
    task = open_task(name, arguments, horizon or (own.max_episode_steps if same else None))
    require_fit(policy.task, task.info)
    return task


def open_policy(
    name: str,
    factory: str | None,
    env: str | None,
    env_args: Mapping[str, Any],
    horizon: int | None,
) -> tuple[Policy, Task]:
    if not is_formula_file(name):
        policy = runnable_policy(name, factory)
        return policy, task_for(policy, env, env_args, horizon)
    if env is None:
        raise UserError(f"name the task for the formulas in {name} with --env")
    task = open_task(canonical_name(env), env_args, horizon)
    return read_formulas(find_policy(name), task.info), task


def _scores(episodes: list[Episode], task: Task) -> Scores:
    say(f"{task.info.env}: simulator {task.reference} on cpu")
    return Scores(
        [episode.total for episode in episodes],
        [episode.length for episode in episodes],
        task.reference,
    )


def replay(
    policy: Policy,
    task: Task,
    episodes: int,
    seed: int,
    sim: str | None,
    device: str,
    viewing: Viewing | None = None,
) -> Scores:
    """Episode i starts as env.reset(seed=seed + i) does. Without `sim`, in the task's reference simulator."""
    seeds, played = range(seed, seed + episodes), []
    sim = sim or ("auto" if device.startswith("cuda") else task.reference)
    in_reference = sim == task.reference and not device.startswith("cuda")
    with closing(task):
        if viewing:
            from neuroevo.playback.watch import watch

            if not in_reference:
                if viewing.trajectories:
                    raise UserError(f"--trajectories come from --sim {task.reference} on the CPU")
                say(
                    f"the pictures come from --sim {task.reference}, and the scores from --sim {sim}"
                )
            played = watch(policy, task, seeds, viewing)
        if in_reference and sim == "gymnasium":
            played += [
                play_policy(policy, task.env, task.info, each) for each in seeds[len(played) :]
            ]
        if in_reference and len(played) == episodes:
            return _scores(played, task)
        from neuroevo.evaluation.scoring import score_policy

        rollouts, simulator = score_policy(policy, task, tuple(seeds), sim, device)
        say(f"{task.info.env}: simulator {simulator.name} on {simulator.device}")
        return Scores(rollouts.returns[0].tolist(), rollouts.lengths[0].tolist(), simulator.name)
