import json
import math
import os
import shlex
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch

import neuroevo
from neuroevo.cli import COMMANDS
from neuroevo.controllers.policy_file import shipped_policies
from neuroevo.runs import progress
from neuroevo.settings.groups import StopRules
from support.helpers import outcome


@pytest.mark.slow
def test_train_names_its_simulator_and_says_how_to_replay(cli):
    result = cli("train", "cartpole-v1")
    assert "simulator fused on cpu" in result.err
    assert "\x1b" not in result.err
    assert "steps/s" in result.err
    (folder,) = Path("runs").iterdir()
    names = {path.name for path in folder.iterdir()}
    assert names >= {
        "config.toml",
        "metrics.jsonl",
        "best.safetensors",
        "last.safetensors",
        "checkpoint.safetensors",
    }
    command = shlex.split(result.out.rpartition("replay it with: ")[2])
    assert (
        "mean return 500"
        in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    )


def test_replay_is_stock_gymnasium_with_the_saved_arguments(cli):
    flags = "--env-args g=3 --max-episode-steps=17 --generations 1 --out run"
    cli("train", "Pendulum-v1", *flags.split())
    policy = neuroevo.load("run")
    env = gym.make("Pendulum-v1", g=3)
    expected = []
    for seed in range(10):
        observation = env.reset(seed=seed)[0]
        total = 0.0
        for _ in range(17):
            observation, reward, *_ = env.step(policy(observation))
            total += float(reward)
        expected.append(total)
    scores = json.loads(cli("replay", "run", "--json").out)
    assert (scores["returns"], scores["lengths"]) == (expected, [17] * 10)
    fused = json.loads(cli("replay", "run", "--json", "--sim", "fused").out)
    assert fused["returns"] == pytest.approx(expected, rel=1e-4)
    assert "gives 4" in cli("replay", "run", "--env", "CartPole-v1", status=2).err


def test_replay_prints_a_trees_formulas_by_name(cli, train):
    run = train("CartPole-v1", algo="gp", inputs=["pole_angle"], functions=["+"], population=64)
    out = cli("replay", run.path).out
    assert f"push_right = {run.best.formulas[1]}\n" in out
    assert "pole_angle" in out
    assert "cart_" not in out


def test_flags_and_keywords_give_the_same_run(cli):
    flags = "--algo OpenES --learning_rate=0.1 --hidden 4 3 --no-normalize"
    flags += " --max-env-steps 1e3 --target -1e1"
    cli("train", "Pendulum-v1", *flags.split(), "--logger", "none", "--out", "run")
    run = neuroevo.train(
        "Pendulum-v1",
        algo="openes",
        learning_rate=0.1,
        hidden=(4, 3),
        normalize=False,
        max_env_steps=1000,
        target=-10,
    )
    assert outcome("run") == outcome(run)
    assert not list(Path("run").glob("events*")) and list(run.path.glob("events*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "did you mean train"),
        ("train", "name a task"),
        ("train CartPole-v1 --populaton 4", "did you mean --population"),
        ("train CartPole-v1 --population 33", "use 32 or 34"),
        ("train CartPole-v1 --population", "expected one argument"),
        ("train CartPole-v1 --algo gp --elite-share 1", "no room for children"),
        ("train CartPole-v1 --algo gp --functions add sine", "did you mean sin"),
        ("train CartPole-v1 --algo gp --inputs pole_angel", "did you mean pole_angle"),
        ("train CartPole-v1 --algo gp --mutations point:2", "from 0 to 1"),
        ("train CartPole-v1 --policy lineal", "did you mean linear"),
        ("train CartPole-v1 --device tpu", "cuda:N"),
        ("train CartPole-v1 --device cuda:99", "--device cuda:99"),
        ("train CartPole-v1 --config missing.toml", "cannot read missing.toml"),
        ("train FrozenLake-v1 --sim fused", "runs on --sim gymnasium"),
        ("resume nowhere", "does not exist"),
        ("replay nowhere/run", "no policy file or run folder"),
        ("replay cartpol", "did you mean cartpole"),
        ("replay cartpole --episodes 0", "at least 1"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(arguments, message, cli):
    assert message in cli(*arguments.split(), status=2).err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("sim", ["fused", "gymnasium"])
def test_cuda_without_a_gpu_is_an_error(sim, cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert (
        "--device cuda cannot be used"
        in cli("train", "CartPole-v1", "--sim", sim, "--device", "cuda", status=2).err
    )


@pytest.mark.parametrize(
    "arguments", [["--help"], ["list"], *([command, "--help"] for command in COMMANDS)]
)
@pytest.mark.slow
def test_help_and_list_do_not_import_torch(arguments):
    program = (
        "import sys; sys.modules['torch'] = None; from neuroevo.__main__ import program; program()"
    )
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0 and "neuroevo" in result.stdout, result.stderr


def test_list_shows_presets_and_policies(cli):
    out = cli("list").out
    assert all(name in out for name in ("Acrobot-v1", "openes", *shipped_policies()))


def test_doctor_runs_a_kernel_and_reports_a_broken_compiler(cli, monkeypatch):
    assert "agreed with Gymnasium" in cli("doctor").out
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "FAILED: CXX is" in cli("doctor", status=1).out


@pytest.mark.slow
def test_progress_is_one_live_line_at_a_terminal():
    reader, writer = os.openpty()
    command = [sys.executable, "-m", "neuroevo", "train", "Pendulum-v1", "--time-limit", "2"]
    process = subprocess.Popen(
        command, stderr=writer, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    )
    os.close(writer)
    shown = b""
    with pytest.raises(OSError), os.fdopen(reader, "rb", 0) as terminal:  # reading ends in EIO
        while True:
            shown += terminal.read(4096)
    assert process.wait() == 0
    assert shown.count(b" left") > shown.count(b"\n")
    assert b"\x1b[2K" in shown


def test_time_left_leaves_out_a_slow_start(capsys, monkeypatch):
    monkeypatch.setattr(progress, "PLAIN_INTERVAL", 0)
    shown = progress.Progress(StopRules(generations=12), None)
    for n in (1, 2):
        shown.update(
            {"generation": n, "env_steps": n, "seconds": 100.0 + n, "return_mean": 0, "failed": 0},
            -math.inf,
        )
    first, second = capsys.readouterr().err.splitlines()
    assert "left" not in first and second.endswith("| 10.0 s left")


def test_time_left_is_that_of_the_nearest_budget():
    rules = StopRules(generations=100, max_env_steps=4000)
    earlier = {"generation": 10, "env_steps": 1000, "seconds": 20.0}
    row = {"generation": 20, "env_steps": 2000, "seconds": 40.0}
    assert progress.seconds_left(rules, earlier, row) == 40
