"""A wheel and an install from git each work from another folder, with no compiler on the PATH."""

import json
import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from support.helpers import ROOT, few_in_ci


def run(*command, **options):
    result = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("route", few_in_ci(["wheel", "git"], ["wheel"]))
def test_an_install_trains_and_replays_without_a_compiler(route, tmp_path):
    source = tmp_path / "source"
    venv = tmp_path / "venv"
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache", "__pycache__", "tests"),
    )
    pip = (sys.executable, "-m", "pip", "-q")
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    if route == "wheel":
        run(*pip, "wheel", *offline, "-w", "dist", source)
        (package,) = Path("dist").glob("neuroevo-*-py3-none-any.whl")
    else:
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        for command in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "source"]):
            run("git", *command, cwd=source)
        package = f"git+{source.as_uri()}"

    # The new environment borrows this one's dependencies, but not its editable neuroevo.
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(
        "\n".join(site.getsitepackages())
    )
    run(venv / "bin/python", "-m", "pip", "install", "-q", "--ignore-installed", *offline, package)
    shutil.rmtree(source)

    elsewhere = tmp_path / "elsewhere"
    for name in ("cuda", "envs", "policies"):  # users have folders of these names
        (elsewhere / name).mkdir(parents=True)
    environment = {
        "PATH": str(venv / "bin"),
        "NEUROEVO_CACHE": str(tmp_path / "cache"),
        "HOME": os.devnull,
    }
    options = {"cwd": elsewhere, "env": environment}
    assert str(venv) in run(
        venv / "bin/python", "-c", "import neuroevo; print(neuroevo.__file__)", **options
    )
    run(venv / "bin/neuroevo", "train", "CartPole-v1", "--out", "run", **options)
    run(venv / "bin/neuroevo", "train", "Blackjack-v1", "--algo=gp", "--generations=1", **options)
    example = ("examples/reactor.py:Reactor", "--generations=1", "--test-episodes=0", "--out=tank")
    run(venv / "bin/neuroevo", "train", *example, **options)
    run(venv / "bin/neuroevo", "replay", "tank", "--episodes=1", **options)
    for policy in ("run", "cartpole"):
        scores = json.loads(run(venv / "bin/neuroevo", "replay", policy, "--json", **options))
        assert scores["mean"] >= 475
