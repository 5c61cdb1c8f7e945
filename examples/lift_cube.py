"""The shipped arm picks up a cube with its gripper.

    neuroevo train examples/lift_cube.py:LiftCube --algo ppo --gamma 0.97 --out runs/lift
    neuroevo replay runs/lift --video lift.mp4

An action is a small change of the joints' targets, and how far the gripper is to close.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces

import neuroevo

ARM = Path(__file__).parents[1] / "envs/robots/arm.xml"
HOME = np.array([0, 0.45, 1.75, 0.94, 0])  # the hand is over the cube, and points down
OPEN = 0.035  # m, of each finger
HALF_SIZE = 0.015
HIGH = 0.08  # m, above which the cube counts as lifted


class LiftCube(neuroevo.MujocoTask):
    fields = ("qpos", "qvel", "site_xpos", "time")
    frame_skip = 5
    max_episode_steps = 100
    action_space = spaces.Box(-1, 1, (6,))

    def __init__(self) -> None:
        spec = mujoco.MjSpec.from_file(str(ARM))
        cube = spec.worldbody.add_body(pos=[0.29, 0, HALF_SIZE])
        cube.add_freejoint()
        cube.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[HALF_SIZE] * 3, rgba=[0.2, 0.5, 1, 1])
        super().__init__(spec)

    def start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        qpos = np.concatenate([HOME, [OPEN, OPEN], self.model.qpos0[7:]])
        qpos[7:9] += np.random.default_rng(seed).uniform(-0.04, 0.04, 2)
        return qpos, np.zeros(self.model.nv)

    def start_memory(self, random: np.random.Generator) -> Mapping[str, Any]:
        return {"targets": HOME}

    def next_memory(self, xp: Any, data: Any, action: Any) -> Mapping[str, Any]:
        return {"targets": data.memory.targets + 0.02 * action[:, :5]}

    def action_to_controls(self, xp: Any, data: Any, action: Any) -> Any:
        return xp.concatenate([data.memory.targets, OPEN / 2 * (1 - action[:, 5:])], axis=1)

    def offset(self, data: Any) -> Any:
        return data.qpos[:, 7:10] - data.site("pinch").xpos

    def observe(self, xp: Any, data: Any) -> Any:
        parts = [self.offset(data), data.qpos[:, :6], data.qpos[:, 9:], data.memory.targets]
        return xp.concatenate(parts, axis=1)

    def reward(self, xp: Any, data: Any, action: Any, velocity: Any) -> Mapping[str, Any]:
        distance = xp.linalg.norm(self.offset(data), axis=1)
        is_in_hand = xp.where(distance < HALF_SIZE, 1.0, 0.0)
        return {
            "reach": -10 * distance,
            "grip": is_in_hand * (0.5 + 0.25 * action[:, 5]),
            "lift": is_in_hand * 30 * xp.clip(data.qpos[:, 9] - HALF_SIZE, 0.0, 0.1),
        }

    def measures(self, xp: Any, data: Any, action: Any) -> Mapping[str, Any]:
        """An episode's measure is the mean over its steps, so the last counts for all of them."""
        is_lifted = (data.time > 1.99) & (data.qpos[:, 9] > HIGH)
        return {"lifted": xp.where(is_lifted, 100.0, 0.0)}
