"""Formulas as policies: the front, text files, and tuning constants on returns."""

import json
from pathlib import Path

import pytest
import torch

import neuroevo
from neuroevo import Forest
from neuroevo.algorithms import GeneticProgramming
from neuroevo.evaluation.seeds import VALIDATION_SEEDS, episode_seeds
from neuroevo.kernels.random import Key
from support.helpers import CPU

BALANCE = "# leans into the fall\npush_right = pole_angle + 0.5 * pole_angular_velocity\n\n0\n"


@pytest.mark.parametrize("penalty", [0, 30])
@pytest.mark.slow
def test_the_front_lists_raw_returns_that_replay_matches(penalty, train, cli):
    run = train(
        algo="gp",
        population=200,
        generations=21,
        size_penalty=penalty,
        islands=2,
        max_episode_steps=50,
        checkpoint_every=0,
    )
    front = json.loads((run.path / "front.json").read_text())
    assert len(front) > 1 and {
        str(path.relative_to(run.path)) for path in run.path.glob("front/*")
    } == {entry["policy"] for entry in front}
    for name in ("nodes", "eval_return"):
        assert [entry[name] for entry in front] == sorted({entry[name] for entry in front})
    assert front[-1]["formulas"] == run.best.formulas
    seed = episode_seeds(Key((0, "held out"), CPU), 4, VALIDATION_SEEDS)[0]
    for entry in front:
        scores = json.loads(
            cli(
                "replay",
                run.path / entry["policy"],
                "--seed",
                seed,
                "--episodes",
                4,
                "--sim",
                "fused",
                "--json",
            ).out
        )
        assert (scores["mean"], scores["nodes"]) == (
            pytest.approx(entry["eval_return"], rel=1e-12),
            entry["nodes"],
        )


def test_a_size_penalty_shrinks_the_trees(train):
    free, pressed = (
        train(algo="gp", population=100, generations=15, size_penalty=penalty)
        for penalty in (0, 200)
    )
    assert pressed.last_row["nodes_mean"] < free.last_row["nodes_mean"] / 2


@pytest.mark.parametrize(
    "content",
    [BALANCE.encode(), BALANCE.replace("\n", "\r\n").encode("utf-8-sig"), BALANCE.encode("utf-16")],
)
@pytest.mark.slow
def test_a_text_file_of_formulas_replays_and_starts_a_run(content, cli):
    Path("mine.txt").write_bytes(content)
    scores = json.loads(cli("replay", "mine.txt", "--env", "CartPole-v1", "--json").out)
    assert scores["mean"] == 500 and scores["formulas"] == [
        "0",
        "pole_angle + 0.5 * pole_angular_velocity",
    ]
    cli(
        "train",
        "CartPole-v1",
        "--init",
        "mine.txt",
        "--population",
        4,
        "--generations",
        1,
        "--out",
        "run",
    )
    assert neuroevo.load("run").details["eval_return"] == 500


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "0\npush_right = pole_angel",
            "line 2: column 14: unknown variable 'pole_angel'; did you mean pole_angle",
        ),
        ("x0", "has 1 formulas"),
        ("push_rigth = 1\n0", "did you mean push_right"),
        ("push_left = 1\npush_left = 2", "has a formula already"),
    ],
)
def test_mistakes_in_a_formula_file(content, message, cli):
    Path("mine.txt").write_text(content)
    assert message in cli("replay", "mine.txt", "--env", "CartPole-v1", status=2).err
    assert "--env" in cli("replay", "mine.txt", status=2).err


def test_the_evolution_strategy_tunes_the_champions_constants():
    x = Key((0,), CPU).normal(64, 4)
    start, y = (
        Forest.parse(["1 * x0 + 1 * x1 + 1 * x2 + 1 * x3"]).trees(0),
        x @ torch.tensor([3.0, 0.2, 1.7, 2.2]),
    )
    search = GeneticProgramming(
        4,
        start=[start],
        population=40,
        depth=0,
        crossover_rate=0,
        mutations="point:0",
        tuning_share=0.5,
    )
    for _ in range(60):
        search.tell(-search.ask().loss(x, y))
    assert search.champion.loss(x, y) < 0.01 * Forest.from_trees([start]).loss(x, y)
