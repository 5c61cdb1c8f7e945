"""scripts/gpu_check, on the CPU at tiny sizes, and with stand-ins for what goes wrong."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

from benchmarks import gpu_check, gpu_jobs, gpu_timing
from benchmarks.gpu_rows import ROWS, Training
from neuroevo.controllers.policy_file import settings_of
from neuroevo.kernels import cpu
from neuroevo.settings.layers import read_layer
from neuroevo.settings.resolve import new_config
from support.helpers import ROOT
from support.workloads import WORKLOADS

TINY = gpu_timing.Bench("cpu", seconds=0, tiny=True)
PENDULUM = "fused Pendulum-v1 mlp-16 1x256x16"
IN_CI = ("fused Pendulum-v1 gp 64x256x16", "loss arithmetic 1000x64", "breeding 1000")
BREEDING = [name for name in ROWS if name.startswith("breeding")]


def report():
    return json.loads(Path("gpu_check.json").read_text())


@pytest.mark.slow
def test_the_script_reports_whole_and_kernel_rates():
    command = [ROOT / "scripts/gpu_check", "--device=cpu", "--tiny", "--only", PENDULUM]
    output = subprocess.check_output(command, env=os.environ | {"PYTHON": sys.executable})
    assert PENDULUM in output.decode()
    assert list(report()) == ["gpu", PENDULUM]
    figures = report()[PENDULUM]
    steps = gpu_timing.TINY * 2 * gpu_timing.TINY  # members x episodes x steps
    assert figures["kernel"] * figures["kernel_ms"] / 1000 == pytest.approx(steps, rel=0.01)
    assert figures["whole"] * figures["whole_ms"] / 1000 == pytest.approx(steps, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [name if name in IN_CI else pytest.param(name, marks=pytest.mark.exhaustive) for name in ROWS],
)
def test_each_row_runs(name):
    for module in ROWS[name].needs:
        pytest.importorskip(module)
    figures = gpu_timing.result_of(ROWS[name], TINY)
    if figures.pop("status") == "skipped":
        pytest.skip(figures["reason"])
    assert min(figures.values()) > 0


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if isinstance(row, Training)])
def test_each_training_row_has_the_size_in_its_name(name, capfd):
    row = ROWS[name]
    try:
        settings = gpu_timing.training_settings(row, gpu_timing.Bench("cuda", 0))
    except gpu_timing.Skipped as reason:
        pytest.skip(str(reason))
    config = new_config(read_layer(settings | {"env": row.env}), {}, settings_of)
    assert name.endswith(f" {config.islands}x{config.algorithm.population}x{config.episodes}")
    assert not capfd.readouterr().err


# Stands in for gpu_timing.py. Each row logs when it runs, and then does as $DEEDS says.
TIMER = """
import json, os, sys, time
options = dict(word[2:].split("=") for word in sys.argv[1:] if "=" in word)
is_timed = options["seconds"] != "0"
for name in (word for word in sys.argv[1:] if not word.startswith("--")):
    with open(os.environ["LOG"], "a") as log:
        print("timed" if is_timed else "compiled", name, file=log)
    deed = json.loads(os.environ["DEEDS"]).get(name) if is_timed else "meet"
    while deed == "meet" and open(os.environ["LOG"]).read().count("compiled") < 3:
        time.sleep(0.01)
    if deed == "crash":
        sys.exit("an illegal memory access")
    if deed == "hang":
        time.sleep(60)
    with open(options["records"], "a") as records:
        seen = json.load(open(os.environ["REPORT"]))
        print(json.dumps({name: {"status": "passed", "seen": seen}}), file=records)
"""


@pytest.fixture
def check(monkeypatch, tmp_path):
    monkeypatch.setattr(gpu_check, "TIMER", ["-c", TIMER])
    monkeypatch.setattr(gpu_check, "describe", lambda device: {"status": "passed"})
    monkeypatch.setenv("LOG", str(tmp_path / "log"))
    monkeypatch.setenv("REPORT", str(tmp_path / "gpu_check.json"))

    def run(*options, deeds=()):
        monkeypatch.setenv("DEEDS", json.dumps(dict(zip(BREEDING, deeds, strict=False))))
        before = psutil.Process().children()
        status = gpu_check.main(["--processes=3", "--only", "breeding", *options])
        assert psutil.Process().children() == before
        return status

    return run


def test_rows_compile_side_by_side_and_are_then_timed_in_turn(check):
    """No stand-in finishes compiling until all three have begun."""
    began = time.monotonic()
    assert check() == 0
    assert time.monotonic() - began < 60
    log = Path("log").read_text().splitlines()
    assert sorted(log[:3]) == [f"compiled {name}" for name in BREEDING]
    assert log[3:] == [f"timed {name}" for name in BREEDING]


@pytest.mark.slow
def test_a_row_that_crashes_or_hangs_costs_only_itself(check, monkeypatch):
    monkeypatch.setattr(gpu_check, "ROW_LIMIT", 2)
    assert check(deeds=["crash", "hang"]) == 1
    crashed, hung, last = (report()[name] for name in BREEDING)
    assert "illegal memory access" in crashed["output"]
    assert hung == {"status": "failed", "output": "not finished after 2 s"}
    # The file had the first results while the last row ran.
    assert [last["seen"][name]["status"] for name in BREEDING] == ["failed", "failed", "unfinished"]


@pytest.mark.slow
def test_the_budget_ends_the_check(check):
    assert check("--budget=3", deeds=[None, "hang"]) == 0
    reasons = [report()[name].get("reason") for name in BREEDING]
    assert reasons == [None, "out of time", "out of time"]


def test_what_is_missing_is_skipped(check, monkeypatch):
    monkeypatch.setattr(gpu_check, "_is_installed", lambda module: module != "gymnax")
    assert check("evosax") == 0
    assert report()["evosax Pendulum-v1 1x16384x16"]["reason"] == "needs gymnax"

    monkeypatch.setattr(gpu_check, "describe", lambda device: {"status": "skipped"})
    assert check() == 0
    assert list(report()) == ["gpu"]


SUITE = """
import pytest
def test_for_a_cpu(): assert False
@pytest.mark.gpu
@pytest.mark.parametrize("case", ["passes", "fails", "is skipped", "passes too", "dies"])
def test_it(case):
    if case == "is skipped":
        pytest.skip()
    if case == "dies":
        import os; os._exit(1)
    assert case != "fails"
"""


@pytest.mark.slow
def test_the_gpu_tests_are_shared_out_and_each_is_accounted_for(check, monkeypatch, tmp_path):
    Path("test_suite.py").write_text(SUITE)
    Path("test_other.py").write_text("import a_missing_library")
    monkeypatch.setattr(gpu_jobs, "ROOT", tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "scripts"))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    assert gpu_check.main(["--processes=4", "--only", "tests"]) == 1
    tests = report()["tests"]
    assert tests["counts"] == {"passed": 2, "failed": 1, "skipped": 2, "unfinished": 1}
    assert "AssertionError" in tests["not_passed"]["test_suite.py::test_it[fails]"]["output"]

    Path("conftest.py").write_text("raise SystemError('a broken installation')")
    assert gpu_check.main(["--processes=1", "--only", "tests"]) == 1
    assert "a broken installation" in report()["tests"]["output"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++"), reason="needs c++")
def test_without_ziglang_the_tests_compile_unoptimized_and_get_the_same_bits(monkeypatch):
    expected = WORKLOADS["rollout-tree"]()
    monkeypatch.delenv("CXX", raising=False)
    assert gpu_check.environment_of_tests() == {}

    monkeypatch.setattr(gpu_check, "_is_installed", lambda module: False)
    monkeypatch.setenv("CXX", gpu_check.environment_of_tests()["CXX"])
    monkeypatch.setattr(cpu, "load", cpu.load.__wrapped__)
    torch.testing.assert_close(WORKLOADS["rollout-tree"](), expected, rtol=0, atol=0)
