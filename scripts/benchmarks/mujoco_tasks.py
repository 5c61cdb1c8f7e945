"""The MuJoCo tasks on each engine, and Brax."""

import statistics
import time
from typing import Any
from unittest import mock

import mujoco
import torch
from mujoco.batch import Batch

from benchmarks.measure import Figures, history, steady_rate, training_rate
from neuroevo.evaluation.engines.jax_worlds import jax_device
from neuroevo.evaluation.engines.mujoco_cpu import MujocoWorlds
from neuroevo.system.resources import usable_cores
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.jax_setup import import_jax

LINEAR = {"algo": "pgpe", "policy": "linear", "episodes": 1}
PLANAR = ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5")


def _share_of_bare_stepping(env: str, **settings: Any) -> Figures:
    """A bare batch shadows each step on the same live worlds, so that both sides meet the same noise."""
    reset, step, bare_seconds = MujocoWorlds.reset, MujocoWorlds.step, [0.0, 0.0]
    shadows: dict[int, Batch] = {}

    def shadowed_reset(worlds: MujocoWorlds, seeds: torch.Tensor) -> torch.Tensor:
        observations, start = reset(worlds, seeds), time.perf_counter()
        shadow = shadows[len(seeds)] = shadows.get(len(seeds)) or Batch(
            worlds.task.model, len(seeds), usable_cores()
        )
        shadow.reset(stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        shadow.qpos, shadow.qvel = worlds.data.qpos, worlds.data.qvel
        bare_seconds[1] += time.perf_counter() - start
        return observations

    def shadowed_step(worlds: MujocoWorlds, actions: torch.Tensor, live: torch.Tensor) -> Any:
        shadow, ids = shadows[len(live)], live.numpy()
        shadow.ctrl, start = actions.numpy(), time.perf_counter()
        shadow.step(ids, worlds.task.frame_skip)
        bare_seconds[0] += time.perf_counter() - start
        return step(worlds, actions, live)

    history(env, sim="mujoco", generations=1, **settings | {"max_episode_steps": 1})
    with mock.patch.multiple(MujocoWorlds, reset=shadowed_reset, step=shadowed_step):
        last = history(env, sim="mujoco", time_limit=6, **settings)[-1]
    seconds = last["seconds"] - sum(bare_seconds)
    return {"steps_per_second": last["env_steps"] / seconds, "share": bare_seconds[0] / seconds}


def lockstep(device: str) -> Figures:
    """--sim mujoco with 128 members, and its share of bare Batch.step's rate on the same live worlds."""
    return {
        f"{env} {policy}": _share_of_bare_stepping(
            env, population=128, max_episode_steps=250, **LINEAR | settings
        )
        for env in ("HalfCheetah-v5", "Hopper-v5", "Ant-v5", "Humanoid-v5")
        for policy, settings in {"linear": {}, "mlp": {"policy": "mlp", "hidden": (64, 64)}}.items()
    }


def brax(device: str) -> Figures:
    """Brax's ant (spring, no early ends) with 256 members (8,192 on a GPU), against a bare jitted step loop."""
    members, steps = (256, 100) if device == "cpu" else (8192, 250)
    arguments = {"backend": "spring", "terminate_when_unhealthy": False}
    jax, env = import_jax("this benchmark"), open_task("brax/ant", arguments, None).env.env
    with jax.default_device(jax_device(jax, torch.device(device, 0))):
        state = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.PRNGKey(0), members))
        step, actions = (
            jax.jit(jax.vmap(env.step)),
            jax.random.uniform(jax.random.PRNGKey(1), (members, 8), minval=-1),
        )
        state = jax.block_until_ready(step(step(state, actions), actions))
        start = time.perf_counter()
        for _ in range(2 * steps):
            state = step(state, actions)
        jax.block_until_ready(state)
        bare = members * 2 * steps / (time.perf_counter() - start)
    settings = {
        "env_args": arguments,
        "device": device,
        "max_episode_steps": steps,
        "population": members,
    }
    ours = steady_rate(history("brax/ant", generations=7, **LINEAR | settings))
    return {"steps_per_second": ours, "bare_loop": bare, "share": ours / bare}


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
    """Env steps a second on --sim mjx, with 128 members (8,192 on a GPU)."""
    return _accelerated("mjx", device)


def warp(device: str) -> Figures:
    """Env steps a second on --sim warp, with 128 members (8,192 on a GPU)."""
    return _accelerated("warp", device)


def fused(device: str) -> Figures:
    """Fused MuJoCo against --sim mujoco, with 128 members and a linear policy."""
    figures = {}
    for env in (
        *PLANAR,
        "Ant-v5",
        "Swimmer-v5",
        "Reacher-v5",
        "InvertedPendulum-v5",
        "InvertedDoublePendulum-v5",
    ):
        settings = LINEAR | {"population": 128}
        ours = training_rate(env, 3, sim="fused", device=device, **settings)
        shortened = (
            {} if env == "Reacher-v5" else {"max_episode_steps": 60 if env == "Ant-v5" else 200}
        )
        theirs = training_rate(env, 3, sim="mujoco", **settings | shortened)
        figures[env] = {"steps_per_second": ours, "mujoco": theirs, "ratio": ours / theirs}
    return figures


def controllers(device: str) -> Figures:
    """Fused MuJoCo with trees of about 30 nodes an action and an MLP 32x32, against a linear policy.

    Random trees fall within a few steps, and breeding then takes most of the time. So it also plays with no falls.
    """
    trees = {
        "algo": "gp",
        "episodes": 1,
        "max_nodes": 31,
        "growth": "full",
        "depth": 4,
        "functions": "+ - * /",
    }
    trees |= {
        "crossover_rate": 0,
        "tuning_share": 0,
        "mutations": "point:0.5 constant:0.5",
    }  # so all keep 31 nodes
    kinds = {"linear": LINEAR, "tree": trees, "mlp": LINEAR | {"policy": "mlp", "hidden": (32, 32)}}
    common = {"sim": "fused", "device": device, "population": 128 if device == "cpu" else 32768}
    figures = {}
    endless = {"env_args": {"terminate_when_unhealthy": False}}
    for env, more in [
        *((env, {}) for env in PLANAR),
        ("Hopper-v5", endless),
        ("Walker2d-v5", endless),
    ]:
        rates = {
            kind: training_rate(env, 3, **common | more | settings)
            for kind, settings in kinds.items()
        }
        figures[env + ", no falls" * bool(more)] = rates | {
            f"{kind}_share": rates[kind] / rates["linear"] for kind in ("tree", "mlp")
        }
    return figures


def budgets(device: str) -> Figures:
    """Env steps that the presets take to reach 4800 on HalfCheetah and 3000 on Hopper, for seeds 0 to 4."""
    figures = {}
    for env, target in (("HalfCheetah-v5", 4800), ("Hopper-v5", 3000)):
        rows = [
            history(env, device=device, seed=seed, target=target, max_env_steps=4e7)[-1]
            for seed in range(5)
        ]
        steps = [row["env_steps"] if row["eval_return"] >= target else float("inf") for row in rows]
        figures[env] = {"steps": list(map(str, steps)), "median": statistics.median(steps)}
        figures[env]["median_seconds"] = statistics.median(row["seconds"] for row in rows)
    return figures
