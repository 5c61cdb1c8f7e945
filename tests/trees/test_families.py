"""Genetic programming in families, which tune their constants."""

import numpy as np
import pytest
import torch

from neuroevo import UserError
from neuroevo.algorithms import GeneticProgramming
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.settings.resolve import new_config
from neuroevo.trees.forest import used_variables
from neuroevo.trees.text import parse_tree

FAMILIES = {
    "functions": ["add", "sub", "mul"],
    "mutations": [],
    "crossover_rate": 0,
    "selection": "truncation",
    "truncation_share": 0.5,
    "depth": 0,
}
MEANS = np.float32([1000, 0, -3])
DEVIATIONS = np.float32([50, 0.001, 1])


def unlike_inputs():
    draws = np.random.default_rng(0).normal(size=(4000, 3))
    return torch.tensor(MEANS + DEVIATIONS * draws, dtype=torch.float32)


def note_scales(search):
    scaling = Normalizer.from_scaling(np.stack([MEANS, 1 / DEVIATIONS]), 100).scaling
    search.searches.note_observation_scaling(torch.tensor(scaling[None]))


@pytest.mark.parametrize("variable", range(3))
def test_noise_moves_the_action_by_sigma_whatever_an_inputs_units(variable):
    """One term and the offset each add a variance of sigma squared."""
    start = [[parse_tree(f"0 + 0 * x{variable}")]]
    search = GeneticProgramming(
        3, start=start, population=2000, family_size=1000, max_nodes=5, sigma=0.2, **FAMILIES
    )
    note_scales(search)
    actions = search.ask()[:1000].predict(unlike_inputs())
    assert actions.mean() == pytest.approx(0, abs=1e-3)  # the pairs are mirrored
    assert actions.std() == pytest.approx(0.2 * 2**0.5, rel=0.1)


def test_families_find_the_two_inputs_that_matter_and_their_weights():
    x = torch.tensor(np.random.default_rng(0).normal(size=(200, 12)), dtype=torch.float32)
    y = 0.5 + 2 * x[:, 3] - x[:, 10]
    search = GeneticProgramming(
        12, population=256, family_size=16, max_nodes=9, sigma_decay=0.99, **FAMILIES
    )
    for _ in range(200):
        population = search.ask()
        assert population.nodes.max() <= 9
        search.tell(-population.loss(x, y))
    assert used_variables(search.champion) == {3, 10}
    assert search.champion.loss(x, y) < 0.01


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"population": 30, "family_size": 5}, "must be even"),
        ({"population": 30, "family_size": 8}, "use 24"),
        ({"population": 32, "family_size": 8, "functions": ["sin", "mul"]}, "needs add and mul"),
    ],
)
def test_settings_that_make_no_families_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        GeneticProgramming(3, **settings)


@pytest.mark.parametrize(
    ("flags", "family_size"),
    [({}, 32), ({"population": 100}, 20), ({"population": 7}, 1), ({"functions": ("sin",)}, 1)],
)
def test_a_presets_families_give_way_to_the_users_settings(flags, family_size, capfd):
    search = new_config({"env": "Hopper-v5", "algo": "gp"} | flags, {}, dict).algorithm
    assert search.family_size == family_size
    assert bool(search.mutations) == (family_size == 1)
    assert ("--family-size" in capfd.readouterr().err) == bool(flags)
