"""The MuJoCo tasks on each engine, and Brax."""

import statistics
import time
from typing import Any
from unittest import mock

import mujoco
import torch
from mujoco.batch import Batch

from benchmarks.gpu_rows import FULL_TREES
from benchmarks.measure import (
    Figures,
    Pair,
    Settings,
    history,
    median_pair,
    steady_rate,
    training_rate,
)
from neuroevo.evaluation.lockstep.jax_worlds import jax_device
from neuroevo.evaluation.lockstep.mujoco_cpu import MujocoWorlds
from neuroevo.evaluation.lockstep.worlds import Step
from neuroevo.runs.metrics import simulated_steps
from neuroevo.system.resources import usable_cores
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.jax_setup import import_jax

LINEAR: Settings = {"algo": "pgpe", "policy": "linear", "episodes": 1}
PLANAR = ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5")
OTHER_FUSED = (
    "Ant-v5",
    "Humanoid-v5",
    "Swimmer-v5",
    "Reacher-v5",
    "InvertedPendulum-v5",
    "InvertedDoublePendulum-v5",
)


def _share_of_bare_stepping(env: str, **settings: Any) -> Figures:
    """A bare batch shadows each step on the same live worlds, so both meet the same noise."""
    reset = MujocoWorlds.reset
    step = MujocoWorlds.step
    shadows: dict[int, Batch] = {}  # by their numbers of worlds
    reset_seconds = 0.0
    step_seconds = 0.0

    def shadowed_reset(worlds: MujocoWorlds, seeds: torch.Tensor) -> torch.Tensor:
        nonlocal reset_seconds
        observations = reset(worlds, seeds)
        start = time.perf_counter()
        if len(seeds) not in shadows:
            shadows[len(seeds)] = Batch(worlds.task.model, len(seeds), usable_cores())
        shadow = shadows[len(seeds)]
        shadow.reset(stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        shadow.qpos = worlds.data.qpos
        shadow.qvel = worlds.data.qvel
        reset_seconds += time.perf_counter() - start
        return observations

    def shadowed_step(worlds: MujocoWorlds, actions: torch.Tensor, live: torch.Tensor) -> Step:
        nonlocal step_seconds
        shadow = shadows[len(live)]
        mask = live.numpy()
        shadow.ctrl = actions.numpy()
        start = time.perf_counter()
        shadow.step(mask, worlds.task.frame_skip)
        step_seconds += time.perf_counter() - start
        return step(worlds, actions, live)

    history(env, sim="mujoco", generations=1, **settings | {"max_episode_steps": 1})
    with mock.patch.multiple(MujocoWorlds, reset=shadowed_reset, step=shadowed_step):
        last = history(env, sim="mujoco", time_limit=6, **settings)[-1]
    seconds = last["seconds"] - step_seconds - reset_seconds
    return {"steps_per_second": simulated_steps(last) / seconds, "share": step_seconds / seconds}


def lockstep(device: str) -> Figures:
    """--sim mujoco with 128 members, and its share of bare Batch.step's rate."""
    policies = {"linear": LINEAR, "mlp": LINEAR | {"policy": "mlp", "hidden": (64, 64)}}
    return {
        f"{env} {policy}": _share_of_bare_stepping(
            env, population=128, max_episode_steps=250, **settings
        )
        for env in ("HalfCheetah-v5", "Hopper-v5", "Ant-v5", "Humanoid-v5")
        for policy, settings in policies.items()
    }


def _bare_brax_rate(arguments: dict[str, Any], worlds: int, steps: int, device: str) -> float:
    jax = import_jax("this benchmark")
    env = open_task("brax/ant", arguments, None).env.env
    with jax.default_device(jax_device(jax, torch.device(device, 0))):
        state = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.PRNGKey(0), worlds))
        step = jax.jit(jax.vmap(env.step))
        actions = jax.random.uniform(jax.random.PRNGKey(1), (worlds, 8), minval=-1)
        state = jax.block_until_ready(step(step(state, actions), actions))
        start = time.perf_counter()
        for _ in range(steps):
            state = step(state, actions)
        jax.block_until_ready(state)
        return worlds * steps / (time.perf_counter() - start)


def brax(device: str) -> Figures:
    """Brax's ant with 256 members (8,192 on a GPU), against a bare jitted step loop.

    It is on the spring back end, with no early ends.
    """
    members = 256 if device == "cpu" else 8192
    steps = 100 if device == "cpu" else 250
    arguments = {"backend": "spring", "terminate_when_unhealthy": False}
    bare = _bare_brax_rate(arguments, members, 2 * steps, device)
    settings = {
        "env_args": arguments,
        "device": device,
        "max_episode_steps": steps,
        "population": members,
    }
    ours = steady_rate(history("brax/ant", generations=7, **LINEAR | settings))
    return Pair(ours, bare).figures("bare_loop")


def _accelerated(sim: str, device: str) -> Figures:
    settings = {
        "sim": sim,
        "device": device,
        "population": 128 if device == "cpu" else 8192,
        "max_episode_steps": 50,
    }
    return {
        env: steady_rate(history(env, generations=4, **LINEAR | settings))
        for env in ("HalfCheetah-v5", "Ant-v5")
    }


def mjx(device: str) -> Figures:
    """Env steps per second on --sim mjx, with 128 members (8,192 on a GPU)."""
    return _accelerated("mjx", device)


def warp(device: str) -> Figures:
    """Env steps per second on --sim warp, with 128 members (8,192 on a GPU)."""
    return _accelerated("warp", device)


def _fused_and_mujoco_rates(env: str, device: str) -> Pair:
    settings = LINEAR | {"population": 128}
    shortened = {"Reacher-v5": None, "Ant-v5": 60, "Humanoid-v5": 60}  # None keeps the limit
    return Pair(
        training_rate(env, 3, sim="fused", device=device, **settings),
        training_rate(env, 3, sim="mujoco", max_episode_steps=shortened.get(env, 200), **settings),
    )


def fused(device: str) -> Figures:
    """Fused MuJoCo against --sim mujoco, with 128 members and a linear policy.

    Each task reports the median of five pairs of runs.
    """
    figures = {}
    for env in (*PLANAR, *OTHER_FUSED):
        rates = median_pair(_fused_and_mujoco_rates(env, device) for _ in range(5))
        figures[env] = rates.figures("mujoco")
    return figures


def _rates_by_controller(env: str, device: str, **more: Any) -> Figures:
    common = {"sim": "fused", "device": device, "population": 128 if device == "cpu" else 32768}
    mlp = LINEAR | {"policy": "mlp", "hidden": (32, 32)}
    rates = {
        kind: training_rate(env, 3, **common | more | settings)
        for kind, settings in {"linear": LINEAR, "tree": FULL_TREES, "mlp": mlp}.items()
    }
    return rates | {f"{kind}_share": rates[kind] / rates["linear"] for kind in ("tree", "mlp")}


def controllers(device: str) -> Figures:
    """Fused MuJoCo with trees of 31 nodes per action and an MLP 32x32, against a linear policy.

    Random trees fall within a few steps, and breeding then takes most of the time. So it also plays
    with no falls.
    """
    figures = {env: _rates_by_controller(env, device) for env in PLANAR}
    for env in ("Hopper-v5", "Walker2d-v5"):
        figures[f"{env}, no falls"] = _rates_by_controller(
            env, device, env_args={"terminate_when_unhealthy": False}
        )
    return figures


def budgets(device: str) -> Figures:
    """Env steps that the presets take to 4800 on HalfCheetah and 3000 on Hopper, seeds 0 to 4."""
    figures = {}
    for env, target in (("HalfCheetah-v5", 4800), ("Hopper-v5", 3000)):
        rows = [
            history(env, device=device, seed=seed, target=target, max_env_steps=4e7)[-1]
            for seed in range(5)
        ]
        steps = [row["env_steps"] if row["eval_return"] >= target else float("inf") for row in rows]
        figures[env] = {
            "steps": list(map(str, steps)),
            "median": statistics.median(steps),
            "median_seconds": statistics.median(row["seconds"] for row in rows),
        }
    return figures
