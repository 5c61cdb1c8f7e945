"""A stirred tank reactor that must hold a temperature, as plain NumPy.

    python examples/reactor.py

It tunes a PI controller, evolves a formula, and compares them on the same new episodes.
The reaction gives off heat, so the setpoints lie where the reactor is unstable by itself.
"""

import argparse
import itertools
from pathlib import Path

import gymnasium as gym
import numpy as np

import neuroevo

EPISODES = 100
TUNING_EPISODES = range(1000, 1064)
SETTINGS = {
    "algo": "gp",
    "functions": "add sub mul div tanh abs",
    "max_nodes": 15,
    "size_penalty": 0.1,
    "episodes": 16,
    "eval_episodes": 256,
    "test_episodes": 0,  # the comparison is its test
}


class Reactor(neuroevo.NumpyTask):
    """Times are in minutes, temperatures in kelvin, and concentrations in mol/L."""

    action_space = gym.spaces.Box(-1, 1, (1,))
    action_names = ("heating",)
    max_episode_steps = 200
    dt = 0.02

    def start(self, random):
        temperature, setpoint = random.uniform(340, 350), random.uniform(340, 355)
        return {
            "x": np.array([random.uniform(0.4, 0.6), temperature]),
            "setpoint": setpoint,
            "feed_temperature": random.uniform(342, 358),  # which the controller is not told
            "error": setpoint - temperature,
            "integral": 0.0,
            "steps_left": self.max_episode_steps,
        }

    def rates(self, x, feed_temperature, jacket_temperature):
        concentration, temperature = x
        reaction = 7.2e10 * np.exp(-8750 / temperature) * concentration
        cooling = 2.09 * (temperature - jacket_temperature)
        return np.array(
            [
                1 - concentration - reaction,
                feed_temperature - temperature + 209 * reaction - cooling,
            ]
        )

    def next_state(self, state, action, random):
        inputs = (state.feed_temperature, 300 + 40 * action[0])
        x, dt = state.x, self.dt
        k1 = self.rates(x, *inputs)
        k2 = self.rates(x + dt / 2 * k1, *inputs)
        k3 = self.rates(x + dt / 2 * k2, *inputs)
        k4 = self.rates(x + dt * k3, *inputs)
        x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        error = state.setpoint - x[1] + random.normal(0, 0.1)  # as the sensor gives it
        integral = state.integral + dt * error
        return {"x": x, "error": error, "integral": integral, "steps_left": state.steps_left - 1}

    def observe(self, state, random):
        return {"error": state.error, "integral": state.integral}

    def terminated(self, state):
        return state.x[1] > 390  # a runaway

    def reward(self, state, action):
        return {
            "tracking": -np.abs(state.x[1] - state.setpoint),
            "effort": -0.5 * action[0] ** 2,
            # More than the steps that it skips could cost, or a search would learn to run away.
            "runaway": np.where(self.terminated(state), -100 * state.steps_left, 0),
        }


def tuned_pi():
    """Returns the best of 1,600 pairs of gains, as a policy."""
    gains = itertools.product(np.geomspace(0.02, 2, 40), np.geomspace(0.02, 20, 40))
    with neuroevo.Evaluator(Reactor, policy="tree") as evaluator:
        formulas = [f"{kp:.4f} * error + {ki:.4f} * integral" for kp, ki in gains]
        forest = neuroevo.Forest.parse(formulas, evaluator.observation_names)
        best = evaluator(forest, TUNING_EPISODES).fitness.argmax()
        return evaluator.policy(
            neuroevo.Forest.parse([formulas[best]], evaluator.observation_names)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--generations", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="the run's folder")
    run = neuroevo.train(Reactor, **SETTINGS, **vars(parser.parse_args()))
    for name, policy in (("PI", tuned_pi()), ("evolved", run.best)):
        scores = neuroevo.replay(policy, Reactor, episodes=EPISODES)
        print(f"{name}: return {scores.mean:.1f} with {policy.formulas[0]}")


if __name__ == "__main__":
    main()
