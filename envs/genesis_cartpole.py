"""Gymnasium's inverted pendulum as a batched task on Genesis (pip install genesis-world).

Train it with `neuroevo train envs/genesis_cartpole.py:Cartpole`. Genesis fixes the number of worlds
when it builds a scene, and the first build takes minutes on a CPU.
"""

from pathlib import Path
from typing import Any

import genesis as gs
import gymnasium
import torch
from torch import Tensor

import neuroevo

MODEL = Path(gymnasium.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml"


class Cartpole:
    observation_space = gymnasium.spaces.Box(-torch.inf, torch.inf, (4,))
    action_space = gymnasium.spaces.Box(-3, 3, (1,))
    observation_names = ("cart_position", "pole_angle", "cart_velocity", "pole_velocity")
    action_names = ("force",)
    max_episode_steps = 200

    def __init__(self) -> None:
        # By their numbers of worlds, in which training and evaluation differ.
        self.scenes: dict[int, tuple[Any, Any]] = {}

    def _build(self, worlds: int, device: torch.device) -> tuple[Any, Any]:
        if not self.scenes:
            gs.init(backend=gs.gpu if device.type == "cuda" else gs.cpu, logging_level="warning")
        scene = gs.Scene(sim_options=gs.options.SimOptions(dt=0.04, substeps=2), show_viewer=False)
        robot = scene.add_entity(gs.morphs.MJCF(file=str(MODEL)))
        scene.build(n_envs=worlds)
        return scene, robot

    def _observe(self) -> Tensor:
        return torch.cat([self.robot.get_dofs_position(), self.robot.get_dofs_velocity()], 1)

    def reset(self, seeds: Tensor) -> Tensor:
        if len(seeds) not in self.scenes:
            self.scenes[len(seeds)] = self._build(len(seeds), seeds.device)
        self.scene, self.robot = self.scenes[len(seeds)]
        start = 0.02 * neuroevo.uniform(seeds, 4) - 0.01
        self.scene.reset()
        self.robot.set_dofs_position(start[:, :2].contiguous())
        self.robot.set_dofs_velocity(start[:, 2:].contiguous())
        return self._observe()

    def step(self, actions: Tensor, live: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        self.robot.control_dofs_force(100 * actions, [0])
        self.scene.step()
        observations = self._observe()
        upright = observations[:, 1].abs() <= 0.2
        return observations, upright.float(), ~upright
