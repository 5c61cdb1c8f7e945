"""What random actions score, which the study of the defaults measures from."""

import json
import statistics
from collections.abc import Iterable
from pathlib import Path

import gymnasium as gym

from evidence.records import EPISODES
from neuroevo.system.files import write_atomically
from neuroevo.tasks.task import quiet_mujoco

BASELINES = Path("results/random.json")


def _random_return(name: str) -> float:
    quiet_mujoco()
    env = gym.make(name)
    env.action_space.seed(0)
    totals = []
    for seed in range(EPISODES):
        env.reset(seed=seed)
        total = 0.0
        is_over = False
        while not is_over:
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            total += float(reward)
            is_over = terminated or truncated
        totals.append(total)
    env.close()
    return round(statistics.fmean(totals), 2)


def random_returns(envs: Iterable[str]) -> dict[str, float]:
    """By env. Those that results/ lacks are played and added."""
    known = json.loads(BASELINES.read_text()) if BASELINES.exists() else {}
    new = {env: _random_return(env) for env in envs if env not in known}
    if new:
        write_atomically(BASELINES, f"{json.dumps(known | new, indent=1)}\n".encode())
    return known | new
