import numpy as np
import pytest

import neuroevo
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.training.islands.racing import dropouts
from support.helpers import outcome

RACE = {"islands": 5, "race_every": 3, "generations": 11, "hidden": 3}


def running(row):
    return [island for island in range(5) if f"island{island}/return_mean" in row]


@pytest.mark.parametrize(
    ("islands", "share", "expected"),
    [
        ([0, 1, 2, 3, 4], 0.5, {0, 3}),
        ([0, 1, 2, 3, 4], 0.01, {3}),
        ([0, 1, 2, 3, 4], 1, {0, 2, 3, 4}),
        ([0, 4], 0.5, {0}),
        ([3], 1, set()),
    ],
)
def test_the_worst_share_drops_out_but_never_all(islands, share, expected):
    records = [1, 7, 7, -np.inf, 2]
    assert dropouts([{"island": island} for island in islands], records, share) == expected


def test_the_leaders_go_on_as_they_would_alone_and_the_rest_cost_nothing(train):
    race = train(**RACE)
    rows = race.history
    assert [len(running(row)) for row in rows] == [5] * 3 + [3] * 3 + [2] * 3 + [1] * 2
    records = [
        max(row[f"island{island}/eval_return"] for row in rows[1:3]) for island in running(rows[0])
    ]
    assert running(rows[3]) == sorted(np.argsort(records)[2:])
    assert rows[6]["env_steps"] - rows[5]["env_steps"] == 2 * 16 * 2 * 200

    (winner,) = running(rows[-1])
    name = f"island{winner}/return_mean"
    unraced = train(migration_every=0, **RACE | {"race_every": 0})
    assert [row[name] for row in rows] == [row[name] for row in unraced.history]
    last = neuroevo.load(race.path / "last.safetensors")
    assert race.best.details["island"] == last.details["island"] == winner
    stagnations = [island.header["standing"] for island in Checkpoint.load(race.path).islands]
    assert [stagnation["retired"] for stagnation in stagnations] == [i != winner for i in range(5)]


def test_racers_do_not_migrate_by_default(train):
    settings = {"islands": 2, "race_every": 30, "generations": 20, "max_episode_steps": 5}
    assert "migrations" not in train(**settings).last_row
    assert "migrations" in train(**settings, migration_every=20).last_row


@pytest.mark.parametrize("algo", ["pgpe", "cmaes", "gp"])
@pytest.mark.slow
def test_a_race_with_migration_and_restarts_resumes_exactly(algo, train):
    settings = RACE | {"algo": algo, "migration_every": 2, "restart_after": 2, "restart_gain": 9}
    settings |= {"island_settings": {"population": [8, 12]}, "adoption": "better"}
    half = train(**settings | {"generations": 6})
    assert outcome(neuroevo.resume(half.path, generations=11)) == outcome(train(**settings))


@pytest.mark.slow
@pytest.mark.parametrize(("islands", "processes"), [(5, 2), (2, 3)])
def test_ranks_whose_islands_have_all_stopped_keep_in_step(islands, processes, train):
    settings = RACE | {"islands": islands, "migration_every": 2, "adoption": "better"}
    expected = outcome(train(**settings))
    most = train(processes=processes, **settings | {"generations": 10})
    assert outcome(neuroevo.resume(most.path, generations=11, processes=1)) == expected


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("--race-every 1", "add --islands"),
        ("--islands 2 --race-share 0.3", "while --race-every is 0"),
    ],
)
def test_a_race_that_cannot_take_place_is_pointed_out(flags, warning, cli):
    assert warning in cli("train", "CartPole-v1", "--generations", 1, *flags.split()).err
