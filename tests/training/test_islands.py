import numpy as np
import pytest
import torch

import neuroevo
from neuroevo import UserError
from neuroevo.controllers.network import NetworkPolicy
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.policy_file import settings_of
from neuroevo.parallel.layout import sources
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.settings.resolve import new_config
from neuroevo.tasks.catalog import open_task
from neuroevo.training.islands.islands import Islands
from neuroevo.training.islands.migration import Migration, adopts
from neuroevo.training.normalizers import Normalizers
from neuroevo.training.startup.plan import plan_run
from neuroevo.training.startup.request import OwnObjects
from neuroevo.training.startup.session import make_learner, new_islands
from support.helpers import ROOT, SEARCHES, key, outcome

UNTRAINED = {"generation": 0, "env_steps": 0}


def test_topologies():
    def senders(topology, islands, migration=0):
        return [sources(topology, island, islands, key(migration)) for island in range(islands)]

    assert senders("ring", 3) == [[2], [0], [1]] and senders("full", 3) == [[1, 2], [0, 2], [0, 1]]
    assert senders("torus", 12)[0] == [1, 3, 4, 8] and senders("torus", 2) == [[1], [0]]
    assert {senders("random", 4, migration)[2][0] for migration in range(40)} == {0, 1, 3}


@pytest.mark.parametrize("algo", SEARCHES)
@pytest.mark.slow
def test_every_algorithm_migrates_each_generation_and_resumes(algo, train):
    settings = {
        "algo": algo,
        "islands": 3,
        "migration_every": 1,
        "migrants": 3,
        "topology": "full",
        "adoption": "better",
    }
    settings |= {"max_nodes": 5} if algo == "gp" else {"hidden": 3}
    straight = train(generations=6, **settings)
    half = train(generations=3, **settings)
    assert outcome(neuroevo.resume(half.path, generations=6)) == outcome(straight)
    assert sum(row["migrations"] for row in straight.history) > 0
    last = straight.history[-1]
    assert last["eval_return"] == max(last[f"island{index}/eval_return"] for index in range(3))
    assert straight.best.details["eval_return"] == max(
        row.get("eval_return", -np.inf) for row in straight.history
    )


def test_without_migration_an_island_is_the_run_that_it_would_be_alone(train):
    alone = train()
    among = train(islands=3, migration_every=0)
    assert [row["return_mean"] for row in alone.history] == [
        row["island0/return_mean"] for row in among.history
    ]
    assert len({among.history[0][f"island{index}/return_mean"] for index in range(3)}) == 3


def two_islands(**settings):
    """Gives them, and a function that has them migrate once."""
    flags = {"env": "CartPole-v1", "islands": 2, "eval_episodes": 8, "population": 8} | settings
    group = ProcessGroup()
    config = new_config(flags, {}, settings_of)
    context = plan_run(config, open_task("CartPole-v1", {}, None), group, OwnObjects())
    islands = Islands(make_learner(context), new_islands(context))
    reports = [{"island": index, "return_mean": 0} for index in range(2)]
    return islands, Migration(islands, 1, reports).run


def normalizer(mean, inverse_deviation):
    return Normalizer.from_scaling(np.float32([[mean] * 4, [inverse_deviation] * 4]), 1000)


def saved_islands(run):
    return Checkpoint.load(run.path).islands


def restarts_of(run):
    return [island.header["standing"]["restarts"] for island in saved_islands(run)]


def test_a_center_is_scored_behind_its_own_normalizer_and_brings_it_along():
    islands, migrate = two_islands(adoption="better")
    expert = neuroevo.load("cartpole")
    islands.learner.searches.move_to([0], torch.from_numpy(expert.genome)[None])
    blinding = normalizer(9, 1)
    own = Normalizer.from_scaling(expert.normalizer, 1000)
    islands.learner.normalizers = Normalizers.of([own, blinding], islands.context.device)
    assert migrate()[1] == 1
    good, poor = islands.running
    assert poor.stagnation.at_last_migration == good.stagnation.at_last_migration == 500
    assert np.array_equal(islands.champion(1, UNTRAINED).genome, expert.genome)
    assert np.array_equal(islands.champion(1, UNTRAINED).observation_scaling, own.scaling)


def test_only_an_island_that_is_clearly_behind_and_stalled_moves():
    home = np.array([99.0, 101.0] * 4)
    lucky = home + np.array([400] + [0] * 7)
    assert adopts(home, home + 50, 99, "lagging")
    assert not adopts(home, home + 50, 80, "lagging")  # it is catching up
    assert not adopts(home, home + 5, 100, "lagging")  # it does about as well
    assert adopts(home, home + 5, 100, "better")
    assert not adopts(home, lucky, 100, "lagging")
    assert not adopts(home, home + 50, -np.inf, "lagging")  # its pace is not known yet
    assert not adopts(home, home * np.nan, 100, "better")
    assert adopts(home * np.nan, home, 100, "lagging")


def test_a_member_acts_the_same_behind_its_new_homes_normalizer():
    islands, migrate = two_islands(algo="ga", policy="recurrent", hidden=(3,), migrants=2)
    home = 0
    source = 1
    islands.learner.normalizers = Normalizers.of(
        [normalizer(0, 1), normalizer(0.3, 2)], islands.context.device
    )

    def outputs_of_members(slot):
        problem = islands.context.problem
        table = islands.learner.normalizers.scaling[slot].numpy()
        genomes = islands.learner.searches.ask().parts()[slot].genomes.numpy()
        policies = [
            NetworkPolicy(problem.task, problem.controller, {}, genome, table) for genome in genomes
        ]
        return np.array([policy.outputs(np.float32([0.1, -0.2, 0.3, 0.4])) for policy in policies])

    at_source = outputs_of_members(source)
    islands.learner.searches.tell(torch.arange(8.0).double().repeat(2))
    migrate()
    distances = abs(at_source[:, None] - outputs_of_members(home)).max(2)
    assert (distances.min(1) < 1e-5).tolist() == [False] * 6 + [True] * 2
    assert distances[:, 7].min() > 1e-5  # its elite stays


def test_islands_take_their_settings_in_turn(train):
    run = train(
        islands=3,
        island_settings=["sigma=[0.01, 1]", "population=[4, 8, 6]"],
        generations=1,
        eval_every=1,
    )
    sigmas = [island.arrays["search/sigma"].mean() for island in saved_islands(run)]
    assert sigmas == pytest.approx([0.01, 1, 0.01], rel=0.2)
    assert run.history[0]["env_steps"] == 18 * 2 * 200
    assert run.history[0]["eval_steps"] == 2 * 3 * 4 * 200  # before and after

    # Each island's step follows from its own sigma.
    run = train("CartPole-v1", islands=2, island_settings="sigma=[0.01, 1]", generations=1)
    steps = [np.linalg.norm(island.arrays["search/center"]) for island in saved_islands(run)]
    assert steps[1] == pytest.approx(100 * steps[0])


def test_a_stalled_island_restarts_but_not_the_leader(train):
    run = train(
        "CartPole-v1",
        islands=3,
        restart_after=4,
        generations=12,
        learning_rate=1e-12,
        sigma=1e-9,
        eval_every=1,
        max_episode_steps=5,
    )
    assert restarts_of(run) == [0, 2, 2]


@pytest.mark.parametrize(("gain", "restarts"), [(0, 0), (0.5, 1)])
def test_a_gain_that_is_too_small_is_no_progress(gain, restarts, train):
    creeping = {
        "policy": "linear",
        "population": 64,
        "max_speed": 0.005,
        "generations": 8,
        "eval_every": 1,
    }
    run = train(
        f"{ROOT}/envs/point_mass.py:PointMass", restart_after=4, restart_gain=gain, **creeping
    )
    assert run.history[3]["eval_return"] > run.history[0]["eval_return"]
    assert restarts_of(run) == [restarts]


def test_when_one_island_reaches_the_target_all_stop(train):
    run = train(
        "CartPole-v1",
        islands=2,
        island_settings={"learning_rate": [1e-60, 0.1], "sigma": [0.1, 0.5]},
        algo="ars",
        migration_every=0,
        target=400,
        generations=99,
    )
    assert run.last_row["island0/eval_return"] < 400 <= run.last_row["island1/eval_return"]
    assert run.best.details["island"] == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"migrants": 17}, "use 16 or fewer"),
        ({"algo": "gp", "migrants": 16}, "use 15 or fewer"),
        ({"migrants": 0}, "at least 1"),
        ({"island_settings": "sigam=[1]"}, "did you mean sigma"),
        ({"island_settings": "sigma=1"}, "must be a list"),
        ({"island_settings": "population=[4, 5]"}, "use 4 or 6"),
    ],
)
def test_bad_island_settings_are_refused(settings, message, train):
    with pytest.raises(UserError, match=message):
        train(islands=2, **settings)
