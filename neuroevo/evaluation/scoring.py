"""Plays a saved policy on one of the training simulators."""

from contextlib import closing
from dataclasses import dataclass

import torch

from neuroevo.controllers.policy import Policy
from neuroevo.evaluation.backend import Setup
from neuroevo.evaluation.memory import require_memory_for_batch
from neuroevo.evaluation.metrics import metrics_of
from neuroevo.evaluation.selection.choose import choose_simulator
from neuroevo.evaluation.simulator import Simulator
from neuroevo.kernels.launch import torch_threads
from neuroevo.tasks.task import Task


@dataclass(frozen=True)
class Played:
    returns: torch.Tensor  # [episodes], on the CPU
    lengths: torch.Tensor
    sim: str
    device: torch.device  # where the episodes ran
    metrics: dict[str, float]


def score_policy(
    policy: Policy, task: Task, seeds: tuple[int, ...], sim: str, device: str
) -> Played:
    """The policy keeps its own action bounds, even where the task's differ."""
    choice = choose_simulator(task, policy.controller, sim, device, len(seeds))
    setup = Setup(
        task,
        choice.device,
        len(seeds),
        task.has_metrics,
        controller=policy.controller,
        actions=policy.task.actions,
    )
    require_memory_for_batch(setup, choice.sim, members=1, episodes=len(seeds))
    # Torch's sums change with the number of threads.
    with torch_threads(1), closing(Simulator(setup, choice)) as evaluator:
        result = evaluator.evaluate_one_group(
            policy.member(choice.device), policy.observation_scaling, seeds
        )
    return Played(
        result.returns[0].cpu(),
        result.lengths[0].cpu(),
        choice.sim,
        evaluator.backend.device,
        metrics_of(task, result, 0),
    )
