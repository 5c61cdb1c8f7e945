"""Plays a saved policy on one of the training simulators."""

from contextlib import closing
from dataclasses import dataclass

import torch

from neuroevo.controllers.controller import Policy
from neuroevo.evaluation.memory import require_memory_for_batch
from neuroevo.evaluation.metrics import metrics_of
from neuroevo.evaluation.selection import open_simulator
from neuroevo.evaluation.simulator import SimulatorRequest
from neuroevo.kernels.launch import torch_threads
from neuroevo.tasks.task import Task


@dataclass(frozen=True)
class PolicyScores:
    returns: torch.Tensor  # [episodes], on the CPU
    lengths: torch.Tensor
    sim: str
    device: torch.device  # where the episodes ran
    metrics: dict[str, float]


def score_policy(
    policy: Policy, task: Task, seeds: tuple[int, ...], sim: str, device: str
) -> PolicyScores:
    """The policy keeps its own action bounds, even where the task's differ."""
    request = SimulatorRequest(
        task,
        policy.controller,
        len(seeds),
        sim,
        device,
        task.has_metrics,
        actions=policy.task.actions,
    )
    # Torch's sums change with the number of threads.
    with torch_threads(1), closing(open_simulator(request)) as simulator:
        require_memory_for_batch(simulator, members=1, episodes=len(seeds))
        member = policy.member(simulator.device)
        result = simulator.evaluate_one_group(member, policy.observation_scaling, seeds)
    return PolicyScores(
        result.returns[0].cpu(),
        result.lengths[0].cpu(),
        simulator.sim,
        torch.device("cpu") if simulator.sim == "gymnasium" else simulator.device,
        metrics_of(task, result, 0),
    )
