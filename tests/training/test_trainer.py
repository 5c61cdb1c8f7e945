import json
import random
import shutil
import tomllib
from collections import Counter
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import neuroevo
from neuroevo import TrainingError, UserError
from neuroevo.evaluation.seeds import VALIDATION_SEEDS, episode_seeds
from neuroevo.kernels.random import Key
from neuroevo.runs.checkpoint import Checkpoint
from support.helpers import SEARCHES, TOYS, outcome

every_algorithm = pytest.mark.parametrize("algo", SEARCHES)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["pgpe", "openes", "gp"])
@pytest.mark.parametrize(("env", "threshold"), [("CartPole-v1", 475), ("Pendulum-v1", -200)])
def test_the_presets_solve_their_tasks_in_stock_gymnasium(env, threshold, algo, cli):
    cli("train", env, "--algo", algo, "--out", "run")
    assert json.loads(cli("replay", "run", "--episodes", 100, "--json").out)["mean"] >= threshold


@pytest.mark.gpu
@every_algorithm
def test_training_on_a_gpu_learns_and_resumes(algo, train):
    settings = {"algo": algo, "device": "cuda", "population": 256}
    straight = train("CartPole-v1", generations=40, **settings)
    half = train("CartPole-v1", generations=7, **settings)
    assert outcome(neuroevo.resume(half.path, generations=40)) == outcome(straight)
    assert straight.best.details["eval_return"] > 400


@every_algorithm
@pytest.mark.parametrize("sim", ["fused", "gymnasium"])
@pytest.mark.slow
def test_a_seed_gives_one_run_whatever_the_threads_and_callbacks(algo, sim, train):
    def meddle(row):
        random.random()
        np.random.rand()
        torch.rand(3)
        row.clear()

    settings = {"algo": algo, "sim": sim} | (
        {"population": 128, "episodes": 8} if sim == "fused" else {"max_episode_steps": 10}
    )
    expected = outcome(train(threads=1, **settings))
    assert outcome(train(threads=2, callbacks=[meddle], **settings)) == expected
    assert outcome(train(threads=1, seed=1, **settings))[0] != expected[0]


@every_algorithm
@pytest.mark.slow
def test_ten_generations_and_ten_more_equal_twenty(algo, train):
    straight = train(algo=algo, generations=20, eval_every=3)
    half = train(algo=algo, generations=10, eval_every=3)
    assert "eval_return" in half.history[-1]  # the extra evaluation at a stop
    moved = half.path.rename("moved")
    assert outcome(neuroevo.resume(moved, generations=20, threads=1)) == outcome(straight)
    assert outcome(neuroevo.resume(moved)) == outcome(straight)  # a finished run stays as it is
    assert outcome(neuroevo.train(config=moved / "config.toml")) == outcome(straight)


@pytest.mark.parametrize("algo", ["pgpe", "gp"])
@pytest.mark.parametrize(
    ("fault", "where"), [("nan", "reward"), ("inf", "reward"), ("inf", "observation")]
)
@pytest.mark.slow
def test_failed_members_are_counted_and_bred_out(algo, fault, where, train):
    settings = {"sigma": 1.0, "policy": "linear"} if algo == "pgpe" else {}
    arguments = {"fault": fault, "where": where}
    run = train(
        f"{TOYS}:Fragile",
        env_args=arguments,
        algo=algo,
        population=40,
        generations=25,
        episodes=4,
        **settings,
    )
    failed = [row["failed"] for row in run.history]
    assert sum(failed[:3]) > 1.5 * sum(failed[-3:]) and failed[0] > 0
    assert (
        {row["return_max"] for row in run.history}
        == {row["return_mean"] for row in run.history}
        == {-10}
    )
    assert abs(Checkpoint.load(run.path).islands[0].arrays["normalizer"][1]).max() < 1


@pytest.mark.slow
def test_when_all_members_fail_the_run_stops_and_can_be_resumed(train):
    settings = {"env_args": {"flag": str(Path("flag").absolute()), "how": "nan"}, "population": 4}
    expected = outcome(train(f"{TOYS}:Doomed", **settings))
    with pytest.raises(TrainingError, match="all 4 members failed in generation 3"):
        train(
            f"{TOYS}:Doomed",
            out="run",
            callbacks=lambda row: row["generation"] == 2 and Path("flag").touch(),
            **settings,
        )
    Path("flag").unlink()
    assert Checkpoint.load(Path("run")).row["generation"] == 2
    assert outcome(neuroevo.resume("run")) == expected


@pytest.mark.parametrize(
    "settings", [{"algo": "pgpe"}, {"algo": "pgpe", "optimizer": "adam"}, {"algo": "openes"}]
)
@pytest.mark.slow
def test_constant_reward_moves_nothing_and_warns_once(settings, train, capsys):
    first = train(f"{TOYS}:Constant", weight_decay=0, generations=1, **settings)
    capsys.readouterr()
    later = train(f"{TOYS}:Constant", weight_decay=0, generations=6, **settings)
    assert capsys.readouterr().err.count("warning: every member scored 10") == 1
    assert np.array_equal(
        *(neuroevo.load(run.path / "last.safetensors").genome for run in (first, later))
    )


@pytest.mark.slow
def test_best_is_the_best_validation_policy_and_last_is_the_last(train, cli):
    run = train(
        f"{TOYS}:Toy-v0",
        algo="openes",
        policy="linear",
        learning_rate=3.0,
        generations=12,
        eval_every=1,
    )
    scores = [row["eval_return"] for row in run.history]
    first_seed = episode_seeds(Key((0, "held out"), torch.device("cpu")), 4, VALIDATION_SEEDS)[0]
    replayed = [
        json.loads(
            cli("replay", run.path / name, "--seed", first_seed, "--episodes", 4, "--json").out
        )["mean"]
        for name in ("best.safetensors", "last.safetensors")
    ]
    assert scores[-1] < max(scores)
    assert replayed == pytest.approx([max(scores), scores[-1]], rel=1e-5)


def test_members_share_starts_that_differ_by_episode_and_generation(train):
    log = Path("starts.txt").absolute()
    run = train(
        f"{TOYS}:Recording",
        env_args={"log": log},
        population=6,
        episodes=2,
        generations=3,
        eval_every=3,
    )
    uses = sorted(Counter(log.read_text().split()).values())
    assert uses == [2] * 4 + [6] * 6  # held out at the start and the end, then training
    assert [(row["env_steps"], row["eval_steps"]) for row in run.history] == [
        (12, 4),
        (24, 4),
        (36, 8),
    ]


def test_each_stop_rule_stops(train):
    def rows(**rules):
        return train("CartPole-v1", generations=None, **rules).history

    assert len(rows(max_env_steps=1)) == len(rows(time_limit=1e-9)) == 1
    steps = [row["env_steps"] for row in rows(max_env_steps=20_000, eval_every=1)]
    assert steps[-2] < 20_000 <= steps[-1]
    scores = [row["eval_return"] for row in rows(target=300, eval_every=1)]
    assert max(scores[:-1], default=0) < 300 <= scores[-1]
    assert len(train(generations=50, callbacks=lambda row: row["generation"] == 3).history) == 3


def test_the_users_stop_rules_replace_the_presets(train):
    config = tomllib.loads(
        (train("CartPole-v1", generations=None, max_env_steps=10).path / "config.toml").read_text()
    )
    assert config["max_env_steps"] == 10 and not config.keys() & {"target", "generations", "out"}


@pytest.mark.parametrize("algo", ["pgpe", "gp"])
def test_init_carries_on_from_a_policy(algo, train):
    teacher = neuroevo.train("CartPole-v1", algo=algo, quiet=True)
    assert (
        train("CartPole-v1", init=teacher.path, generations=1, seed=5).best.details["eval_return"]
        > 450
    )
    with pytest.raises(UserError, match=r"reads 4 observations.* gives 3"):
        train("Pendulum-v1", init=teacher.path)


@pytest.mark.parametrize(
    "settings", [{"population": 10**10}, {"hidden": [100_000, 100_000]}, {"episodes": 10**11}]
)
def test_a_run_too_large_for_memory_is_refused_with_an_estimate(settings, train):
    with pytest.raises(UserError, match=r"need about [\d,.]+ GB"):
        train(**settings)
    assert not list(Path().iterdir())


def test_a_run_does_not_need_its_init_policy_again(train):
    teacher = train(generations=1)
    settings = {"init": teacher.path, "eval_every": 1, "restart_after": 1, "sigma": 1e-9}
    straight = train(generations=7, **settings)
    half = train(generations=1, **settings)
    shutil.rmtree(teacher.path)
    assert outcome(neuroevo.resume(half.path, generations=7)) == outcome(straight)
    assert Checkpoint.load(straight.path).islands[0].header["standing"]["restarts"] > 0


def test_a_restart_does_not_replace_the_last_champion(train):
    run = train(
        "CartPole-v1",
        generations=2,
        eval_every=1,
        restart_after=1,
        max_episode_steps=12,
        sigma=1.0,
        seed=1,
    )
    assert neuroevo.load(run.path / "last.safetensors").genome.any()


@pytest.mark.parametrize(
    ("answer", "generations"), [(np.True_, 1), (torch.tensor(True), 1), (np.False_, 4), (1, 4)]
)
def test_only_true_stops_a_run(answer, generations, train):
    assert len(train(callbacks=lambda row: answer).history) == generations


def test_resume_refuses_another_task_or_a_total_already_passed(train, cli):
    run = train("CartPole-v1")
    assert (
        "is on CartPole-v1, not CartPole-v0"
        in cli("resume", run.path, "--env", "CartPole-v0", status=2).err
    )
    assert "has done 4 already" in cli("resume", run.path, "--generations", 3, status=2).err


@pytest.mark.slow
def test_a_run_follows_its_files(train, cli, monkeypatch):
    Path("old.py").write_text(
        "import gymnasium\ndef make(**more): return gymnasium.make('InvertedPendulum-v5', **more)"
    )
    shutil.copy(gym.make("InvertedPendulum-v5").unwrapped.fullpath, "robot.xml")
    run = train("old.py:make", env_args="xml_file=./robot.xml", population=2, generations=2)
    moved = Path("old.py").rename("new.py").absolute()
    monkeypatch.chdir(run.path)
    cli("resume", ".", "--env", f"{moved}:make")
    assert "mean return" in cli("replay", ".").out
    assert neuroevo.load(".").task.env == f"{moved}:make"
