"""Fused MuJoCo on robots as MuJoCo Menagerie publishes them, and on rough ground.

$MENAGERIE names a folder with a scene for each robot, such as go1.xml, g1.xml and panda.xml.
The policies are trained once, into runs/benchmarks/.
"""

import functools
import os
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import neuroevo
from benchmarks.contact_tasks import Grip, Lift, bumpy_quadruped
from benchmarks.kernels import footprint, rollout_kernel
from benchmarks.measure import Figures, Pair, Settings, median_pair, training_rate
from neuroevo.evaluation.check.checking import check
from neuroevo.kernels import cpu
from neuroevo.tasks.robots.walk import Walk

RUNS = Path("runs/benchmarks")
STATES = 2000
# A search that stays by a policy, so that every member behaves as that does.
NEAR: Settings = {"algo": "openes", "sigma": 1e-3, "learning_rate": 1e-9, "episodes": 1}
PPO: Settings = {"algo": "ppo", "hidden": (64, 64), "num_envs": 256, "gamma": 0.97}
WALKING = PPO | {"sigma": 0.15, "epochs": 3, "rollout_steps": 32, "max_env_steps": 1_500_000}


def menagerie() -> Path:
    if "MENAGERIE" not in os.environ:
        raise SystemExit(__doc__)
    return Path(os.environ["MENAGERIE"])


class Subject(NamedTuple):
    env: Any
    settings: Settings  # that train its policy
    trained_on: Any = None  # if that is quicker on another env


def subjects() -> dict[str, Subject]:
    def walk(robot: str, **arguments: str) -> Any:
        return functools.partial(Walk, menagerie() / f"{robot}.xml", timestep="model", **arguments)

    return {
        "Pusher": Subject("Pusher-v5", {}),
        "Go1": Subject(walk("go1", collisions="all"), WALKING, walk("go1")),
        "Go2": Subject(walk("go2", collisions="all"), WALKING, walk("go2")),
        "G1": Subject(
            walk("g1", collisions="all"),
            WALKING | {"max_env_steps": 7_000_000},
            walk("g1"),
        ),
        "Panda": Subject(
            functools.partial(Lift, menagerie() / "panda.xml"), PPO | {"max_env_steps": 2_000_000}
        ),
        "bumps": Subject(bumpy_quadruped, WALKING),
    }


def policy_of(name: str) -> Path:
    env, settings, trained_on = subjects()[name]
    if not (RUNS / name).exists():
        neuroevo.train(trained_on or env, out=RUNS / name, sim="fused", quiet=True, **settings)
    return RUNS / name


def rate_of(env: Any, policy: Path, sim: str, device: str = "cpu") -> float:
    settings = NEAR | {"population": 128, "training_horizon": 100, "eval_episodes": 16}
    return training_rate(env, 3, init=policy, sim=sim, device=device, eval_every=1000, **settings)


def _first_compile_seconds(env: Any) -> float:
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, NEUROEVO_CACHE=cache):
        cpu.load.cache_clear()
        began = time.perf_counter()
        with neuroevo.Evaluator(
            env, policy="linear", sim="fused", max_episode_steps=1
        ) as evaluator:
            evaluator(np.zeros((1, evaluator.parameters)))
        return time.perf_counter() - began


def _returns(env: Any, policy: Path) -> Figures:
    """Compares the two engines' returns, on the same 200 episodes."""
    fused, mujoco = (
        np.array(neuroevo.replay(policy, env=env, sim=sim, episodes=200).returns)
        for sim in ("fused", "mujoco")
    )
    error = (fused - mujoco).std(ddof=1) / np.sqrt(len(fused))
    return {"fused_return": fused.mean(), "mujoco_return": mujoco.mean(), "standard_error": error}


def real_robots(device: str) -> Figures:
    """Fused against --sim mujoco on the states of a trained policy, and the policy's returns."""
    figures = {}
    for name, (env, _, _) in subjects().items():
        policy = policy_of(name)
        rates = median_pair(
            Pair(rate_of(env, policy, "fused", device), rate_of(env, policy, "mujoco"))
            for _ in range(3)
        )
        figures[name] = {
            **rates.figures("mujoco"),
            "compile_seconds": _first_compile_seconds(env),
            **_returns(env, policy),
        }
    return figures


def rough_ground(device: str) -> Figures:
    """The shipped quadruped on a height field, against itself on a plane."""
    policy = policy_of("bumps")
    rates = median_pair(
        Pair(*(rate_of(env, policy, "fused", device) for env in (bumpy_quadruped, Walk)))
        for _ in range(3)
    )
    return rates.figures("on_plane")


def grips(device: str) -> Figures:
    """The Panda and the Robotiq hold a cube against 2 N: in mm, against --sim mujoco."""
    figures = {}
    for name, *arguments in (("panda", "hand", 0.103, 0), ("robotiq_2f85", "base", 0.145, 255)):
        env = functools.partial(Grip, menagerie() / f"{name}.xml", *arguments)
        places = {}
        for sim in ("fused", "mujoco"):
            with neuroevo.Evaluator(env, policy="linear", sim=sim) as evaluator:
                result = evaluator(np.zeros((1, evaluator.parameters)), seeds=[0])
            places[sim] = 1000 * result.measures["final_observation"].numpy().reshape(-1, 3)
        errors = np.linalg.norm(places["fused"] - places["mujoco"], axis=1)
        moved = np.linalg.norm(places["fused"][-1] - 1000 * env().first_qpos[-7:-4])
        figures[name] = {
            "robot_error": float(errors[:-1].max()),
            "cube_error": float(errors[-1]),
            "cube_moved": float(moved),
        }
    return figures


def real_robot_ptxas(device: str) -> Figures:
    """As `ptxas`, for the real robots with a linear policy."""
    return {
        name: footprint(rollout_kernel(name, "linear", env))._asdict()
        for name, (env, _, _) in subjects().items()
        if callable(env)
    }


def real_robot_errors(device: str) -> Figures:
    """Errors in qvel after one control step, for each scene in $MENAGERIE."""
    findings = [check(str(path), {}, STATES) for path in sorted(menagerie().glob("*.xml"))]
    return {
        Path(each.name).name: asdict(each.agreement)
        if each.agreement
        else list(map(str, each.blockers))
        for each in findings
    }
