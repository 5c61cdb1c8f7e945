"""A task's own code means in a kernel what it means in NumPy."""

import mujoco
import numpy as np
import pytest

import neuroevo
from codegen.test_traced import for_any_engine
from support.one_step import Reader, mujoco_step, stepped

BALL_ON_A_PAD = """<mujoco> <option timestep="0.01"/> <worldbody>
  <geom type="plane" size="9 9 1"/> <site name="pad" type="box" pos="3 0 0" size=".5 .5 .5"/>
  <body pos="0 0 .099"> <joint name="x" type="slide" axis="1 0 0"/>
    <joint type="slide" axis="0 0 1"/> <geom size=".1" condim="1"/> </body>
</worldbody> <actuator> <motor joint="x" ctrlrange="-1 1"/> </actuator>
<sensor> <touch site="pad"/> <contact site="pad" data="found"/> </sensor> </mujoco>"""


class OnThePad(neuroevo.MujocoTask):
    fields = ("qpos", "qvel", "sensordata")
    survival_bonus = 1.0

    def start(self, seed):
        return np.array([3.0, 0.0]), np.zeros(2)

    def observe(self, xp, data):
        return data.sensordata

    def reward(self, xp, data, action, velocity):
        return velocity

    def healthy(self, xp, data):
        x = data.qpos[:, 0]
        return xp.where(x > 1, x < 5, x > 5)


def test_a_zone_on_the_floor_and_a_choice_between_conditions():
    envs = neuroevo.make_vec(lambda: OnThePad(BALL_ON_A_PAD), threads=1)
    envs.reset(seed=0)
    observations, rewards, terminated, _, _ = envs.step(np.zeros((1, 1), np.float32))

    model = mujoco.MjModel.from_xml_string(BALL_ON_A_PAD)
    data = mujoco.MjData(model)
    data.qpos[0] = 3
    mujoco.mj_step(model, data)
    assert data.sensordata.all()
    assert observations[0] == pytest.approx(data.sensordata, rel=1e-3)
    assert rewards[0] == pytest.approx(1) and not terminated[0]


def arithmetic_on_conditions(xp, x, y):
    a, b = x > 0, y > 0
    both = xp.stack([a, b], 1)
    in_place = x > 0
    in_place += b
    results = [a + b, a + b + a, xp.add(a, b), in_place, a * b + b, xp.maximum(a, b) + a]
    results += [a * 1.0 + b, (a + 0) + b, sum([a, b]), xp.sum(both, 1), both.sum(1) + a, ~(a + b)]
    results += [xp.sum(both[:, :1], 1) + b, xp.where(a, b, a) + b, xp.where(a, b, 0.0) + b]
    results += [xp.stack([a, y], 1)[:, 0] + b, both[:, 0] + both[:, 1], xp.zeros_like(a) + a + b]
    results += [a + True, both @ xp.asarray([1.0, 1.0]), both @ xp.asarray([True, True])]
    return xp.stack([result * 1.0 for result in results], 1)


def test_conditions_add_up_as_in_numpy():
    class Conditions(Reader):
        def observe(self, xp, data):
            return arithmetic_on_conditions(xp, data.qpos[:, 0], data.qpos[:, 1])

    qpos = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) * 0.5
    task = Conditions(mujoco.MjModel.from_xml_string(BALL_ON_A_PAD))
    found = stepped(task, qpos, 0 * qpos, np.zeros((4, 1))).observations
    assert found.tolist() == arithmetic_on_conditions(np, *qpos.T).tolist()


def test_a_mujoco_task_has_the_functions_of_a_numpy_task():
    class Functions(Reader):
        def observe(self, xp, data):
            return for_any_engine(xp, xp.concatenate([data.qpos, -0.5 * data.qpos[:, :1]], axis=1))

    qpos = np.random.default_rng(0).uniform(0.2, 0.9, (20, 2))
    task = Functions(mujoco.MjModel.from_xml_string(BALL_ON_A_PAD))
    found = stepped(task, qpos, 0 * qpos, np.zeros((20, 1)))
    x = np.array([mujoco_step(task.model, each, 0, 0).qpos for each in qpos])
    expected = for_any_engine(np, np.hstack([x, -0.5 * x[:, :1]]))
    np.testing.assert_allclose(found.observations, expected, rtol=1e-4, atol=1e-5)
