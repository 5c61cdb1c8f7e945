"""The public Evaluator, on every backend."""

import copy
import itertools
import json
import re

import gymnasium as gym
import mujoco
import numpy as np
import psutil
import pytest
import torch
from torch import nn

import neuroevo
from neuroevo import Evaluator, Forest, UserError
from support.helpers import ROOT, TOYS

SEEDS = [3, 0, 11]
FEET = {
    "Hopper-v5": ["foot_geom"],
    "Walker2d-v5": ["foot_geom", "foot_left_geom"],
    "HalfCheetah-v5": ["bfoot", "ffoot"],
    "Ant-v5": ["left_ankle_geom", "right_ankle_geom", "third_ankle_geom", "fourth_ankle_geom"],
    "Humanoid-v5": ["right_foot", "left_foot"],
}
slow = pytest.mark.slow


def around(evaluator, members=3, scale=0.2):
    noise = torch.randn(members, evaluator.parameters, generator=torch.Generator().manual_seed(0))
    return evaluator.initial().cpu() + scale * noise


def feet_on_the_floor(env):
    """From MuJoCo's own list of contacts."""
    model = env.unwrapped.model
    pairs = [set(pair) for pair in env.unwrapped.data.contact.geom.tolist()]
    floor = model.geom("floor").id
    return [{floor, model.geom(name).id} in pairs for name in FEET.get(env.spec.id, ())]


def effort(space, action):
    if isinstance(space, gym.spaces.Discrete):
        return (2 * action / (space.n - 1) - 1) ** 2
    return np.mean((action / space.high) ** 2)


def stock_episode(name, policy, seed, horizon):
    env = gym.make(name, max_episode_steps=horizon)
    observation, _ = env.reset(seed=seed)
    policy.reset()
    steps = []
    while not steps or not steps[-1]["over"]:
        action = policy(observation)
        observation, reward, terminated, truncated, info = env.step(action)
        steps.append(
            {
                "effort": effort(env.action_space, action),
                "reward": reward,
                "bonus": info.get("reward_survive", 0),
                "feet": feet_on_the_floor(env) if name in FEET else [],
                "over": terminated or truncated,
            }
        )
    return {
        "return": sum(step["reward"] for step in steps),
        "length": len(steps),
        "survival_bonus": sum(step["bonus"] for step in steps),
        "foot_contact": np.mean([step["feet"] for step in steps], 0),
        "final_observation": observation,
        "effort": np.mean([step["effort"] for step in steps]),
    }


def assert_as_in_gymnasium(name, evaluator, population, horizon):
    result = evaluator(population, SEEDS)
    assert result.returns.shape == result.lengths.shape == (len(population), len(SEEDS))
    names = {"survival_bonus", "final_observation", "effort"}
    assert result.measures.keys() == names | ({"foot_contact"} if name in FEET else set())
    for member in range(len(population)):
        policy = evaluator.policy(population[member])
        for episode, seed in enumerate(SEEDS):
            expected = stock_episode(name, policy, seed, horizon)
            assert result.lengths[member, episode] == expected["length"]
            total = float(result.returns[member, episode])
            assert total == pytest.approx(expected["return"], rel=1e-3, abs=5e-3)
            for measure, values in result.measures.items():
                np.testing.assert_allclose(
                    values[member, episode].cpu(), expected[measure], atol=0.02, rtol=0.01
                )
    return result


@pytest.mark.parametrize(
    ("name", "sim", "policy"),
    [
        ("Pendulum-v1", "fused", "mlp"),
        ("CartPole-v1", "fused", "recurrent"),
        pytest.param("CartPole-v1", "gymnasium", "recurrent", marks=slow),
        pytest.param("Hopper-v5", "fused", "linear", marks=slow),
        pytest.param("Walker2d-v5", "fused", "linear", marks=slow),
        pytest.param("HalfCheetah-v5", "fused", "linear", marks=slow),
        pytest.param("Ant-v5", "fused", "linear", marks=slow),
        ("Walker2d-v5", "mujoco", "linear"),
        pytest.param("Ant-v5", "mujoco", "linear", marks=slow),
        pytest.param("Humanoid-v5", "mujoco", "linear", marks=slow),
        pytest.param("Walker2d-v5", "gymnasium", "linear", marks=slow),
        pytest.param("Hopper-v5", "mjx", "linear", marks=[slow, pytest.mark.exhaustive]),
        pytest.param("Hopper-v5", "warp", "linear", marks=[slow, pytest.mark.exhaustive]),
    ],
)
def test_every_backend_gives_stock_gymnasiums_episodes(name, sim, policy):
    horizon = {"Ant-v5": 8, "HalfCheetah-v5": 10, "Humanoid-v5": 15}.get(name, 25)
    scale = 0.002 if name == "Humanoid-v5" else 0.05
    with Evaluator(name, policy=policy, sim=sim, max_episode_steps=horizon) as evaluator:
        assert evaluator.sim == sim
        result = assert_as_in_gymnasium(name, evaluator, around(evaluator, 2, scale), horizon)
    if name in FEET:  # or the comparison of contacts would be one of zeros
        assert 0 < result.measures["foot_contact"].mean() < 1


@pytest.mark.parametrize("sim", ["fused", pytest.param("gymnasium", marks=slow)])
def test_a_module_runs_on_the_fused_dynamics_and_on_workers(sim):
    module = nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 1))
    settings = {"policy": module, "max_episode_steps": 20, "normalize": True}
    with Evaluator("Pendulum-v1", sim=sim, **settings) as evaluator:
        assert torch.equal(evaluator.initial(), nn.utils.parameters_to_vector(module.parameters()))
        population = around(evaluator)
        evaluator.update_normalizer(evaluator(population, [5]))
        assert_as_in_gymnasium("Pendulum-v1", evaluator, population, 20)
    assert Evaluator("Pendulum-v1", **settings).sim == "fused"


def test_a_forests_formulas_are_the_actions_themselves():
    long = " + ".join(["0.01 * x0"] * 20)  # more nodes than the preset leaves room for
    with Evaluator("Pendulum-v1", policy="tree", max_episode_steps=20) as evaluator:
        for texts in (["-sin_angle", "0.5"], [long, "x2"]):
            forest = Forest.parse(texts, evaluator.observation_names)
            assert_as_in_gymnasium("Pendulum-v1", evaluator, forest, 20)
        assert evaluator.policy(Forest.parse(["2 * x1"])).formulas == ["2 * sin_angle"]


@pytest.mark.parametrize("library", ["numpy", "lists", "strided", pytest.param("jax", marks=slow)])
def test_any_kind_of_array_gives_the_same(library):
    with Evaluator("Pendulum-v1") as evaluator:
        population = around(evaluator)
        if library == "jax":
            other = pytest.importorskip("jax").numpy.asarray(population.numpy())
        elif library == "numpy":
            other = np.asfortranarray(population.double().numpy())
        elif library == "lists":
            other = population.tolist()
        else:
            other = population.T.contiguous().T.requires_grad_()
        expected = evaluator(population, SEEDS).returns
        assert torch.equal(evaluator(other, np.array(SEEDS)).returns, expected)
        assert torch.equal(evaluator(other[1], torch.tensor(SEEDS)).returns, expected[1:2])


def test_it_starts_and_scores_as_training_does(train):
    asked = []

    class Copying:
        def __init__(self, center, *, seed, population):
            asked.append(center)
            self.champion = center[None]

        def ask(self):
            return self.champion.repeat(16, 1)

        def tell(self, fitness):
            pass

    train("Pendulum-v1", algo=Copying, seed=4, generations=1)
    assert torch.equal(Evaluator("Pendulum-v1", seed=4).initial(), asked[0])
    with Evaluator("Pendulum-v1", init="pendulum") as evaluator:
        assert evaluator(evaluator.initial(), range(20)).returns.mean() > -300


def test_the_normalizer_changes_only_when_asked_and_is_saved(cli):
    with Evaluator("Pendulum-v1", policy="linear", max_episode_steps=30) as evaluator:
        population = around(evaluator, 2)
        first = evaluator(population, [0])
        second = evaluator(population, [1])
        assert torch.equal(evaluator(population, [0]).returns, first.returns)

        seen = []
        for member in population:
            policy = evaluator.policy(member)
            for seed in (0, 1):
                env = gym.make("Pendulum-v1")
                observation, _ = env.reset(seed=seed)
                for _ in range(30):
                    seen.append(observation)
                    observation, *_ = env.step(policy(observation))
        evaluator.update_normalizer(first)
        evaluator.update_normalizer(second)  # which was measured from the earlier mean
        policy = evaluator.policy(population[0])
        np.testing.assert_allclose(policy.normalizer[0], np.mean(seen, 0), atol=1e-3)
        np.testing.assert_allclose(1 / policy.normalizer[1], np.std(seen, 0), rtol=1e-3)

        expected = evaluator(population[0], [0, 1]).returns[0].tolist()
    policy.save("deep/best.safetensors")
    replayed = json.loads(cli("replay", "deep/best.safetensors", "--episodes", 2, "--json").out)
    assert replayed["returns"] == pytest.approx(expected, rel=1e-4)
    cli("export", "deep/best.safetensors", "--out", "policy.c")


def test_a_member_that_fails_has_no_return_and_stays_out_of_the_normalizer():
    with Evaluator("Pendulum-v1", policy="linear") as evaluator:
        population = around(evaluator, 2)
        population[0, 0] = torch.nan
        result = evaluator(population, [0])
        assert result.returns.isnan().flatten().tolist() == [True, False]
        evaluator.update_normalizer(result)
        assert np.isfinite(evaluator.policy(population[1]).normalizer).all()


def test_fitness_is_the_mean_return_with_failures_last():
    with Evaluator("Pendulum-v1", policy="linear") as evaluator:
        population = around(evaluator, 4)
        population[1, 0] = torch.nan
        result = evaluator(population, SEEDS)
    result.returns[2, 1] = torch.nan  # one failed episode is enough
    assert result.fitness[1:3].tolist() == [-torch.inf, -torch.inf]
    torch.testing.assert_close(result.fitness[[0, 3]], result.returns[[0, 3]].mean(1))


@pytest.mark.parametrize("failures", [20, 60, 64])
def test_the_manuals_loop_never_selects_a_failure(failures, monkeypatch):
    draw = torch.randn

    def with_failures(*shape, **options):
        noise = draw(*shape, **options)
        noise[:failures] = torch.nan
        return noise

    monkeypatch.setattr(torch, "randn", with_failures)
    loop = re.search(r"```python\n(.*?)```", (ROOT / "docs/evaluator.md").read_text(), re.DOTALL)[1]
    names = {}
    exec(loop.replace("range(20)", "range(2)"), names)
    assert names["result"].returns.isnan().any(1).sum() == failures
    assert names["center"].isfinite().all()


@pytest.mark.parametrize("sim", ["fused", pytest.param("gymnasium", marks=pytest.mark.slow)])
def test_a_deep_copy_outlives_its_original(sim):
    with Evaluator("Pendulum-v1", policy="linear", sim=sim, threads=1) as original:
        population = around(original, 2)
        original.update_normalizer(original(population))
        expected = original(population).fitness
        duplicate = copy.deepcopy(original)
        original.update_normalizer(original(-population))
    with duplicate:
        assert torch.equal(duplicate(population).fitness, expected)


def test_endless_seeds_are_refused(monkeypatch):
    monkeypatch.setattr("neuroevo.evaluation.evaluator.MAX_SEEDS", 100)
    evaluator = Evaluator("Pendulum-v1", policy="linear")
    with evaluator, pytest.raises(UserError, match="at most 100 seeds"):
        evaluator(evaluator.initial(), itertools.count())


class Swing(neuroevo.MujocoTask):
    measure_fields = ("xipos",)
    max_episode_steps = 12

    def __init__(self):
        super().__init__(
            """<mujoco><worldbody><body><joint name="j" axis="0 1 0"/>
            <geom size="0.1" pos="1 0 0"/></body></worldbody>
            <actuator><motor joint="j" gear="20" ctrlrange="-1 1"/></actuator></mujoco>"""
        )

    def reward(self, xp, data, action, velocity):
        return velocity

    def measures(self, xp, data, action):
        return {"tip": data.xipos[:, 1], "pushes": action[:, 0] > 0, "angle": data.qpos[:, 0]}


@pytest.mark.parametrize("sim", ["fused", "mujoco", pytest.param("mjx", marks=slow)])
def test_a_mujoco_tasks_own_measures_are_means_over_the_episode(sim):
    with Evaluator(Swing, policy="linear", sim=sim) as evaluator:
        measures = evaluator([[0, 0, 0.5], [0, 0, -0.5]], [7]).measures
    task = Swing()
    data = mujoco.MjData(task.model)
    data.qpos[:], data.qvel[:] = task.start(7)
    data.ctrl[:] = 0.5
    tips = []
    angles = []
    for _ in range(12):
        mujoco.mj_step(task.model, data)
        tips.append(data.xipos[1].copy())
        angles.append(data.qpos[0])
    np.testing.assert_allclose(measures["tip"][0, 0], np.mean(tips, 0), atol=1e-5)
    assert float(measures["angle"][0, 0]) == pytest.approx(np.mean(angles), abs=1e-5)
    assert measures["pushes"].tolist() == [[1], [0]]


class Counting:
    """A batched task whose worlds end after as many steps as their seeds."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1, 1))
    action_space = gym.spaces.Box(-1, 1, (1,))
    max_episode_steps = 9

    def reset(self, seeds):
        self.lengths = seeds
        self.steps = torch.zeros(len(seeds))
        return self.steps.view(-1, 1, 1)

    def step(self, actions, live):
        self.steps = self.steps + 1
        return self.steps.view(-1, 1, 1), self.steps, self.steps >= self.lengths, self.steps / 2

    def measures(self):
        return {"count": torch.stack([self.steps, -self.steps], 1)}


def test_a_batched_tasks_measures_stop_where_each_episode_ends():
    measures = Evaluator(Counting, policy="linear")([0, 0], [1, 5, 3]).measures
    assert measures["count"].tolist() == [[[1, -1], [3, -3], [2, -2]]]
    assert measures["final_observation"].tolist() == [[[1], [5], [3]]]
    assert measures["survival_bonus"].tolist() == [[0.5, 7.5, 3]]


@slow
def test_an_envs_measure_names_pick_from_its_info_and_its_workers_end():
    def make():
        env = gym.make("HalfCheetah-v5", max_episode_steps=5, ctrl_cost_weight=0.0)
        env.measure_names = ["x_velocity"]
        return env

    children = psutil.Process().children()
    with Evaluator(make, policy="linear", threads=1) as evaluator:
        result = evaluator(around(evaluator), SEEDS)
        torch.testing.assert_close(result.measures["x_velocity"], result.returns / 5)
    assert psutil.Process().children() == children


@slow
def test_it_goes_on_after_its_env_has_failed_once(tmp_path):
    flag = tmp_path / "flag"
    with Evaluator(f"{TOYS}:Doomed", env_args={"flag": flag, "how": "raise"}) as evaluator:
        expected = evaluator(evaluator.initial()).returns
        flag.touch()
        with pytest.raises(neuroevo.TrainingError, match="gearbox"):
            evaluator(evaluator.initial())
        flag.unlink()
        assert torch.equal(evaluator(evaluator.initial()).returns, expected)


@slow
def test_a_jax_env_gives_its_final_observation():
    settings = {"policy": "linear", "max_episode_steps": 5}
    with Evaluator("brax/inverted_pendulum", **settings) as evaluator:
        result = evaluator(around(evaluator), SEEDS)
    assert result.measures["final_observation"].shape == (3, 3, 4)
    assert torch.equal(result.returns, result.lengths.double())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e(torch.zeros(2, 5)), r"\[members, 4\].* shape is \[2, 5\]"),
        (lambda e: e(torch.zeros(0, 4)), r"shape is \[0, 4\]"),
        (lambda e: e(torch.zeros(2, 4, 1)), r"shape is \[2, 4, 1\]"),
        (lambda e: e([[1, 2], [3]]), "array of numbers"),
        (lambda e: e("best"), "array of numbers"),
        (lambda e: e(Forest.parse(["x0"])), 'needs policy="tree"'),
        (lambda e: e(e.initial(), 3), "seeds must be a list"),
        (lambda e: e(e.initial(), []), "seeds must be a list"),
        (lambda e: e(e.initial(), [-1]), "seeds must be a list"),
        (lambda e: e(e.initial(), [0.5]), "seeds must be a list"),
        (lambda e: e(e.initial(), range(10**9)), "at most 10,000,000 seeds"),
        (lambda e: e(e.initial(), range(10**30)), "at most 10,000,000 seeds"),
        (lambda e: e(torch.zeros(10**6, 4), range(10**5)), "100,000 episodes .* limit is 80%"),
        (lambda e: e(np.broadcast_to(np.zeros(4), (10**12, 4))), "GB of memory"),
        (lambda e: e.policy(torch.zeros(2, 4)), "one member, and this population has 2"),
        (lambda e: e.policy(e.initial()).save("best.pt"), "must end in .safetensors"),
        (lambda e: e.update_normalizer(torch.zeros(2)), "takes the result"),
        (lambda e: (e.close(), e(e.initial())), "is closed"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    evaluator = Evaluator("Pendulum-v1", policy="linear")
    with evaluator, pytest.raises(UserError, match=message):
        call(evaluator)


@pytest.mark.parametrize(
    ("population", "message"),
    [
        (torch.zeros(2, 4), "must be a neuroevo.Forest"),
        (Forest.parse(["x7"]), "members of 2 trees"),
        (Forest.from_trees([Forest.parse(["x7"]).trees(0) * 2]), "outside the 4 inputs"),
    ],
)
def test_a_forest_that_does_not_fit_is_refused(population, message):
    with pytest.raises(UserError, match=message):
        Evaluator(f"{ROOT}/envs/point_mass.py:PointMass", policy="tree")(population)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"population": 8}, "population is a setting of training"),
        ({"hiden": [8]}, "did you mean hidden"),
        ({"policy": "mlp", "hidden": [10**9]}, "wider than the 131,072 supported"),
        ({"policy": "mlp", "hidden": [10**5] * 100}, "GB of memory"),
        ({"policy": "mlp", "hidden": [4] * 1001}, "at most 1,000 widths"),
        ({"sim": "mjx"}, "runs on --sim fused, gymnasium"),
    ],
)
def test_settings_that_it_cannot_use_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        Evaluator("Pendulum-v1", **settings)
