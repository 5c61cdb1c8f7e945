"""A gantry crane that must bring its load to a point without swinging, as plain NumPy.

    python examples/crane.py

It evolves a formula, and compares it with the linear-quadratic regulator (LQR) of the same cost.
The regulator is optimal for small motions. On long moves the motor is at its limit, which the
regulator knows nothing of.
"""

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np

import neuroevo

EPISODES = 100
NAMES = ("offset", "angle", "speed", "swing")
STATE_COST = np.diag([1.0, 10.0, 0.1, 0.1])
ACTION_COST = 0.1
SETTINGS = {
    "algo": "gp",
    "functions": "add sub mul tanh abs",
    "max_nodes": 25,
    "family_size": 16,  # which tunes the constants
    "episodes": 16,
    "eval_episodes": 256,
    "test_episodes": 0,  # the comparison is its test
}


class Crane(neuroevo.NumpyTask):
    """The state `x` is the trolley's offset from the goal, the cable's angle, and their rates."""

    action_space = gym.spaces.Box(-1, 1, (1,))
    action_names = ("motor",)
    observation_names = NAMES
    max_episode_steps = 300
    dt = 0.05

    trolley_mass = 2.0
    load_mass = 1.0
    cable = 1.0
    most_force = 4.0

    def start(self, random):
        return {"x": random.uniform(-1, 1, 4) * [12.0, 0.3, 0.5, 0.5]}

    def accelerations(self, angle, swing, force):
        moment = self.load_mass * self.cable
        coupling = moment * np.cos(angle)
        inertia = [[self.trolley_mass + self.load_mass, coupling], [coupling, moment * self.cable]]
        forces = [force + moment * swing**2 * np.sin(angle), -moment * 9.81 * np.sin(angle)]
        return np.linalg.solve(inertia, forces)

    def advance(self, x, motor):
        """Takes two steps of the semi-implicit Euler method."""
        positions, rates = x[:2], x[2:]
        for _ in range(2):
            force = self.most_force * motor
            rates = rates + self.dt / 2 * self.accelerations(positions[1], rates[1], force)
            positions = positions + self.dt / 2 * rates
        return np.concatenate([positions, rates])

    def next_state(self, state, action, random):
        return {"x": self.advance(state.x, action[0])}

    def observe(self, state, random):
        return state.x

    def reward(self, state, action):
        return -self.dt * (state.x @ STATE_COST @ state.x + ACTION_COST * action[0] ** 2)


def regulator():
    """Linearizes the crane at rest, solves Riccati's equation, and returns the gains' policy."""
    crane, step = Crane(), 1e-6
    a = np.column_stack([crane.advance(step * unit, 0.0) / step for unit in np.eye(4)])
    b = crane.advance(np.zeros(4), step) / step
    cost = STATE_COST
    for _ in range(2000):
        gains = b @ cost @ a / (ACTION_COST + b @ cost @ b)
        cost = STATE_COST + a.T @ cost @ (a - np.outer(b, gains))
    formula = " + ".join(f"{-gain:.4f} * {name}" for gain, name in zip(gains, NAMES, strict=True))
    with neuroevo.Evaluator(Crane, policy="tree") as evaluator:
        return evaluator.policy(neuroevo.Forest.parse([formula], NAMES))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--generations", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="the run's folder")
    run = neuroevo.train(Crane, **SETTINGS, **vars(parser.parse_args()))
    for name, policy in (("LQR", regulator()), ("evolved", run.best)):
        scores = neuroevo.replay(policy, Crane, episodes=EPISODES)
        print(f"{name}: return {scores.mean:.2f} with {policy.formulas[0]}")


if __name__ == "__main__":
    main()
