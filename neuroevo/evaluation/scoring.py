"""Plays a saved policy on one of the training simulators."""

from dataclasses import dataclass

import numpy as np
import torch

from neuroevo.controllers.controller import action_bounds
from neuroevo.controllers.policy import ModulePolicy, NetworkPolicy, Policy, TreePolicy
from neuroevo.evaluation.choose import choose_route
from neuroevo.evaluation.simulator import Entrants, Rollouts, Setup, Simulator, genes_of
from neuroevo.kernels import cpu
from neuroevo.tasks.task import Task
from neuroevo.trees.forest import Forest


def score_policy(
    policy: Policy, task: Task, seeds: tuple[int, ...], sim: str, device: str
) -> tuple[Rollouts, Simulator]:
    route = choose_route(
        task, sim, device, len(seeds), cpu.thread_count(), isinstance(policy, ModulePolicy)
    )
    bounds = policy.task.actions.bounds().astype(np.float32)
    network = None
    if isinstance(policy, TreePolicy):
        bounds[:2] = [[1.0], [0.0]]  # a saved formula holds its own scaling
        genomes, table = (
            genes_of(Forest.from_trees([policy.trees]).to(route.device)),
            torch.zeros(2, policy.controller.inputs),
        )
    elif isinstance(policy, ModulePolicy):
        bounds, network = action_bounds(policy.task.actions, "module"), policy.network
        genomes, table = (
            network.genome()[None].to(route.device),
            torch.from_numpy(policy.normalizer),
        )
    else:
        assert isinstance(policy, NetworkPolicy)
        genomes, table = (
            torch.from_numpy(policy.genome)[None].to(route.device),
            torch.from_numpy(policy.normalizer),
        )
    entrants = Entrants(
        genomes, genomes.new_zeros(1, dtype=torch.int32), table[None].to(route.device), [seeds]
    )
    with route.open(
        Setup(task, policy.controller, bounds, False, route.device, network)
    ) as simulator:
        return simulator.play(entrants), simulator


@dataclass(frozen=True)
class Verdict:
    """A policy's mean returns from the same starts, in the fused engine and in MuJoCo itself."""

    fused: float
    mujoco: float
    episodes: int
    agree: bool


def judge(policy: Policy, task: Task, seeds: tuple[int, ...], device: str) -> Verdict:
    """Long episodes drift apart by chaos, so means agree if they are within 2% or three standard errors."""
    fused, real = (
        score_policy(policy, task, seeds, *where)[0].returns[0].cpu()
        for where in (("fused", device), ("mujoco", "cpu"))
    )
    allowed = max(
        0.02 * abs(float(real.mean())), 3 * float((fused - real).std()) / len(seeds) ** 0.5
    )
    return Verdict(
        float(fused.mean()),
        float(real.mean()),
        len(seeds),
        abs(float((fused - real).mean())) <= allowed,
    )
