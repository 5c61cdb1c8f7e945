"""A MujocoTask reads the same shapes and values, and has the same `xp`, on every engine."""

import mujoco
import numpy as np
import pytest
import torch

import neuroevo
from neuroevo.evaluation.fused.backend import fused_dynamics
from neuroevo.evaluation.fused.worlds import FusedWorlds
from neuroevo.physics.sensors.fields import FIELDS
from support.helpers import CPU
from support.mujoco_envs import SLIDER, engine, needs
from support.one_step import mujoco_step, stepped, task_of

ARM = """<mujoco> <worldbody>
  <body mocap="true" pos="1 2 3"/>
  <body> <joint name="swing" axis="0 1 1"/> <geom size="0.1" pos="0.3 0 0" contype="0"/>
    <site name="imu" euler="10 20 30"/> </body> </worldbody>
  <actuator> <position joint="swing" kp="3" ctrlrange="-1 1"/> </actuator>
  <sensor> <gyro site="imu"/> <jointpos joint="swing"/> </sensor> </mujoco>"""


class Everything(neuroevo.MujocoTask):
    frame_skip = 2
    reset_noise = 0.5

    def __init__(self, fields):
        super().__init__(ARM)
        self.fields = fields

    def observe(self, xp, data):
        own = mujoco.MjData(self.model)
        parts = []
        for name in self.fields:
            array = getattr(data, name)
            assert tuple(array.shape[1:]) == np.shape(getattr(own, name)), name
            parts.append(array.reshape(len(array), -1))
        tip = data.xipos[:, 2]
        turn = data.xquat[:, 2]
        parts += [
            xp.cross(tip, data.cvel[:, 2, :3]),
            xp.rotate(turn, [0.3, 0, 0]),
            xp.rotate_inverse(turn, tip),
            xp.linalg.norm(data.xipos, axis=2),
            xp.exp(tip) + xp.log(1 + tip) + xp.arctan2(tip, tip - 0.1),
        ]
        return xp.concatenate(parts, axis=1)

    def reward(self, xp, data, action, velocity):
        return velocity


def expected_row(definition, seed, action):
    data = mujoco_step(definition.model, *definition.start(seed), action, steps=2)
    tip = data.xipos[2]
    parts = [np.ravel(getattr(data, name)) for name in definition.fields]
    parts += [np.cross(tip, data.cvel[2, :3]), tip, [0.3, 0, 0], np.linalg.norm(data.xipos, axis=1)]
    return np.concatenate([*parts, np.exp(tip) + np.log(1 + tip) + np.arctan2(tip, tip - 0.1)])


@pytest.mark.parametrize(
    ("sim", "without"),
    [
        ("fused", ""),
        ("mujoco", ""),
        ("mujoco", "cfrc_ext"),  # which takes another kind of batch
        pytest.param("mjx", "", marks=needs("mjx")),
        pytest.param("warp", "", marks=needs("warp")),
    ],
)
def test_every_field_and_function(sim, without):
    definition = Everything(tuple(name for name in FIELDS if name != without))
    task = task_of(definition)
    if sim == "fused":
        worlds = FusedWorlds(task, fused_dynamics(task), CPU)
    else:
        worlds = engine(sim, task, 3)  # three worlds, which torch.cross would take for a vector
    actions = torch.tensor([[0.5], [-0.25], [2.0]])
    assert not worlds.reset(torch.arange(3))[:, 0].any()  # the time
    found = worlds.step(actions, torch.ones(3, dtype=torch.bool)).observations
    expected = [expected_row(definition, seed, action) for seed, action in enumerate(actions)]
    np.testing.assert_allclose(found, expected, atol=2e-5)


class Functions(neuroevo.MujocoTask):
    def observe(self, xp, data):
        a, b = data.qpos[:, 0], data.qpos[:, 1]
        return xp.stack([xp.exp(a), xp.log(b), xp.arctan2(a, b)], 1)

    def position(self, xp, data):
        return data.qvel[:, 0]

    def reward(self, xp, data, action, velocity):
        return velocity


def test_fused_functions_hold_over_their_whole_range():
    magnitudes = [0.0, 1e-30, 1e-4, 0.3, 1.0, 2.4, 20.0, 86.0, 100.0, 1e30]
    values = np.float32([*magnitudes, *(-value for value in magnitudes[1:])])
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    qpos = np.column_stack([a, b])
    with np.errstate(all="ignore"):
        step = stepped(Functions(SLIDER % 1), qpos, np.zeros_like(qpos), np.zeros((len(a), 1)))
        expected = np.column_stack([np.exp(a), np.log(b), np.arctan2(a, b)])
    np.testing.assert_allclose(step.observations, expected, rtol=5e-7, atol=1e-37)
