"""A finished run's score comes from episodes that chose nothing."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv

import neuroevo
from neuroevo.settings.resolve import new_config
from neuroevo.sweeps.board import Board
from neuroevo.sweeps.jobs import Job
from neuroevo.tasks import episode
from neuroevo.training.reporting import final_test
from support.helpers import TOYS


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"algo": "gp", "islands": 2},
        pytest.param({"sim": "gymnasium", "threads": 1, "algo": "gp"}, marks=pytest.mark.slow),
        pytest.param({"env": "envs/point_mass.py:PointMass"}, marks=pytest.mark.slow),
        pytest.param({"env": "envs/crawler.py:make_crawler"}, marks=pytest.mark.slow),
    ],
    ids=["fused", "formulas", "workers", "batched", "own model"],
)
def test_the_test_return_is_what_a_replay_gives(settings, train):
    run = train(**settings, max_episode_steps=20, generations=2, test_episodes=5)
    summary = json.loads((run.path / "summary.json").read_text())
    replayed = neuroevo.replay(run, episodes=5)
    assert summary["test_return"] == pytest.approx(replayed.mean, rel=1e-4)
    assert summary["test_std"] == pytest.approx(replayed.std, rel=1e-3)
    assert summary["test_sim"] == replayed.sim
    assert summary["eval_return"] == run.best.details["eval_return"] != summary["test_return"]
    assert summary == neuroevo.Run(run.path).summary


def test_the_closing_lines_lead_with_the_test(cli):
    result = cli("train", "Pendulum-v1", "--generations", 1, "--out", "run")
    score = neuroevo.Run("run").summary["test_return"]
    assert result.out.startswith(f"test return {score:.1f} ")
    assert "in Gymnasium itself" in result.err and "disagree" not in result.err


def test_a_longer_run_gets_more_test_episodes(train):
    counts = [
        train(test_episodes=None, max_episode_steps=5, population=size).summary["test_episodes"]
        for size in (16, 400, 4000)
    ]
    assert counts == [10, 20, 100]


def test_simulators_that_disagree_are_reported(train, monkeypatch, capfd):
    def play_on_the_moon(policy, env, task, seed, meter):
        assert isinstance(env.unwrapped, PendulumEnv)
        env.unwrapped.g = 0.0
        return episode.run_policy(policy, env, task, seed)

    monkeypatch.setattr(final_test, "run_policy", play_on_the_moon)
    run = train(test_episodes=20, out="sweep/seed0")
    assert "the simulators disagree" in capfd.readouterr().err
    assert neuroevo.compare(run).warnings == [f"{run.path}: the simulators disagree"]
    board = Board([Job(new_config({"env": "Pendulum-v1"}, {}, dict), run.path)], devices=1)
    board.ended(board.entries[0].job, "finished")
    assert board.final_table().endswith("the simulators disagree")


def test_a_test_can_be_left_out_and_added_later_and_never_outlives_its_policy(train):
    run = train(test_episodes=0, generations=8, callbacks=lambda row: row["generation"] == 4)
    assert run.summary["test_return"] is None
    tested = neuroevo.resume(run, test_episodes=3, quiet=True)
    assert (tested.last_row["generation"], tested.stop_reason) == (4, "stopped by a callback")
    assert math.isfinite(tested.summary["test_return"])
    assert neuroevo.resume(run, test_episodes=0, quiet=True).summary == tested.summary

    with pytest.raises(ZeroDivisionError):
        neuroevo.resume(run, generations=9, callbacks=lambda row: 1 / 0, quiet=True)
    assert not (run.path / "summary.json").exists()
    assert neuroevo.Run(run.path).stop_reason == ""


@pytest.mark.slow
def test_a_slow_test_says_its_cost_and_reports_the_envs_numbers(cli, monkeypatch):
    monkeypatch.setattr(final_test, "WORTH_ANNOUNCING", 0)
    small = "--population 2 --generations 1 --eval-episodes 4 --test-episodes 3 --threads 1"
    err = cli("train", f"{TOYS}:Reporting", *small.split(), "--out", "run").err
    assert "for about" in err and "--test-episodes 0" in err and "has no preset" in err
    run = neuroevo.Run("run")
    assert run.summary["test_figures"]["info/is_success"] == pytest.approx(2 / 3)
    logged = {name: value for name, value in run.last_row.items() if name.startswith("info")}
    assert logged == {
        "info/is_success": 0.5,
        "info_mean/is_success": 0.5,
        "info/step": 10,
        "info_mean/step": np.mean(range(1, 11)),
    }


def test_a_damaged_summary_is_passed_over(train, capfd):
    run = train(out="run")
    Path("run/summary.json").write_text('{"test_return": "high"')
    assert neuroevo.Run(run.path).summary is None
    assert "damaged" in capfd.readouterr().err
