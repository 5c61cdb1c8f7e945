"""W&B through its real client, offline or against a closed port on loopback; and TensorBoard."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import neuroevo
from neuroevo.runs.metrics import read_metrics
from support.helpers import ROOT, TOYS, rows_written, wait_until
from support.mujoco_envs import needs
from support.wandb_mock import serving

SMALL = shlex.split("train Pendulum-v1 --population 8 --eval-episodes 2 --islands 2 --out run")
BESIDE_A_RUN = """
import contextlib, neuroevo, wandb

own = wandb.init(id="callers", project="study")
small = dict(env="Pendulum-v1", generations=2, population=4, logger="wandb")
neuroevo.train(**small, out="first")
with contextlib.suppress(ZeroDivisionError):
    neuroevo.train(**small, out="dies", callbacks=lambda row: 1 / 0)
neuroevo.train(**small, out="refused", wandb_project="closed")
own.log({"still": 1})
own.finish(exit_code=7)
"""


def logged_to_wandb(file):
    command = [sys.executable, "-m", "wandb", "leet", "history", str(file)]
    command += ["--keys", "*", "--limit", "1000"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return json.loads(result.stdout)["rows"]


def run_advised_sync(err):
    """Runs the printed command, from another folder."""
    (command,) = re.findall(r"with: (wandb sync .*)", err)
    command = [sys.executable, "-m", *shlex.split(command)]
    result = subprocess.run(command, cwd="..", capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


def finish(process):
    _, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    return err


def test_tensorboard_has_the_series_settings_and_formulas(train):
    run = train(
        islands=2, algo="gp", generations=9, log_every=4, eval_every=6, test_episodes=1, out="a/b"
    )
    events = EventAccumulator(str(run.path)).Reload()
    tests = {"test_return", "test_std", "test_length"}
    assert set(events.Tags()["scalars"]) == run.last_row.keys() - {"generation"} | tests
    assert [event.step for event in events.Scalars("eval_return")] == [0, 6, 9]
    assert events.Scalars("test_return")[0].value == pytest.approx(run.summary["test_return"])
    assert [event.step for event in events.Scalars("island1/return_mean")] == [4, 6, 8, 9]
    assert len(run.history) == 9
    settings = events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert b"max_nodes" in settings and b"a/b" in settings
    assert run.best.formulas[0].encode() in events.Tensors("formulas")[0].tensor_proto.string_val[0]


def test_tensorboard_has_the_series_against_env_steps_across_a_resume(train):
    run = neuroevo.resume(train(generations=3), generations=6, quiet=True)
    events = EventAccumulator(str(run.path / "by_env_steps")).Reload()
    evaluated = [row for row in run.history if "eval_return" in row]
    points = events.Scalars("by_env_steps/eval_return")
    assert [point.step for point in points] == [0, *(row["env_steps"] for row in evaluated)]
    assert points[0].value == pytest.approx(run.history[0]["initial_eval_return"])


@pytest.mark.parametrize("library", [pytest.param("wandb", marks=needs("wandb"))])
class TestWandb:
    @pytest.fixture(autouse=True)
    def on_loopback_only(self, monkeypatch, tmp_path):
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            monkeypatch.delenv(name)
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{closed.getsockname()[1]}"
            variables = {
                "MODE": "offline",
                "ERROR_REPORTING": "false",
                "BASE_URL": url,
                "INIT_TIMEOUT": "3",
            }
            variables |= dict.fromkeys(
                ("X_DISABLE_STATS", "X_DISABLE_META", "X_DISABLE_MACHINE_INFO"), "true"
            )
            variables |= {"X_STATS_COREWEAVE_METADATA_BASE_URL": url}
            variables |= {
                f"{name}_DIR": str(tmp_path / name) for name in ("CACHE", "CONFIG", "DATA")
            }
            for name, value in variables.items():
                monkeypatch.setenv(f"WANDB_{name}", value)
            monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
            yield

    @pytest.fixture
    def service(self, monkeypatch):
        with serving() as service:
            monkeypatch.setenv("WANDB_BASE_URL", service.url)
            monkeypatch.setenv("WANDB_MODE", "online")
            monkeypatch.setenv("WANDB_API_KEY", "k" * 40)
            monkeypatch.setenv("WANDB_INIT_TIMEOUT", "20")
            monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "5")
            monkeypatch.setenv("WANDB_HTTP_TIMEOUT", "3")
            yield service

    def test_a_service_that_goes_down_does_not_hold_up_the_exit(self, library, service, start):
        slow = ("--env-args", "delay=0.01", "--population", 4, "--eval-episodes", 1)
        place = ("--logger", "wandb", "--wandb-project", "team/gaits", "--out", "run")
        process = start("train", f"{TOYS}:Toy-v0", *slow, "--generations", 6, *place)
        wait_until(lambda: rows_written("run") >= 2)
        service.is_down = True
        _, err = process.communicate(timeout=90)
        assert process.returncode == 0 and "W&B may lack the last rows" in err
        assert list(service.runs.values()) == [("team", "gaits")]
        assert json.loads(Path("run/wandb.json").read_text())["kept"] == 0
        service.is_down = False
        run_advised_sync(err)
        assert list(service.exit_codes) == list(service.runs)

    def test_the_printed_command_uploads_an_offline_run(self, library, service, start, monkeypatch):
        monkeypatch.setenv("WANDB_MODE", "offline")
        err = finish(start(*SMALL, "--logger", "wandb", "--generations", 2, "--out", "my run"))
        assert not service.runs
        run_advised_sync(err)
        assert list(service.runs) == [json.loads(Path("my run/wandb.json").read_text())["id"]]

    @pytest.mark.parametrize(
        "under_agent", [False, pytest.param(True, marks=pytest.mark.exhaustive)]
    )
    def test_two_processes_do_not_share_an_inherited_id(
        self, library, under_agent, start, monkeypatch
    ):
        monkeypatch.setenv("WANDB_RUN_ID", "inherited")
        if under_agent:
            monkeypatch.setenv("WANDB_SWEEP_ID", "abc")
        command = (*SMALL, "--logger", "wandb", "--generations", 1)
        for process in [start(*command, "--out", f"{name}/run") for name in "ab"]:
            finish(process)
        names = [file.name for file in Path().glob("*/run/wandb/offline-run-*/*.wandb")]
        assert len(names) == 2 and names.count("run-inherited.wandb") == 1

    def test_a_training_does_not_join_another_machines_run(
        self, library, service, start, monkeypatch
    ):
        service.runs["inherited"] = ("me", "neuroevo")
        monkeypatch.setenv("WANDB_RUN_ID", "inherited")
        err = finish(start(*SMALL, "--logger", "wandb", "--generations", 1))
        own_id = json.loads(Path("run/wandb.json").read_text())["id"]
        assert "gets an id of its own" in err
        assert own_id != "inherited" and service.exit_codes == {own_id: 0}

    def test_each_training_is_its_own_run_beside_the_callers(self, library, service, monkeypatch):
        service.refused_projects.add("closed")
        monkeypatch.setenv("WANDB_RUN_ID", "wanted")
        result = subprocess.run(
            [sys.executable, "-c", BESIDE_A_RUN], capture_output=True, text=True, timeout=150
        )
        assert result.returncode == 0, result.stderr
        ids = [json.loads(Path(name, "wandb.json").read_text())["id"] for name in ("first", "dies")]
        assert ids[0] == "wanted" != ids[1]
        assert service.exit_codes == {"wanted": 0, ids[1]: 1, "callers": 7}

    def test_one_run_has_every_row_of_each_island_across_a_kill(self, library, start):
        options = shlex.split(
            "--algo gp --logger wandb --log-every 1 --checkpoint-every 0 --generations 150"
        )
        naming = shlex.split(
            "--wandb-project gaits --wandb-group herd --wandb-name 'first try' --wandb-tags tag-one"
        )
        process = start(*SMALL, *options, *naming, "--processes", 2)
        wait_until(lambda: rows_written("run") >= 20)
        process.kill()
        process.wait()
        finish(start("resume", "run", "--generations", 160))
        finish(start("resume", "run", "--generations", 163, "--processes", 1))

        files = sorted(Path("run/wandb").glob("offline-run-*/*.wandb"))
        assert len(files) == 3 and len({file.name for file in files}) == 1
        rows = [row for file in files[1:] for row in logged_to_wandb(file)]
        logged = {row["generation"]: row for row in rows if "island1/return_mean" in row}
        for row in read_metrics(Path("run")):
            assert {name: logged[row["generation"]][name] for name in row} == pytest.approx(row)
        content = files[-1].read_bytes()
        for word in ("gaits", "herd", "first try", "tag-one", "max_nodes", "best.safetensors"):
            assert word.encode() in content
        (table,) = files[-1].parent.rglob("formulas*.table.json")
        assert json.loads(table.read_text())["data"][0][0] == "torque"

    def test_the_clip_is_logged(self, library, start):
        finish(
            start(
                *SMALL, "--logger", "wandb", "--clip", "--generations", 2, "--max-episode-steps", 10
            )
        )
        (video,) = Path("run/wandb").rglob("media/videos/clip*.gif")
        assert video.read_bytes() == Path("run/clip.gif").read_bytes()

    @pytest.mark.parametrize(
        ("key", "message"), [("", "no login"), ("k" * 40, "cannot be reached")]
    )
    def test_without_a_login_or_a_service_training_goes_on(
        self, library, key, message, start, monkeypatch
    ):
        monkeypatch.delenv("WANDB_MODE")
        if key:
            monkeypatch.setenv("WANDB_API_KEY", key)
        assert message in finish(
            start(*SMALL, "--logger", "wandb", "--generations", 3, stdin=subprocess.DEVNULL)
        )
        (file,) = Path("run/wandb").glob("offline-run-*/*.wandb")
        assert [row["generation"] for row in logged_to_wandb(file)] == [0, 1, 2, 3]
        assert b"test_return" in file.read_bytes()

    def test_the_example_sweep_runs_as_an_agent_would_start_it(self, library, start, monkeypatch):
        import yaml

        sweep = yaml.safe_load((ROOT / "envs/wandb_sweep.yaml").read_text())
        values = {
            name: each["values"][0] if "values" in each else each["min"]
            for name, each in sweep["parameters"].items()
        }
        Path("sweep.yaml").write_text(
            yaml.safe_dump(
                {"wandb_version": 1} | {name: {"value": value} for name, value in values.items()}
            )
        )
        for name, value in {
            "SWEEP_ID": "abc",
            "RUN_ID": "agent123",
            "PROJECT": "tuning",
            "SWEEP_PARAM_PATH": "sweep.yaml",
        }.items():
            monkeypatch.setenv(f"WANDB_{name}", value)
        assert sweep["command"][0] == "neuroevo" and sweep["command"][-1] == "${args}"
        finish(
            start(
                *sweep["command"][1:-1],
                *(f"--{name}={value}" for name, value in values.items()),
                "--generations=5",
            )
        )
        (file,) = Path("runs").glob("*/wandb/offline-run-*/run-agent123.wandb")
        assert sweep["metric"]["name"] in logged_to_wandb(file)[-1]
        assert (
            tomllib.loads((file.parents[2] / "config.toml").read_text())["hidden"]
            == values["hidden"]
        )
