"""A new algorithm, learner, logger or simulator is a file and a row."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from neuroevo.runs.metrics import read_metrics
from support.helpers import ROOT, untimed

# The settings read the registry as they are imported, so the rows go in first, in a new process.
WITH_TOY_ROWS = f"""
import neuroevo
from neuroevo.settings import registry

neuroevo.__path__.append({str(ROOT / "tests/support")!r})
registry.ALGORITHMS["climber"] = registry.AlgorithmRow("toy_parts:Climber")
registry.ALGORITHMS["ascent"] = registry.AlgorithmRow("toy_learner:Ascent")
registry.LOGGERS["tally"] = registry.LoggerRow("toy_parts:Tally")
registry.SIMULATORS["generous"] = registry.SimulatorRow(("torch",), "toy_parts:Generous")

from neuroevo.__main__ import program

program()
"""


def run_with_toy_rows(*arguments):
    command = [sys.executable, "-c", WITH_TOY_ROWS, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_a_class_and_a_row_are_enough_to_train_and_resume():
    toys = ("--algo=climber", "--stride=0.5", "--logger=tally", "--sim=generous")
    sizes = ("--policy=linear", "--episodes=16", "--eval-every=1", "--generations=4")
    run_with_toy_rows("train", f"{ROOT}/envs/point_mass.py:PointMass", *toys, *sizes, "--out=run")
    run_with_toy_rows("resume", "run", "--generations=6")

    assert tomllib.loads(Path("run/config.toml").read_text())["stride"] == 0.5
    assert Path("run/tally.txt").read_text().split() == [*"01234", "climber", *"56", "climber"]
    returns = [row["eval_return"] for row in read_metrics(Path("run"))]
    assert returns[-1] > returns[0] > 0  # the task's own rewards are all negative


@pytest.mark.slow
def test_a_learner_with_no_ask_and_tell_trains_validates_races_and_resumes():
    task = f"{ROOT}/envs/point_mass.py:PointMass"
    flags = "--algo=ascent --policy=linear --islands=3 --race-every=3 --restart-after=2 "
    flags += "--restart-gain=9 --eval-every=1 --logger=none"
    run_with_toy_rows("train", task, *flags.split(), "--generations=8", "--out=whole")
    run_with_toy_rows("train", task, *flags.split(), "--generations=4", "--out=halves")
    run_with_toy_rows("resume", "halves", "--generations=8")

    rows = read_metrics(Path("whole"))
    assert list(map(untimed, read_metrics(Path("halves")))) == list(map(untimed, rows))
    assert rows[-1]["eval_return"] > rows[0]["initial_eval_return"] and rows[-1]["momentum"] > 0
    assert max(row["restarts"] for row in rows) > 0
    assert sum(name.endswith("/eval_return") for name in rows[-1]) == 1
