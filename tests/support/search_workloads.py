"""Small calls that launch the kernels which score, rank and breed islands."""

import numpy as np
import torch

from neuroevo.algorithms.base import Problem
from neuroevo.controllers.formulas import Formulas
from neuroevo.controllers.groups import Grouping
from neuroevo.controllers.network import Network
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.kernels import ops
from neuroevo.settings.registry import ALGORITHMS
from neuroevo.system.lazy import find
from neuroevo.tasks.catalog import open_task
from neuroevo.training.normalizers import Normalizers
from neuroevo.trees.breeding import MUTATIONS
from support.helpers import CPU, key

EVERY_MUTATION = [f"{name}:0.3" for name in MUTATIONS]
# For each search, islands that differ in all that they may.
ISLANDS = {
    "pgpe": [{"population": 70}, {"population": 4, "optimizer": "adam", "weight_decay": 0.1}],
    "openes": [{"population": 6, "sigma_decay": 0.9}, {"population": 300, "sigma": 0.1}],
    "ars": [{"population": 70, "anneal": 0.9}, {"population": 8, "top_share": 0.1}],
    "snes": [{"population": 5}, {"population": 40, "learning_rate": 0.5}],
    "sep-cmaes": [{"population": 35}, {"population": 4, "sigma": 1}],
    "ga": [
        {"population": 9, "selection": "roulette", "replacement": "aging", "lifetime": 2},
        {"population": 37, "selection": "truncation", "sigma": 0.1},
        {"population": 16, "selection": "cellular", "replacement": "aging"},
        {"population": 6},
    ],
    "gp": [
        {"population": 40, "tuning_share": 0.9, "selection": "rank", "crossover": "leaf-biased"},
        {"population": 33, "mutations": EVERY_MUTATION, "crossover": "diversity"},
        {"population": 7, "functions": ["if", "sin"], "inputs": ["x1"], "size_penalty": 0.1},
    ],
    "gp-families": [
        {"population": 12, "family_size": 4, "breed_every": 1, "regrow_share": 0.9},
        {"population": 280, "family_size": 4, "breed_every": 2, "depth": 0, "sigma_decay": 0.5},
    ],
}
ISLANDS |= {f"{algo}-low-rank": ISLANDS[algo] for algo in ("pgpe", "openes", "ars")}


def searches_of(name, islands=None, device=CPU):
    """Of the given ones of ISLANDS[name], or of all."""
    row = ALGORITHMS[name.removesuffix("-low-rank").removesuffix("-families")]
    controller = Network("mlp", 6, 3, (5,), noise_rank=2 if name.endswith("low-rank") else 0)
    if row.genome == "trees":
        controller = Formulas("tree", 6, 3, capacity=13, node_limit=13)
    problem = Problem(open_task("Acrobot-v1", {}, None).info, controller, None)
    islands = islands or range(len(ISLANDS[name]))
    keys = [key(island, device=device) for island in islands]
    settings = [row.settings(**ISLANDS[name][island]) for island in islands]
    return find(row.implementation).Batched.for_islands(problem, keys, settings)


def tell_at_random(searches, generation):
    """With ties and failures. An island's fitness comes from its own key."""
    searches.ask()
    parts = []
    for own, settings in zip(searches.keys, searches.settings, strict=True):
        draws = np.random.default_rng([generation, *own.path]).normal(size=settings.population)
        parts.append(np.where(draws < -1.2, -np.inf, draws.round(1)))
    searches.tell(torch.from_numpy(np.concatenate(parts)).to(searches.device))


def search(name, device=CPU):
    searches = searches_of(name, device=device)
    for generation in range(2):
        tell_at_random(searches, generation)
    return [tensor for state in searches.snapshot()() for tensor in state.values()]


def scores(device=CPU):
    """Of two islands with three inputs, one of whose members fails; then a migration."""
    grouping = Grouping.of((3, 20), device)
    returns, bonuses = key(1, device=device).normal(2, 23, 4).double()
    returns[5, 2] = torch.nan
    fitness, totals = ops.score_members(
        returns,
        torch.full((23, 4), 9, dtype=torch.int32, device=device),
        bonuses,
        key(2, device=device).uniform(23, 4, 2, 3).double(),
        key(3, device=device).uniform(23).double(),
        grouping.groups,
        torch.tensor([1, 0.25], dtype=torch.float64, device=device),
    )
    totals = ops.score_runs(totals, grouping.edges)
    old = Normalizers.of([Normalizer.identity(3)] * 2, device)
    new = old.updated(totals)
    genomes = key(4, device=device).normal(2, 70)
    report = ops.island_report(totals, 9, genomes.abs(), genomes, 2 * genomes)
    return [fitness, totals, report, *new, ops.renormalize(genomes, old.scaling, new.scaling, 8, 5)]


def starts(device=CPU):
    ranges = torch.tensor([[-1, 2], [0, 0], [3, 4]], dtype=torch.float64, device=device)
    return [ops.uniform_states(torch.arange(70, device=device).view(2, 35) ** 9, ranges)]
