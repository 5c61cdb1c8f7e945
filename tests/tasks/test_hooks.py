"""A MujocoTask's memory, draws, controls, pushes and varied model are the same on every engine."""

import json

import mujoco
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats

import neuroevo
from neuroevo.evaluation.fused.backend import fused_dynamics
from neuroevo.evaluation.fused.worlds import FusedWorlds
from neuroevo.settings.registry import SIMULATORS
from neuroevo.system.lazy import find
from neuroevo.tasks.mujoco.arrays import NUMPY, TorchMath
from neuroevo.tasks.mujoco.draws import Draws
from support.helpers import CPU
from support.mujoco_envs import needs
from support.one_step import task_of

PUCK = """<mujoco> <option timestep="0.05" gravity="0 0 0"/>
  <worldbody> <body name="puck">
    <joint name="x" type="slide" axis="1 0 0"/> <joint name="y" type="slide" axis="0 1 0"/>
    <geom name="disc" size="0.1" mass="2" contype="0"/> <site name="nose" pos="0.1 0 0"/>
  </body> </worldbody>
  <actuator> <motor name="east" joint="x"/> <motor name="north" joint="y"/> </actuator>
  <sensor> <jointpos joint="x"/> <jointvel name="northward" joint="y"/> </sensor>
  <keyframe> <key name="corner" qpos="3 4" qvel="0 1"/> </keyframe> </mujoco>"""
STEPS = 4


class Puck(neuroevo.MujocoTask):
    """Its one action arrives a step late, and its observation shows all that it drew."""

    fields = ("qpos", "qvel", "xpos", "site_xpos", "sensordata", "subtree_com")
    action_space = spaces.Box(-1, 1, (1,))
    start_keyframe = "corner"
    reset_noise = 0.0
    max_episode_steps = STEPS

    def __init__(self):
        super().__init__(mujoco.MjSpec.from_string(PUCK))

    def start_memory(self, random):
        return {"goal": random.uniform(5, 6, 2), "history": np.zeros((2, 1)), "clock": 0}

    def vary_model(self, model, random):
        model.body("puck").mass *= random.uniform(1, 3)

    def action_to_controls(self, xp, data, action):
        return data.memory.history[:, 0] * xp.asarray([10.0, 0.0])

    def velocity_push(self, xp, data):
        return xp.stack([0.0 * data.time, data.time], 1)

    def next_memory(self, xp, data, action):
        history = xp.concatenate([action[:, None], data.memory.history[:, :1]], axis=1)
        return {"history": history, "clock": data.memory.clock + 1}

    def observe(self, xp, data):
        parts = [data.joint("x").qvel, data.sensor("northward").data, data.memory["goal"]]
        parts += [data.memory.history[:, :, 0], data.memory.clock[:, None]]
        parts += [data.site("nose").xpos - data.body("puck").subtree_com]
        parts += [data.random.uniform(2, 3, 2), data.random.normal(size=1)]
        return xp.concatenate(parts, axis=1)

    def reward(self, xp, data, action, velocity):
        change = action[:, 0] - data.memory.history[:, 0, 0]
        return {"progress": velocity, "change": -xp.square(change), "alive": 1.0}

    def measures(self, xp, data, action):
        return {"seen_clock": data.observation[:, 6]}


def played(sim, seeds, device=CPU):
    """Observations [steps + 1, worlds, n], and the last step."""
    task = task_of(Puck())
    if sim == "fused":
        worlds = FusedWorlds(task, fused_dynamics(task), device, measured=True)
    else:
        worlds = find(SIMULATORS[sim].worlds)(task, device, len(seeds), True)
    observations = [worlds.reset(torch.tensor(seeds)).cpu().clone()]
    for number in range(1, STEPS + 1):
        actions = torch.full((len(seeds), 1), 0.1 * number, device=device)
        step = worlds.step(actions, torch.ones(len(seeds), dtype=torch.bool, device=device))
        observations.append(step.observations.cpu().clone())
    return torch.stack(observations).numpy(), step


def test_the_hooks_do_what_they_say():
    observations, last = played("mujoco", [0, 1, 0])
    np.testing.assert_array_equal(observations[:, 0], observations[:, 2])
    first, second = observations[-1, :2]
    assert (first != second)[[0, 2, 3, 10, 11, 12]].all()

    masses = 10 * (0.1 + 0.2 + 0.3) * 0.05 / observations[-1, :, 0]  # 0.4 has not arrived
    assert ((masses > 2) & (masses < 6)).all()
    np.testing.assert_allclose(observations[:, 0, 1], [1, 1, 1.05, 1.15, 1.3], rtol=1e-6)
    np.testing.assert_allclose(first[4:10], [0.4, 0.3, STEPS, 0.1, 0, 0], atol=1e-6)
    assert len(np.unique(observations[:, 0, 10:12])) == 2 * (STEPS + 1)
    assert last.measures["reward/change"][0] == pytest.approx(-0.01)
    assert last.measures["seen_clock"][0] == STEPS - 1
    assert last.rewards[0] == pytest.approx(first[0] - 0.01 + 1)


@pytest.mark.parametrize(
    "sim",
    ["fused", pytest.param("mjx", marks=needs("mjx")), pytest.param("warp", marks=needs("warp"))],
)
def test_every_engine_agrees_with_mujoco(sim):
    seeds = [5, 2**30 + 7, 5]
    expected, expected_last = played("mujoco", seeds)
    found, last = played(sim, seeds)
    np.testing.assert_allclose(found, expected, atol=5e-6)
    assert last.measures.keys() == expected_last.measures.keys()
    for name, values in expected_last.measures.items():
        np.testing.assert_allclose(last.measures[name], values, atol=2e-5)


def test_the_kernels_draw_the_same_bits(device):
    np.testing.assert_array_equal(played("fused", [3, 4], device)[0], played("fused", [3, 4])[0])


def test_draws_are_even_and_independent():
    keys = np.repeat(np.arange(100.0), 100)
    steps = np.tile(np.arange(100.0), 100)
    draws = Draws(NUMPY, keys, steps, 0).uniform(size=4)
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.01
    assert stats.kstest(Draws(NUMPY, keys, steps, 0).normal(3, 2), "norm", (3, 2)).pvalue > 0.01
    other_hook = Draws(NUMPY, keys, steps, 1).uniform()
    columns = [*draws.T, other_hook, np.roll(draws[:, 0], 1), np.roll(draws[:, 0], 100)]
    assert abs(np.corrcoef(columns) - np.eye(7)).max() < 0.04
    in_torch = Draws(TorchMath(torch, CPU), torch.tensor(keys), torch.tensor(steps), 0)
    np.testing.assert_array_equal(in_torch.uniform(size=4), draws)


def test_terms_and_measures_are_logged_and_replayed(train, cli, tmp_path):
    (tmp_path / "puck.py").write_text("from tasks.test_hooks import Puck\n")
    row = train("puck.py:Puck", out="run", logger="none").last_row
    terms = [row[f"reward/{name}"] for name in ("progress", "change", "alive")]
    assert STEPS * sum(terms) == pytest.approx(row["eval_return"], rel=1e-5)
    assert row["measure/seen_clock"] == 1.5
    assert json.loads(cli("replay", "run", "--json").out)["figures"]["reward/alive"] == 1


@pytest.mark.parametrize("name", ["outcome", "transition"])
def test_a_method_that_no_simulator_calls_is_refused(name):
    method = {name: lambda self, xp, data, action, velocity: None}
    message = f"Old defines {name}, .* reward, healthy, observe"
    with pytest.raises(neuroevo.UserError, match=message):
        type("Old", (Puck,), method)
    with pytest.raises(neuroevo.UserError, match=message):
        type("Old", (type("Mixin", (), method), neuroevo.Walk), {})
    assert not hasattr(neuroevo.MujocoTask, name)


def change_margin(self, model, random):
    model.geom_margin[0] += 0.1


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        ({"fields": ("qpos", "qvel")}, 'observe reads data.sensordata; add "sensordata" to'),
        ({"measures": lambda s, xp, d, a: {"a": d.cvel}}, "task's `measure_fields`"),
        ({"velocity_push": lambda s, xp, d: d.xpos}, "keep other values with next_memory"),
        ({"velocity_push": lambda s, xp, d: d.time}, r"velocity_push must give .* \[worlds, 2\]"),
        ({"action_to_controls": lambda s, xp, d, a: a}, r"\[worlds, 2\], not \[worlds, 1\]"),
        ({"observe": lambda s, xp, d: d.memory.gaol}, "start_memory gives no such entry"),
        ({"observe": lambda s, xp, d: d.body("pack").xpos}, "body 'pack'; did you mean puck"),
        ({"next_memory": lambda s, xp, d, a: {"clok": a}}, "did you mean clock"),
        ({"next_memory": lambda s, xp, d, a: {"goal": a}}, r"goal as \[worlds, 2\]"),
        ({"start_memory": lambda s, random: {"goal": "north"}}, "dict from names to numbers"),
        ({"start_memory": lambda s, random: {"a": np.zeros(5000)}}, "can remember 4,096"),
        ({"start_keyframe": "home"}, "unknown keyframe 'home'; choose from corner"),
        ({"vary_model": change_margin}, "changes geom_margin, which cannot differ"),
        ({"action_space": spaces.Discrete(2)}, "acts in a Box"),
    ],
)
def test_a_mistake_in_a_hook_is_named(hook, message, train):
    with pytest.raises(neuroevo.UserError, match=message):
        train(type("Mistaken", (Puck,), hook))
