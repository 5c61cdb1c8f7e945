"""What a user's own algorithm, learner or torch module gets of the fused kernels' speed."""

import time
from collections.abc import Callable

import gymnasium
import numpy as np
import torch
from mujoco.batch import Batch

import neuroevo
from benchmarks.measure import Figures, Pair, history, median_pair, steady_rate, training_rate
from neuroevo.algorithms import PGPE
from neuroevo.system.resources import usable_cores

ENV = "HalfCheetah-v5"
MEMBERS = 128
ENVS = 1024
REPEATS = 5
SECONDS = 3
GENERATIONS = 20
SEARCH = {"algo": "pgpe", "population": MEMBERS, "episodes": 1, "sigma": 0.1}


def _rate(advance: Callable[[], int]) -> float:
    """Env steps per second of a function that gives the steps that it took."""
    advance()
    steps = 0
    start = time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        steps += advance()
    return steps / (time.perf_counter() - start)


def _own_loop_rate(device: str, seed: int) -> float:
    """Over the generations that `steady_rate` counts."""
    rows = []
    env_steps = 0
    with neuroevo.Evaluator(ENV, policy="linear", device=device) as evaluator:
        search = PGPE(evaluator.initial(), seed=seed, population=MEMBERS, sigma=SEARCH["sigma"])
        for generation in range(GENERATIONS):
            result = evaluator(search.ask(), seeds=[generation])
            search.tell(result.returns.mean(1))
            evaluator.update_normalizer(result)
            env_steps += int(result.lengths.sum())
            rows.append({"env_steps": env_steps, "seconds": time.perf_counter()})
    return steady_rate(rows)


def evaluator(device: str) -> Figures:
    """PGPE in a loop of the user's own around an Evaluator, against the same in the trainer.

    A step's cost depends on the gait, so each of many short pairs has its own seed. The trainer
    plays no validation episodes here, since the loop has none.
    """
    settings = SEARCH | {"policy": "linear", "device": device, "eval_every": 10**6}
    pair = median_pair(
        Pair(
            _own_loop_rate(device, seed),
            steady_rate(history(ENV, generations=GENERATIONS, seed=seed, **settings)),
        )
        for seed in range(15)
    )
    return pair.figures("trainer")


def _vector_env_rate(actions: np.ndarray) -> float:
    envs = neuroevo.make_vec(ENV, ENVS)
    envs.reset(seed=0)

    def episode() -> int:
        for step in range(envs.spec.max_episode_steps + 1):  # the last one resets
            envs.step(actions[step % len(actions)])
        return ENVS * envs.spec.max_episode_steps

    return _rate(episode)


def _bare_batch_rate(actions: np.ndarray) -> float:
    env = gymnasium.make(ENV).unwrapped
    batch = Batch(env.model, ENVS, usable_cores())
    everyone = np.ones(ENVS, bool)

    def steps() -> int:
        for action in actions:
            batch.ctrl = action
            batch.step(everyone, env.frame_skip)
        return ENVS * len(actions)

    return _rate(steps)


def vector_env(device: str) -> Figures:
    """make_vec on NumPy arrays with 1,024 envs and random actions, against bare mujoco.batch."""
    actions = np.random.default_rng(0).uniform(-1, 1, (50, ENVS, 6)).astype(np.float32)
    pair = median_pair(
        Pair(_vector_env_rate(actions), _bare_batch_rate(actions)) for _ in range(REPEATS)
    )
    return pair.figures("mujoco_batch")


def small_mlp(inputs: int, outputs: int) -> torch.nn.Module:
    layers = (torch.nn.Linear(inputs, 32), torch.nn.Tanh(), torch.nn.Linear(32, outputs))
    return torch.nn.Sequential(*layers)


def module(device: str) -> Figures:
    """A torch MLP of 32 as the policy with 128 members, fused against --sim mujoco."""
    settings = SEARCH | {"policy": "benchmarks.interfaces:small_mlp"}
    pair = median_pair(
        Pair(
            training_rate(ENV, SECONDS, sim="fused", device=device, **settings),
            training_rate(ENV, SECONDS, sim="mujoco", max_episode_steps=200, **settings),
        )
        for _ in range(REPEATS)
    )
    return pair.figures("mujoco")
