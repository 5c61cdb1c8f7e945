import re
import shutil
import signal
from pathlib import Path

import gymnasium as gym
import pytest

import neuroevo
from fixtures.make_samples import SAVED_GENERATIONS, SWEEP
from neuroevo.runs.metrics import read_metrics
from neuroevo.sweeps.grid import read_grid
from support.helpers import ROOT, TOYS, outcome, rows_written, wait_until

SMALL = ("--population", 4, "--eval-episodes", 2, "--out", "sweep", "--devices", "cpu", "cpu")


def states(result):
    return [line.split()[1] for line in result.out.splitlines()[1:]]


@pytest.mark.slow
def test_a_sweep_outlives_a_failed_run_and_picks_up_where_it_was(cli):
    Path("flag").touch()
    # The flag is no env argument, since a sweep refuses runs whose arguments' files have changed.
    factory = "def Doomed(): return toys.Doomed('flag', 'raise')"
    Path("flagged.py").write_text(f"import {TOYS} as toys\n{factory}")
    envs = ("flagged.py:Doomed", f"{TOYS}:Toy")
    command = ("sweep", *envs, "--algo", "PGPE", *SMALL, "--generations", 2)
    first = cli(*command, status=1)
    assert "the gearbox seized" in first.err + Path("sweep/Doomed/pgpe/seed0.log").read_text()
    assert states(first) == ["failed", "finished"]
    Path("flag").unlink()
    # As a release that lacked this setting wrote them.
    for file in Path("sweep").glob("*/pgpe/seed0.[td]*"):
        file.write_text(file.read_text().replace("restart_gain = 0.0\n", ""))
    assert states(cli(*command)) == ["finished", "skipped"]
    assert "resuming" in Path("sweep/Doomed/pgpe/seed0.log").read_text()
    assert "another --sigma" in cli(*command, "--sigma", 9, status=2).err


@pytest.mark.slow
def test_an_interrupted_sweep_gives_the_runs_that_train_gives(cli, start):
    command = ("sweep", "Pendulum-v1", "--algo", "gp", "--seeds", "3-4", *SMALL)
    process = start(*command, "--generations", 10**6)
    wait_until(lambda: rows_written("sweep/Pendulum-v1/gp/seed4") > 1)
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 143
    generations = (
        max(rows_written(folder) for folder in Path("sweep/Pendulum-v1/gp").glob("seed?")) + 3
    )
    cli(*command, "--generations", generations)
    flags = f"--algo gp --seed 4 --generations {generations} --out alone"
    cli("train", "Pendulum-v1", *flags.split(), *SMALL[:4])
    assert outcome("sweep/Pendulum-v1/gp/seed4") == outcome("alone")
    assert len(read_metrics(Path("sweep/Pendulum-v1/gp/seed3"))) == generations
    assert (
        'wandb_group = "Pendulum-v1-gp"'
        in Path("sweep/Pendulum-v1/gp/seed3/config.toml").read_text()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--seeds 4-2", "rising range"),
        ("--seeds 0-8999 --grid sigma=[1,2,3,4,5] episodes=[1,2]", "the most is 10,000"),
        ("--seeds 0-999999999999", "10,000 runs"),
        ("--algo pgpe nes", "unknown --algo"),
        ("--devices tpu", "cuda:N"),
        ("--grid sigmas=[1,2]", "unknown setting"),
        ("--grid sigma=[1,-2]", "above 0"),
        ("--grid sigma=[]", "needs values"),
        ("--grid sigma=[1,2", "brackets"),
        ("--grid sigma=[1,2] --sigma 3", "also set by --sigma"),
        ("--grid population=[4,5]", "must be even"),
    ],
)
def test_mistakes_are_found_before_anything_starts(arguments, message, cli):
    assert message in cli("sweep", "CartPole-v1", *arguments.split(), status=2).err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("words", "grid"),
    [
        (["sigma=[0.05, .1]"], {"sigma": [0.05, 0.1]}),
        (
            ["Sigma=[0.05,", "1e-1]", "policy=linear,'MLP'"],
            {"sigma": [0.05, 0.1], "policy": ["linear", "mlp"]},
        ),
        (["hidden=[[16], [32, 32], 8]"], {"hidden": [(16,), (32, 32), (8,)]}),
        (['env-args.Cmd=[[1, 0], "a,b", True]'], {"env_args.Cmd": [[1, 0], "a,b", True]}),
    ],
)
def test_a_grid_as_people_type_it(words, grid):
    assert read_grid(words) == grid


@pytest.mark.slow
def test_a_grids_runs_share_a_process_and_equal_lone_runs(train):
    Path("own.py").write_text(
        "import os\nimport gymnasium as gym\n"
        "def make(g):\n    print('process', os.getpid())\n    return gym.make('Pendulum-v1', g=g)\n"
    )
    small = {"population": 4, "eval_episodes": 2, "eval_every": 2, "episodes": 1, "generations": 2}
    small |= {"max_episode_steps": 10, "test_episodes": 2, "threads": 1}
    grid = {"env_args.g": [2, 10], "momentum": [0.5, 0.9]}
    runs = neuroevo.sweep("own.py:make", algo=["pgpe", "snes"], grid=grid, out="sweep", **small)
    assert [run.path.parent.name for run in runs] == [
        *(f"g={g},momentum={momentum}" for g in (2, 10) for momentum in (0.5, 0.9)),
        "g=2",  # snes has no momentum
        "g=10",
    ]
    assert runs[0].settings["wandb_group"] == "make-pgpe-g=2,momentum=0.5"
    logs = [Path(f"{run.path}.log").read_text() for run in runs]
    assert len({re.search(r"process \d+", log)[0] for log in logs}) == 1
    alone = train("own.py:make", algo="snes", env_args={"g": 10}, **small)
    assert outcome(runs[-1]) == outcome(alone)
    assert runs[-1].summary["test_return"] == alone.summary["test_return"]


@pytest.mark.slow
def test_a_sweep_tells_functions_apart_and_redoes_a_deleted_run():
    def light():
        return gym.make("Pendulum-v1", g=2.0)

    def heavy():
        return gym.make("Pendulum-v1", g=20.0)

    small = {"population": 4, "eval_episodes": 1, "generations": 1, "max_episode_steps": 5}
    runs = neuroevo.sweep([light, heavy], test_episodes=0, threads=1, **small)
    assert [group["task"] for group in neuroevo.compare(runs).groups] == ["light", "heavy"]
    shutil.rmtree(runs[0])
    runs = neuroevo.sweep([light, heavy], threads=1, **small)
    assert [run.summary["test_episodes"] for run in runs] == [10, 10]
    assert neuroevo.replay(runs[1], heavy).mean == pytest.approx(runs[1].summary["test_return"])


@pytest.mark.slow
def test_a_sweep_counts_its_runs_for_which_ppo_was_left_out(cli):
    small = ("--preset", "none", "--policy", "recurrent", "--generations", 1, "--seeds", 1)
    cli("sweep", "CartPole-v1", *small, "--out", "study")
    assert states(cli("sweep", "CartPole-v1", *small, "--out", "study")) == ["skipped"]


@pytest.mark.slow
def test_a_begun_sweep_keeps_its_settings_when_a_preset_changes(cli):
    shutil.copytree(ROOT / "tests/fixtures/format1/sweep", "sweep")
    runs = Path("sweep/Pendulum-v1/ars")
    for file in [*runs.glob("seed?.[td]*"), *runs.glob("seed?/config.toml")]:
        file.write_text(file.read_text().replace("sigma = 0.05", "sigma = 0.07"))
    result = cli(*SWEEP.split(), "--generations", SAVED_GENERATIONS)
    assert states(result) == ["skipped"] * 2
    assert result.err.count("keep their earlier --sigma") == 1
