"""Scores a saved policy."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroevo.console import say
from neuroevo.controllers.formula_file import is_formula_file, read_formulas
from neuroevo.controllers.policy import ModulePolicy, Policy
from neuroevo.controllers.policy_file import find_policy, load
from neuroevo.errors import UserError
from neuroevo.sims.catalog import canonical_name, open_task
from neuroevo.sims.episode import play_episode, seed_global_generators
from neuroevo.sims.task import Task, require_fit
from neuroevo.user_code import UNNAMED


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


def runnable_policy(name: str, factory: str | None = None) -> Policy:
    """Loads a policy and, if it is the weights of a user's module, builds that module."""
    policy = load(name)
    if isinstance(policy, ModulePolicy):
        from neuroevo.controllers.module import build_module

        policy.attach(build_module(factory or policy.kind, policy.task, 0))
    return policy


def task_for(policy: Policy, env: str | None, env_args: Mapping[str, Any], horizon: int | None) -> Task:
    """The policy's own task, with its arguments and time limit, or else another that it fits."""
    own = policy.task
    name = canonical_name(env) if env else own.env
    # The same env may be reached by another module or file than in training.
    same = name.rpartition(":")[2] == own.env.rpartition(":")[2] or own.env == UNNAMED
    arguments = {**own.env_args, **env_args} if same else env_args
    task = open_task(name, arguments, horizon or (own.max_episode_steps if same else None))
    require_fit(policy.task, task.info)
    return task


def open_policy(
    name: str, factory: str | None, env: str | None, env_args: Mapping[str, Any], horizon: int | None
) -> tuple[Policy, Task]:
    if not is_formula_file(name):
        policy = runnable_policy(name, factory)
        return policy, task_for(policy, env, env_args, horizon)
    if env is None:
        raise UserError(f"name the task for the formulas in {name} with --env")
    task = open_task(canonical_name(env), env_args, horizon)
    return read_formulas(find_policy(name), task.info), task


def _in_gymnasium(policy: Policy, task: Task, seeds: range) -> Scores:
    episodes = []
    for seed in seeds:
        policy.reset()
        seed_global_generators(seed)
        episodes.append(play_episode(task.env, task.info, seed, policy))
    return Scores([episode.total for episode in episodes], [episode.length for episode in episodes], "gymnasium")


def replay(policy: Policy, task: Task, episodes: int, seed: int, sim: str | None, device: str) -> Scores:
    """Episode i starts as env.reset(seed=seed + i) does. Without `sim`, in the task's reference simulator."""
    seeds = range(seed, seed + episodes)
    sim = sim or ("auto" if device.startswith("cuda") else task.reference)
    with closing(task):
        if sim == "gymnasium" == task.reference and not device.startswith("cuda"):
            say(f"{task.info.env}: simulator gymnasium on cpu")
            return _in_gymnasium(policy, task, seeds)
        from neuroevo.sims.scoring import score_policy

        rollouts, simulator = score_policy(policy, task, tuple(seeds), sim, device)
        say(f"{task.info.env}: simulator {simulator.name} on {simulator.device}")
        return Scores(rollouts.returns[0].tolist(), rollouts.lengths[0].tolist(), simulator.name)
