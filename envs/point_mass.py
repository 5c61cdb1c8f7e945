"""A batched torch task: steer a point to a target.

Train it with `neuroevo train envs/point_mass.py:PointMass`.
"""

import torch
from gymnasium import spaces
from torch import Tensor

import neuroevo


class PointMass:
    observation_space = spaces.Box(-torch.inf, torch.inf, (4,))
    action_space = spaces.Box(-1, 1, (2,))
    observation_names = ("dx", "dy", "vx", "vy")
    action_names = ("push_x", "push_y")
    max_episode_steps = 100

    def __init__(self, drag: float = 0.1) -> None:
        self.drag = drag

    def reset(self, seeds: Tensor) -> Tensor:
        self.offset = 2 * neuroevo.uniform(seeds, 2) - 1  # from the target
        self.velocity = torch.zeros_like(self.offset)
        return torch.cat([self.offset, self.velocity], 1)

    def step(self, actions: Tensor, live: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        self.velocity = (1 - self.drag) * self.velocity + 0.1 * actions
        self.offset = self.offset + 0.1 * self.velocity
        distance = self.offset.norm(dim=1)
        return torch.cat([self.offset, self.velocity], 1), -distance, distance < 0.02
