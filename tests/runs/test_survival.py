"""No run is lost: kills, signals, failing envs, full disks and crowded folders."""

import errno
import os
import random
import shlex
import signal
import time
from pathlib import Path

import psutil
import pytest
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

import neuroevo
from neuroevo import UserError
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.formats.schema import FORMAT_VERSION
from neuroevo.runs.metrics import before_training
from support.helpers import TOYS, few_in_ci, outcome, rows_written, wait_until


def gone(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(running, processes))


@pytest.mark.slow
@pytest.mark.parametrize("algo", few_in_ci(["pgpe", "openes", "gp"], ["gp"]))
def test_kill_9_at_any_moment_changes_nothing(algo, cli, start):
    command = shlex.split(
        f"train Pendulum-v1 --algo {algo} --generations 151 --population 64 --checkpoint-every 0.01"
    )
    cli(*command, "--out", "alone")
    generator = random.Random(algo)
    process = start(*command, "--out", "killed")
    wait_until(Path("killed").exists)
    for _ in range(4):  # first as the folder appears, then at random moments
        process.kill()
        assert process.wait() == -signal.SIGKILL
        goal = rows_written("killed") + generator.randint(1, 15)
        process = start("resume", "killed")
        wait_until(lambda goal=goal: rows_written("killed") >= goal)
        time.sleep(generator.uniform(0, 0.01))
    process.kill()
    process.wait()
    cli("resume", "killed")
    assert outcome("killed") == outcome("alone")


@pytest.mark.slow
@pytest.mark.parametrize(
    "number",
    few_in_ci([signal.SIGINT, signal.SIGTERM, signal.SIGKILL], [signal.SIGINT, signal.SIGKILL]),
)
def test_a_signal_ends_the_run_and_its_workers_and_loses_nothing(number, cli, start):
    command = shlex.split(
        f"train {TOYS}:Toy-v0 --env-args delay=0.001 --population 4 --generations 25 "
        "--eval-episodes 2"
    )
    cli(*command, "--out", "alone")
    process = start(*command, "--out", "run", "--threads", 2)
    wait_until(lambda: rows_written("run") >= 3)
    workers = psutil.Process(process.pid).children()
    process.send_signal(number)
    _, err = process.communicate(timeout=30)
    wait_until(lambda: gone(workers), 10)
    assert len(workers) == 2 and "Traceback" not in err
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number and "neuroevo resume run" in err
        assert Checkpoint.load(Path("run")).row["generation"] >= 2
    cli("resume", "run")
    assert outcome("run") == outcome("alone")


@pytest.mark.slow
@pytest.mark.parametrize(
    "task",
    [
        (f"{TOYS}:Toy-v0", "--env-args", "delay=1000"),
        ("Pendulum-v1", "--max-episode-steps", 10**6, "--population", 10**4),
    ],
)
def test_ctrl_c_does_not_wait_for_a_long_generation(task, start):
    process = start("train", *task, "--out", "run")
    wait_until(Path("run/metrics.jsonl").exists)
    time.sleep(2)
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 130 and Path("run/checkpoint.safetensors").exists()


@pytest.mark.parametrize(
    ("how", "message"), [("raise", "ZeroDivisionError: the gearbox seized"), ("die", "status 7")]
)
@pytest.mark.slow
def test_a_failing_env_ends_the_run_with_its_own_error(how, message, cli, train):
    settings = {"env_args": {"flag": Path("flag").absolute(), "how": how}, "population": 4}
    expected = outcome(train(f"{TOYS}:Doomed", **settings))
    before = psutil.Process().children()
    train(f"{TOYS}:Doomed", generations=2, out="run", **settings)
    Path("flag").mkdir()  # a new file among the env's arguments would count as another task
    assert message in cli("resume", "run", "--generations", 4, status=1).err
    assert psutil.Process().children() == before
    Path("flag").rmdir()
    assert outcome(neuroevo.resume("run")) == expected


def test_a_full_disk_leaves_the_last_checkpoint(train, cli, monkeypatch):
    expected = outcome(train(generations=8))
    run = train(generations=4)
    saved = (run.path / "checkpoint.safetensors").read_bytes()
    real_fsync = os.fsync

    def fsync(descriptor):
        if any(
            path.stat().st_ino == os.fstat(descriptor).st_ino
            for path in run.path.glob(".checkpoint*")
        ):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real_fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        err = cli("resume", run.path, "--generations", 8, status=1).err
    assert "No space left" in err
    assert "checkpoint-previous.safetensors" in err
    assert not list(run.path.glob("*.partial"))
    assert (run.path / "checkpoint.safetensors").read_bytes() == saved
    assert outcome(neuroevo.resume(run.path)) == expected


def test_a_truncated_checkpoint_is_refused_and_left_alone(train, cli):
    run = train()
    expected = outcome(run)
    checkpoint = run.path / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:200])
    (run.path / "checkpoint-previous.safetensors").unlink()
    assert "truncated" in cli("resume", run.path, status=2).err and outcome(run) == expected
    checkpoint.unlink()  # as the message says
    assert outcome(neuroevo.resume(run.path)) == expected


def test_an_edited_config_cannot_misread_the_checkpoint(train, cli):
    config = train(hidden=7).path / "config.toml"
    config.write_text(config.read_text().replace("    7,", "    9,"))
    assert "does not fit" in cli("resume", config.parent, status=2).err
    current = f"format_version = {FORMAT_VERSION}"
    config.write_text(config.read_text().replace(current, "format_version = 99"))
    assert "upgrade neuroevo" in cli("resume", config.parent, status=2).err


def test_used_and_busy_folders_are_refused(train, cli):
    def intrude(row):
        with pytest.raises(UserError, match="another process is training"):
            neuroevo.resume("run")
        assert "already holds a run" in cli("train", "CartPole-v1", "--out", "run", status=2).err

    Path("run").mkdir()
    expected = outcome(train(out="run", callbacks=intrude))
    assert "neuroevo resume run" in cli("train", "CartPole-v1", "--out", "run", status=2).err
    assert "not an empty folder" in cli("train", "CartPole-v1", "--out", ".", status=2).err
    assert "not a run folder" in cli("resume", ".", status=2).err
    assert outcome("run") == expected


@pytest.mark.slow
def test_of_two_runs_into_one_folder_one_wins(start):
    processes = [start("train", "CartPole-v1", "--out", "run", "--seed", seed) for seed in (0, 1)]
    assert sorted(process.wait() for process in processes) == [0, 2]


def test_generations_past_the_checkpoint_appear_once_after_a_resume(train):
    run = train(generations=10, eval_every=3)
    checkpoint = (run.path / "checkpoint.safetensors").read_bytes()
    neuroevo.resume(run.path, generations=14)
    (run.path / "checkpoint.safetensors").write_bytes(checkpoint)  # as if killed at 14, in mid-line
    with (run.path / "metrics.jsonl").open("a") as file:
        file.write('{"generation": 15, "env_')
    history = neuroevo.resume(run.path, generations=20).history
    assert [row["generation"] for row in history] == list(range(1, 21))

    events = event_accumulator.EventAccumulator(str(run.path)).Reload()
    served = plugin_event_accumulator.EventAccumulator(str(run.path)).Reload()
    rows = [before_training(history[0]), *history]
    for name in ("return_mean", "eval_return"):
        expected = [(row["generation"], pytest.approx(row[name])) for row in rows if name in row]
        assert [(event.step, event.value) for event in events.Scalars(name)] == expected
        assert [event.step for event in served.Tensors(name)] == [step for step, _ in expected]
