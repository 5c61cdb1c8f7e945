"""A policy as a torch module."""

import copy
import os
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neuroevo.controllers.policy import ModulePolicy, Policy
from neuroevo.controllers.policy_file import load
from neuroevo.errors import UserError
from neuroevo.exporters import graph


class _Operations:
    """What graph.py asks for. A constant joins the module when it is first asked for."""

    equal, rint = staticmethod(torch.eq), staticmethod(torch.round)

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def constant(self, name: str, array: np.ndarray) -> Tensor:
        if not hasattr(self.module, name):
            if name.startswith(("weights", "biases")):
                self.module.register_parameter(name, nn.Parameter(torch.tensor(array)))
            else:
                self.module.register_buffer(name, torch.tensor(array))
        return getattr(self.module, name)

    def columns(self, x: Tensor, first: int, end: int) -> Tensor:
        return x[..., first:end]

    def join(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, -1)

    def largest(self, x: Tensor) -> Tensor:
        return x.argmax(-1, keepdim=True).float()


class PolicyModule(nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, self.memory_size = policy, policy.controller.memory
        if isinstance(policy, ModulePolicy):
            if policy.network is None:
                raise UserError(
                    f"this policy holds the weights of {policy.kind}; use neuroevo.load(policy, module)"
                )
            self.network = copy.deepcopy(policy.network.module)
        self.register_buffer(
            "anchor", torch.zeros(()), persistent=False
        )  # follows the module's device and type
        self(torch.zeros(policy.controller.inputs))

    def forward(
        self, observation: Tensor, memory: Tensor | None = None
    ) -> Tensor | tuple[Tensor, Tensor]:
        """From flat raw observations [..., inputs] to flat actions, and the next memory if the policy has any."""
        xp, policy, x = _Operations(self), self.policy, observation.to(self.get_buffer("anchor"))
        if isinstance(policy, ModulePolicy):
            inputs = graph.normalized(xp, policy.normalizer, x) if policy.network.normalize else x
            y = self.network(inputs.reshape(-1, *policy.network.shape)).reshape(*x.shape[:-1], -1)
        else:
            memory = x.new_zeros(*x.shape[:-1], self.memory_size) if memory is None else memory
            y, memory = graph.outputs(xp, policy, x, memory)
        action = graph.flat_actions(xp, policy.task.actions, y)
        action = action[..., 0].long() if policy.task.action_space["type"] == "Discrete" else action
        return (action, memory) if self.memory_size and memory is not None else action


def to_torch(policy: Policy | str | os.PathLike[str]) -> nn.Module:
    """A module from flat raw observations [..., inputs] to actions. A network's weights are its parameters.

    A recurrent policy's module also takes and gives its memory, which starts as None.
    """
    return PolicyModule(policy if isinstance(policy, Policy) else load(policy))
