"""A NumpyTask: its rate, the time to its first generation, and the two examples' formulas."""

import multiprocessing
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.classic import PGPE
from benchmarks.measure import Figures, Pair, median_pair, training_rate
from neuroevo.system.resources import usable_cores
from neuroevo.system.user_code import call_factory

EXAMPLES = Path(__file__).parents[2] / "examples"
REACTOR = f"{EXAMPLES / 'reactor.py'}:Reactor"


def _bare_stepping(seconds: float) -> float:
    env = call_factory(REACTOR).as_env()
    steps = 0
    start = time.perf_counter()
    while time.perf_counter() - start < seconds:
        env.reset(seed=steps)
        for _ in range(env.max_episode_steps):
            env.step([-0.5])
        steps += env.max_episode_steps
    return steps / (time.perf_counter() - start)


def reactor(device: str) -> Figures:
    """PGPE with an MLP of 16 and 256 members x 16 episodes, against as_env() on every core.

    The env is stepped with no policy and no search.
    """
    cores = usable_cores()
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        pair = median_pair(
            Pair(
                training_rate(REACTOR, device=device, population=256, **PGPE),
                sum(pool.map(_bare_stepping, [3.0] * cores, chunksize=1)),
            )
            for _ in range(3)
        )
    return pair.figures("as_env", ours="fused")


def _seconds_to_first_generation(algo: str, device: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-m", "neuroevo", "train", REACTOR, "--algo", algo]
        words += ["--device", device, "--generations", "1", "--test-episodes", "0"]
        environment = os.environ | {"NEUROEVO_CACHE": f"{folder}/cache"}
        start = time.perf_counter()
        with subprocess.Popen(
            words, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process:
            times = [
                time.perf_counter() for line in process.stdout if line.startswith(b"generation")
            ]
        return times[0] - start


def first_generation(device: str) -> Figures:
    """Seconds from a process's start until the reactor's first generation ends, with no cache."""
    return {
        algo: statistics.median(_seconds_to_first_generation(algo, device) for _ in range(3))
        for algo in ("sep-cmaes", "gp", "ppo")
    }


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _example(name: str, seed: int) -> Figures:
    before = _children_seconds()
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, str(EXAMPLES / name), "--seed", str(seed)]
        out = subprocess.run(words, cwd=folder, check=True, capture_output=True, text=True).stdout
    (baseline, _), (evolved, formula) = re.findall(r"return (\S+) with (.*)", out)
    figures = {"baseline": float(baseline), "evolved": float(evolved), "formula": formula}
    return figures | {"core_seconds": _children_seconds() - before}


def baselines(device: str) -> Figures:
    """The examples' formulas against PI and LQR on 100 episodes of as_env(), for seeds 0 to 2."""
    return {
        f"{name} {seed}": _example(name, seed)
        for name in ("reactor.py", "crane.py")
        for seed in range(3)
    }
