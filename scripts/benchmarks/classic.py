"""The fused classic control tasks and the worker backend."""

import functools
import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import psutil

from benchmarks.measure import (
    Figures,
    Pair,
    Settings,
    command,
    history,
    median_pair,
    steady_rate,
    training_rate,
)
from neuroevo.system.resources import usable_cores
from neuroevo.tasks.task import quiet_mujoco

TASKS = ("Pendulum-v1", "CartPole-v1", "Acrobot-v1")
PGPE: Settings = {"algo": "pgpe", "policy": "mlp", "hidden": 16, "episodes": 16}


def _population(device: str) -> int:
    return 256 if device == "cpu" else 16384


def pgpe(device: str) -> Figures:
    """Env steps per second: PGPE, MLP of 16, 256 members (16,384 on a GPU) x 16 episodes."""
    return {
        env: training_rate(env, device=device, population=_population(device), **PGPE)
        for env in TASKS
    }


def gp(device: str) -> Figures:
    """Env steps per second: GP on Pendulum, 256 members (16,384 on a GPU) x 16 episodes.

    Trees have up to 31 nodes.
    """
    settings = {
        "algo": "gp",
        "functions": "+ - * / sin cos",
        "max_nodes": 31,
        "episodes": 16,
        "device": device,
    }
    history("Pendulum-v1", generations=1, **settings)
    rows = history("Pendulum-v1", population=_population(device), time_limit=4, **settings)
    return {
        "steps_per_second": steady_rate(rows),
        "mean_nodes": statistics.mean(row["nodes_mean"] for row in rows),
    }


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def solve(device: str) -> Figures:
    """Seconds for a whole process to solve CartPole with a warm cache, and for one to import torch.

    Each is the median of 3.
    """
    importing = functools.partial(subprocess.run, [sys.executable, "-c", "import torch"])
    pairs = []
    with tempfile.TemporaryDirectory() as folder:
        for run in range(4):
            flags = ("--device", device, "--out", Path(folder, str(run)))
            solving = functools.partial(command, "train", "CartPole-v1", *flags)
            pairs.append((_seconds(solving), _seconds(importing)))
    seconds, import_seconds = map(statistics.median, zip(*pairs[1:], strict=True))
    return {"seconds": seconds, "import_seconds": import_seconds}


def _trained_score(env: str, algo: str, seed: str, device: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command("train", env, "--algo", algo, "--seed", seed, "--device", device, "--out", folder)
        return json.loads(command("replay", folder, "--episodes", "100", "--json"))["mean"]


def scores(device: str) -> Figures:
    """Each preset's policy on 100 episodes of stock Gymnasium, for seeds 0 to 2."""
    return {
        f"{env} {algo}": {seed: _trained_score(env, algo, seed, device) for seed in "012"}
        for env in ("CartPole-v1", "Pendulum-v1")
        for algo in ("pgpe", "openes", "gp")
    }


def _bare_stepping(seconds: float) -> float:
    quiet_mujoco()
    env = gym.make("HalfCheetah-v5")
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(1000)]
    steps = 0
    start = time.perf_counter()
    while time.perf_counter() - start < seconds:
        for action in actions:
            env.step(action)
        env.reset()
        steps += len(actions)
    return steps / (time.perf_counter() - start)


def workers(device: str) -> Figures:
    """The worker backend against bare Gymnasium in as many processes.

    It plays a linear policy on HalfCheetah.
    """
    pairs = []
    with multiprocessing.get_context("spawn").Pool(usable_cores()) as pool:
        for _ in range(3):
            bare = sum(pool.map(_bare_stepping, [5.0] * usable_cores(), 1))
            rows = history(
                "HalfCheetah-v5",
                sim="gymnasium",
                policy="linear",
                population=32,
                episodes=1,
                generations=6,
            )
            pairs.append(Pair(steady_rate(rows), bare))
    return median_pair(pairs).figures("bare_gymnasium")


def _growth(algo: str, device: str) -> Figures:
    memory: list[int] = []

    def note_memory(row: dict[str, float]) -> None:
        if row["generation"] in (200, 2000):
            memory.append(psutil.Process().memory_info().rss)

    def seconds(**settings: Any) -> float:
        return history("Pendulum-v1", algo=algo, device=device, **settings)[-1]["seconds"]

    seconds(population=256, generations=5)  # compiles
    before = seconds(population=256, generations=200)
    crowded = seconds(population=2560, generations=200)
    longer = seconds(population=256, generations=2000, callbacks=note_memory)
    after = seconds(population=256, generations=200)
    base = (before + after) / 2
    return {
        "population": crowded / base,
        "generations": longer / base,
        "memory": memory[1] / memory[0],
    }


def scaling(device: str) -> Figures:
    """Time for ten times the population and the generations, and memory along the longer run."""
    return {algo: _growth(algo, device) for algo in ("pgpe", "openes", "gp")}
