"""What a run says about its own progress, and what its callbacks can see and add."""

import pickle
import time

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import neuroevo
from neuroevo import UserError
from neuroevo.runs.metrics import has_learned
from neuroevo.settings.resolve import new_config
from neuroevo.training import pacing
from neuroevo.training.evolution import EvolutionLearner
from neuroevo.training.reporting.diagnosis import diagnosis
from support.helpers import TOYS, outcome
from support.own_algorithms import Climber


class Spy(Climber):
    def tell(self, fitness):
        self.fitness = np.asarray(fitness)
        super().tell(fitness)


def test_the_spread_of_returns_is_that_of_the_members(train):
    told = []
    run = train("CartPole-v1", algo=Spy, callbacks=lambda row: told.append(row.search.fitness))
    for row, returns in zip(run.history, told, strict=True):
        assert row["return_std"] == pytest.approx(returns.std())
        assert row["return_min"] == returns.min()
        assert row["episode_length"] == pytest.approx(returns.mean())  # CartPole pays 1 a step
    assert run.last_row["eval_length"] == run.last_row["eval_return"]


@pytest.mark.parametrize("algo", ["pgpe", "openes", "sep-cmaes", "cmaes", "xnes"])
def test_sigma_and_the_step_are_those_of_the_search(algo, train):
    seen = []
    rows = train(algo=algo, sigma=0.3, callbacks=lambda row: seen.append(row.search)).history
    assert rows[0]["sigma"] == pytest.approx(0.3)
    for before, after, row in zip(seen, seen[1:], rows[1:], strict=False):
        assert row["step_length"] == pytest.approx(float((after.center - before.center).norm()))
        assert row["sigma"] == pytest.approx(float(before.sigma.mean()))


def test_restarts_and_the_rate_are_counted(train):
    first, *_, before, last = train(
        eval_every=1, restart_after=1, restart_gain=9, generations=6
    ).history
    assert (first["restarts"], last["restarts"]) == (0, 2)
    steps = sum(last[name] - before[name] for name in ("env_steps", "eval_steps"))
    rate = steps / (last["seconds"] - before["seconds"])
    assert last["steps_per_second"] == pytest.approx(rate, rel=1e-3)


def test_evaluations_come_before_training_and_often_at_first(train):
    trained = train()
    rows = train(init=trained, eval_every=None, generations=21).history
    assert rows[0]["initial_eval_return"] == pytest.approx(trained.best.details["eval_return"])
    evaluated = [row["generation"] for row in rows if "eval_return" in row]
    assert evaluated == [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 15, 20, 21]
    assert [row["generation"] for row in trained.history if "eval_return" in row] == [2, 4]


def log_the_action(row):
    row.log({"own/action": row.champion([1, 0, 0])[0]}, norm=row.search.center.norm(), bad=np.nan)


def test_a_callback_logs_values_and_a_resumed_run_keeps_them(train):
    whole = train(callbacks=log_the_action, out="whole")
    train(callbacks=log_the_action, generations=3, out="parts")
    neuroevo.resume("parts", generations=4, callbacks=log_the_action, quiet=True)
    assert outcome("parts") == outcome("whole")
    last = neuroevo.load("whole/last.safetensors")
    assert whole.last_row["own/action"] == last([1, 0, 0])[0]
    assert whole.last_row["norm"] == pytest.approx(np.linalg.norm(last.genome))
    assert "bad" not in whole.last_row
    events = EventAccumulator("whole").Reload()
    assert [event.step for event in events.Scalars("own/action")] == [1, 2, 3, 4]


def test_a_callback_cannot_change_the_run_by_what_it_looks_at(train):
    rows = []

    def meddle(row):
        rows.append(row)
        row["return_mean"] = 0
        row.search.center.zero_()
        assert (row.best is None) == (row["generation"] == 1)
        assert list(row.searches) == [0, 1]
        if row.best:
            row.best.details["eval_return"] = 1e9

    assert outcome(train(islands=2, callbacks=meddle)) == outcome(train(islands=2))
    assert type(pickle.loads(pickle.dumps(rows[0]))) is dict
    with pytest.raises(UserError, match="only while its callback runs"):
        rows[0].champion  # noqa: B018


@pytest.mark.parametrize("values", [{"eval_return": 1}, {"sigma": 1}, {"own": torch.ones(2)}])
def test_a_callback_may_log_only_numbers_under_new_names(values, train):
    with pytest.raises(UserError, match=next(iter(values))):
        train(callbacks=lambda row: row.log(values))


@pytest.mark.slow
def test_a_slow_generation_shows_progress_and_the_time_limit_acts_inside_it(cli, monkeypatch):
    """The generation would take 200 s."""
    monkeypatch.setattr(pacing, "NOTICEABLE", 0.3)
    monkeypatch.setattr(pacing, "FIRST_GRACE", 3)
    slow = "--env-args delay=0.01 --population 1000 --eval-episodes 1 --threads 1 --time-limit 1"
    began = time.monotonic()
    err = cli("train", f"{TOYS}:Toy-v0", *slow.split(), status=1).err
    assert time.monotonic() - began < 100
    assert "% done after" in err and "before the first generation had ended" in err


def test_a_generation_that_the_time_limit_cuts_is_undone(train, monkeypatch):
    whole = train(generations=3, out="whole")
    step = EvolutionLearner.step

    def run_out_in_the_fourth(learner, generation):
        reports = step(learner, generation)
        if generation == 4:
            raise pacing.OutOfTime("generation 4")
        return reports

    monkeypatch.setattr(EvolutionLearner, "step", run_out_in_the_fourth)
    cut = train(generations=9, time_limit=1000, out="cut")
    assert neuroevo.Run("cut").stop_reason == "reached the time limit"
    assert outcome(cut) == outcome(whole)


@pytest.mark.slow
def test_a_run_that_cannot_learn_says_why(cli):
    small = "--population 4 --generations 3 --eval-episodes 4 --threads 1 --test-episodes 0"
    assert "`return_std` is 0" in cli("train", f"{TOYS}:Lucky", *small.split()).err
    assert "did not clearly learn" not in cli("train", "CartPole-v1", "--test-episodes", 0).err


@pytest.mark.parametrize(
    ("late", "named"),
    [
        ({"failed": 40}, "`failed`"),
        ({"sigma": 0.001}, "`sigma` fell"),
        ({"step_length": 30}, "Lower --learning-rate"),
        ({"step_length": 1e-4}, "Raise --learning-rate"),
        ({"return_std": 0.01}, "act almost alike"),
        ({}, "No diagnostic stands out"),
    ],
)
def test_the_diagnosis_names_what_looks_wrong(late, named):
    usual = {"failed": 0, "sigma": 0.2, "step_length": 0.3, "return_std": 5, "return_mean": 0}
    rows = [usual | {"initial_eval_return": 10}, *[usual | {"eval_std": 8} | late] * 30]
    assert not has_learned(rows[0], rows[-1], 12, episodes=16)
    assert has_learned(rows[0], rows[-1], 17, episodes=16)
    assert named in diagnosis(rows, 12, new_config({"env": "Own-v0"}, {}, dict), parameters=100)
