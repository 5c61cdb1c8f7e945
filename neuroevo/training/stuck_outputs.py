"""Finds the best constant for each output of a network that is stuck at one end of its range.

Where the best action is just inside a limit, an evolution strategy settles beyond that limit: the
clip hides the members' noise there, so those members score highest. They then all act alike, and
nothing leads the search back. A line search on that output alone does.
"""

import math

import numpy as np
from torch import Tensor

from neuroevo.controllers.network import Network
from neuroevo.controllers.population import DensePopulation
from neuroevo.controllers.spaces import UNBOUNDED, Box
from neuroevo.kernels.random import Key
from neuroevo.kernels.transfer import download, upload
from neuroevo.training.context import RunContext

CHECK_EVERY = 25  # generations
OBSERVATIONS = 64  # random ones, by which an output is judged
STUCK_SHARE = 0.75  # of those, for which it is in the same outer quarter of its range
LEAST_POINTS = 4  # that each round tries for an output
PRECISION = 0.005  # of a constant, where 1 is half of the action's range


def can_get_stuck(context: RunContext) -> bool:
    network = context.problem.controller
    actions = context.problem.task.actions
    is_dense_network = isinstance(network, Network) and not network.noise_rank
    return is_dense_network and type(actions) is Box and not actions.whole


def with_constants(network: Network, genomes: Tensor, constants: np.ndarray) -> Tensor:
    """Gives each genome's outputs these constants [genomes, outputs]. NaN leaves one as it is."""
    values = upload(constants.astype(np.float32), genomes.device)
    genomes = genomes.clone()
    inputs, outputs = network.widths[-2:]
    last_layers = genomes[:, -(inputs + 1) * outputs :].unflatten(1, (inputs + 1, outputs))
    last_layers[:, :-1] *= values.isnan()[:, None]
    last_layers[:, -1] = last_layers[:, -1].where(values.isnan(), values)
    return genomes


class LineSearch:
    """Searches for one center, with batches of `members`. `steps` counts its env steps."""

    def __init__(
        self, context: RunContext, center: Tensor, scaling: np.ndarray, members: int
    ) -> None:
        assert isinstance(context.problem.controller, Network)
        self.context = context
        self.network = context.problem.controller
        self.center = center[None]
        self.scaling = scaling
        self.members = members
        self.steps = 0

    def stuck_outputs(self, key: Key) -> np.ndarray:
        """Returns the outputs that stay at one end of their range for most observations."""
        task = self.context.problem.task
        unscaled = np.array([np.zeros_like(self.scaling[0]), self.scaling[1] != 0])
        policy = self.network.policy(task, DensePopulation(self.center), unscaled, {})
        outputs = policy.outputs(download(key.normal(OBSERVATIONS, self.network.inputs)))
        half_range, middle, low, high = task.actions.bounds()
        sides = np.sign(outputs - middle) * (abs(outputs - middle) >= half_range / 2)
        share = np.maximum((sides > 0).mean(0), (sides < 0).mean(0))
        is_bounded = (low < high) & (np.maximum(-low, high) < UNBOUNDED)
        return np.flatnonzero(is_bounded & (share >= STUCK_SHARE))

    def best_constants(self, key: Key, seeds: np.ndarray) -> np.ndarray:
        """Returns each output's constant from -1 to 1, or NaN where none beats the center."""
        constants = np.full(self.network.outputs, math.nan)
        stuck = self.stuck_outputs(key)[: (self.members - 1) // LEAST_POINTS]
        if not len(stuck):
            return constants
        # Member 0 is the center. Each of the others changes one output, to a point of a grid.
        points = (self.members - 1) // len(stuck)
        rows = 1 + np.arange(len(stuck) * points).reshape(len(stuck), points)
        middles = np.zeros(len(stuck))
        half_width = 1.0
        while half_width > PRECISION:
            grids = middles[:, None] + half_width * ((2 * np.arange(points) + 1) / points - 1)
            trials = np.full((self.members, self.network.outputs), math.nan)
            trials[rows, stuck[:, None]] = grids
            returns = self._returns(trials, seeds)
            middles = grids[np.arange(len(stuck)), returns[rows].argmax(1)]
            half_width *= 1.5 / points
        is_better = returns[rows].max(1) > returns[0]
        constants[stuck[is_better]] = middles[is_better]
        return constants

    def _returns(self, constants: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        genomes = with_constants(self.network, self.center.expand(len(constants), -1), constants)
        evaluation = self.context.simulator.evaluate_one_group(
            DensePopulation(genomes),
            self.scaling,
            seeds.tolist(),
            horizon=self.context.config.training_horizon,
            measured=False,
        )
        self.steps += int(download(evaluation.lengths).sum())
        return np.nan_to_num(download(evaluation.returns).mean(1), nan=-math.inf)
