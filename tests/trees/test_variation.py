import pytest
import torch

from neuroevo import Forest, UserError
from neuroevo.trees.breeding import CROSSOVERS, MUTATIONS, Variation, mutate_every_tree, offspring
from neuroevo.trees.functions import BY_KIND, BY_NAME, CONSTANT, VARIABLE
from neuroevo.trees.grammar import Grammar, random_forest
from neuroevo.trees.tree import fold
from support.helpers import key, random_trees

GRAMMAR = Grammar(range(3), tuple(BY_NAME))


def checked(forest):
    return Forest.from_arrays(*forest.arrays, 3)


def changed(one, other):
    return (one.kinds != other.kinds) | (one.values != other.values)


def depths(forest):
    return {
        fold(forest.trees(i)[0], lambda node: 0, lambda f, parts: 1 + max(parts))
        for i in range(len(forest))
    }


def test_crossover_replaces_one_subtree_or_nothing(device):
    forest = Forest.parse(["x0 * sin(x1)", "cos(x2 - 1)"]).to(device)
    zeros = torch.zeros(300, dtype=torch.long, device=device)
    grammar = Grammar(range(3), ["add"], device=device)
    children = checked(offspring(forest, zeros, zeros + 1, Variation(grammar), key(0)))
    assert {children.formulas(i)[0] for i in range(300)} == {
        *("cos(x2 - 1)", "x2 - 1", "x2", "1"),
        *("x2 * sin(x1)", "1 * sin(x1)", "x0 * x2", "x0 * 1", "x0 * sin(x2)", "x0 * sin(1)"),
        "x0 * sin(x1)",  # where the child would have more than four nodes
    }


def test_growth_methods_give_their_shapes():
    grammar = Grammar([1], ["add", "mul"])
    full, grown, ramped = (
        random_forest(grammar, key(0), 400, 1, 63, 4, how) for how in ("full", "grow", "ramped")
    )
    assert set(full.nodes.tolist()) == {31}
    assert depths(grown) == depths(ramped) == {1, 2, 3, 4}
    assert set(full.values[full.kinds == VARIABLE].tolist()) == {1}


def test_functions_are_drawn_by_weight():
    forest = random_forest(Grammar([0], ["+:3", "sub"]), key(0), 2000, 1, 7, 2, "full")
    adds, subs = ((forest.kinds == BY_NAME[name].kind).sum() for name in ("add", "sub"))
    assert adds + subs == 6000 and adds / subs == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("capacity", [1, 2, 3, 8, 40])
def test_every_operator_keeps_trees_valid_and_within_the_limit(capacity):
    forest, members = checked(random_trees(200, outputs=2, capacity=capacity)), torch.arange(200)
    for step in range(5):
        for name in MUTATIONS:
            forest = checked(mutate_every_tree(forest, name, GRAMMAR, key(step, name)))
        for kind in CROSSOVERS:
            variation = Variation(GRAMMAR, kind)
            children = offspring(forest, members, members.roll(1), variation, key(step, kind))
            forest = checked(children)
    assert forest.kinds.shape == (200, 2, capacity)


@pytest.mark.parametrize("name", MUTATIONS)
def test_each_mutation_does_what_it_says(name):
    before = Forest.from_trees(
        [Forest.parse(["if(x0, 1.5 * x1 - 0.25, sin(x2 + 3) / 7)"]).trees(0)] * 300, 40
    )
    after = checked(mutate_every_tree(before, name, GRAMMAR, key(name)))
    growth, edits = after.nodes - before.nodes, changed(before, after).sum((1, 2))
    assert (edits > 0).float().mean() > 0.6
    if name == "subtree":
        assert growth.min() < 0 < growth.max()
    elif name in ("hoist", "delete"):
        assert growth.max() < 0 and set(after.values.flatten().tolist()) <= set(
            before.values.flatten().tolist()
        )
    elif name == "insert":
        assert set(growth.tolist()) == {1, 2, 3}
    elif name == "term":
        assert all(after.trees(i)[0][1:-3] == before.trees(i)[0] for i in range(300)) and set(
            growth.tolist()
        ) == {4}
        weights, inputs = after.values[:, 0, int(before.nodes[0]) + 2 :][:, :2].T
        assert (
            weights.min() < -5
            and weights.max() > 5
            and weights.abs().min() < 0.05
            and len(inputs.unique()) == 3
        )
    else:
        assert torch.equal(after.sizes, before.sizes) and (edits.max() > 1) == name.startswith(
            "multi"
        )
        if name.endswith("constant"):
            assert (before.kinds[changed(before, after)] == CONSTANT).all() and torch.equal(
                after.kinds, before.kinds
            )
            assert max(len(repr(value)) for value in map(str, after.values.numpy().flat)) <= 13


def test_crossover_takes_from_the_mates_same_output():
    parent, mate = (
        Forest.parse(texts) for texts in (["x0 + x0", "x0 + x0"], ["x1 * x1", "x2 - x2"])
    )
    forest = Forest.from_trees([[one.trees(0)[0], one.trees(1)[0]] for one in (parent, mate)], 9)
    zeros = torch.zeros(200, dtype=torch.long)
    mates = torch.where(torch.arange(200) < 150, 1, -1)
    children = offspring(forest, zeros, mates, Variation(GRAMMAR), key(0))
    assert changed(children, forest[0]).any(2).sum(1).tolist() == [1] * 150 + [0] * 50
    assert [set(children.values[:, output].flatten().tolist()) for output in (0, 1)] == [
        {0, 1},
        {0, 2},
    ]


@pytest.mark.parametrize(
    ("array", "position", "value"),
    [
        (0, 0, max(BY_KIND) + 1),
        (0, 0, BY_NAME["if"].kind),
        (0, 2, 0),
        (0, 7, 1),
        (1, 2, 3),
        (1, 2, -1),
        (1, 2, 0.5),
        (1, 3, torch.nan),
        (2, 0, 5),
        (2, 0, 9),
        (2, 0, 0),
        (2, 1, 2),
        (2, 2, -1),
        (2, 4, 30000),
    ],
)
def test_malformed_arrays_are_refused(array, position, value):
    arrays = checked(Forest.from_trees([Forest.parse(["x0 * 2 + sin(x2)"]).trees(0)], 8)).arrays
    arrays[array][0, 0, position] = value
    with pytest.raises(UserError, match="malformed"):
        Forest.from_arrays(*arrays, 3)
