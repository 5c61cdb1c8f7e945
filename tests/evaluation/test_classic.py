"""The fused classic control tasks against stock Gymnasium."""

import numpy as np
import pytest
import torch

from neuroevo.evaluation.fused import fused_dynamics
from neuroevo.kernels import ops
from neuroevo.kernels.source import defines
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.episode import play_episode
from support.helpers import Contestants
from support.workloads import CLASSIC, KINDS

VARIANTS = [(env, {}) for env in CLASSIC] + [
    ("CartPole-v1", {"sutton_barto_reward": True}),
    ("Pendulum-v1", {"g": 3.7}),
    ("MountainCar-v0", {"goal_velocity": 0.03}),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.03}),
]


def visited(env, steps):
    """Transitions under a mix of random actions and pushing with the motion, which reaches goals and walls."""
    generator, space, rows = np.random.default_rng(0), env.action_space, []
    space.seed(0)
    observation, _ = env.reset(seed=0)
    for _ in range(steps):
        forward = observation[-1] > 0
        pumping = (
            (space.n - 1) * forward
            if hasattr(space, "n")
            else (space.high if forward else space.low)
        )
        action = pumping if generator.random() < 0.7 else space.sample()
        state = np.array(env.unwrapped.state, np.float64)
        observation, reward, terminated, truncated, _ = env.step(action)
        rows.append((state, np.ravel(action), observation, reward, terminated))
        if terminated or truncated:
            observation, _ = env.reset()
    return [np.array(column) for column in zip(*rows, strict=True)]


@pytest.mark.parametrize(("env", "arguments"), VARIANTS)
def test_each_step_matches_gymnasium(env, arguments, device):
    task = open_task(env, arguments, None)
    states, actions, observations, rewards, endings = visited(task.env, 3000)
    if env == "Pendulum-v1":  # the kernel keeps its angle wrapped
        states[:, 0] = (states[:, 0] + np.pi) % (2 * np.pi) - np.pi
    inputs = (
        torch.tensor(array, dtype=torch.float32, device=device) for array in (states, actions)
    )
    _, *results = ops.transition(
        defines(vectors=1) + fused_dynamics(task).source, *inputs, observations.shape[1]
    )
    np.testing.assert_allclose(
        results[0].cpu(), observations, rtol=2e-5, atol=2e-5, equal_nan=False
    )
    np.testing.assert_allclose(results[1].cpu(), rewards, rtol=1e-5, atol=1e-6, equal_nan=False)
    assert results[2].tolist() == endings.tolist() and endings.any() == (env != "Pendulum-v1")


@pytest.mark.parametrize("env", CLASSIC)
def test_starts_are_gymnasiums(env):
    task = open_task(env, {}, None)
    for seed, start in zip(
        (0, 2**30 + 5), fused_dynamics(task).starts((0, 2**30 + 5)), strict=True
    ):
        task.env.reset(seed=seed)
        assert np.array_equal(np.float32(start), np.float32(task.env.unwrapped.state))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("env", CLASSIC)
def test_whole_episodes_match_the_numpy_policy_in_gymnasium(env, kind):
    task = open_task(env, {}, 25)
    contestants = Contestants(task, kind, 5)
    rollouts = contestants.play("fused", [4, 9, 11])
    for member in range(5):
        for episode, seed in enumerate([4, 9, 11]):
            policy, seen = contestants.policy(member), []
            total, _, length = play_episode(
                task.env, task.info, seed, lambda x, p=policy, s=seen: s.append(x) or p(x)
            )
            assert rollouts.lengths[member, episode] == length
            assert rollouts.returns[member, episode] == pytest.approx(total, rel=1e-3)
            deviations = np.array(seen) - contestants.normalizer.table[0]
            expected = [deviations.sum(0), (deviations**2).sum(0)]
            np.testing.assert_allclose(
                rollouts.moments[member, episode], expected, rtol=2e-3, atol=2e-3
            )
