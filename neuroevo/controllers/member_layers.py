"""Runs a torch module once for a whole population, by giving each member its own linear layers.

torch.vmap batches almost any module, but a step of it costs more than a step of the fused physics.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from neuroevo.controllers.network import Network
from neuroevo.kernels import ops
from neuroevo.kernels.launch import prepared


class _Launch(NamedTuple):
    inputs: Tensor
    outputs: Tensor
    run: Callable[[], None]


class MemberLinear(nn.Module):
    """Stands in for an nn.Linear. Its input's rows are those of one member after another."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        """Takes `weight` [members, outputs, inputs] and `bias` [members, outputs]."""
        super().__init__()
        _, self.out_features, self.in_features = weight.shape
        self.weights = torch.cat([weight.transpose(1, 2), bias[:, None]], 1).flatten(1)
        self.source = Network("linear", self.in_features, self.out_features).kernel_source(False)
        self.launches: dict[torch.Size, _Launch] = {}

    def _prepare(self, shape: torch.Size) -> _Launch:
        inputs = self.weights.new_empty(shape)
        rows = inputs.view(len(self.weights), -1, self.in_features)
        outputs, run = prepared(ops.dense, self.source, self.weights, rows, self.out_features)
        return _Launch(inputs, outputs.view(*shape[:-1], self.out_features), run)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.shape not in self.launches:
            self.launches[inputs.shape] = self._prepare(inputs.shape)
        launch = self.launches[inputs.shape]
        launch.inputs.copy_(inputs)
        launch.run()
        return launch.outputs.clone()  # the module may use this layer again


def trains_only_linear_layers(module: nn.Module) -> bool:
    return all(
        type(layer) is nn.Linear
        for layer in module.modules()
        if any(parameter.requires_grad for parameter in layer.parameters(recurse=False))
    )


def with_member_layers(module: nn.Module, parameters: Mapping[str, Tensor]) -> nn.Module:
    """Copies the module to the device of `parameters`, which are [members, ...] by name."""
    example = next(iter(parameters.values()))
    evolved = {id(module.get_parameter(name)): values for name, values in parameters.items()}

    def by_member(parameter: Tensor) -> Tensor:
        if id(parameter) in evolved:
            return evolved[id(parameter)]
        return parameter.detach().to(example.device).expand(len(example), *parameter.shape)

    stand_ins: dict[int, Any] = {}
    for layer in module.modules():
        if type(layer) is nn.Linear:
            bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
            stand_ins[id(layer)] = MemberLinear(by_member(layer.weight), by_member(bias))
    # deepcopy takes what its memo holds as copied already, wherever the module refers to it.
    return copy.deepcopy(module, stand_ins).to(example.device)
