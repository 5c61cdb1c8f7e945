"""Forests over tables of data."""

import random

import numpy as np
import pandas as pd
import pytest
import torch

from neuroevo import Forest, UserError
from neuroevo.algorithms import Breeder
from neuroevo.trees import data, tiling
from neuroevo.trees.breeding import MUTATIONS
from neuroevo.trees.functions import BY_NAME
from neuroevo.trees.simplify import simplify
from neuroevo.trees.text import format_tree, parse_tree
from neuroevo.trees.tree import apply, evaluate, variable
from support.data_workloads import as_large_work
from support.helpers import key, random_trees
from support.reference import value_of, well_conditioned

X = key("data").normal(300, 3)


def test_predict_and_loss():
    forest, y = Forest.parse(["x0 * x1 + sin(x2)", "x0 / 2.5", "7"]), X[:, 1]
    expected = torch.stack(
        [X[:, 0] * X[:, 1] + X[:, 2].sin(), X[:, 0] / 2.5, torch.full((300,), 7.0)]
    )
    torch.testing.assert_close(forest.predict(X), expected[:, :, None])
    torch.testing.assert_close(forest.loss(X.double().numpy(), y), (expected - y).square().mean(1))


@pytest.mark.parametrize("rows", [1, 129, 4500])
def test_all_strategies_agree(rows, device, monkeypatch):
    monkeypatch.setattr(tiling, "CONSTANT_INSTRUCTIONS", 200)  # five members take two launches
    forest = random_trees(
        5, outputs=2, functions=("add", "mul", "tanh", "if", "min"), seed=3, device=device
    )
    x = key(1, device=device).normal(rows, 3)
    y = key(2, device=device).normal(rows, 2)
    predictions = forest.predict(x, "tiles")
    for strategy in tiling.STRATEGIES:
        assert torch.equal(forest.predict(x, strategy), predictions)
        torch.testing.assert_close(
            forest.loss(x, y, strategy), (predictions - y).square().mean((1, 2))
        )


@pytest.mark.parametrize("rows", [100, 300])
def test_tiles_of_either_length_give_the_bits_of_pairs_for_every_function(rows, device):
    forest = random_trees(150, device=device)
    assert forest.kinds.unique().numel() == len(BY_NAME) + 3
    x = key(1, device=device).normal(rows, 3)
    expected = forest.predict(x[-7:], "pairs")
    torch.testing.assert_close(forest.predict(x)[:, -7:], expected, rtol=0, atol=0, equal_nan=True)


def test_a_table_is_read_where_it_lies(device):
    forest = Forest.parse(["x0 - 2 * x1", "x2"]).to(device)
    table = key(1, device=device).normal(140, 8)
    table[1::2] = torch.nan  # between the rows that are read
    views = [
        table[2::2, 1::3],
        table[::2].T.contiguous().T,
        table[4].expand(50, -1),
        table[::2].clone().requires_grad_(),
    ]
    for x in views:
        y = x[:, 1]
        errors = torch.stack([x[:, 0] - 2 * x[:, 1], x[:, 2]]) - y
        losses = forest.loss(x, y)
        assert not losses.requires_grad
        torch.testing.assert_close(losses, errors.square().mean(1))


def test_a_forest_with_no_members_or_no_variables():
    forest = Forest.parse(["2 + 1"])
    assert forest.loss(X[:, :0], torch.ones(300)).tolist() == [4]
    assert forest[:0].loss(X, X[:, 0]).shape == (0,)
    assert forest[:0].predict(X).shape == (0, 300, 1)


def bushy_tree(slots, generator, inputs):
    """The smallest tree of unary and binary functions that needs this many slots of the stack."""
    if not slots:
        return apply("neg", variable(generator.randrange(inputs)))
    return apply("sub", *(bushy_tree(slots - 1, generator, inputs) for _ in range(2)))


@pytest.mark.parametrize("slots", [4, 5, 10])
def test_a_stack_for_binary_functions_just_fits_the_bushiest_tree(slots):
    forest = Forest.from_trees([[bushy_tree(slots, random.Random(0), 3)]])
    highest_slot = int((forest.genes().view(torch.int32)[:, ::2] >> 16).max())
    functions = frozenset({BY_NAME["neg"].kind, BY_NAME["sub"].kind})
    assert tiling._stack_depth(forest.capacity, functions) == highest_slot + 1 == slots


@pytest.mark.parametrize("inputs", [3, 40])  # the wider does not fit in a GPU's shared memory
def test_large_work_gives_the_bits_of_small_work(inputs, device):
    generator = random.Random(0)
    trees = [bushy_tree(5, generator, inputs) for _ in range(9)]
    forest = Forest.from_trees([[tree] for tree in trees]).to(device)
    x = key(1, device=device).normal(600, inputs)
    expected = forest.predict(x)
    with as_large_work():
        assert torch.equal(forest.predict(x), expected)
    assert float(expected[8, -1]) == pytest.approx(value_of(trees[8], x[-1].tolist()), abs=1e-4)


def test_explained_variance_is_the_squared_correlation(device):
    forest = Forest.parse(["x0", "3 - x0 * x1", "5"]).to(device)
    x = key(1, device=device).normal(1300, 2)
    y = x[:, 0] * (1 + x[:, 1])
    y = (y - y.mean()) / y.std(correction=0)
    correlations = torch.stack([y, x[:, 0], x[:, 0] * x[:, 1]]).corrcoef()[0, 1:]
    with as_large_work():
        shares = data.explained_variance(forest.arrays, x, y)
    assert shares.tolist() == pytest.approx([*correlations.square().tolist(), 0], abs=1e-5)


@pytest.mark.slow
def test_100_000_trees_stay_valid_and_agree_with_the_reference(device):
    settings = {"functions": tuple(BY_NAME), "max_nodes": 24, "device": device}
    breeders = [
        Breeder(3, seed=i, crossover=kind, **settings)
        for i, kind in enumerate(("one-point", "leaf-biased", "diversity"))
    ]
    generator, checked, worst = random.Random(0), 0, 0.0
    for _ in range(10):
        forest = breeders[0].random(10_000)
        for _ in range(4):
            breeder, name = (
                generator.choice(breeders),
                generator.choice([*MUTATIONS, "cross", "cross"]),
            )
            members = torch.arange(10_000)
            forest = (
                breeder.cross(forest, members, members.roll(1))
                if name == "cross"
                else breeder.mutate(forest, name)
            )
            assert Forest.from_arrays(*forest.arrays, 3).capacity == 24
        row = np.float32([generator.uniform(-3, 3) for _ in range(3)])
        on_host = forest.to("cpu")
        for member, result in enumerate(forest.predict(row[None]).flatten().tolist()):
            if (expected := well_conditioned(on_host.trees(member)[0], row, generator)) is not None:
                checked, worst = (
                    checked + 1,
                    np.maximum(worst, abs(result - expected) / (1 + abs(expected))),
                )
    print(checked, worst)
    assert checked > 90_000 and worst < 1e-4


def test_edge_values_agree_between_kernel_text_and_numpy():
    forest, edges = (
        random_trees(400, functions=("add", "mul", "div", "sqrt", "min", "less", "if", "neg")),
        [0.0, -0.0, 1e-12, -2.5, 1e30],
    )
    x = torch.cartesian_prod(*[torch.tensor(edges)] * 3)
    again = Forest.parse([forest.formulas(member)[0] for member in range(400)])
    expected = np.array(
        [
            np.broadcast_to(evaluate(forest.trees(member)[0], x.numpy()), len(x))
            for member in range(400)
        ]
    )
    for each in (forest, again):
        np.testing.assert_array_equal(each.predict(x)[..., 0], expected)
    assert np.isfinite(expected).mean() > 0.9


def test_bad_data_is_refused_by_column(device):
    forest = Forest.parse(["x2"]).to(device)
    frame = pd.DataFrame(X.numpy(), columns=["a", "speed", "c"])
    frame.iloc[7, 1] = np.nan
    for x, y, message in [
        (frame, X[:, 0], "column 'speed' of x has nan in row 7"),
        (X, X[:, 0] / 0, "column 0 of y"),
        (X[:, :2], X[:, 0], "read x2, and x has 2 columns"),
        (X, X[:5, 0], r"y must be \[300, 1\]"),
        (X[:0], X[:0, 0], "at least one row"),
        (pd.DataFrame({"a": ["text"]}), [1], "must hold numbers"),
    ]:
        with pytest.raises(UserError, match=message):
            forest.loss(x, y)


def test_a_fault_is_found_in_the_last_row_and_in_the_last_tree(device):
    forest = Forest.parse(["x0"] * 40 + ["x1 - x100000"]).to(device)
    x = torch.ones(2100, 2)
    with pytest.raises(UserError, match="read x100000, and x has 2 columns"):
        forest.predict(x)
    x[-1, -1] = -torch.inf
    with as_large_work(), pytest.raises(UserError, match="column 1 of x has -inf in row 2099"):
        forest[:40].predict(x)
    with pytest.raises(UserError, match="unknown strategy"):
        forest.predict(x, "tile")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(x0 + 0) * (3 - 2) - -x1", "x0 + x1"),
        ("x0 / x0 + (x1 - x1)", "1"),
        ("if(2 > 1, cos(-x0), x1)", "cos(x0)"),
        ("sin(x0) + sin(x0)", "2 * sin(x0)"),
        ("x0 / 0", "1"),
        ("abs(exp(x0))", "exp(x0)"),
        ("0 / x0", "0 / x0"),
        ("x0 * x1 / x1", "x0 * x1 / x1"),
        ("exp(log(x0))", "exp(log(x0))"),
        ("1e30 * 1e30", "1e+30 * 1e+30"),
    ],
)
def test_simplification(text, expected):
    assert format_tree(simplify(parse_tree(text))) == expected


def test_simplification_keeps_the_protected_meaning():
    exact = (
        "add",
        "sub",
        "mul",
        "div",
        "neg",
        "abs",
        "min",
        "max",
        "sqrt",
        "less",
        "greater",
        "if",
    )
    forest = random_trees(3000, inputs=2, functions=exact)
    forest = Forest(
        forest.kinds, forest.values.round(), forest.sizes
    )  # so that 0, 1 and -1 are common
    x = torch.cartesian_prod(*[torch.tensor([0.0, 1e-12, -1.0, 0.3, 7.0])] * 2)
    short = forest.simplified()
    assert torch.equal(short.predict(x), forest.predict(x))
    assert (short.nodes <= forest.nodes).all() and short.nodes.sum() < 0.85 * forest.nodes.sum()


def test_levenberg_marquardt_recovers_constants_and_never_does_harm():
    y = 2.5 * (1.3 * X[:, 0]).sin() - X[:, 1] / (4 + X[:, 2] ** 2)
    tuned = Forest.parse(["2 * sin(1 * x0) - x1 / (1 + x2 * x2)"]).tuned(X, y)
    assert [node.value for node in tuned.trees(0)[0] if node.kind == 1] == pytest.approx(
        [2.5, 1.3, 4], rel=1e-4
    )
    forest = random_trees(60, functions=("add", "mul", "tanh", "exp", "max"), depth=3)
    assert (forest.tuned(X, y).loss(X, y) <= forest.loss(X, y) * 1.001).all()


def test_a_breeder_refuses_indices_that_a_kernel_would_trust():
    breeder = Breeder(2)
    with pytest.raises(UserError, match="from 0 to 4"):
        breeder.cross(breeder.random(5), torch.tensor([0]), torch.tensor([5]))
