"""A hook in which one world's result depends on the others is refused, and no other is."""

import numpy as np
import pytest

import neuroevo
from support.mujoco_envs import SLIDER
from support.one_step import task_of


class Plain(neuroevo.MujocoTask):
    fields = ("qpos", "qvel", "time")

    def __init__(self):
        super().__init__(SLIDER % 1)

    def start_memory(self, random):
        return {"goal": random.uniform(8, 9, 2)}

    def reward(self, xp, data, action, velocity):
        return velocity


def with_hook(name, function, base=Plain):
    return type("Tried", (base,), {name: lambda self, *arguments: function(*arguments)})


def distance(xp, data, **axis):
    return xp.linalg.norm(data.qpos - data.memory.goal, **axis)


def in_place(xp, data, action, velocity):
    total = xp.zeros_like(velocity)
    total -= xp.abs(action).sum() > 50
    return total


MIXING = [
    ("reward", lambda xp, d, a, v: v - xp.sum(xp.square(a))),
    ("reward", lambda xp, d, a, v: v - 1e-9 * xp.square(a).mean()),
    ("reward", lambda xp, d, a, v: -distance(xp, d)),
    ("reward", lambda xp, d, a, v: {"speed": v, "place": d.qpos[0, 0]}),
    ("reward", lambda xp, d, a, v: v + xp.where(distance(xp, d) < 0.01, 1.0, 0.0)),
    ("reward", lambda xp, d, a, v: v + xp.maximum(0.0, 0.1 - distance(xp, d))),
    ("reward", lambda xp, d, a, v: xp.where(d.qpos[:, 0] > 100, a.max(), 0.0)),
    ("reward", lambda xp, d, a, v: v + (d.time[0] > 5).astype(float)),
    ("reward", lambda xp, d, a, v: v / len(v) + 1 / len(v)),
    ("reward", lambda xp, d, a, v: v - a[:, :1]),
    ("reward", lambda xp, d, a, v: {"speed": v, "effort": -a[:, :1]}),
    ("reward", lambda xp, d, a, v: v - float(a[0, 0])),
    ("reward", lambda xp, d, a, v: v if d.qpos[:, 0] > 0 else -v),
    ("reward", lambda xp, d, a, v: v + d.random.uniform()[0]),
    ("reward", lambda xp, d, a, v: v + (a @ a.T).sum(1)),
    ("reward", lambda xp, d, a, v: v + np.random.normal() - a.sum()),
    ("reward", lambda xp, d, a, v: v - 1 if d.qpos[0, 0] > 30 else v),
    ("reward", lambda xp, d, a, v: v - 1 if xp.any(d.qvel < -30) else v),
    ("reward", in_place),
    ("healthy", lambda xp, d: xp.all(xp.abs(d.qpos) < 100)),
    ("healthy", lambda xp, d: (d.qpos[:, 0] < 100) & (d.qpos[0, 1] < 100)),
    ("observe", lambda xp, d: d.qpos - d.qpos.mean(0)),
    ("observe", lambda xp, d: xp.roll(d.qpos, 1)),
    ("observe", lambda xp, d: xp.concatenate([d.qpos, d.qvel])),
    ("observe", lambda xp, d: xp.concatenate([d.qpos[0], d.qvel[0]])[None]),
    ("position", lambda xp, d: xp.cumsum(d.qpos[:, 0])),
    ("measures", lambda xp, d, a: {"effort": d.time * 0 + xp.abs(a).sum()}),
    ("next_memory", lambda xp, d, a: {"goal": d.memory.goal[::-1]}),
    ("action_to_controls", lambda xp, d, a: a / xp.maximum(xp.linalg.norm(a), 10.0)),
    ("velocity_push", lambda xp, d: d.qvel * 0 + d.qvel[-1]),
]


@pytest.mark.parametrize(("hook", "function"), MIXING)
def test_a_hook_that_mixes_worlds_is_named(hook, function):
    with pytest.raises(neuroevo.UserError, match=f"task's {hook} .*axis"):
        task_of(with_hook(hook, function)())


@pytest.mark.parametrize("sim", ["auto", "fused", "mujoco", "mjx", "warp"])
def test_it_is_refused_on_every_simulator(sim, train):
    with pytest.raises(neuroevo.UserError, match="reward mixes worlds"):
        train(with_hook(*MIXING[0]), sim=sim)


def test_a_robots_own_code_is_named():
    class Normalized(neuroevo.Hover):
        def observe_onboard(self, xp, readings, memory):
            return super().observe_onboard(xp, readings, memory) / xp.abs(readings.gyro).max()

    with pytest.raises(neuroevo.UserError, match="observe_onboard mixes worlds"):
        task_of(Normalized())


def masked(xp, data, action, velocity):
    reward = np.zeros(len(velocity))
    is_moving = velocity > 0
    if is_moving.any():
        reward[is_moving] = velocity[is_moving]
    return reward


@pytest.mark.parametrize(
    "reward",
    [
        lambda xp, d, a, v: {"near": -distance(xp, d, axis=1), "alive": np.float64(2)},
        lambda xp, d, a, v: xp.stack([v, a[:, 0], d.time]).sum(0) + d.qpos.T[1],
        lambda xp, d, a, v: v + xp.sum(xp.asarray([1.0, 2.0, 3.0])) + xp.zeros_like(v[0]),
        lambda xp, d, a, v: xp.where(v > 100, np.nan, xp.log(-d.time)),
        lambda xp, d, a, v: np.array([max(row.sum(), 0.0) for row in d.qpos]),
        lambda xp, d, a, v: np.einsum("wi,wi->w", d.qpos, d.qvel),
        lambda xp, d, a, v: d.qpos[np.arange(len(v)), d.qvel.argmax(1)],
        lambda xp, d, a, v: np.array([1.0, 2.0])[(v > 0).astype(int)],
        masked,
    ],
)
def test_a_hook_that_keeps_worlds_apart_is_taken(reward):
    assert task_of(with_hook("reward", reward)()).side_effect is None
