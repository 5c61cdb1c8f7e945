"""Runs a few lines of NumPy in a kernel, as the observation of a NumpyTask."""

import gymnasium as gym
import numpy as np
import torch

import neuroevo
from neuroevo.evaluation.fused.numpy_task import traced_dynamics
from neuroevo.evaluation.fused.worlds import FusedWorlds
from neuroevo.tasks.catalog import open_task


class Drift(neuroevo.NumpyTask):
    """The least that a task needs."""

    action_space = gym.spaces.Box(-1, 1, (1,))
    max_episode_steps = 30

    def start(self, random):
        return {"x": random.uniform(-1, 1), "v": random.uniform(-1, 1, 3)}

    def next_state(self, state, action, random):
        return {"x": state.x + 0.1 * action[0]}

    def reward(self, state, action):
        return -abs(state.x)


def task_of(factory):
    return open_task("test", {}, None, factory)


def fused_and_expected(functions, inputs):
    """For each function's name, its results on each row of `inputs`, in a kernel and in float64."""

    class Functions(Drift):
        def start(self, random):
            return {"x": random.uniform(1, 2), "v": random.uniform(1, 2, inputs.shape[1])}

        def observe(self, state, random):
            return {name: function(state.v.copy()) for name, function in functions.items()}

    inputs = inputs.astype(np.float32).astype(float)
    with np.errstate(all="ignore"):
        task = task_of(Functions)
        expected = {
            name: np.array([np.ravel(function(row.copy())) for row in inputs], float)
            for name, function in functions.items()
        }
    worlds = FusedWorlds(task, traced_dynamics(task.env.hooks), torch.device("cpu"))
    worlds.resize(len(inputs))
    worlds.place(slice(None), np.pad(inputs, [(0, 0), (1, 2)]))
    worlds.launch()
    edges = np.cumsum([each.shape[1] for each in expected.values()])[:-1]
    found = np.hsplit(worlds.latest.observations.numpy(), edges)
    return {name: pair for name, *pair in zip(functions, found, expected.values(), strict=True)}
