"""Runs in which evolution and PPO hand a network over."""

import numpy as np
import pytest

import neuroevo
from neuroevo.errors import UserError
from neuroevo.tasks.catalog import open_task
from neuroevo.training.relays import ppo_trial
from support.helpers import ROOT, outcome
from support.toy_envs import Unseeded

pytestmark = pytest.mark.slow

SHORT = {"quiet": True, "test_episodes": 0, "logger": "none", "eval_every": 2, "eval_episodes": 8}
# Evolution with next to no noise stays where it began, and PPO with these steps learns little.
PPO_WINS = {"env": "CartPole-v1", "sigma": 1e-9, "population": 8}
EVOLUTION_WINS = {"env": "MountainCar-v0", "sigma": 1.0, "population": 64}
REFINED = {"algo": "ppo", "num_envs": 16, "refine_after": 4, "refine_population": 8, "hidden": 8}


@pytest.fixture(autouse=True)
def early_trial(monkeypatch):
    monkeypatch.setattr(ppo_trial, "TRIAL_GENERATIONS", 6)


def trial(case, generations=16, **more):
    settings = SHORT | case | {"preset": "none", "try_ppo": "always"} | more
    return neuroevo.train(generations=generations, **settings)


def ppo_generations(run):
    return [row["generation"] for row in run.history if "kl" in row]


@pytest.mark.parametrize(
    ("case", "last", "winner"), [(PPO_WINS, 16, "ppo"), (EVOLUTION_WINS, 12, "sep-cmaes")]
)
def test_ppo_gets_as_many_generations_and_the_better_learner_goes_on(case, last, winner):
    run = trial(case)
    assert ppo_generations(run) == list(range(7, last + 1))
    assert run.best.details["algo"] == run.summary["best_algo"] == winner
    warnings = neuroevo.compare([run.path]).warnings
    assert any("PPO made the best policy" in each for each in warnings) == (winner == "ppo")


def test_evolution_goes_on_from_where_it_waited():
    centers = {}

    def note(progress):
        centers[progress["generation"]] = progress.search.center

    trial(EVOLUTION_WINS, callbacks=note)
    assert np.array_equal(centers[6], centers[12]) and not np.array_equal(centers[12], centers[13])


@pytest.mark.parametrize("case", [PPO_WINS, EVOLUTION_WINS])
@pytest.mark.parametrize("stop", [6, 9, 12, 14])
def test_a_trial_resumes_exactly(case, stop):
    whole = trial(case, restart_after=4)
    resumed = neuroevo.resume(trial(case, stop, restart_after=4).path, generations=16, quiet=True)
    assert outcome(resumed.path) == outcome(whole.path)


@pytest.mark.parametrize(
    ("env", "settings", "tries"),
    [
        ("Hopper-v5", {}, "auto"),
        ("Hopper-v5", {"algo": "sep-cmaes"}, "never"),
        ("Hopper-v5", {"population": 8}, "never"),
        ("Hopper-v5", {"islands": 2}, "never"),
        ("Hopper-v5", {"policy": "recurrent"}, "never"),
        ("Hopper-v5", {"sim": "gymnasium"}, "never"),
        ("Pendulum-v1", {}, "auto"),
    ],
)
def test_the_defaults_try_ppo_only_where_it_may_pay(env, settings, tries):
    run = neuroevo.train(env, preset="none", generations=1, max_episode_steps=3, **SHORT | settings)
    assert f'try_ppo = "{tries}"' in (run.path / "config.toml").read_text()


def test_a_generation_that_is_far_smaller_than_ppos_gets_no_trial():
    run = neuroevo.train("Hopper-v5", preset="none", generations=8, max_episode_steps=3, **SHORT)
    assert not ppo_generations(run)


def test_two_ranks_hold_a_trial_as_one_does(monkeypatch):
    monkeypatch.setattr(ppo_trial, "TRIAL_GENERATIONS", 100)  # as the other process has it
    one, two = (trial(PPO_WINS, 104, processes=count) for count in (1, 2))
    assert ppo_generations(two) and outcome(two.path) == outcome(one.path)


def test_evolution_goes_on_if_the_env_cannot_be_made_again(capfd):
    class Single(open_task(f"{ROOT}/envs/point_mass.py:PointMass", {}, None).env.__class__):
        made = 0

        def __init__(self):
            super().__init__()
            Single.made += 1
            if Single.made > 1:
                raise RuntimeError("the device is in use")

    run = neuroevo.train(Single, generations=8, **SHORT)
    assert run.last_row["generation"] == 8 and not ppo_generations(run)
    assert "PPO could not start" in capfd.readouterr().err


def test_a_search_that_cannot_be_saved_goes_on_after_it_wins():
    class Counting:
        def __init__(self, center, *, seed, population):
            self.members = center.expand(population, -1)
            self.champion = center[None]
            self.told = 0

        def ask(self):
            return self.members.clone()

        def tell(self, fitness):
            self.told += 1
            told.append(self.told)

    told = []
    hopeless = {"env": "MountainCar-v0", "max_episode_steps": 20}  # so PPO can only tie
    trial(hopeless, generations=15, algo=Counting)
    assert told == list(range(1, 10))


def test_ppos_episodes_are_not_taken_for_members_that_tie(capfd):
    neuroevo.train(f"{ROOT}/envs/point_mass.py:PointMass", generations=10, **SHORT)
    assert "every member scored" not in capfd.readouterr().err


@pytest.mark.parametrize(
    "settings", [{"algo": "pgpe", "sigma": 1.0}, {"algo": "ppo", "num_envs": 2, "rollout_steps": 8}]
)
def test_ranks_that_share_an_island_agree_on_an_env_that_never_repeats(settings):
    run = neuroevo.train(Unseeded, processes=2, generations=51, **SHORT | settings)
    assert (
        neuroevo.resume(run, env=Unseeded, generations=52, quiet=True).last_row["generation"] == 52
    )


def test_a_trial_that_cannot_run_is_refused():
    with pytest.raises(UserError, match="--try-ppo always does not go with --islands"):
        trial(PPO_WINS, islands=2)


def test_refining_starts_from_ppos_best_policy():
    settings = SHORT | REFINED | {"refine_sigma": 1e-9}
    run = neuroevo.train("Pendulum-v1", generations=6, **settings)
    returns = [row["eval_return"] for row in run.history if "eval_return" in row]
    assert ppo_generations(run) == [1, 2, 3, 4]
    assert returns[2] == pytest.approx(max(returns[:2]), rel=1e-4)


@pytest.mark.parametrize("stop", [4, 5, 9])
def test_a_refined_race_resumes_exactly(stop):
    settings = SHORT | REFINED | {"islands": 4, "race_every": 3, "restart_after": 2}
    whole = neuroevo.train("Pendulum-v1", generations=12, **settings)
    stopped = neuroevo.train("Pendulum-v1", generations=stop, **settings)
    resumed = neuroevo.resume(stopped.path, generations=12, quiet=True)
    assert outcome(resumed.path) == outcome(whole.path)


@pytest.mark.parametrize("islands", [1, 2])
def test_two_ranks_refine_as_one_does(islands):
    settings = SHORT | REFINED | {"islands": islands, "generations": 8}
    settings |= {"race_every": 2} if islands > 1 else {}
    one, two = (neuroevo.train("Pendulum-v1", processes=count, **settings) for count in (1, 2))
    assert outcome(two.path) == outcome(one.path)
