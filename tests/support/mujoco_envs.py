import importlib.util

import numpy as np
import pytest

import neuroevo
from neuroevo.settings.registry import SIMULATORS
from neuroevo.system.lazy import find
from support.helpers import CPU

TASKS = [
    "Swimmer-v5",
    "Hopper-v5",
    "HalfCheetah-v5",
    "Walker2d-v5",
    "InvertedPendulum-v5",
    "InvertedDoublePendulum-v5",
    "Reacher-v5",
    "Ant-v5",
    "Pusher-v5",
    "Humanoid-v5",
    "HumanoidStandup-v5",
]


def needs(sim):
    module = {"mjx": "jax", "warp": "mujoco_warp", "playground": "mujoco_playground"}.get(sim, sim)
    return [
        pytest.mark.slow,
        pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"needs {module}"),
    ]


def engine(sim, task, count, device=CPU):
    return find(SIMULATORS[sim].worlds)(task, device, count, False)


def visited(task, count, policy=None, every=3):
    """States from Gymnasium's episodes, with an action for each and what Gymnasium makes of it.

    Both are rounded to float32 first, so that a float32 engine starts from the very same numbers.
    """
    env = task.env
    states = []
    actions = []
    results = []
    stock = open_twin(task)
    env.action_space.seed(0)
    observation, _ = env.reset(seed=0)
    step = 0
    while len(states) < count:
        action = policy(observation) if policy else env.action_space.sample()
        step += 1
        if step % every == 0:
            data = env.unwrapped.data
            states.append(tuple(np.float64(np.float32(part)) for part in (data.qpos, data.qvel)))
            stock.reset(seed=0)
            stock.set_state(*states[-1])
            actions.append(action)
            results.append(stock.step(action)[:3])
        observation, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            observation = env.reset()[0]
    return states, np.array(actions), [np.array(column) for column in zip(*results, strict=True)]


def open_twin(task):
    twin = task.make().unwrapped
    twin.model.opt.solver = task.env.unwrapped.model.opt.solver
    return twin


SLIDER = """
<mujoco>
  <option timestep="0.125" gravity="0 0 0"/>
  <worldbody>
    <body> <joint name="clock" type="slide" axis="1 0 0"/>
      <geom size="0.1" contype="0" conaffinity="0"/> </body>
    <body> <joint name="free" type="slide" axis="0 1 0"/>
      <geom size="0.1" contype="0" conaffinity="0"/> </body>
  </worldbody>
  <actuator> <motor joint="free" gear="%g" ctrlrange="-1 1"/> </actuator>
</mujoco>
"""


class Staggered(neuroevo.MujocoTask):
    """Coasts to a line in 3, 5 or 9 steps by seed, paying 1 a step and 10 more on the last."""

    def __init__(self, gear=1.0):
        super().__init__(SLIDER % gear)

    def start(self, seed):
        return np.array([0.0625 - (3, 5, 9)[seed % 3] / 8, seed % 7]), np.array([1.0, 0.0])

    def observe(self, xp, data):
        return data.qpos + 0.0

    def reward(self, xp, data, action, velocity):
        return xp.where(self.healthy(xp, data), 1.0, 11.0) + xp.zeros_like(velocity)

    def healthy(self, xp, data):
        return xp.less(data.qpos[:, 0], 0.0)
