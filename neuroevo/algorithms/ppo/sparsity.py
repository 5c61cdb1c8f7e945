"""Prunes a linear actor while it learns, until each action reads only --max-inputs inputs.

A pruning is Optimal Brain Surgeon (Hassibi and Stork, 1993) on the actions of the latest segment.
PPO makes up for the rest of the loss before the next one. A weight that is 0 has been pruned.
"""

import torch
from torch import Tensor

from neuroevo.algorithms.ppo.networks import Networks

MOST_INPUTS = 1024  # since a pruning inverts their covariance
DAMPING = 0.01  # added to each scaled input's variance, since some inputs follow from others


def unpruned(networks: Networks, parameters: Tensor) -> Tensor:
    """Returns 0 for each pruned weight, and 1 for every other parameter."""
    mask = torch.ones_like(parameters)
    networks.actor_layers(mask)[0][:-1] = networks.actor_layers(parameters)[0][:-1] != 0
    return mask


def with_largest_weights(networks: Networks, parameters: Tensor, limit: int) -> Tensor:
    """Returns the parameters with only each action's `limit` largest weights, and its bias."""
    parameters = parameters.clone()
    weights = networks.actor_layers(parameters)[0][:-1]
    weights.scatter_(0, weights.abs().argsort(dim=0, descending=True, stable=True)[limit:], 0)
    return parameters


def pruned(networks: Networks, parameters: Tensor, features: Tensor, limit: int) -> Tensor:
    """Returns the parameters with at most `limit` inputs for each action. It waits for the device.

    `features` is [rows, at least the actor's inputs].
    """
    inputs, outputs = networks.actor
    design = torch.nn.functional.pad(features[:, :inputs], (0, 1), value=1).double()
    covariance = (design.T @ design).cpu() / len(design) + DAMPING * torch.eye(inputs + 1)
    values = parameters.cpu().double()
    for weights in networks.actor_layers(values)[0].T[:outputs]:
        while weights[:-1].count_nonzero() > limit:
            _drop_an_input(weights, covariance)
    return values.to(parameters)


def _drop_an_input(weights: Tensor, covariance: Tensor) -> None:
    """Zeroes the weight whose part of one action the others can best take over, in place."""
    is_kept = weights != 0
    is_kept[-1] = True  # the bias
    kept = is_kept.nonzero()[:, 0]
    inverse = torch.linalg.inv(covariance[kept][:, kept])
    cheapest = (weights[kept].square() / inverse.diagonal())[:-1].argmin()
    weights[kept] -= weights[kept[cheapest]] * inverse[cheapest] / inverse[cheapest, cheapest]
    weights[kept[cheapest]] = 0
