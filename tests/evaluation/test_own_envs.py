import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import neuroevo
from support import toy_envs
from support.helpers import TOYS, few_in_ci, outcome

SMALL = ("--population", 4, "--generations", 2, "--eval-episodes", 2)
OWN_ENV = """
import gymnasium as gym
import numpy as np

class Own(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))
    observation_names = ["the dial"]

    def __init__(self, pay=1):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return action, self.pay - 1e-3 * abs(action[0]), False, False, {}

gym.register("Own-v0", f"{__name__}:Own", max_episode_steps=7)
"""


@pytest.mark.parametrize(
    "name",
    few_in_ci(
        ["own_module:Own-v0", "own_module.py:Own-v0", "own_module.py:Own"], ["own_module:Own-v0"]
    ),
)
@pytest.mark.slow
def test_an_own_env_works_in_every_command(name, start):
    Path("own_module.py").write_text(OWN_ENV)
    task = ("--env-args", "pay=3", "--max-episode-steps", 5)
    commands = [
        ("train", name, *task, *SMALL, "--algo", "gp", "--out", "run"),
        ("resume", "run", "--generations", 3),
        ("replay", "run", "--json"),
    ]
    for command in commands:
        process = start(*command)
        out, err = process.communicate()
        assert process.returncode == 0, err
    assert json.loads(out)["lengths"] == [5] * 10
    assert json.loads(out)["mean"] == pytest.approx(15, abs=0.01)
    assert neuroevo.load("run").task.observation_names == ("the_dial",)


@pytest.mark.slow
def test_a_script_without_a_main_guard_trains_its_own_env(cli):
    Path("script.py").write_text(
        OWN_ENV
        + "import neuroevo\n"
        + "small = dict(population=4, generations=2, eval_episodes=2)\n"
        + "neuroevo.train('Own-v0', out='by_id', **small)\n"
        + "neuroevo.train(lambda: gym.make('Own-v0', pay=2), out='by_lambda', **small)\n"
        + "neuroevo.train(Own, max_episode_steps=7, out='by_class', **small)\n"
    )
    subprocess.run([sys.executable, "script.py"], check=True)
    returns = [
        neuroevo.load(run).details["eval_return"] for run in ("by_id", "by_lambda", "by_class")
    ]
    assert returns == pytest.approx([7, 14, 7], abs=0.01)
    assert "--env" in cli("replay", "by_lambda", status=2).err
    assert "__main__" in cli("replay", "by_class", status=2).err
    gym.registry.pop("Own-v0")


@pytest.mark.slow
def test_a_run_on_an_unnamed_factory_resumes_when_given_it_again(train):
    def factory():
        return toy_envs.Toy(gain=2.0)

    straight = train(factory)
    half = train(factory, generations=2)
    assert outcome(neuroevo.resume(half.path, env=factory, generations=4)) == outcome(straight)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["no_such_module:Own-v0"], "cannot import no_such_module"),
        (["missing.py:make"], "there is no file"),
        (["missing.py"], "missing.py:make_env"),
        ([f"{toy_envs.__file__}:Fragil"], "did you mean Fragile"),
        (["json:JSONDecoder"], "not a Gymnasium env"),
        (["CartPol-v1"], "did you mean CartPole-v1"),
        (["Pendulum-v1", "--env-args", "gg=3"], "did you mean g?"),
        (["Pendulum-v1", "--env-args", "g=strong"], "is text"),
        (["Pendulum-v1", "--env-args", "g=[1, 2]"], "is no number"),
        ([f"{TOYS}:Spaced"], "--env-args space=VALUE"),
        (["Hopper-v5", "--env-args", "colour=3"], "colour"),
        ([f"{TOYS}:Spaced", "--env-args", "space=Sequence"], "Sequence"),
        ([f"{TOYS}:Spaced", "--env-args", "space=Graph"], "Graph"),
        ([f"{TOYS}:Toy", "--env-args", "length=1000000000"], "--max-episode-steps"),
    ],
)
def test_a_task_that_cannot_run_is_refused_and_leaves_nothing(arguments, message, cli):
    assert message in cli("train", *arguments, *SMALL, "--out", "run", status=2).err
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_an_env_that_prints_and_uses_global_generators_still_repeats(train, cli):
    runs = [train(f"{TOYS}:Noisy", threads=threads, population=4) for threads in (1, 2)]
    assert outcome(runs[0]) == outcome(runs[1])
    assert len(json.loads(cli("replay", runs[0].path, "--json").out)["returns"]) == 10


@pytest.mark.slow
def test_a_gymnasium_env_with_discrete_observations_and_no_limit_learns(train):
    run = train(
        "Blackjack-v1",
        policy="linear",
        episodes=30,
        eval_episodes=300,
        generations=12,
        population=24,
    )
    assert run.best.details["eval_return"] > -0.25  # random play scores -0.39
