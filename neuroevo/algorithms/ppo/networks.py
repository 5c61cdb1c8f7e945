"""The layout of PPO's actor and critic in one vector of parameters.

Each layer is [inputs + 1, outputs], as in a genome, but with its rows padded for SIMD. The first
layers read only the features: the observations that --inputs allows, then the critic's own.
"""

import functools
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.controllers.activations import ACTIVATIONS
from neuroevo.controllers.network import Network
from neuroevo.controllers.segment import distribution_defines
from neuroevo.controllers.spaces import UNBOUNDED, Choices, Space
from neuroevo.kernels.ops.ppo import BLOCK, padded
from neuroevo.kernels.random import Key
from neuroevo.kernels.source import defines
from neuroevo.kernels.transfer import upload

DEFAULT_CRITIC = (64, 64)
MEAN_LIMIT = 1.1  # where an output of 1 is the end of its action's range


def _size(widths: Sequence[int]) -> int:
    return sum((inputs + 1) * padded(outputs) for inputs, outputs in pairwise(widths))


def _layers(vector: Any, widths: Sequence[int]) -> list[Any]:
    layers = []
    for inputs, outputs in pairwise(widths):
        size = (inputs + 1) * padded(outputs)
        layers.append(vector[:size].reshape(inputs + 1, -1))
        vector = vector[size:]
    return layers


class Networks:
    """The parameters are the actor's weights, the critic's, and then the log of the noise."""

    def __init__(
        self,
        network: Network,
        actions: Space,
        observed: int,
        critic_hidden: Sequence[int],
        device: torch.device,
    ) -> None:
        """`observed` counts the policy's inputs and the critic's own."""
        self.network = network
        self.device = device
        self.observed = observed
        self.is_gaussian = not isinstance(actions, Choices)
        self.is_relu = network.activation == "relu"
        self.columns = [index for index in range(observed) if index not in network.unread]
        inputs = network.inputs - len(network.unread)
        self.actor = (inputs, *network.hidden, network.outputs)
        self.critic = (len(self.columns), *(critic_hidden or network.hidden or DEFAULT_CRITIC), 1)
        self.critic_place = slice(_size(self.actor), _size(self.actor) + _size(self.critic))
        self.size = self.critic_place.stop + padded(network.outputs)
        # A block's values in every layer, and the transposed weights.
        self.workspace_size = max(
            BLOCK * sum(map(padded, widths))
            + sum(padded(inputs) * padded(outputs) for inputs, outputs in pairwise(widths[1:]))
            for widths in (self.actor, self.critic)
        )
        self.specialization = distribution_defines(actions) + defines(
            vectors=1,
            actor=", ".join(map(str, self.actor)),
            critic=", ".join(map(str, self.critic)),
            features=len(self.columns),
            outputs=network.outputs,
            relu=self.is_relu,
        )
        _, _, low, high = actions.bounds()
        is_bounded = np.maximum(abs(low), abs(high)) < UNBOUNDED
        self.mean_limits = upload(np.where(is_bounded, MEAN_LIMIT, np.inf).astype("f4"), device)

    def actor_layers(self, parameters: Any) -> list[Any]:
        return _layers(parameters, self.actor)

    def critic_layers(self, parameters: Any) -> list[Any]:
        return _layers(parameters[self.critic_place], self.critic)

    def log_std(self, parameters: Any) -> Any:
        return parameters[self.critic_place.stop :][: self.network.outputs]

    @functools.cached_property
    def _gene_places(self) -> tuple[Tensor, Tensor]:
        """The genes that the actor has, and where each is among the parameters."""
        genes = self.network.layers(np.arange(self.network.genes))
        genes[0] = np.delete(genes[0], self.network.unread, 0)
        layers = self.actor_layers(np.arange(self.size))
        places = [layer[:, :width] for layer, width in zip(layers, self.actor[1:], strict=True)]
        flat = (np.concatenate([each.ravel() for each in parts]) for parts in (genes, places))
        return upload(next(flat), self.device), upload(next(flat), self.device)

    def genome(self, parameters: Tensor) -> Tensor:
        """Returns the actor as the genome of an ordinary network."""
        genes, places = self._gene_places
        return parameters.new_zeros(self.network.genes).index_copy_(0, genes, parameters[places])

    def first_parameters(self, key: Key, sigma: float, genome: Tensor | None) -> Tensor:
        """Draws new networks. The actor is `genome`, or else acts near the middle of its range."""
        parameters = torch.zeros(self.size, device=self.device)
        variance = ACTIVATIONS[self.network.activation].weight_variance
        for name, layers, widths, last_gain in (
            ("actor", self.actor_layers(parameters), self.actor, 0.02),
            ("critic", self.critic_layers(parameters), self.critic, 0.5),
        ):
            for depth, (inputs, outputs) in enumerate(pairwise(widths)):
                gain = last_gain if depth == len(layers) - 1 else math.sqrt(variance / 3)
                draws = (key / name / depth).normal(inputs, outputs)
                layers[depth][:-1, :outputs] = draws * (gain / math.sqrt(inputs))
        self.log_std(parameters)[:] = math.log(sigma)
        if genome is not None:
            genes, places = self._gene_places
            parameters[places] = genome[genes]
        return parameters
