"""The time limit, on a clock that the tests advance themselves."""

import time

import pytest

import neuroevo
from neuroevo.evaluation.simulator import Simulator
from neuroevo.kernels.cache import cached
from neuroevo.system.activity import report_share

LIMIT = 100


@pytest.fixture
def spend(monkeypatch):
    """Gives a call that lets seconds pass."""
    passed = [0.0]
    real = time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: real() + passed[0])

    def add(seconds):
        passed[0] += seconds

    add.total = lambda: passed[0]
    return add


def slow_down(monkeypatch, spend, training_seconds, validation_episode_seconds):
    evaluate = Simulator.evaluate

    def slowly(self, groups, tables, seeds, *arguments, with_info=False, **keywords):
        seconds = validation_episode_seconds * seeds.shape[1] if with_info else training_seconds
        for step in range(100):
            report_share(step / 100)
            spend(seconds / 100)
        return evaluate(self, groups, tables, seeds, *arguments, with_info=with_info, **keywords)

    monkeypatch.setattr(Simulator, "evaluate", slowly)


def test_compiling_counts_in_no_limit_and_in_no_seconds(train, spend, monkeypatch, tmp_path):
    def compile_for_an_hour(row):
        with monkeypatch.context() as own_cache:
            own_cache.setenv("NEUROEVO_CACHE", str(tmp_path / "cache"))
            cached("late", ".so", str(row["generation"]), [], lambda: spend(3600) or b"code")

    run = train(time_limit=LIMIT, callbacks=compile_for_an_hour)
    assert spend.total() == 4 * 3600
    assert run.stop_reason == "reached the limit of generations"
    assert run.summary["seconds"] < LIMIT


@pytest.mark.parametrize("eval_every", [1, 5])
@pytest.mark.parametrize("validation_seconds", [60, 400, 2000])
def test_a_long_validation_ends_at_about_the_limit_with_a_policy(
    validation_seconds, eval_every, train, spend, monkeypatch
):
    slow_down(monkeypatch, spend, 5, validation_seconds / 200)
    run = train(generations=None, time_limit=LIMIT, eval_episodes=200, eval_every=eval_every)
    assert run.stop_reason == "reached the time limit"
    assert 0.9 * LIMIT <= spend.total() <= 1.2 * LIMIT
    assert run.best.details["eval_return"] == run.summary["eval_return"] < 0


def test_a_resume_scores_a_hurried_validation_again(train, spend, monkeypatch):
    settings = {"eval_episodes": 200, "eval_every": 1}
    with monkeypatch.context() as slow:
        slow_down(slow, spend, 5, 2)
        hurried = train(generations=None, time_limit=LIMIT, out="run", **settings)
    assert hurried.last_row["eval_episodes"] < 200
    resumed = neuroevo.resume("run", generations=1, quiet=True)
    whole = train(generations=1, **settings)
    assert resumed.summary["eval_return"] == pytest.approx(whole.summary["eval_return"])
