"""Keeps networks exactly symmetric under a task's mirror, at no cost when they act.

The hidden units come in pairs, which the mirror swaps. That ties each weight to a partner, so a
network that starts symmetric stays so as long as each gradient is averaged with its mirror image.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from torch import Tensor

from neuroevo.algorithms.ppo.networks import Networks
from neuroevo.controllers.segment import Mirror
from neuroevo.errors import UserError
from neuroevo.kernels.transfer import upload


def _paired(width: int) -> Mirror:
    """Swaps neighboring units. An odd one out is its own partner."""
    return Mirror(np.minimum(np.arange(width) ^ 1, width - 1), np.ones(width))


def _tie(partners: list[np.ndarray], signs: list[np.ndarray], mirrors: Sequence[Mirror]) -> None:
    """Fills in one network's layers of both, from the mirror of each layer of values."""
    for partner, sign, (before, after) in zip(partners, signs, pairwise(mirrors), strict=True):
        rows = np.append(before.partners, len(before.partners))  # the biases stay in their row
        width = len(after.partners)
        partner[:, :width] = partner[np.ix_(rows, after.partners)]
        sign[:, :width] = np.outer(np.append(before.signs, 1), after.signs)


class Symmetry:
    def __init__(self, networks: Networks, observations: Mirror, actions: Mirror) -> None:
        read = networks.columns[: networks.actor[0]]
        if not set(observations.partners[read]) <= set(read):
            raise UserError(
                "--inputs leaves out the mirror image of an observation that it names; "
                "name both, or pass --no-mirror"
            )
        features = Mirror(
            np.searchsorted(read, observations.partners[read]), observations.signs[read]
        )
        partners = np.arange(networks.size)
        signs = np.ones(networks.size, np.float32)
        actor = [features, *map(_paired, networks.actor[1:-1]), actions]
        _tie(networks.actor_layers(partners), networks.actor_layers(signs), actor)
        if networks.critic[0] == networks.actor[0]:  # the critic's own inputs have no mirror
            critic = [features, *map(_paired, networks.critic[1:])]
            _tie(networks.critic_layers(partners), networks.critic_layers(signs), critic)
        networks.log_std(partners)[:] = networks.log_std(partners)[actions.partners]

        device = networks.device
        self.partners = upload(partners, device)
        self.signs = upload(signs, device)
        self.feature_partners = upload(features.partners, device)
        self.feature_signs = upload(features.signs.astype(np.float64), device)

    def mirrored(self, parameters: Tensor) -> Tensor:
        return parameters.index_select(0, self.partners).mul_(self.signs)

    def symmetrize(self, parameters: Tensor) -> None:
        """Averages parameters, or their gradient, with their mirror image in place."""
        parameters.add_(self.mirrored(parameters)).mul_(0.5)

    def symmetrize_moments(self, moments: Tensor) -> None:
        """Makes the features' moments [2, features] those of them and their mirror images."""
        sums, squares = moments[:, : len(self.feature_partners)]
        sums.add_(sums[self.feature_partners] * self.feature_signs).mul_(0.5)
        squares.add_(squares[self.feature_partners]).mul_(0.5)
