"""A task whose best action is a constant near one end of its range."""

import gymnasium
import numpy as np
import pytest

import neuroevo
from support.helpers import outcome

pytestmark = pytest.mark.slow

QUIET = {"quiet": True, "test_episodes": 0, "logger": "none"}
OBSERVATIONS = np.random.default_rng(0).normal(size=(200, 4))


class Throttle(neuroevo.NumpyTask):
    """The first action is best at 9. The second should follow `gain` times the first reading."""

    action_space = gymnasium.spaces.Box(np.float32([0, -1]), np.float32([10, 1]))
    max_episode_steps = 20

    def __init__(self, gain=0.0):
        self.gain = gain

    def start(self, random):
        return {"readings": random.normal(size=4), "last": 0.0}

    def next_state(self, state, action, random):
        return {"readings": random.normal(size=4), "last": state.readings[0]}

    def observe(self, state, random):
        return state.readings

    def reward(self, state, action):
        wanted = self.gain * state.last if self.gain else -0.9
        return -(((action[0] - 9) / 5) ** 2) - (action[1] - wanted) ** 2


def actions_of(run):
    return np.array([run.best(observation) for observation in OBSERVATIONS])


@pytest.mark.parametrize("algo", [None, "pgpe", "gp"])
def test_the_constant_is_found_within_two_percent(algo):
    run = neuroevo.train(Throttle, algo=algo, generations=100, **QUIET)
    assert np.abs(actions_of(run) / [9, -0.9] - 1).mean(0).max() < 0.02


def test_the_other_outputs_keep_their_feedback():
    run = neuroevo.train(Throttle, env_args={"gain": 0.4}, algo="pgpe", generations=200, **QUIET)
    actions = actions_of(run)
    assert np.abs(actions[:, 0] - 9).mean() < 0.18
    assert np.corrcoef(actions[:, 1], OBSERVATIONS[:, 0])[0, 1] > 0.8


def test_the_constants_outlive_a_resume():
    settings = QUIET | {"algo": "pgpe", "islands": 2, "migration_every": 0}
    whole = neuroevo.train(Throttle, generations=60, **settings)
    assert whole.history[-1]["eval_return"] > -0.1  # which the clip does not allow
    stopped = neuroevo.train(Throttle, generations=52, **settings)
    resumed = neuroevo.resume(stopped.path, generations=60, quiet=True)
    assert outcome(resumed.path) == outcome(whole.path)
