"""What every algorithm promises."""

import pytest
import torch

from neuroevo import Forest, UserError
from neuroevo.algorithms import GeneticProgramming
from neuroevo.algorithms.genetic.gp_settings import GPSettings
from neuroevo.algorithms.genetic.selection import select_parents
from neuroevo.algorithms.ranking import RankWeights, centered_ranks
from neuroevo.settings.registry import ALGORITHMS
from neuroevo.system.lazy import find
from neuroevo.trees.tree import evaluate
from support.helpers import CPU, SEARCHES, VECTOR_SEARCHES, key

X = key("rows").normal(24, 2).numpy()
every_algorithm = pytest.mark.parametrize("name", SEARCHES)


def make(name, device=CPU, **settings):
    if name == "gp":
        return GeneticProgramming(
            2, device=device, **{"population": 100, "functions": "+ - *"} | settings
        )
    search = find(ALGORITHMS[name].implementation)
    return search(torch.zeros(5, device=device), **{"population": 32} | settings)


def score(population):
    if isinstance(population, Forest):
        errors = [
            evaluate(population.trees(i)[0], X) - (X[:, 0] ** 2 + X[:, 1])
            for i in range(len(population))
        ]
        return -torch.tensor([float((error**2).mean()) for error in errors])
    return -(population - 1).square().sum(1)


def advance(algorithm, generations, fitness=score):
    for _ in range(generations):
        algorithm.tell(fitness(algorithm.ask()))
    return algorithm


def same_state(one, other):
    return all(
        torch.equal(tensor, other.state_dict()[name]) for name, tensor in one.state_dict().items()
    )


@every_algorithm
@pytest.mark.slow
def test_it_maximizes(name):
    assert score(advance(make(name), 30 if name == "gp" else 300).champion) > -0.02


@every_algorithm
def test_a_saved_state_resumes_exactly(name, device):
    straight = advance(make(name, device), 2)
    state = straight.state_dict()
    advance(straight, 2)  # must not disturb the state that was taken
    resumed = make(name, device)
    resumed.load_state_dict(state)
    assert same_state(advance(resumed, 2), straight)
    assert not same_state(advance(make(name, device, seed=1), 4), straight)


@every_algorithm
@pytest.mark.parametrize("fault", [torch.nan, torch.inf, -torch.inf])
def test_failed_members_rank_last(name, fault):
    if name == "ars":
        # It uses values, not ranks: of a pair whose first member fails, it moves to the second.
        ars = make(name, population=2)
        second = ars.ask()[1]
        ars.tell([fault, -5.0])
        assert torch.cosine_similarity(ars.center, second, 0) > 0.999
        return

    def with_failures(value):
        return lambda population: score(population).index_fill(0, torch.tensor([0, 3, 17]), value)

    assert same_state(
        advance(make(name), 3, with_failures(fault)), advance(make(name), 3, with_failures(-1e30))
    )


@every_algorithm
def test_the_smallest_population_works_or_is_refused(name):
    with pytest.raises(UserError, match="at least"):
        make(name, population=1)
    assert torch.isfinite(score(advance(make(name, population=2), 20).champion))


@every_algorithm
def test_misuse_is_explained(name):
    with pytest.raises(UserError, match="fitness values"):
        make(name).tell([1.0, 2.0])
    with pytest.raises(UserError, match="did you mean population"):
        make(name, populaton=4)


@pytest.mark.parametrize("name", VECTOR_SEARCHES)
def test_the_champion_stays_put_when_all_tie(name):
    algorithm = make(name, **({"weight_decay": 0} if name == "openes" else {}))
    assert not advance(algorithm, 5, lambda population: torch.ones(32)).champion.any()


@pytest.mark.parametrize("name", ["ga", "gp"])
@pytest.mark.parametrize(
    "settings",
    [
        {"selection": "cellular"},
        {"replacement": "aging"},
        {"selection": "cellular", "replacement": "aging"},
    ],
)
@pytest.mark.slow
def test_grids_and_aging_maximize_and_resume(name, settings):
    straight = advance(make(name, **settings), 6)
    resumed = make(name, **settings)
    resumed.load_state_dict(straight.state_dict())
    assert same_state(advance(resumed, 3), advance(straight, 3))
    assert score(advance(straight, 40 if name == "gp" else 200).champion) > -0.02


def test_on_a_grid_parents_are_neighbors():
    parents = select_parents(key(0).normal(100), 100, GPSettings(selection="cellular"), key(1))
    offsets = (parents - torch.arange(100) + 50) % 100 - 50
    assert set(offsets.tolist()) == {-11, -10, -9, -1, 0, 1, 9, 10, 11}


def test_under_aging_even_the_fittest_dies():
    ga = make(
        "ga",
        replacement="aging",
        lifetime=3,
        crossover_rate=0,
        tournament_size=1000,
        sigma_range=1,
        mutation_rate=1,
    )
    founder = ga.ask()[5]
    near = []
    for generation in range(5):
        ga.tell(torch.eye(32)[5] * 9 if generation == 0 else ga.ask()[:, 0])
        near.append(bool((ga.ask().mean(0) - founder).norm() < 0.25))
    assert near == [True, True, True, False, False]


def test_ties_share_a_rank():
    fitness = torch.tensor([3.0, 1.0, 3.0, -torch.inf, 7.0], dtype=torch.float64)
    ranks = RankWeights([centered_ranks(5)], CPU).of_one_island(fitness)
    assert ranks.tolist() == [0.125, -0.25, 0.125, -0.5, 0.5]


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("tournament", [1, 3, 5, 7]),
        ("truncation", [0, 0, 1, 1]),
        ("rank", [1, 2, 3, 4]),
        ("roulette", [0, 0, 1, 9]),
    ],
)
def test_parents_are_drawn_in_the_stated_proportions(selection, expected):
    settings = GPSettings(selection=selection, tournament_size=2, truncation_share=0.5)
    parents = select_parents(
        torch.tensor([-torch.inf, -5, -4, 4]).double(), 40_000, settings, key(0)
    )
    assert (parents.bincount(minlength=4) / 40_000).tolist() == pytest.approx(
        [n / sum(expected) for n in expected], abs=0.01
    )


def test_gp_keeps_its_limits_and_elites_under_random_fitness():
    gp = GeneticProgramming(
        3, 2, population=30, max_nodes=7, elite_share=0.001, inputs=["x0", "x2"]
    )
    for generation in range(300):
        population = Forest.from_arrays(*gp.ask().arrays, 3)
        fitness = key(generation).normal(30)
        assert population.capacity == 7 and "x1" not in str(population.formulas(generation % 30))
        gp.tell(fitness)
        best = int(fitness.argmax())
        assert gp.ask().trees(best) == gp.champion.trees(0) == population.trees(best)
