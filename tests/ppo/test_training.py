"""--algo ppo, as a user meets it."""

import functools
import json

import gymnasium as gym
import numpy as np
import pytest
import torch

import neuroevo
from neuroevo import UserError
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.mirror import task_mirrors
from support.helpers import ROOT, outcome, untimed
from support.mujoco_envs import needs

pytestmark = pytest.mark.slow
SMALL = {
    "algo": "ppo",
    "preset": "none",
    "num_envs": 8,
    "rollout_steps": 16,
    "epochs": 2,
    "hidden": 8,
    "max_episode_steps": 25,
    "eval_every": 2,
    "eval_episodes": 3,
    "generations": 6,
    "test_episodes": 0,
    "logger": "none",
    "quiet": True,
}
PBT = {"islands": 4, "pbt_every": 2}


def ppo(env="Pendulum-v1", **settings):
    return neuroevo.train(env, **SMALL | settings)


@pytest.mark.parametrize(("env", "least"), [("CartPole-v1", 475), ("Pendulum-v1", -250)])
def test_it_learns_with_no_preset(env, least):
    run = neuroevo.train(env, algo="ppo", preset="none", generations=100, logger="none", quiet=True)
    assert run.summary["test_return"] > least
    names = {"policy_loss", "value_loss", "kl", "entropy", "explained_variance", "learning_rate"}
    assert names <= run.history[10].keys()
    assert 0.002 < np.median([row["kl"] for row in run.history[:30]]) < 0.04


class Guess(gym.Env):
    """Pays for naming both of two hidden choices, which it draws from NumPy's global generator."""

    observation_space = gym.spaces.MultiDiscrete([2, 3])
    action_space = gym.spaces.MultiDiscrete([2, 3], start=[5, 0])

    def reset(self, *, seed=None, options=None):
        self.hidden = np.random.randint([2, 3])
        return self.hidden, {}

    def step(self, action):
        reward = float((action - [5, 0] == self.hidden).all())
        return self.reset()[0], reward, False, False, {}


def test_it_learns_several_choices_in_workers_on_any_number_of_them():
    train = functools.partial(ppo, Guess, generations=30, gamma=0.5, learning_rate=5e-3, hidden=16)
    run = train(threads=1)
    assert run.best.details["eval_return"] == 25
    assert outcome(train(threads=2)) == outcome(run)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("Pendulum-v1", {}),
        ("Pendulum-v1", PBT | {"race_every": 5, "restart_after": 2, "restart_gain": 9}),
        ("CartPole-v1", {"sim": "gymnasium", "islands": 2}),
        ("InvertedPendulum-v5", {"sim": "mujoco"}),
        (f"{ROOT}/envs/point_mass.py:PointMass", {}),
    ],
)
def test_a_resumed_run_has_the_same_bits(env, settings):
    stopped = ppo(env, **settings | {"generations": 3, "threads": 1})
    resumed = neuroevo.resume(stopped, generations=6, threads=2, quiet=True)
    assert outcome(resumed) == outcome(ppo(env, **settings))


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("env", "sim"),
    [
        pytest.param("InvertedPendulum-v5", "warp", marks=needs("warp")),
        pytest.param("InvertedPendulum-v5", "mjx", marks=needs("mjx")),
        pytest.param("brax/inverted_pendulum", "brax", marks=needs("brax")),
    ],
)
def test_it_learns_on_another_librarys_simulator(env, sim):
    sizes = {"num_envs": 32, "rollout_steps": 16, "epochs": 5, "hidden": 32, "eval_every": 10}
    run = ppo(env, sim=sim, generations=20, max_episode_steps=50, **sizes)
    assert run.best.details["eval_return"] == 50 > run.history[0]["initial_eval_return"]


@pytest.mark.parametrize("settings", [{}, PBT | {"race_every": 4}])
def test_two_ranks_give_the_same_bits(settings):
    assert outcome(ppo(processes=2, **settings)) == outcome(ppo(**settings))


def test_a_lagging_island_copies_a_leader_and_perturbs_its_settings():
    run = ppo(**PBT, generations=2, island_settings={"gamma": [0.9, 0.92, 0.94, 0.96]})
    row = run.history[-1]
    ranked = sorted(range(4), key=lambda island: row[f"island{island}/eval_return"])
    laggard, middle, _, leader = ranked
    assert [name for name in row if "copied" in name] == [f"island{laggard}/copied"]
    assert row[f"island{laggard}/copied"] == leader

    islands = Checkpoint.load(run.path).islands
    for name in ("parameters", "moments", "normalizer"):
        assert np.array_equal(islands[laggard].arrays[name], islands[leader].arrays[name])
        assert not np.array_equal(islands[middle].arrays[name], islands[leader].arrays[name])
    settings = islands[laggard].header["settings"]
    leaders = {name: row[f"island{leader}/{name}"] for name in ("gamma", "target_kl", "clip_range")}
    assert 0.7 <= (1 - settings["gamma"]) / (1 - leaders["gamma"]) <= 1.42
    assert any(settings[name] != row[f"island{leader}/{name}"] for name in settings)
    later = neuroevo.resume(run, generations=3, quiet=True).history[-1]
    assert all(later[f"island{laggard}/{name}"] == settings[name] for name in leaders)


class Fragile(gym.Env):
    """Every fourth episode gives huge numbers, and then a NaN."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.is_doomed = seed >= 2**30 and seed % 4 == 0
        self.steps = 0
        return np.zeros(1), {}

    def step(self, action):
        self.steps += 1
        value = [1e20, np.nan][self.steps - 1] if self.is_doomed else float(action[0])
        return np.array([value]), value, self.steps == 3, False, {}


def test_a_world_that_fails_never_reaches_the_update():
    run = ppo(Fragile, generations=1, rollout_steps=64, num_envs=4, seed=1)
    (row,) = run.history
    assert row["failed"] > 3 and abs(row["return_mean"]) < 4
    arrays = Checkpoint.load(run.path).islands[0].arrays
    assert abs(arrays["return_moments"]).max() < 9 and abs(arrays["normalizer"][1]) < 1


def test_its_policy_is_an_ordinary_network(cli):
    run = ppo(out="run")
    assert np.isfinite(json.loads(cli("replay", "run", "--episodes", 1, "--json").out)["mean"])
    assert neuroevo.export(run, "policy.c").exists()
    small = {"generations": 1, "population": 8, "test_episodes": 0, "quiet": True}
    neuroevo.distill(run.path, imitation_rounds=1, imitation_steps=50, **small)
    refined = neuroevo.train(
        "Pendulum-v1", algo="openes", init="run", max_episode_steps=25, **small
    )
    assert refined.settings["sigma"] == 0.01
    assert len(json.loads(cli("compare", "run", refined.path, "--json").out)["groups"]) == 2


@pytest.mark.parametrize(("first", "second"), [("ppo", "openes"), ("openes", "ppo")])
def test_a_policy_that_changes_its_learner_keeps_its_observation_scaling(first, second):
    small = {"preset": "none", "max_episode_steps": 50, "generations": 3, "test_episodes": 0}
    start = neuroevo.train("Pendulum-v1", algo=first, **small)
    run = neuroevo.train("Pendulum-v1", algo=second, init=start.path, **small)
    last = neuroevo.load(run.path / "last.safetensors")
    np.testing.assert_allclose(last.observation_scaling, start.best.observation_scaling, atol=1e-6)


def test_it_starts_from_an_evolved_policy_and_keeps_it_while_the_critic_learns():
    settings = {name: value for name, value in SMALL.items() if name != "hidden"}
    run = neuroevo.train("Pendulum-v1", init="pendulum", **settings)
    assert np.array_equal(run.best.genome, neuroevo.load("pendulum").genome)
    run = neuroevo.resume(run, generations=14, quiet=True)
    assert not np.array_equal(neuroevo.load(run.path / "last.safetensors").genome, run.best.genome)


@pytest.mark.parametrize("env", ["Walker2d-v5", "Ant-v5", "Humanoid-v5"])
def test_a_stock_tasks_mirror_is_a_symmetry_of_gymnasium(env):
    task = open_task(env, {}, None)
    observations, actions = task_mirrors(task)
    generator = np.random.default_rng(0)
    inner = task.env.unwrapped
    inner.reset(seed=0)
    inner.set_state(inner.init_qpos, inner.init_qvel)
    other = gym.make(env).unwrapped
    other.set_state(inner.init_qpos, inner.init_qvel)
    for _ in range(3):
        action = generator.uniform(-0.1, 0.1, len(actions.partners))
        seen = inner.step(action)[0]
        mirrored = other.step(actions.signs * action[actions.partners])[0]
    error = abs(observations.signs * seen[observations.partners] - mirrored)
    assert np.linalg.norm(error) < 0.1 * np.linalg.norm(seen - mirrored)  # Humanoid's hips differ


def test_a_mirror_keeps_the_policy_symmetric():
    observations, actions = task_mirrors(open_task("Walker2d-v5", {}, None))
    x = np.random.default_rng(0).normal(size=17)
    errors = []
    for mirror in (True, False):
        policy = ppo("Walker2d-v5", hidden=(9, 8), mirror=mirror).best
        image = policy(observations.signs * x[observations.partners])
        errors.append(abs(actions.signs * policy(x)[actions.partners] - image).max())
    assert errors[0] < 1e-6 < 1e-3 < errors[1]


@pytest.mark.parametrize(
    ("mirror", "message"),
    [
        ({"x0": "x9"}, "unknown name in the task's observation_mirror"),
        ({"x0": "x1", "x1": "-x0"}, "two mirror images"),
        (["x0"], "must be a dict"),
    ],
)
def test_a_wrong_mirror_is_refused(mirror, message):
    class Mirrored(Guess):
        observation_mirror = mirror
        action_mirror = {}  # noqa: RUF012

    with pytest.raises(UserError, match=message):
        ppo(Mirrored)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": "tree"}, "trains --policy mlp or linear, not tree; train an mlp and `distill`"),
        ({"policy": "recurrent"}, "not recurrent"),
        ({"policy": torch.nn.Linear(3, 1)}, "mlp or linear"),
        ({"num_envs": 2**22, "rollout_steps": 2**16}, "GB of memory.*lower --num-envs"),
        ({"minibatches": 129}, "more than the 128 steps"),
    ],
)
def test_what_it_cannot_do_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        ppo(out="run", **settings)


def test_pbt_is_refused_for_evolution(train):
    with pytest.raises(UserError, match="--pbt-every needs --algo ppo"):
        train(**PBT)


def test_evolutions_settings_are_named_and_change_nothing(capsys):
    plain = ppo()
    run = ppo(population=10, episodes=5, survival_scale=0, quiet=False)
    err = capsys.readouterr().err
    assert "--algo ppo has no use for --population" in err and "--episodes has no effect" in err
    assert list(map(untimed, run.history)) == list(map(untimed, plain.history))


def test_a_run_that_does_not_learn_is_told_why(capsys):
    ppo(generations=12, target_kl=0, learning_rate=1e-9, quiet=False)
    assert "the policy hardly changes" in capsys.readouterr().err
