"""A policy as a torch module."""

import copy
import os
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.module import ModulePolicy
from neuroevo.controllers.policy_file import load
from neuroevo.exporters import graph


class _Operations:
    """The `xp` of graph.py, in torch.

    A constant, or a copy of the user's module, is added to `module` when it is first asked for.
    """

    equal = staticmethod(torch.eq)
    rint = staticmethod(torch.round)

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def __getattr__(self, name: str) -> Any:
        """Takes any other elementwise function from torch, which names it as NumPy does."""
        return getattr(torch, name)

    def constant(self, name: str, array: np.ndarray) -> Tensor:
        if not hasattr(self.module, name):
            tensor = torch.tensor(array)
            if name.startswith(("weights", "biases")):
                self.module.register_parameter(name, nn.Parameter(tensor))
            else:
                self.module.register_buffer(name, tensor)
        return getattr(self.module, name)

    def user_module(self, policy: ModulePolicy) -> nn.Module:
        if not hasattr(self.module, "network"):
            self.module.add_module("network", copy.deepcopy(policy.controller.network.module))
        return self.module.get_submodule("network")

    def columns(self, x: Tensor, first: int, end: int) -> Tensor:
        return x[..., first:end]

    def join(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, -1)

    def largest(self, x: Tensor) -> Tensor:
        return x.argmax(-1, keepdim=True).float()


class PolicyModule(nn.Module):
    """A policy with its normalizer and its action mapping."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        self.memory_size = policy.controller.memory
        # Follows the module's device and type, which observations are converted to.
        self.register_buffer("anchor", torch.zeros(()), persistent=False)
        # The first call registers the parameters and buffers.
        self(torch.zeros(policy.controller.inputs))

    def forward(
        self, observation: Tensor, memory: Tensor | None = None
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Maps flat raw observations [..., inputs] to flat actions.

        A policy with memory also gives its next memory.
        """
        xp = _Operations(self)
        task = self.policy.task
        x = observation.to(self.get_buffer("anchor"))
        if self.memory_size and memory is None:
            memory = x.new_zeros(*x.shape[:-1], self.memory_size)

        y, next_memory = graph.outputs(xp, self.policy, x, memory)
        action = graph.flat_actions(xp, task.actions, y)
        if task.action_space["type"] == "Discrete":
            action = action[..., 0].long()
        return (action, next_memory) if self.memory_size else action


def to_torch(policy: Policy | str | os.PathLike[str]) -> nn.Module:
    """Converts a policy to a module from flat raw observations [..., inputs] to actions.

    A network's weights are the module's parameters. The module of a policy with memory also
    takes and gives that memory, which starts as None.
    """
    return PolicyModule(policy if isinstance(policy, Policy) else load(policy))
