"""Tasks that are rich in contacts, for the benchmarks of real robots."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces

import neuroevo
from neuroevo.system.resources import data_folder
from neuroevo.tasks.measures import Measures
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.robots.walk import Walk

CUBE = 0.02  # its half size
AS_ON_A_PLANE: dict[str, Any] = {"frequency": 3.6, "step_height": 0.05, "history": 1}


def with_cube(spec: mujoco.MjSpec, position: Any) -> mujoco.MjSpec:
    """Adds a loose cube of 64 g, as the last body."""
    cube = spec.worldbody.add_body(name="cube", pos=position)
    cube.add_freejoint()
    cube.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[CUBE] * 3)
    return spec


class Lift(neuroevo.MujocoTask):
    """A Panda picks a cube up. An action is a small change of the servos' targets."""

    fields = ("qpos", "qvel", "site_xpos")
    frame_skip = 10
    max_episode_steps = 100
    action_space = spaces.Box(-1, 1, (8,))
    ABOVE_CUBE = np.array([0.0, 0.4, 0.0, -2.2, 0.0, 2.6, 0.785])

    def __init__(self, panda: Path) -> None:
        spec = with_cube(mujoco.MjSpec.from_file(str(panda)), [0.55, 0, CUBE])
        spec.body("hand").add_site(name="pinch", pos=[0, 0, 0.103])
        super().__init__(spec)
        self.pinch = self.model.site("pinch").id

    def start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        qpos = self.model.qpos0.copy()
        qpos[:9] = *self.ABOVE_CUBE, 0.04, 0.04
        qpos[9:11] += np.random.default_rng(seed).uniform(-0.04, 0.04, 2)
        return qpos, np.zeros(self.model.nv)

    def start_memory(self, random: np.random.Generator) -> Mapping[str, Any]:
        return {"targets": self.ABOVE_CUBE}

    def next_memory(self, xp: Any, data: Any, action: Array) -> Mapping[str, Array]:
        return {"targets": data.memory.targets + 0.02 * action[:, :7]}

    def action_to_controls(self, xp: Any, data: Any, action: Array) -> Array:
        targets = self.next_memory(xp, data, action)["targets"]
        return xp.concatenate([targets, 127.5 * (1 + action[:, 7:])], axis=1)

    def _to_cube(self, data: Any) -> Array:
        return data.qpos[:, 9:12] - data.site_xpos[:, self.pinch]

    def observe(self, xp: Any, data: Any) -> Array:
        lag = data.memory.targets - data.qpos[:, :7]
        return xp.concatenate(
            [data.qpos[:, :8], lag, self._to_cube(data), data.qpos[:, 11:]], axis=1
        )

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        distance = xp.linalg.norm(self._to_cube(data), axis=-1)
        is_between = xp.where(distance < 0.015, 1.0, 0.0)
        height = xp.clip(data.qpos[:, 11] - CUBE, 0.0, 0.1)
        return -10 * distance + is_between * (0.5 - 0.25 * action[:, 7] + 30 * height)

    def measures(self, xp: Any, data: Any, action: Array) -> Measures:
        return {"lifted": xp.where(data.qpos[:, 11] > 0.07, 1.0, 0.0)}


class Grip(neuroevo.MujocoTask):
    """A gripper closes on a weightless cube for 1 s, which is then pulled out with 2 N for 2 s.

    It observes where each body is, with the cube last.
    """

    fields = ("qpos", "qvel", "time", "xpos")
    frame_skip = 10
    max_episode_steps = 150
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, scene: Path, hand: str, reach: float, closed: float) -> None:
        """The cube is `reach` along the z axis of the body `hand`. `closed` is the last control."""
        spec = mujoco.MjSpec.from_file(str(scene))
        model = spec.compile()
        data = mujoco.MjData(model)
        if model.nkey:
            mujoco.mj_resetDataKeyframe(model, data, 0)
        mujoco.mj_kinematics(model, data)
        frame = data.body(hand)
        outward = frame.xmat[2::3]
        cube = with_cube(spec, frame.xpos + reach * outward).body("cube")
        cube.quat = frame.xquat
        cube.gravcomp = 1
        cube.joints[0].name = "cube"
        cube.geoms[0].size = [0.03] * 3  # the Panda's servo squeezes a smaller one with under 2 N
        pull = spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target="cube")
        pull.gear[:3] = outward
        super().__init__(spec)
        self.first_qpos = np.concatenate([data.qpos, cube.pos, cube.quat])
        self.controls = np.append(data.ctrl[:-1], closed)

    def start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return self.first_qpos, np.zeros(self.model.nv)

    def action_to_controls(self, xp: Any, data: Any, action: Array) -> Array:
        pull = xp.where(data.time[:, None] > 1.01, 2.0, 0.0)
        return xp.concatenate([xp.asarray(self.controls) + 0 * pull, pull], axis=1)

    def observe(self, xp: Any, data: Any) -> Array:
        return data.xpos.reshape(len(data.xpos), -1)

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        return velocity


def bumpy_quadruped(**settings: Any) -> Walk:
    """The shipped quadruped on 20 m by 20 m of bumps: up to 3 cm high, on a grid of 8 cm."""
    spec = mujoco.MjSpec.from_file(str(data_folder("envs") / "robots/quadruped.xml"))
    heights = np.random.default_rng(0).uniform(0, 1, (256, 256))
    heights[122:134, 122:134] = 0  # where it starts
    spec.add_hfield(
        name="bumps", size=[10, 10, 0.03, 1], nrow=256, ncol=256, userdata=heights.ravel()
    )
    spec.geom("floor").type = mujoco.mjtGeom.mjGEOM_HFIELD
    spec.geom("floor").hfieldname = "bumps"
    return Walk(spec, **AS_ON_A_PLANE | settings)
