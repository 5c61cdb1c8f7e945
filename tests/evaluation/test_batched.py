"""The lock-step backend: each engine's faults, users' own simulators, Brax and Playground."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

import neuroevo
from neuroevo import UserError
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.jax_setup import import_jax
from neuroevo.tasks.measures import SURVIVAL_BONUS
from support.helpers import ROOT, SEARCHES, Contestants, outcome
from support.mujoco_envs import engine, needs

POINT_MASS = f"{ROOT}/envs/point_mass.py:PointMass"
CRAWLER = f"{ROOT}/envs/crawler.py:make_crawler"
ENGINES = [
    "mujoco",
    pytest.param("mjx", marks=needs("mjx")),
    pytest.param("warp", marks=needs("warp")),
]
BRAX = """ant fast halfcheetah hopper humanoid humanoidstandup inverted_pendulum
    inverted_double_pendulum pusher reacher swimmer walker2d"""


class Countdown:
    """Ends after 3, 5 or 9 steps and then resets itself, as many simulators do.

    Action 3 breaks a world.
    """

    observation_space = spaces.Box(0, 9, (1, 2))
    action_space = spaces.Discrete(3, start=1)

    def reset(self, seeds):
        self.left = torch.tensor([3, 5, 9])[seeds % 3]
        return self.left.expand(1, 2, -1).permute(2, 0, 1)

    def step(self, actions, live):
        assert ((actions >= 1) & (actions <= 3)).all()
        ended = self.left == 1
        self.left = torch.where(ended, 3, self.left - 1)
        return (
            self.left.expand(1, 2, -1).permute(2, 0, 1),
            torch.where(actions == 3, torch.inf, 1 + 10 * ended),
            ended,
        )


def staggered(sim, horizon, gear=1.0):
    if sim == "torch":
        task = open_task("countdown", {}, horizon, Countdown)
    elif sim == "brax":
        task = open_task("brax/staggered", {}, horizon)
    else:
        task = open_task("support.mujoco_envs:Staggered", {"gear": gear}, horizon)
    contestants = Contestants(task, "linear", 3)
    contestants.genomes[:] = 0
    contestants.genomes[1, -1] = 1
    return contestants.roll_out(sim, range(3))


@pytest.mark.parametrize("sim", [*ENGINES, "torch", pytest.param("brax", marks=needs("brax"))])
def test_episodes_end_where_they_end_and_a_broken_world_costs_only_its_member(sim):
    if sim == "brax":
        import_jax("the test")
        import support.brax_envs  # noqa: F401
    rollouts = staggered(sim, 2**31 - 1, gear=1e15)  # playing on to this limit would take days
    assert rollouts.returns[[0, 2]].tolist() == [[13, 15, 19]] * 2
    assert rollouts.lengths[0].tolist() == [3, 5, 9]
    assert rollouts.returns[1].isnan().all() and rollouts.moments[[0, 2]].isfinite().all()
    assert not list(Path().iterdir())


@pytest.mark.parametrize("sim", ENGINES)
def test_worlds_with_one_seed_start_alike(sim):
    worlds = engine(sim, open_task("support.mujoco_envs:Staggered", {}, None), 9)
    assert worlds.reset(torch.tensor([4, 5, 4]))[:, 1].tolist() == [4, 5, 4]


def test_uniform_depends_on_the_seed_alone():
    draws = neuroevo.uniform(torch.arange(20_000), 3)
    assert torch.equal(neuroevo.uniform(torch.tensor([7, 3]), 2), draws[[7, 3], :2])
    assert (draws.flatten().sort().values - torch.linspace(0, 1, 60_000)).abs().max() < 0.008
    assert abs(np.corrcoef([draws[1:, 0], draws[:-1, 0], draws[:-1, 1]]) - np.eye(3)).max() < 0.03


@pytest.mark.parametrize("algo", SEARCHES)
@pytest.mark.slow
def test_the_torch_example_trains_with_every_algorithm(algo, train, cli):
    run = train(
        POINT_MASS,
        algo=algo,
        policy="tree" if algo == "gp" else "linear",
        population=64,
        episodes=4,
        generations=60,
        eval_every=10,
    )
    result = cli("replay", run.path, "--json", "--episodes", 50)
    assert "simulator torch" in result.err
    assert json.loads(result.out)["mean"] > -30  # standing still scores -77


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_mjcf_example_learns_to_crawl(train, cli):
    run = train(
        CRAWLER,
        policy="linear",
        sim="mujoco",
        algo="ars",
        sigma=0.3,
        learning_rate=0.1,
        population=64,
        episodes=1,
        generations=30,
        eval_every=10,
    )
    result = cli("replay", run.path, "--json")
    assert "simulator mujoco" in result.err and json.loads(result.out)["mean"] > 40


@pytest.mark.parametrize("kind", ["recurrent", "tree"])
@pytest.mark.slow
def test_mujoco_runs_repeat_across_threads_and_resumes(kind, train):
    settings = {"sim": "mujoco", "policy": kind, "max_episode_steps": 12, "population": 6}
    straight = train("Ant-v5", threads=1, **settings)
    half = train("Ant-v5", threads=2, generations=1, **settings)
    assert outcome(neuroevo.resume(half.path, generations=4)) == outcome(straight)


@pytest.mark.slow
def test_a_batched_task_that_breaks_the_protocol_is_told_how(train):
    class Columns(Countdown):
        def step(self, actions, live):
            observations, rewards, ended = super().step(actions, live)
            return observations, rewards[:, None], ended

    class Endless(Countdown):
        def step(self, actions, live):
            return super().step(actions, live)[0], live * 1.0, ~live

    with pytest.raises(UserError, match=r"rewards as a tensor \[4\] on cpu, not \[4, 1\]"):
        train(Columns)
    with pytest.raises(UserError, match="--max-episode-steps"):
        train(Endless)


@pytest.mark.parametrize(
    "sim", [pytest.param(sim, marks=needs(sim)) for sim in ("mjx", "warp", "brax", "playground")]
)
def test_cuda_that_the_engine_cannot_see_is_an_error(sim):
    if torch.cuda.is_available():
        pytest.skip("needs a machine without a GPU")
    env = {"brax": "brax/fast", "playground": "playground/CartpoleBalance"}.get(
        sim, "InvertedPendulum-v5"
    )
    with pytest.raises(UserError, match="does not see cuda:0"):
        engine(sim, open_task(env, {}, None), 4, torch.device("cuda", 0))


@pytest.mark.parametrize("env", ["brax/ant", "playground/CartpoleBalance"])
@pytest.mark.slow
def test_a_missing_extra_names_its_install_command(env):
    program = (
        "import sys; sys.modules['jax'] = None; from neuroevo.__main__ import program; program()"
    )
    result = subprocess.run(
        [sys.executable, "-c", program, "train", env], capture_output=True, text=True
    )
    assert result.returncode == 2 and 'pip install ".[jax]"' in result.stderr


@pytest.mark.parametrize("sim", [pytest.param("brax", marks=needs("brax"))])
class TestJax:
    def test_arrays_cross_without_a_copy_and_the_gpu_is_not_preallocated(self, sim):
        jax = import_jax("the test")
        tensor = torch.zeros(128, 2)
        array = jax.dlpack.from_dlpack(tensor.split(64)[1])
        assert (
            array.unsafe_buffer_pointer()
            == torch.from_dlpack(array).data_ptr()
            == tensor[64:].data_ptr()
        )
        assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"

    def test_a_run_compiles_once_and_says_so(self, sim, cli):
        err = cli(
            "train",
            "brax/inverted_pendulum",
            "--generations",
            2,
            "--eval-episodes",
            70,
            "--max-episode-steps",
            9,
        ).err
        assert err.count("compiling brax/inverted_pendulum") == 1 and "simulator brax on cpu" in err

    @pytest.mark.exhaustive
    def test_replay_is_braxs_own_episode(self, sim, train, cli):
        run = train(
            "brax/inverted_pendulum",
            env_args={"backend": "spring"},
            max_episode_steps=40,
            generations=1,
        )
        scores = json.loads(cli("replay", run.path, "--json", "--seed", 3, "--episodes", 3).out)
        jax = import_jax("the test")
        env = open_task("brax/inverted_pendulum", {"backend": "spring"}, None).env.env
        reset = jax.jit(env.reset)
        step = jax.jit(env.step)
        for seed, length in enumerate(scores["lengths"], 3):
            state = reset(jax.random.PRNGKey(seed))
            steps = 0
            while not state.done and steps < 40:
                state = step(state, run.best(state.obs))
                steps += 1
            assert steps == length

    @pytest.mark.exhaustive
    def test_braxs_ant_is_not_gymnasiums_and_reports_its_bonus(self, sim, train, cli):
        settings = {
            "env_args": {"backend": "spring"},
            "max_episode_steps": 3,
            "population": 2,
            "generations": 1,
        }
        run = train("brax/ant", **settings)
        assert (
            "reads 27 observations of brax/ant, and Ant-v5 gives 105"
            in cli("replay", run.path, "--env", "Ant-v5", status=2).err
        )
        task = open_task("brax/ant", {"backend": "spring"}, 3)
        rollouts = Contestants(task, "tree", 2).roll_out("brax", [0])
        assert rollouts.measures[SURVIVAL_BONUS].tolist() == [[3], [3]]

    def test_a_playground_task_trains_and_replays(self, sim, train, cli):
        run = train("playground/cartpolebalance", max_episode_steps=5, algo="gp", generations=1)
        result = cli("replay", run.path, "--json")
        assert "simulator playground" in result.err and 4 < json.loads(result.out)["mean"] <= 5

    @pytest.mark.exhaustive
    def test_braxs_swimmer_runs_on_this_jax(self, sim):
        contestants = Contestants(open_task("brax/swimmer", {}, 2), "linear", 1)
        assert contestants.roll_out("brax", [0]).returns.isfinite().all()

    def test_mistakes(self, sim, cli):
        assert "did you mean brax/ant" in cli("train", "brax/aunt", status=2).err
        assert "backend" in cli("train", "brax/ant", "--env-args", "backend=jelly", status=2).err
        assert "runs on --sim brax" in cli("train", "brax/fast", "--sim", "mujoco", status=2).err
        assert (
            "did you mean ctrl_dt"
            in cli("train", "playground/CartpoleBalance", "--env-args", "ctrl_d=1", status=2).err
        )

    @pytest.mark.exhaustive
    @pytest.mark.parametrize("backend", ["generalized", "spring", "positional", "mjx"])
    @pytest.mark.parametrize("name", BRAX.split())
    def test_every_brax_env_and_pipeline_runs(self, sim, name, backend):
        if name == "swimmer" and backend != "generalized":
            pytest.skip("Brax has no such swimmer")
        task = open_task(f"brax/{name}", {"backend": backend}, 3)
        assert (
            Contestants(task, "linear", 2, scale=0.01)
            .roll_out("brax", [0])
            .returns.isfinite()
            .all()
        )
        assert not list(Path().iterdir())  # such as MUJOCO_LOG.TXT


@pytest.mark.parametrize("algo", ["pgpe", "gp"])
@pytest.mark.parametrize(
    ("env", "sim", "threshold"),
    [
        pytest.param("brax/inverted_pendulum", "brax", 950, marks=needs("brax")),
        pytest.param("playground/CartpoleBalance", "playground", 900, marks=needs("playground")),
        pytest.param("InvertedPendulum-v5", "mjx", 950, marks=needs("mjx")),
    ],
)
@pytest.mark.exhaustive
def test_jax_simulators_learn(env, sim, threshold, algo, cli):
    cli("train", env, "--sim", sim, "--algo", algo, "--out", "run")
    result = cli("replay", "run", "--json", "--episodes", 20)
    print(env, algo, json.loads(result.out)["mean"])
    assert json.loads(result.out)["mean"] >= threshold
    assert f"simulator {'gymnasium' if sim == 'mjx' else sim}" in result.err
