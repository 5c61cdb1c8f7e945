import json

import numpy as np
import pytest

from neuroevo.controllers.formulas import scale_tree, unscale_tree
from neuroevo.controllers.spaces import build_space
from neuroevo.tasks.gym_spaces import describe_space
from neuroevo.trees.text import parse_tree
from neuroevo.trees.tree import evaluate
from support.helpers import TOYS
from support.toy_envs import SPACES


def built(name):
    return build_space(
        json.loads(json.dumps(describe_space(SPACES[name], "action"), allow_nan=False))
    )


def actions(name, count=3000):
    space, generator = built(name), np.random.default_rng(0)
    scale, offset = space.bounds()[:2]
    return [
        space.decode(np.float32(generator.normal(size=space.outputs) * scale + offset))
        for _ in range(count)
    ]


@pytest.mark.parametrize("name", SPACES)
def test_every_action_is_valid(name):
    extremes = [
        built(name).decode(np.full(built(name).outputs, value, np.float32))
        for value in (-3e38, 0, 3e38)
    ]
    assert all(SPACES[name].contains(action) for action in actions(name, 200) + extremes)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("integers", 36),
        ("discrete", 4),
        ("multi_discrete", 24),
        ("binary", 16),
        ("text", 39),
        ("dict", 6),
    ],
)
def test_every_value_of_a_finite_space_is_reached(name, count):
    assert len(set(map(repr, actions(name)))) == count


@pytest.mark.parametrize("name", ["matrix", "scalar", "half", "bytes"])
def test_a_box_is_reached_from_end_to_end(name):
    values = np.array(actions(name))
    assert np.array_equal(values.min(0), SPACES[name].low) and np.array_equal(
        values.max(0), SPACES[name].high
    )
    assert 0.5 < ((values > SPACES[name].low) & (values < SPACES[name].high)).mean() < 0.8


@pytest.mark.parametrize("name", SPACES)
def test_different_observations_flatten_differently(name):
    space, flat = built(name), {}
    SPACES[name].seed(0)
    for _ in range(50):
        value, out = SPACES[name].sample(), np.full(space.inputs, np.nan, np.float32)
        space.flatten(value, out)
        assert np.isfinite(out).all() and flat.setdefault(out.tobytes(), repr(value)) == repr(value)


@pytest.mark.parametrize("algo", ["pgpe", "gp"])
@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[] if n in ("box", "dict") else pytest.mark.slow) for n in SPACES],
)
@pytest.mark.slow
def test_each_space_trains_and_replays(name, algo, train, cli):
    run = train(
        f"{TOYS}:Spaced",
        env_args={"space": name},
        max_episode_steps=4,
        algo=algo,
        generations=2,
        threads=1,
    )
    assert json.loads(cli("replay", run.path, "--json").out)["lengths"] == [4] * 10


@pytest.mark.slow
def test_a_saved_formula_holds_its_own_scaling(train):
    run = train(
        f"{TOYS}:Spaced", env_args={"space": "box"}, max_episode_steps=4, algo="gp", max_nodes=9
    )
    policy, x = run.best, np.float32([150, 0, 0.5, 6])
    trees = [parse_tree(formula) for formula in policy.formulas]
    assert policy.formulas[0].endswith("* 50 + 150") and max(map(len, trees)) <= 9
    assert policy.nodes == sum(map(len, trees))
    assert np.array_equal(
        policy(x), np.clip([evaluate(t, x) for t in trees], SPACES["box"].low, SPACES["box"].high)
    )


def test_unscaling_undoes_scaling():
    tree, x = parse_tree("x0 + 2"), np.float32([3])
    assert unscale_tree(scale_tree(tree, 50, 150), 50, 150) == tree
    assert evaluate(scale_tree(unscale_tree(tree, 50, 150), 50, 150), x) == pytest.approx(
        5, abs=1e-4
    )
