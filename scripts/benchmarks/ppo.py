"""PPO against a plain one in torch and against Stable-Baselines3's, and its memory."""

import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn

import neuroevo
from benchmarks.measure import Figures, Pair, Settings, history, median_pair, training_rate
from neuroevo.kernels.launch import torch_threads

SHAPE = {"num_envs": 256, "rollout_steps": 32, "minibatches": 4}
CASES = {
    "HalfCheetah-v5": SHAPE | {"hidden": (64, 64), "epochs": 4},
    "Humanoid-v5": SHAPE | {"hidden": (128, 64), "epochs": 3},
}
UPDATE_ONLY = {"algo": "ppo", "preset": "none", "mirror": False, "eval_every": 10**6}
GOAL = 4800  # on HalfCheetah
PATIENCE = 30  # times our seconds, after which Stable-Baselines3 is stopped
# RL Zoo's settings for PPO on HalfCheetah, with one env under VecNormalize.
ZOO = {
    "n_steps": 512,
    "batch_size": 64,
    "n_epochs": 20,
    "gamma": 0.98,
    "gae_lambda": 0.92,
    "learning_rate": 2.0633e-05,
    "ent_coef": 0.000401762,
    "clip_range": 0.1,
    "max_grad_norm": 0.8,
    "vf_coef": 0.58096,
    "policy_kwargs": {
        "log_std_init": -2,
        "ortho_init": False,
        "activation_fn": nn.ReLU,
        "net_arch": {"pi": [256, 256], "vf": [256, 256]},
    },
}


def _mlp(*widths: int) -> nn.Module:
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def _plain_rate(env: str, settings: Settings, device: str, seconds: float = 4) -> float:
    """Times the same work written in plain torch, on one thread and on the same fused simulator."""
    worlds, steps = settings["num_envs"], settings["rollout_steps"]
    envs = neuroevo.make_vec(env, worlds, device=device, threads=1)
    (inputs,), (outputs,) = envs.single_observation_space.shape, envs.single_action_space.shape
    actor = _mlp(inputs, *settings["hidden"], outputs).to(device)
    critic = _mlp(inputs, *settings["hidden"], 1).to(device)
    log_std = nn.Parameter(torch.full((outputs,), -1.0, device=device))
    parameters = [*actor.parameters(), *critic.parameters(), log_std]
    optimizer = torch.optim.Adam(parameters, 1e-4, fused=True)
    observation = envs.reset(seed=0)[0].tanh()
    began = time.perf_counter()
    taken = 0
    while time.perf_counter() - began < seconds:
        rows = []
        with torch.no_grad():
            for _ in range(steps):
                noise = torch.randn(worlds, outputs, device=device)
                action = actor(observation) + log_std.exp() * noise
                after, reward, terminated, _, _ = envs.step(action.clamp(-0.4, 0.4))
                rows.append((observation, action, (-0.5 * noise**2 - log_std).sum(1), reward))
                observation = after.tanh()
            observations, actions, before, rewards = map(torch.stack, zip(*rows, strict=True))
            values = critic(torch.cat([observations, observation[None]]))[..., 0]
            advantages = rewards + 0.99 * values[1:] - values[:-1]
            for step in reversed(range(steps - 1)):
                advantages[step] += 0.94 * advantages[step + 1] * ~terminated
        batch = (observations, actions, before, advantages, advantages + values[:-1])
        for _ in range(settings["epochs"]):
            for part in torch.randperm(worlds * steps, device=device).chunk(
                settings["minibatches"]
            ):
                x, action, old, advantage, target = (each.flatten(0, 1)[part] for each in batch)
                now = (-0.5 * ((action - actor(x)) / log_std.exp()) ** 2 - log_std).sum(1)
                ratio = (now - old).exp()
                gain = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
                optimizer.zero_grad()
                ((critic(x)[:, 0] - target).square() - gain).mean().backward()
                nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
                optimizer.step()
        taken += worlds * steps
    envs.close()
    return taken / (time.perf_counter() - began)


def ppo_rate(device: str) -> Figures:
    """PPO's env steps per second on one core, against plain torch, and its gain from two cores."""
    figures = {}
    for env, case in CASES.items():
        settings = case | UPDATE_ONLY | {"device": device}
        with torch_threads(1):
            _plain_rate(env, case, device, seconds=0.1)  # compiles
            rates = [
                (
                    _plain_rate(env, case, device),
                    training_rate(env, threads=1, **settings),
                    training_rate(env, threads=2, **settings),
                )
                for _ in range(3)
            ]
        pair = median_pair(Pair(one, plain) for plain, one, _ in rates)
        figures[env] = {
            **pair.figures("plain"),
            "two_cores": statistics.median(two / one for _, one, two in rates),
        }
    return figures


def ppo_sb3(device: str) -> Figures:
    """Seconds until training episodes return 4800 on HalfCheetah, against Stable-Baselines3."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    def stop(row: dict) -> bool:
        return row["return_mean"] >= GOAL

    settings = {"algo": "ppo", "threads": 1, "device": device, "callbacks": stop}
    lasts = [history("HalfCheetah-v5", seed=seed, **settings)[-1] for seed in range(3)]
    if not all(map(stop, lasts)):
        raise RuntimeError(f"PPO's preset did not reach {GOAL}")
    ours = statistics.median(row["seconds"] for row in lasts)

    envs = VecNormalize(make_vec_env("HalfCheetah-v5", 1, seed=0), gamma=ZOO["gamma"])
    model = PPO("MlpPolicy", envs, seed=0, device=device, **ZOO)
    began = time.perf_counter()
    best = -float("inf")

    def goes_on(*scopes: object) -> bool:
        nonlocal best
        if model.ep_info_buffer:
            best = max(best, model.ep_info_buffer[-1]["r"])
        return best < GOAL and time.perf_counter() - began < PATIENCE * ours

    with torch_threads(1):
        model.learn(10**9, goes_on)
    theirs = time.perf_counter() - began
    name = "ratio" if best >= GOAL else "ratio_at_least"
    return {"seconds": ours, "sb3_seconds": theirs, "sb3_return": float(best), name: theirs / ours}


def ppo_memory(device: str) -> Figures:
    """The most resident memory, in GB, of a process that trains Humanoid's preset."""
    program = (
        "import resource, sys, neuroevo\n"
        "neuroevo.train('Humanoid-v5', algo='ppo', generations=200, quiet=True, "
        "device=sys.argv[1], out=sys.argv[2])\n"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", program, device, str(Path(folder, "run"))]
        peak = int(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    return {"peak_gb": peak * (1 if sys.platform == "darwin" else 1024) / 1e9}
