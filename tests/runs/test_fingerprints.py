"""Runs of different code are never counted as one method, and runs of the same code always are."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

import cloudpickle
import gymnasium as gym
import pytest
import torch
from torch import nn

import neuroevo
from neuroevo import UserError
from neuroevo.runs.fingerprint import read_fingerprint
from neuroevo.system.digests import ObjectDigest

PENDULUM_XML = Path(gym.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml"
SMALL = {
    "population": 4,
    "episodes": 1,
    "eval_episodes": 1,
    "generations": 1,
    "max_episode_steps": 5,
    "test_episodes": 0,
    "threads": 1,
    "logger": "none",
    "quiet": True,
}
ALGORITHM = """
from support.own_algorithms import Climber

class Mine(Climber):
    def ask(self):
        return 1.0 * super().ask()
"""
ENV = """
import gymnasium as gym

def make():
    return gym.make("Pendulum-v1", g=1.0)
"""
SCRIPT = """
import dataclasses
import sys

import neuroevo
from support.toy_envs import Toy

@dataclasses.dataclass
class Pay:
    per_step: float = 1.0

PAY = Pay()

class Paid(Toy):
    def reward(self, action):
        return PAY.per_step

if __name__ == "__main__":
    neuroevo.%s
"""


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def group_sizes(*runs, **settings):
    return [len(group["runs"]) for group in neuroevo.compare(*runs, **settings).groups]


def network(*activations, weights=0):
    torch.manual_seed(weights)
    return nn.Sequential(nn.Linear(3, 2), *activations, nn.Linear(2, 1))


def pendulum(g):
    return lambda: gym.make("Pendulum-v1", g=g)


def test_different_objects_have_different_digests_that_survive_pickling():
    def made():
        return [
            pendulum(1),
            pendulum(2),
            lambda: gym.make("Pendulum-v1", g=3),
            lambda: gym.make("Pendulum-v1", g=4),
            functools.partial(gym.make, "Pendulum-v1", g=1),
            functools.partial(gym.make, "Pendulum-v1", g=2),
            network(nn.Tanh(), nn.ReLU(), nn.Tanh()),
            network(nn.Tanh(), nn.ReLU(), nn.ReLU()),
            network(nn.LeakyReLU(0.1)),
            network(nn.LeakyReLU(0.2)),
            network(nn.LeakyReLU(0.2), weights=1),
        ]

    digests = [ObjectDigest(each).text for each in made()]
    assert len(set(digests)) == len(digests)
    sent = [cloudpickle.loads(cloudpickle.dumps(each)) for each in made()]
    assert [ObjectDigest(each).text for each in sent] == digests


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "text", "change", "settings"),
    [
        ("mine.py", ALGORITHM, ("1.0", "0.5"), {"env": "Pendulum-v1", "algo": "mine.py:Mine"}),
        ("mine.py", ENV, ("1.0", "9.0"), {"env": "mine.py:make"}),
        (
            "mine.xml",
            PENDULUM_XML.read_text(),
            ('gear="100"', 'gear="50"'),
            {"env": "InvertedPendulum-v5", "env_args": {"xml_file": "./mine.xml"}},
        ),
    ],
    ids=["algorithm", "env", "model"],
)
def test_an_edit_keeps_runs_apart_and_a_comment_does_not(file, text, change, settings):
    settings = settings | SMALL | {"sim": "gymnasium"}
    env = settings.pop("env")
    Path(file).write_text(text)
    neuroevo.sweep(env, out="sweep", **settings)
    Path(file).write_text(text + ("# a note" if file.endswith(".py") else "<!-- a note -->"))
    neuroevo.sweep(env, out="sweep", **settings)
    same = neuroevo.train(env, seed=1, **settings)

    edit(file, *change)
    with pytest.raises(UserError, match=r"seed0 was trained with other code"):
        neuroevo.sweep(env, seeds="0-3", out="sweep", **settings)
    assert len(list(Path("sweep").rglob("config.toml"))) == 1
    other = neuroevo.train(env, seed=2, **settings)
    assert (
        group_sizes("sweep", same, other) == group_sizes("sweep", same, other, by="algo") == [2, 1]
    )
    assert "kept apart" in neuroevo.compare(same, other).warnings[0]
    resumed = neuroevo.resume(shutil.copytree(same, "resumed"), generations=1, quiet=True)
    assert group_sizes("sweep", resumed, other) == [1, 1, 1]


@pytest.mark.slow
def test_a_sweep_knows_its_lambda_and_its_module():
    def sweep(g=1, module=None):
        return neuroevo.sweep(pendulum(g), policy=module or network(nn.Tanh()), **SMALL)

    assert sweep()[0].history == sweep()[0].history  # with their times, so it was skipped
    with pytest.raises(UserError, match="of its env"):
        sweep(g=2)
    with pytest.raises(UserError, match="another torch module"):
        sweep(module=network(nn.ReLU()))
    with pytest.raises(UserError, match="initial weights"):
        sweep(module=network(nn.Tanh(), weights=1))


@pytest.mark.slow
def test_new_weights_for_each_seed_are_one_method_and_shared_ones_are_not():
    def runs(*weights):
        return [
            neuroevo.train("Pendulum-v1", policy=network(weights=each), seed=seed, **SMALL)
            for seed, each in enumerate(weights)
        ]

    assert group_sizes(runs(0, 1, 2)) == [3]
    assert group_sizes(runs(0, 0, 1)) == [2, 1]


@pytest.mark.slow
def test_a_script_may_change_its_seeds_and_be_resumed_by_name(start):
    def launch(seeds):
        Path("study.py").write_text(SCRIPT % f"sweep(Paid, seeds={seeds}, out='sweep', **{SMALL})")
        subprocess.run([sys.executable, "study.py"], check=True)

    launch([0])
    run = Path("sweep/Paid/sep-cmaes/seed0")
    before = read_fingerprint(run)
    assert start("resume", run).wait() == 0
    launch([0, 1])
    assert read_fingerprint(run) == before and before.keys() == {"env"}
    assert group_sizes("sweep") == [2]
    edit("study.py", "= 1.0", "= 2.0")
    result = subprocess.run([sys.executable, "study.py"], capture_output=True, text=True)
    assert "other code or files of its env" in result.stderr
