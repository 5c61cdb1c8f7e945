"""The fused classic control tasks against stock Gymnasium."""

import numpy as np
import pytest
import torch

from neuroevo.evaluation.fused.backend import fused_dynamics
from neuroevo.evaluation.fused.initial_states import InitialStates
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.episode import run_episode
from neuroevo.tasks.measures import FINAL_OBSERVATION
from support.helpers import Contestants
from support.workloads import CLASSIC, KINDS, fused_step

VARIANTS = [(env, {}) for env in CLASSIC] + [
    ("CartPole-v1", {"sutton_barto_reward": True}),
    ("Pendulum-v1", {"g": 3.7}),
    ("MountainCar-v0", {"goal_velocity": 0.03}),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.03}),
]


def visited(env, steps):
    """Transitions that reach goals and walls, by mixing random actions with pumping the motion."""
    generator = np.random.default_rng(0)
    space = env.action_space
    rows = []
    space.seed(0)
    observation, _ = env.reset(seed=0)
    for _ in range(steps):
        low, high = (0, space.n - 1) if hasattr(space, "n") else (space.low, space.high)
        pumping = high if observation[-1] > 0 else low
        action = pumping if generator.random() < 0.7 else space.sample()
        state = np.array(env.unwrapped.state, np.float64)
        observation, reward, terminated, truncated, _ = env.step(action)
        rows.append((state, np.ravel(action), observation, reward, terminated))
        if terminated or truncated:
            observation, _ = env.reset()
    return [np.array(column) for column in zip(*rows, strict=True)]


@pytest.mark.parametrize(("env", "arguments"), VARIANTS)
@pytest.mark.slow
def test_each_step_matches_gymnasium(env, arguments, device):
    task = open_task(env, arguments, None)
    states, actions, observations, rewards, endings = visited(task.env, 3000)
    if env == "Pendulum-v1":  # the kernel keeps its angle wrapped
        states[:, 0] = (states[:, 0] + np.pi) % (2 * np.pi) - np.pi
    states = np.pad(states, [(0, 0), (0, len(fused_dynamics(task).start_ranges) - states.shape[1])])
    _, observed, rewarded, ended = fused_step(
        task,
        torch.tensor(states, dtype=torch.float32, device=device),
        torch.tensor(actions, dtype=torch.float32, device=device),
    )
    np.testing.assert_allclose(observed.cpu(), observations, rtol=2e-5, atol=2e-5, equal_nan=False)
    np.testing.assert_allclose(rewarded.cpu(), rewards, rtol=1e-5, atol=1e-6, equal_nan=False)
    assert ended.tolist() == endings.tolist()
    assert endings.any() == (env != "Pendulum-v1")


@pytest.mark.parametrize("env", CLASSIC)
def test_starts_are_gymnasiums(env, device):
    task = open_task(env, {}, None)
    seeds = (0, 1, 2**30 + 5, 2**32, 2**63 - 1)
    dynamics = fused_dynamics(task)
    (on_device,) = InitialStates(dynamics, device).of(np.array([seeds])).tolist()
    for seed, start, drawn in zip(seeds, dynamics.initial_states(seeds), on_device, strict=True):
        task.env.reset(seed=seed)
        state = np.float32(task.env.unwrapped.state).tolist()
        assert state == np.float32(start).tolist()[: len(state)] == drawn[: len(state)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("env", CLASSIC)
@pytest.mark.slow
def test_whole_episodes_match_the_numpy_policy_in_gymnasium(env, kind):
    task = open_task(env, {}, 25)
    contestants = Contestants(task, kind, 5, measured=True)
    rollouts = contestants.roll_out("fused", [4, 9, 11])
    for member in range(5):
        for episode, seed in enumerate([4, 9, 11]):
            policy = contestants.policy(member)
            seen = []
            played = run_episode(
                task.env, task.info, seed, lambda x, p=policy, s=seen: s.append(x) or p(x)
            )
            assert rollouts.lengths[member, episode] == played.length
            assert rollouts.returns[member, episode] == pytest.approx(played.total, rel=1e-3)
            final = rollouts.measures[FINAL_OBSERVATION][member, episode]
            np.testing.assert_allclose(final, played.final_observation, rtol=2e-3, atol=2e-3)
            deviations = np.array(seen) - contestants.normalizer.scaling[0]
            expected = [deviations.sum(0), (deviations**2).sum(0)]
            np.testing.assert_allclose(
                rollouts.moments[member, episode], expected, rtol=2e-3, atol=2e-3
            )
