"""Finds the best constant for each output of a network that is stuck at one end of its range.

Where the best action is just inside a limit, an evolution strategy settles beyond that limit: the
clip hides the members' noise there, so those members score highest. They then all act alike, and
nothing leads the search back. A line search on that output alone does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.base import State, require_fit
from neuroevo.controllers.groups import Groups
from neuroevo.controllers.network import Network
from neuroevo.controllers.population import DensePopulation
from neuroevo.controllers.spaces import UNBOUNDED, Box
from neuroevo.kernels.random import Key
from neuroevo.kernels.transfer import download, upload
from neuroevo.settings.registry import ALGORITHMS
from neuroevo.training.context import RunContext

CHECK_EVERY = 25  # generations
OBSERVATIONS = 64  # random ones, by which an output is judged
STUCK_SHARE = 0.75  # of those, for which it is in the same outer quarter of its range
LEAST_POINTS = 4  # that each round tries for an output
PRECISION = 0.005  # of a constant, where 1 is half of the action's range


def is_due(context: RunContext, generation: int) -> bool:
    """Returns whether to look for stuck outputs after this generation."""
    if generation % CHECK_EVERY or context.config.algo not in ALGORITHMS:
        return False
    network = context.problem.controller
    actions = context.problem.task.actions
    is_dense_network = isinstance(network, Network) and not network.noise_rank
    return is_dense_network and type(actions) is Box and not actions.whole


def _with_constants(network: Network, genomes: Tensor, constants: np.ndarray) -> Tensor:
    """Gives each genome's outputs these constants [genomes, outputs]. NaN leaves one as it is."""
    values = upload(constants.astype(np.float32), genomes.device)
    genomes = genomes.clone()
    inputs, outputs = network.widths[-2:]
    last_layers = genomes[:, -(inputs + 1) * outputs :].unflatten(1, (inputs + 1, outputs))
    last_layers[:, :-1] *= values.isnan()[:, None]
    last_layers[:, -1] = last_layers[:, -1].where(values.isnan(), values)
    return genomes


@dataclass(frozen=True)
class OutputConstants:
    """The best constant for each stuck output of each island's center."""

    values: np.ndarray  # [islands, outputs]; NaN for an output that has none

    @classmethod
    def none(cls, islands: int, outputs: int) -> "OutputConstants":
        return cls(np.full((islands, outputs), math.nan))

    def at(self, slots: Sequence[int]) -> "OutputConstants":
        return OutputConstants(self.values[list(slots)])

    def without(self, slots: Sequence[int]) -> "OutputConstants":
        values = self.values.copy()
        values[list(slots)] = math.nan
        return OutputConstants(values)

    def added_to(self, centers: Groups, context: RunContext) -> Groups:
        """Follows each center that has constants by itself with those constants."""
        has_constants = ~np.isnan(self.values).all(1)
        if not has_constants.any():
            return centers
        counts = 1 + has_constants
        slots = np.repeat(np.arange(len(counts)), counts)
        constants = self.values[slots]
        plain_rows = counts.cumsum() - counts
        constants[plain_rows] = math.nan
        genomes = centers.population.genes()[upload(slots, context.device)]
        genomes = _with_constants(cast(Network, context.problem.controller), genomes, constants)
        return Groups(DensePopulation(genomes), tuple(counts.tolist()))

    def state(self, slot: int) -> State:
        values = self.values[slot]
        return {} if np.isnan(values).all() else {"constants": torch.tensor(values)}

    def restored(self, states: Sequence[State]) -> "OutputConstants":
        none = {"constants": torch.full(self.values.shape[1:], math.nan, dtype=torch.float64)}
        rows = [require_fit(none | state, none)["constants"].numpy() for state in states]
        return OutputConstants(np.array(rows))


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
        genomes = _with_constants(self.network, self.center.expand(len(constants), -1), constants)
        evaluation = self.context.simulator.evaluate_one_group(
            DensePopulation(genomes),
            self.scaling,
            seeds.tolist(),
            horizon=self.context.config.training_horizon,
            measured=False,
        )
        self.steps += int(download(evaluation.lengths).sum())
        return np.nan_to_num(download(evaluation.returns).mean(1), nan=-math.inf)
