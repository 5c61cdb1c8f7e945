"""Training under low-rank noise."""

import pytest
import torch

import neuroevo
from neuroevo import UserError
from neuroevo.controllers.network import Network
from neuroevo.evaluation.simulator import Batch
from support.helpers import outcome
from support.low_rank import written_out
from support.search_workloads import searches_of

LOW_RANK = {"noise_rank": 2, "hidden": (6, 5)}


def whole_genomes(network, asked):
    batch = Batch(asked.population.genes(), asked.grouping.groups, None, None, shared=asked.shared)
    return written_out(network, batch).genomes


def test_each_weight_varies_by_its_sigma_in_mirrored_pairs():
    searches = searches_of("openes-low-rank", [1])
    network = Network("mlp", 6, 3, (5,), noise_rank=2)
    changes = []
    for _ in range(20):
        asked = searches.ask()
        changes.append(whole_genomes(network, asked) - asked.shared)
        searches.tell(torch.zeros(300, dtype=torch.float64))
    assert torch.cat(changes).mean(0).abs().max() < 1e-6
    deviations = torch.cat(changes).std(0)
    torch.testing.assert_close(deviations, torch.full_like(deviations, 0.1), rtol=0.1, atol=0)


@pytest.mark.parametrize("algo", ["openes", "pgpe", "ars"])
@pytest.mark.slow
def test_the_center_moves_up_a_slope(algo):
    searches = searches_of(f"{algo}-low-rank", [1 if algo == "openes" else 0])
    network = Network("mlp", 6, 3, (5,), noise_rank=2)
    slope = torch.linspace(-1, 1, network.genes).sign()
    start = searches.gaussians.center[0]
    for _ in range(30):
        searches.tell((whole_genomes(network, searches.ask()) @ slope).double())
    assert torch.cosine_similarity(searches.gaussians.center[0] - start, slope, 0) > 0.85


@pytest.mark.parametrize("algo", ["openes", "pgpe", "ars"])
@pytest.mark.slow
def test_it_learns_and_the_policy_is_an_ordinary_network(algo):
    run = neuroevo.train("CartPole-v1", algo=algo, generations=60, target=500, **LOW_RANK)
    assert run.best.details["eval_return"] == 500
    assert run.best.controller == Network("mlp", 4, 2, (6, 5))


@pytest.mark.slow
def test_it_migrates_and_resumes_exactly(train):
    settings = LOW_RANK | {"islands": 3, "migration_every": 2, "adoption": "better"}
    half = train(generations=3, **settings)
    straight = train(generations=6, **settings)
    assert outcome(neuroevo.resume(half.path, generations=6)) == outcome(straight)


@pytest.mark.slow
def test_ranks_that_share_a_population_give_the_same_bits(train):
    assert outcome(train(processes=2, **LOW_RANK)) == outcome(train(**LOW_RANK))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": "support.nets:small_mlp"}, "--noise-rank"),
        ({"noise_rank": 65}, "at most 64"),
        ({"islands": 2, "island_settings": "noise_rank=[1, 2]"}, "noise.rank"),
    ],
)
def test_what_cannot_have_it_is_refused(settings, message, train):
    with pytest.raises(UserError, match=message):
        train(**{"noise_rank": 1} | settings)
