"""The Python API in a real Jupyter kernel."""

import base64
import sys

import pytest
from jupyter_client.manager import KernelManager

TRAIN = """
import gymnasium as gym
import neuroevo

small = dict(population=8, eval_episodes=2, max_episode_steps=10, test_episodes=2, threads=1)
run = neuroevo.train("Pendulum-v1", algo="gp", generations=3, out="run", **small)
run
"""
SWEEP = """
def light():
    return gym.make("Pendulum-v1", g=1.0)

runs = neuroevo.sweep(light, grid={"sigma": [0.1, 0.2]}, generations=1, out="sweep", **small)
neuroevo.compare(runs)
"""


@pytest.fixture
def cell(tmp_path):
    """Runs code, and gives what a notebook would show, by the kind of each message."""
    manager = KernelManager(ip="127.0.0.1")
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(60)

    def run(code):
        shown = {}

        def note(message):
            shown.setdefault(message["msg_type"], []).append(message["content"])

        client.execute_interactive(code, output_hook=note, timeout=180)
        assert "error" not in shown, shown["error"]
        return shown

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def result(shown):
    return shown["execute_result"][0]["data"]


def redrawn(shown):
    return " ".join(each["data"]["text/plain"] for each in shown["update_display_data"])


@pytest.mark.slow
def test_runs_comparisons_and_formulas_display_themselves(cell):
    training = cell(TRAIN)
    assert "generation 1/3" in redrawn(training)
    assert "test return" in "".join(each["text"] for each in training["stream"])
    assert base64.b64decode(result(training)["image/png"]).startswith(b"\x89PNG")
    assert r"\mathrm{torque} &=" in result(cell("run.best"))["text/latex"]

    sweep = cell(SWEEP)
    assert "sweep/light/sep-cmaes/sigma=0.2" in redrawn(sweep)
    assert "image/png" in result(sweep) and "sigma=0.1" in result(sweep)["text/plain"]
