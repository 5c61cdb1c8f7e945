import itertools
import random

import numpy as np
import pytest
import torch

from neuroevo import Forest
from neuroevo.controllers.formulas import Formulas
from neuroevo.kernels import ops
from neuroevo.trees.functions import BY_NAME
from neuroevo.trees.tree import MAX_NODES, apply, evaluate, variable
from support.helpers import random_trees
from support.reference import MEANINGS, value_of, well_conditioned

EDGES = [0.0, -0.0, 1e-12, -1e-12, 1.0, -1.0, -2.5, 3.0, 100.0, 1e30, -1e30]


def controlled(forest, x, device):
    """[trees, rows] from the kernel that takes one observation per tree; NaN where it fails."""
    rows = len(x)
    worlds = len(forest) * rows
    controller = Formulas("tree", 3, 1, capacity=forest.capacity)
    status = torch.ones(worlds, dtype=torch.uint8, device=device)
    actions = ops.act(
        controller.kernel_source(tracks_moments=False),
        controller.population(forest.to(device)).genes(),
        torch.zeros(len(forest), dtype=torch.int32, device=device),
        torch.zeros(1, 2, 3, device=device),
        torch.tensor([[1], [0], [-torch.inf], [torch.inf]], device=device),
        x.repeat(len(forest), 1).to(device),
        status,
        torch.zeros(0, device=device),
        torch.zeros(0, dtype=torch.float64, device=device),
    )
    return torch.where(status == 1, actions[:, 0], torch.nan).view(-1, rows).cpu().numpy()


def test_the_reference_knows_every_function():
    assert MEANINGS.keys() == BY_NAME.keys()


def test_each_function_keeps_its_protected_meaning_on_edge_values(device):
    trees = [
        apply(name, *map(variable, range(function.arity))) for name, function in BY_NAME.items()
    ]
    x = torch.tensor(list(itertools.product(EDGES, EDGES, [7.0])))
    for tree, results in zip(
        trees, controlled(Forest.from_trees([[tree] for tree in trees], 31), x, device), strict=True
    ):
        expected = np.array([value_of(tree, row) for row in x.tolist()])
        fits = ~np.isnan(expected)
        assert fits.mean() > 0.8 and np.isnan(results[~fits]).all()
        np.testing.assert_allclose(
            results[fits], expected[fits], rtol=2e-5, atol=1e-37, equal_nan=False
        )
        np.testing.assert_allclose(
            evaluate(tree, x.numpy())[fits], expected[fits], rtol=2e-5, atol=1e-37, equal_nan=False
        )


@pytest.mark.parametrize(
    ("name", "limit", "ulps"),
    [
        ("sin", 1e5, 2),
        ("cos", 1e5, 2),
        ("tan", 1e5, 4),
        ("tanh", 20, 6),
        ("exp", 80, 2),
        ("log", 1e38, 3),
    ],
)
def test_elementary_functions_keep_their_error_bounds(name, limit, ulps):
    sizes = np.concatenate([np.geomspace(2e-9, limit, 300_000), np.linspace(1e-3, 10, 300_000)])
    x = np.float32(sizes if name == "log" else np.concatenate([sizes, -sizes]))
    forest = Forest.from_trees([[apply(name, variable(0))]], 31)
    results = controlled(forest, torch.from_numpy(x)[:, None].expand(-1, 3), "cpu")[0]
    exact = getattr(np, name)(x.astype(np.float64))
    assert np.max(np.abs(results - exact) / np.spacing(np.abs(exact).astype(np.float32))) <= ulps


def test_random_trees_agree_with_the_reference(device):
    forest, generator = random_trees(600, device=device), random.Random(0)
    x = torch.tensor([[generator.uniform(-3, 3) for _ in range(3)] for _ in range(4)])
    checked = 0
    for member, results in enumerate(controlled(forest, x, device)):
        (tree,) = forest.trees(member)
        for row, result in zip(x.numpy(), results, strict=True):
            if (expected := well_conditioned(tree, row, generator)) is not None:
                checked += 1
                assert (result, evaluate(tree, row)) == pytest.approx(
                    (expected,) * 2, rel=1e-4, abs=1e-4
                )
    assert checked > 0.8 * 600 * 4


@pytest.mark.parametrize(("name", "levels"), [("sub", 11), ("if", 7)])
def test_the_bushiest_trees_fit_the_operand_stack(name, levels, device):
    generator = random.Random(1)

    def full(depth):
        if not depth:
            return variable(generator.randrange(3))
        return apply(name, *(full(depth - 1) for _ in range(BY_NAME[name].arity)))

    tree, x = full(levels), torch.tensor([[1.0, -2.0, 4.0], [-1.0, 3.0, -8.0]])
    results = controlled(Forest.from_trees([[tree]], MAX_NODES), x, device)
    assert results[0].tolist() == [value_of(tree, row) for row in x.tolist()]
