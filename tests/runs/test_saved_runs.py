"""Runs saved in every format version open whole, act alike and go on alike."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import neuroevo
from fixtures.make_samples import SAVED_GENERATIONS, SWEEP
from support.helpers import ROOT
from support.nets import small_mlp

FIXTURES = ROOT / "tests/fixtures"
RUNS = sorted(path.parent for path in FIXTURES.glob("format*/*/expected.json"))
SWEEPS = sorted(FIXTURES.glob("format*/sweep"))
# These hold the generation that they play next, and have since come to breed from other draws.
BRED_ANEW = {FIXTURES / "format1" / name for name in ("ga-aging", "gp", "gp-islands", "distill")}


def sample_name(path):
    return f"{path.parent.name}-{path.name}"


def saved_rows(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("folder", RUNS, ids=sample_name)
@pytest.mark.slow
def test_a_saved_run_loads_replays_and_resumes(folder, cli):
    expected = json.loads((folder / "expected.json").read_text())
    shutil.copytree(folder, "run")
    policy = neuroevo.load("run", small_mlp(3, 1) if folder.name == "module" else None)
    actions = [policy(observation) for observation in expected["observations"]]
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)
    for file in [Path("run/last.safetensors"), *Path("run").glob("front/*")]:
        assert neuroevo.load(file).task.env == "Pendulum-v1"
    assert all(entry.policy.kind == policy.kind for entry in neuroevo.Run("run").archive)
    assert np.isfinite(json.loads(cli("replay", "run", "--episodes", 1, "--json").out)["mean"])
    (group,) = json.loads(cli("compare", "run", "--json").out)["groups"]
    assert group["best_median"] == policy.details["eval_return"]

    means = [expected["next_return_mean"], *expected.get("later_return_means", ())]
    history = neuroevo.resume("run", generations=SAVED_GENERATIONS + len(means), quiet=True).history
    assert history[:SAVED_GENERATIONS] == saved_rows(folder)
    later = [row["return_mean"] for row in history[SAVED_GENERATIONS:]]
    assert np.isfinite(later).all()
    alike = 1 if folder in BRED_ANEW else len(means)
    assert later[:alike] == pytest.approx(means[:alike], rel=1e-3)


@pytest.mark.parametrize("folder", SWEEPS, ids=sample_name)
def test_a_saved_sweep_is_known_to_be_finished(folder, cli):
    shutil.copytree(folder, "sweep")
    assert cli(*SWEEP.split(), "--generations", SAVED_GENERATIONS).out.count("skipped") == 2


@pytest.mark.slow
@pytest.mark.parametrize("folder", SWEEPS, ids=sample_name)
def test_a_saved_sweep_goes_on(folder, cli):
    shutil.copytree(folder, "sweep")
    assert cli(*SWEEP.split(), "--generations", SAVED_GENERATIONS + 1).out.count("finished") == 2
    run = "Pendulum-v1/ars/seed1"
    assert saved_rows(Path("sweep", run))[:-1] == saved_rows(folder / run)


@pytest.mark.slow
@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format*/walker*")), ids=sample_name)
def test_a_saved_walker_replays_exports_and_resumes_as_it_was_trained(folder):
    expected = json.loads((folder / "walked.json").read_text())
    shutil.copytree(folder, "run")
    # In format 2, a model whose masses varied went without mj_setConst.
    returns = neuroevo.replay("run", episodes=2, max_episode_steps=60).returns
    assert returns == pytest.approx(expected["returns"], rel=1e-3)
    assert runpy.run_path(str(neuroevo.export("run", "walker.py")))["KD"][0] == pytest.approx(0.7)
    for more in (1, 2):  # the second resumes what the first has saved
        history = neuroevo.resume("run", generations=SAVED_GENERATIONS + more, quiet=True).history
    assert history[-2]["return_mean"] == pytest.approx(expected["next_return_mean"], rel=1e-3)


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format*/robot")), ids=sample_name)
def test_a_saved_robot_keeps_its_control_loop(folder):
    control = runpy.run_path(str(neuroevo.export(folder, "drone.py")))["control"]
    at_rest = dict.fromkeys(("offset", "velocity", "gyro"), (0, 0, 0))
    assert control(**at_rest, gravity=(0, 0, -1)) == pytest.approx([1.72] * 4, abs=0.6)
    shutil.copytree(folder, "run")
    history = neuroevo.resume("run", generations=SAVED_GENERATIONS + 1, quiet=True).history
    assert history[:SAVED_GENERATIONS] == saved_rows(folder)
