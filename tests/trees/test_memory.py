"""Formulas that carry values from one step to the next."""

import json
from pathlib import Path

import numpy as np
import pytest

import neuroevo
from neuroevo import Forest
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.episode import run_policy

# The pole's speed is found from its last angle.
BALANCER = """\
push_left = 0
push_right = pole_angle + 20 * (pole_angle - memory0) + 0.1 * cart_position
next_memory0 = pole_angle
"""
HIDDEN_SPEEDS = {"algo": "gp", "memory": 1, "inputs": ["cart_position", "pole_angle"]}


def balancer(train, text=BALANCER):
    Path("balancer.txt").write_text(text)
    return train("CartPole-v1", algo="gp", init="balancer.txt", generations=1, logger="none")


def test_a_file_of_formulas_needs_its_memory_to_balance(cli):
    Path("with.txt").write_text(BALANCER)
    Path("without.txt").write_text(BALANCER.replace("= pole_angle\n", "= 0\n"))
    means = [
        json.loads(cli("replay", name, "--env", "CartPole-v1", "--episodes", 3, "--json").out)[
            "mean"
        ]
        for name in ("with.txt", "without.txt")
    ]
    assert means[0] > 4 * means[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sim", "env"),
    [("fused", "Pendulum-v1"), ("gymnasium", "Pendulum-v1"), ("mujoco", "InvertedPendulum-v5")],
)
def test_each_backend_remembers_as_the_policy_does(sim, env):
    """The last memory overflows at every other step."""
    task = open_task(env, {}, 15)
    names = [*task.info.observation_names, "memory0", "memory1", "memory2"]
    formulas = [
        "x1 - 3 * memory0 + memory1 + 1e-26 * memory2",
        "x1",
        "0.5 * memory1 - x0 / 4",
        "(memory2 + 1) * 1e25",
    ]
    trees = [Forest.parse([formula], names).trees(0)[0] for formula in formulas]
    forest = Forest.from_trees([trees, trees], 15)
    settings = {"policy": "tree", "memory": 3, "sim": sim, "max_episode_steps": 15, "threads": 1}
    with neuroevo.Evaluator(env, **settings) as evaluator:
        evaluator(forest, seeds=[5])  # what this leaves in the memory must not last
        returns = evaluator(forest, seeds=[0, 1]).returns
        policy = evaluator.policy(forest[0])
    expected = [run_policy(policy, task.env, task.info, seed).total for seed in (0, 1)]
    np.testing.assert_allclose(returns, [expected] * 2, rtol=1e-4)


def test_a_saved_policy_remembers_until_it_is_reset(train):
    policy = neuroevo.load(balancer(train))
    assert list(policy.named_formulas) == ["push_left", "push_right", "next_memory0"]
    assert "memory0" in policy.formulas[1]
    policy([0, 0, 0.1, 0])
    assert policy.memory.any()
    policy.reset()
    assert not policy.memory.any()


@pytest.mark.slow
def test_gp_learns_to_balance_without_seeing_speeds():
    run = neuroevo.train(
        "CartPole-v1", **HIDDEN_SPEEDS, seed=100, target=475, max_env_steps=5e7, quiet=True
    )
    assert run.best.details["eval_return"] >= 475
    assert "velocity" not in " ".join(run.best.formulas)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BALANCER.replace("next_memory0", "next_memory1"), "next_memory0"),
        (BALANCER.replace("next_memory0 = pole_angle\n", ""), "memory0"),
    ],
)
def test_a_memory_that_has_no_formula_is_named(text, message, cli):
    Path("bad.txt").write_text(text)
    assert message in cli("replay", "bad.txt", "--env", "CartPole-v1", status=2).err


def test_memory_is_refused_where_it_cannot_work(cli):
    assert "--memory" in cli("train", "CartPole-v1", "--algo", "gp", "--memory", 17, status=2).err
    Path("balancer.txt").write_text(BALANCER)
    start = ("train", "CartPole-v1", "--algo", "gp", "--init", "balancer.txt")
    assert "need --memory 1" in cli(*start, "--memory", 0, status=2).err
