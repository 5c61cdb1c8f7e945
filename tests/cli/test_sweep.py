import signal
from pathlib import Path

import pytest

from neuroevo.runs.metrics import read_metrics
from support.helpers import TOYS, outcome, rows_written, wait_until

SMALL = ("--population", 4, "--eval-episodes", 2, "--out", "sweep", "--devices", "cpu", "cpu")


def states(result):
    return [line.split()[1] for line in result.out.splitlines()[1:]]


@pytest.mark.slow
def test_a_sweep_outlives_a_failed_run_and_picks_up_where_it_was(cli):
    Path("flag").touch()
    arguments = ("--env-args", f"flag={Path('flag').absolute()}", "how=raise", "--generations", 2)
    Path("quiet.py").write_text(f"from {TOYS} import Toy\ndef Calm(flag, how): return Toy()")
    command = ("sweep", f"{TOYS}:Doomed", "quiet.py:Calm", "--algo", "PGPE", *SMALL, *arguments)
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
        ("--algo pgpe nes", "unknown --algo"),
        ("--devices tpu", "cuda:N"),
    ],
)
def test_mistakes_are_found_before_anything_starts(arguments, message, cli):
    assert message in cli("sweep", "CartPole-v1", *arguments.split(), status=2).err
    assert not list(Path().iterdir())
