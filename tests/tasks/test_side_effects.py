"""A hook with side effects is never fused, and is refused where it is wrong on MuJoCo too."""

import numpy as np
import pytest

import neuroevo
from support.mujoco_envs import SLIDER

HIDDEN = {}
MODULE_GENERATOR = np.random.default_rng(0)


class Plain(neuroevo.MujocoTask):
    max_episode_steps = 3

    def __init__(self):
        super().__init__(SLIDER % 1)
        self.generator = np.random.default_rng(0)
        self.last = 0.0
        self.goal = 0.0
        self.calls = 0

    def reward(self, xp, data, action, velocity):
        return velocity


class GlobalNoise(Plain):
    def observe(self, xp, data):
        return data.qpos + np.random.normal(size=data.qpos.shape)


class RareOwnNoise(Plain):
    def observe(self, xp, data):
        return data.qpos + (self.generator.random() < 1e-6)


class ModuleNoise(Plain):
    def reward(self, xp, data, action, velocity):
        return velocity + MODULE_GENERATOR.normal()


class Counting(Plain):
    def reward(self, xp, data, action, velocity):
        self.calls += 1
        return velocity * (1 + (self.calls > 1000))


class LastAction(Plain):
    def reward(self, xp, data, action, velocity):
        change = action - self.last
        self.last = action
        return -(change * change).sum(1)


class NoisyLastAction(LastAction, GlobalNoise):
    pass


class HiddenLastAction(Plain):
    def reward(self, xp, data, action, velocity):
        change = action - HIDDEN.get("last", 0.0)
        HIDDEN["last"] = action
        return -(change * change).sum(1)


class SparseGoal(Plain):
    def start(self, seed):
        self.goal = 100.0 + seed
        return super().start(seed)

    def reward(self, xp, data, action, velocity):
        return xp.where(data.qpos[:, 0] > self.goal, 1.0, 0.0)


class Heavier(Plain):
    def start(self, seed):
        self.model.body_mass[1] = 1 + seed % 7
        return super().start(seed)


class Pushing(Plain):
    def reward(self, xp, data, action, velocity):
        data.qvel[:, 0] += 1
        return velocity


class WritingMemory(Plain):
    def start_memory(self, random):
        return {"last": [0.0]}

    def reward(self, xp, data, action, velocity):
        data.memory.last[:] = action
        return velocity


class AssigningMemory(WritingMemory):
    def reward(self, xp, data, action, velocity):
        data.memory.last = action
        return velocity


class AssigningData(Plain):
    def reward(self, xp, data, action, velocity):
        data.qvel = data.qvel + 1
        return velocity


class Harmless(Plain):
    """It fills a cache, and notes a value that no step reads."""

    def start(self, seed):
        self.latest_seed = seed
        return super().start(seed)

    def reward(self, xp, data, action, velocity):
        if not hasattr(self, "column"):
            self.column = self.model.joint("free").id
        return data.qvel[:, self.column]


@pytest.mark.parametrize(
    ("task", "hook"),
    [
        (GlobalNoise, "data.random"),
        (RareOwnNoise, "data.random"),
        (ModuleNoise, "data.random"),
        (Counting, "next_memory"),
    ],
)
def test_one_that_may_be_right_runs_on_mujoco_with_a_warning(task, hook, train, capfd):
    assert train(task, generations=1).best.details["sim"] == "mujoco"
    assert hook in capfd.readouterr().err
    for sim in ("fused", "mjx"):
        with pytest.raises(neuroevo.UserError, match=f"--sim {sim} cannot be used: the task"):
            train(task, sim=sim)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (LastAction, "keeps self.last .* next_memory"),
        (NoisyLastAction, "keeps self.last .* next_memory"),
        (HiddenLastAction, "earlier calls.* next_memory"),
        (SparseGoal, "sets self.goal in start.* start_memory"),
        (Heavier, "changes its model in start.* vary_model"),
        (Pushing, "writes to data.qvel.* velocity_push"),
        (AssigningData, "writes to data.qvel.* velocity_push"),
        (WritingMemory, "writes to data.memory.* next_memory"),
        (AssigningMemory, "writes to data.memory.* next_memory"),
    ],
)
def test_one_that_is_wrong_everywhere_is_refused(task, message, train):
    with pytest.raises(neuroevo.UserError, match=message):
        train(task, sim="mujoco")


def test_a_harmless_one_is_fused(train, capfd):
    assert train(Harmless, generations=1).best.details["sim"] == "fused"
    assert "warning" not in capfd.readouterr().err
