import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import HealthCheck, settings

import neuroevo
from neuroevo.cli import main
from neuroevo.kernels import launch
from neuroevo.system import user_code
from support.emulator import emulate_cuda

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)

if os.name == "nt":  # these files name signals that Windows lacks, or imitate it
    collect_ignore = [
        "parallel/test_ranks.py",
        "runs/test_leaks.py",
        "runs/test_survival.py",
        "test_windows.py",
    ]


def pytest_addoption(parser):
    parser.addoption(
        "--exhaustive", action="store_true", help="also run the tests that are too long for CI"
    )


def pytest_configure(config):
    if not config.getoption("--exhaustive"):  # these tests take few steps, and wait for compiling
        os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("exhaustive") and not item.config.getoption("--exhaustive"):
        pytest.skip("needs --exhaustive")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test works in its own folder, and a kernel's outputs start as poison."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    monkeypatch.setattr(user_code, "imported_files", [])  # or every later worker would import them

    def poisoned(like, *shape, dtype=torch.float32):
        return like.new_full(shape, torch.nan if dtype.is_floating_point else 113, dtype=dtype)

    monkeypatch.setattr(launch, "uninitialized", poisoned)


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("emulated", marks=pytest.mark.slow),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ]
)
def device(request, monkeypatch):
    """Runs a test on each back end of the kernels."""
    if request.param == "emulated":
        emulate_cuda(monkeypatch)
    return torch.device("cuda", 0) if request.param == "cuda" else torch.device("cpu")


@pytest.fixture
def cli(capfd):
    """Runs a command in this process."""

    def run(*arguments, status=0):
        capfd.readouterr()
        code = main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        assert code == status, err
        if status == 2:
            assert err.count("error:") == 1 and "Traceback" not in err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def start():
    """Starts a command in a process of its own, and ends it with the test."""
    processes = []

    def begin(*arguments, **options):
        command = [sys.executable, "-m", "neuroevo", *map(str, arguments)]
        processes.append(
            subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
            )
        )
        return processes[-1]

    yield begin
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def train():
    """neuroevo.train, small and quiet."""

    def run(env="Pendulum-v1", **settings):
        small = {
            "population": 16,
            "episodes": 2,
            "eval_episodes": 4,
            "eval_every": 2,
            "generations": 4,
            "test_episodes": 0,
        }
        return neuroevo.train(env, quiet=True, **small | settings)

    return run
