"""The fused route: controller and dynamics in one kernel, whole episodes a launch."""

import functools

import numpy as np
import torch

from neuroevo.evaluation.simulator import (
    Dynamics,
    Entrants,
    Rollouts,
    Setup,
    Simulator,
    Unsupported,
)
from neuroevo.kernels import ops
from neuroevo.kernels.source import defines, include
from neuroevo.tasks.classic import CLASSIC_TASKS
from neuroevo.tasks.task import Task


def fused_dynamics(task: Task) -> Dynamics:
    if task.definition:
        from neuroevo.evaluation.fused_mujoco import mujoco_dynamics

        return mujoco_dynamics(task.definition)
    classic = CLASSIC_TASKS[task.stock or ""]
    for argument in task.env.spec.kwargs.keys() - classic.arguments.keys():
        raise Unsupported(f"the fused dynamics do not honor {argument}")
    env = task.env.unwrapped
    constants = {
        name: float(getattr(env, attribute)) for name, attribute in classic.arguments.items()
    }
    continuous = task.info.action_space["type"] == "Box"
    return Dynamics(
        defines(**constants, continuous=continuous) + include(classic.header),
        classic.starts,
        classic.step_cost,
    )


class FusedSimulator(Simulator):
    name = "fused"

    def __init__(self, setup: Setup, dynamics: Dynamics) -> None:
        self.setup, self.dynamics, self.device = setup, dynamics, setup.device
        # A second register of worlds halves the cost of a tree's dispatch where members have episodes to fill it.
        vectors = 2 if setup.controller.kind == "tree" and dynamics.step_cost < 1000 else 1
        self.grain = 16 if dynamics.step_cost < 1000 else 1
        self.specialization = defines(vectors=vectors) + dynamics.source + setup.specialization
        self.bounds = torch.from_numpy(setup.bounds).to(setup.device)
        self._starts = functools.lru_cache(256)(
            dynamics.starts
        )  # held-out seeds come back again and again

    def play(self, entrants: Entrants) -> Rollouts:
        starts = torch.from_numpy(
            np.array([self._starts(seeds) for seeds in entrants.seeds], np.float32)
        ).to(self.device)
        returns, bonuses, lengths, moments = ops.rollout(
            self.specialization, entrants.genomes, entrants.groups, entrants.normalizers, self.bounds, starts,
            self.setup.task.info.cut_at(entrants.horizon).horizon, self.setup.tracked, self.dynamics.step_cost,
            min(entrants.episodes, self.grain),  # episodes that a thread takes together share their member's program
        )  # fmt: skip
        return Rollouts(returns.double(), bonuses.double(), lengths, moments)
