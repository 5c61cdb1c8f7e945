"""The critic's values and the loss's gradient: one kernel on a CPU, and cuBLAS on a GPU."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from neuroevo.algorithms.ppo.networks import Networks
from neuroevo.algorithms.ppo.settings import PPOSettings
from neuroevo.kernels import launch, ops
from neuroevo.kernels.ops.ppo import PADDING


class Samples(NamedTuple):
    """A segment as rows, ready for the loss. cuda/ppo/ppo_gradient.cu has the shapes."""

    features: Tensor
    samples: Tensor
    log_probabilities: Tensor
    advantages: Tensor
    targets: Tensor
    events: Tensor


def _forward(layers: list[Tensor], features: Tensor, is_relu: bool) -> list[Tensor]:
    """Returns each layer's inputs, and then the last one's outputs."""
    values = [features]
    for layer in layers:
        outputs = torch.addmm(layer[-1], values[-1][:, : len(layer) - 1], layer[:-1])
        if layer is not layers[-1]:
            outputs = outputs.relu_() if is_relu else outputs.tanh_()
        values.append(outputs)
    return values


def _backward(
    layers: list[Tensor], gradients: list[Tensor], values: list[Tensor], is_relu: bool
) -> None:
    """Fills in `gradients`. The last of `values` has been replaced by the loss's gradient."""
    slope = values[-1]
    for depth in reversed(range(len(layers))):
        inputs = values[depth][:, : len(layers[depth]) - 1]
        torch.mm(inputs.T, slope, out=gradients[depth][:-1])
        torch.sum(slope, 0, out=gradients[depth][-1])
        if depth:
            slope = slope @ layers[depth][:-1].T
            if is_relu:
                slope = torch.ops.aten.threshold_backward(slope, inputs, 0)
            else:
                slope = torch.ops.aten.tanh_backward(slope, inputs)
            padding = values[depth].shape[1] - slope.shape[1]
            slope = torch.nn.functional.pad(slope, (0, padding)) if padding else slope


def estimate_values(networks: Networks, parameters: Tensor, features: Tensor) -> Tensor:
    if launch.uses_cuda(networks.device):
        return _forward(networks.critic_layers(parameters), features, networks.is_relu)[-1][:, 0]
    return ops.critic_values(networks.specialization, parameters, features, networks.workspace_size)


class LossGradient:
    """Computes the loss's gradient on minibatches, at parameters that change in place.

    `result` holds the latest gradient, followed by the statistics of cuda/ppo/loss.h.
    """

    def __init__(
        self, networks: Networks, parameters: Tensor, samples: Samples, settings: PPOSettings
    ) -> None:
        self.networks = networks
        self.parameters = parameters
        self.samples = samples
        self.result = parameters.new_empty(networks.size + 2 * PADDING)
        self._noise = (networks.log_std(parameters), networks.mean_limits)
        self._coefficients = (settings.clip_range, settings.entropy_coef)
        self._launches: dict[int, Any] = {}  # by the minibatch's size

    def compute(self, rows: Tensor) -> None:
        if launch.uses_cuda(self.networks.device):
            self._by_matrix_products(rows)
        else:
            self._in_one_kernel(rows)

    def _in_one_kernel(self, rows: Tensor) -> None:
        networks = self.networks
        if len(rows) not in self._launches:
            buffer = torch.empty_like(rows)
            chunks, run = launch.prepared(
                ops.ppo_gradient,
                networks.specialization,
                self.parameters,
                *self._noise,
                buffer,
                self.samples,
                networks.workspace_size,
                *self._coefficients,
            )
            self._launches[len(rows)] = (buffer, chunks, run)
        buffer, chunks, run = self._launches[len(rows)]
        buffer.copy_(rows)
        run()
        torch.sum(chunks, 0, out=self.result)

    def _by_matrix_products(self, rows: Tensor) -> None:
        networks = self.networks
        features = self.samples.features.index_select(0, rows)
        actor = networks.actor_layers(self.parameters)
        critic = networks.critic_layers(self.parameters)
        actor_values = _forward(actor, features, networks.is_relu)
        critic_values = _forward(critic, features, networks.is_relu)
        sums = ops.ppo_loss(
            networks.specialization,
            actor_values[-1],
            critic_values[-1],
            *self._noise,
            rows,
            self.samples,
            *self._coefficients,
        )
        torch.sum(sums, 0, out=self.result[networks.critic_place.stop :])
        _backward(actor, networks.actor_layers(self.result), actor_values, networks.is_relu)
        _backward(critic, networks.critic_layers(self.result), critic_values, networks.is_relu)
