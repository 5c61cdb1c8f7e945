"""The adapter gives Stable-Baselines3 what its own vector env gives."""

import numpy as np
import pytest

pytest.importorskip("stable_baselines3")
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from neuroevo.sb3 import SB3VecEnv

pytestmark = pytest.mark.slow


def test_it_steps_as_dummy_vec_env_does():
    ours = SB3VecEnv("CartPole-v1", 4, max_episode_steps=15)
    theirs = make_vec_env("CartPole-v1", 4, env_kwargs={"max_episode_steps": 15})
    for envs in (ours, theirs):
        envs.seed(3)
    np.testing.assert_allclose(ours.reset(), theirs.reset())
    endings = set()
    for actions in np.random.default_rng(0).integers(2, size=(80, 4)):
        *found, infos = ours.step(actions)
        *expected, their_infos = theirs.step(actions)
        for mine, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(mine, wanted, atol=1e-4)
        for env in np.flatnonzero(found[2]):
            info, wanted = infos[env], their_infos[env]
            final = wanted["terminal_observation"]
            np.testing.assert_allclose(info["terminal_observation"], final, atol=1e-4)
            assert all(info["episode"][name] == wanted["episode"][name] for name in "rl")
            assert info["TimeLimit.truncated"] == wanted["TimeLimit.truncated"]
            endings.add(info["TimeLimit.truncated"])
    assert endings == {True, False}


def test_its_ppo_trains_and_evaluates_on_it():
    envs = VecNormalize(SB3VecEnv("Pendulum-v1", 8))
    model = PPO("MlpPolicy", envs, n_steps=201, batch_size=804, n_epochs=1, seed=0).learn(1000)
    assert len(model.ep_info_buffer) == 8
    assert -2000 < evaluate_policy(model, envs, 8)[0] < -200
