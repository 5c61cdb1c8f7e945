"""No process or service outlives a run, or holds it up."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import neuroevo
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.system.signals import stopping_on_signals
from support.helpers import few_in_ci, rows_written, wait_until
from support.toy_envs import Toy


class WithChild(Toy):
    """Owns a process, and leaves a file for as long as it is open."""

    def __init__(self, fails=False, closing=0.0):
        super().__init__(delay=0.002)
        self.fails = fails
        self.closing = closing
        self.child = subprocess.Popen(["sleep", "300"], start_new_session=True)
        self.mark = Path(f"open-{self.child.pid}").resolve()
        self.mark.touch()

    def reward(self, action):
        if self.fails:
            raise RuntimeError("the simulator broke")
        return super().reward(action)

    def close(self):
        time.sleep(self.closing)
        self.child.kill()
        self.child.wait()
        self.mark.unlink()


def open_envs():
    return list(Path().glob("open-*"))


@pytest.fixture(autouse=True)
def no_child_stays(isolated):
    yield
    for mark in open_envs():
        os.kill(int(mark.name.removeprefix("open-")), signal.SIGKILL)


@pytest.mark.slow
def test_every_env_is_closed_after_an_error(train):
    with pytest.raises(neuroevo.TrainingError, match="the simulator broke"):
        train(WithChild, env_args={"fails": True}, threads=2)
    assert not open_envs()


@pytest.mark.slow
@pytest.mark.parametrize("number", few_in_ci([signal.SIGINT, signal.SIGUSR1], [signal.SIGUSR1]))
def test_every_env_is_closed_after_a_signal_however_slowly(number, start):
    task = (f"{__file__}:WithChild", "--env-args", "closing=2.5", "--population", 4)
    process = start("train", *task, "--threads", 2, "--out", "run")
    wait_until(lambda: rows_written("run") >= 2)
    assert len(open_envs()) == 3
    process.send_signal(number)
    _, err = process.communicate(timeout=60)
    assert process.returncode == 128 + number and "Traceback" not in err
    assert Checkpoint.load(Path("run")).generation >= 1
    assert not open_envs()


def test_a_hangup_stops_a_run_unless_it_is_ignored():
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        with pytest.raises(SystemExit, match="129"), stopping_on_signals():
            signal.raise_signal(signal.SIGHUP)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        with stopping_on_signals():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["numpy", "libtorch"])
def test_ctrl_c_during_start_up_is_quiet(library, start):
    heeding = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    process = start("train", "Pendulum-v1", preexec_fn=heeding)
    maps = Path(f"/proc/{process.pid}/maps")
    wait_until(lambda: library in maps.read_text())
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=30)[1] == ""
    assert process.returncode == 130


@pytest.mark.slow
def test_a_killed_sweeps_run_ends_and_is_resumed(start, cli):
    sweep = ("sweep", "Pendulum-v1", "--population", 8, "--out", "study")
    folder = "study/Pendulum-v1/pgpe/seed0"
    process = start(*sweep, "--generations", 10**7)
    wait_until(lambda: rows_written(folder) >= 3)
    (run,) = psutil.Process(process.pid).children()
    process.kill()
    result = cli(*sweep, "--max-env-steps", 1)
    assert "finished" in result.out
    assert not run.is_running() or run.status() == psutil.STATUS_ZOMBIE
    assert rows_written(folder) >= 3


def test_a_second_job_with_torchruns_default_id_says_that_it_continues(train, monkeypatch, capfd):
    ranks = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1"}
    for name, value in (ranks | {"TORCHELASTIC_RUN_ID": "none"}).items():
        monkeypatch.setenv(name, value)
    train(out="run")
    assert "already holds" not in capfd.readouterr().err
    train(out="run")
    assert (
        "already holds a run with these settings, and this continues it" in capfd.readouterr().err
    )


def test_a_slow_compiler_is_named(tmp_path):
    environment = os.environ | {"CXX": "g++", "NEUROEVO_CACHE": str(tmp_path)}
    program = "from neuroevo.kernels.compiler import library_for; library_for('a', 'int a;')"
    result = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert "unset CXX to use the bundled clang" in result.stderr
