"""The examples run as their docstrings say, and learn."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import neuroevo
from support.helpers import ROOT

EXAMPLES = ROOT / "examples"
CROSS_ENTROPY = f"{EXAMPLES / 'cross_entropy.py'}:CrossEntropy"


def run_example(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def replayed_return(cli, policy):
    return json.loads(cli("replay", policy, "--episodes", 2, "--json").out)["mean"]


@pytest.mark.slow
def test_pycma_teaches_the_swimmer(cli):
    run_example("pycma_swimmer.py", "--generations", 30)
    assert replayed_return(cli, "swimmer.safetensors") > 250


@pytest.mark.slow
def test_pyribs_finds_many_gaits_and_draws_them(cli):
    out = run_example("pyribs_walker.py", "--generations", 20)
    assert int(re.search(r"(\d+) of 400 cells filled", out)[1]) > 50
    assert np.isfinite(replayed_return(cli, "walker.safetensors"))
    assert len(Image.open("walker_gaits.png").getcolors(10**6)) > 50


@pytest.mark.slow
@pytest.mark.parametrize("name", ["reactor.py", "crane.py"])
def test_an_evolved_formula_beats_the_classical_controller(name):
    out = run_example(name, "--generations", 200, "--seed", 100)
    baseline, evolved = map(float, re.findall(r"return (\S+) with", out))
    assert evolved > baseline


@pytest.mark.slow
def test_the_arm_learns_to_get_hold_of_the_cube():
    env = f"{EXAMPLES / 'lift_cube.py'}:LiftCube"
    run = neuroevo.train(env, algo="ppo", gamma=0.97, generations=40, test_episodes=0, quiet=True)
    assert run.last_row["reward/grip"] > 0.2


def test_cross_entropy_solves_cartpole_and_resumes_exactly(cli):
    own = ("--algo", CROSS_ENTROPY, "--algo-args", "elite_share=0.2")
    cli("train", "CartPole-v1", *own, "--out", "solved")
    assert neuroevo.load("solved").details["eval_return"] >= 475

    settings = {"algo": CROSS_ENTROPY, "population": 16, "quiet": True}
    whole = neuroevo.train("Pendulum-v1", generations=6, **settings)
    halted = neuroevo.train("Pendulum-v1", generations=3, **settings)
    resumed = neuroevo.resume(halted, generations=6, quiet=True)
    assert resumed.last_row["return_mean"] == whole.last_row["return_mean"]


@pytest.mark.slow
def test_the_c_export_walks_in_plain_mujoco(cli):
    cli("export", "robot-walk", "--out", "walker.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "walker.c", "-o", "walker.so", "-lm"], check=True)
    command = [sys.executable, ROOT / "examples/c_control_loop.py", "walker.so", "--episodes=10"]
    words = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    figures = dict(zip(words[::2], map(float, words[1::2]), strict=True))
    assert figures["falls"] <= 0.1
    assert max(figures["speed_miss"], figures["turn_miss"]) < 0.15
