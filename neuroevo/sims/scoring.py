"""Plays a saved policy on one of the training simulators."""

import numpy as np
import torch

from neuroevo.controllers.controller import action_bounds
from neuroevo.controllers.policy import ModulePolicy, NetworkPolicy, Policy, TreePolicy
from neuroevo.kernels import cpu
from neuroevo.sims.choose import choose_route
from neuroevo.sims.simulator import Entrants, Rollouts, Setup, Simulator, genes_of
from neuroevo.sims.task import Task
from neuroevo.trees.forest import Forest


def score_policy(
    policy: Policy, task: Task, seeds: tuple[int, ...], sim: str, device: str
) -> tuple[Rollouts, Simulator]:
    route = choose_route(task, sim, device, len(seeds), cpu.thread_count(), isinstance(policy, ModulePolicy))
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
        genomes, table = network.genome()[None].to(route.device), torch.from_numpy(policy.normalizer)
    else:
        assert isinstance(policy, NetworkPolicy)
        genomes, table = (torch.from_numpy(policy.genome)[None].to(route.device), torch.from_numpy(policy.normalizer))
    entrants = Entrants(genomes, genomes.new_zeros(1, dtype=torch.int32), table[None].to(route.device), [seeds])
    with route.open(Setup(task, policy.controller, bounds, False, route.device, network)) as simulator:
        return simulator.play(entrants), simulator
