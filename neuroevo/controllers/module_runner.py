"""Runs a user's torch module, with its own weights or with each member's."""

import copy
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neuroevo.controllers.member_layers import trains_only_linear_layers, with_member_layers
from neuroevo.controllers.normalizer import INPUT_CLIP
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.system import user_code
from neuroevo.system.console import warn

Forward = Callable[[Tensor], Tensor]  # from [members, episodes, inputs] to [..., outputs]


@dataclass
class ModuleRunner:
    module: nn.Module  # our own copy, on the CPU, in float32 and in evaluation mode
    shape: tuple[int, ...]  # of one observation, as the module takes it
    outputs: int
    normalize: bool
    can_vmap: bool = True  # until torch.vmap has failed on it

    @classmethod
    def adopt(cls, module: Any, task: TaskInfo, normalize: bool) -> "ModuleRunner":
        if not isinstance(module, nn.Module):
            raise UserError(f"the policy must be a torch.nn.Module, not a {type(module).__name__}")
        space = task.observation_space
        shape = tuple(space["shape"]) if space["type"] == "Box" else (task.observations.inputs,)
        copied = copy.deepcopy(module).cpu().float().eval()
        network = cls(copied, shape, task.actions.outputs, normalize)
        try:
            network.run(torch.zeros(2, task.observations.inputs))
        except (RuntimeError, TypeError, AttributeError, ValueError) as error:
            raise UserError(
                f"the module must turn observations [batch, {', '.join(map(str, shape))}] "
                f"into one tensor [batch, {network.outputs}]: {error}"
            ) from None
        if not network.parameters():  # after the trial, which fills in lazy layers
            raise UserError("the module has no trainable parameters")
        return network

    def require_no_state(self) -> None:
        """Refuses a stateful module. It perturbs the weights, since zeros would hide a state."""
        key = Key(("state",), torch.device("cpu"))
        center = self.genome()
        trial = self.with_genome((center + 0.1 * (key / "genome").normal(len(center))).numpy())
        one, other = (key / "inputs").normal(2, 2, math.prod(self.shape))
        outputs = []
        for inputs in (one, other, one):
            with torch.random.fork_rng(devices=[]):  # so that noise is the same each time
                outputs.append(trial.run(inputs).clone())
        if not torch.allclose(outputs[0], outputs[2], rtol=1e-5, atol=1e-7, equal_nan=True):
            raise UserError(
                "the module's output depends on its earlier calls, and all members and episodes "
                "would share that state; make it stateless, or use --policy recurrent"
            )

    def parameters(self) -> dict[str, nn.Parameter]:
        named = self.module.named_parameters()
        return {name: value for name, value in named if value.requires_grad}

    def genome(self) -> Tensor:
        return torch.cat([value.detach().flatten() for value in self.parameters().values()])

    def split(self, genomes: Tensor) -> dict[str, Tensor]:
        """Splits genomes [..., genes] into views that are shaped as the module's parameters."""
        shapes = {name: value.shape for name, value in self.parameters().items()}
        parts = genomes.split([shape.numel() for shape in shapes.values()], -1)
        return {
            name: part.reshape(genomes.shape[:-1] + shape)
            for (name, shape), part in zip(shapes.items(), parts, strict=True)
        }

    def load(self, genome: np.ndarray) -> None:
        parts = self.split(torch.tensor(genome))
        for name, parameter in self.parameters().items():
            parameter.data.copy_(parts[name])

    def with_genome(self, genome: np.ndarray) -> "ModuleRunner":
        network = copy.deepcopy(self)
        network.load(genome)
        return network

    def normalized(self, observations: Tensor, mean: Tensor, inverse: Tensor) -> Tensor:
        if not self.normalize:
            return observations
        return ((observations - mean) * inverse).clamp(-INPUT_CLIP, INPUT_CLIP)

    @torch.no_grad()
    def run(self, inputs: Tensor) -> Tensor:
        """Maps [batch, inputs] to [batch, outputs]."""
        return self.module(inputs.view(-1, *self.shape)).reshape(len(inputs), self.outputs)

    def run_numpy(self, inputs: np.ndarray, scaling: np.ndarray) -> np.ndarray:
        """Maps raw observations [..., inputs] to [..., outputs], given the observation scaling."""
        mean, inverse = torch.from_numpy(scaling)
        rows = self.normalized(torch.tensor(inputs).view(-1, inputs.shape[-1]), mean, inverse)
        return self.run(rows).numpy().reshape(*inputs.shape[:-1], self.outputs)

    def batched_forward(self, genomes: Tensor) -> Forward:
        """Returns a call that runs each member's episodes with that member's parameters."""
        if self._takes_member_layers:
            return self._in_one_call(genomes)
        return self._by_vmap(genomes)

    @functools.cached_property
    def _takes_member_layers(self) -> bool:
        """Whether one call for all members gives what torch.vmap gives, in a trial.

        It does not if the module reads a layer's weights itself, or mixes or reorders its batch.
        """
        if not trains_only_linear_layers(self.module):
            return False
        key = Key(("member layers",), torch.device("cpu"))
        center = self.genome()
        genomes = center + 0.1 * (key / "genomes").normal(3, len(center))
        inputs = (key / "inputs").normal(3, 2, math.prod(self.shape))
        expected = self._by_vmap(genomes)(inputs)
        if not self.can_vmap:  # it branches on its batch, as a rule
            return False
        try:
            outputs = self._in_one_call(genomes)(inputs)
        except (RuntimeError, AttributeError, TypeError, ValueError):
            return False
        return torch.allclose(outputs, expected, rtol=1e-3, atol=1e-4 * float(expected.abs().max()))

    def _in_one_call(self, genomes: Tensor) -> Forward:
        module = with_member_layers(self.module, self.split(genomes))

        def run(inputs: Tensor) -> Tensor:
            return module(inputs.view(-1, *self.shape)).reshape(len(genomes), -1, self.outputs)

        return run

    def _by_vmap(self, genomes: Tensor) -> Forward:
        module = copy.deepcopy(self.module).to(genomes.device)
        parameters = self.split(genomes)

        def one_member(weights: dict[str, Tensor], inputs: Tensor) -> Tensor:
            outputs = torch.func.functional_call(module, weights, (inputs.view(-1, *self.shape),))
            return outputs.reshape(len(inputs), self.outputs)

        def run(inputs: Tensor) -> Tensor:
            if self.can_vmap:
                try:
                    return torch.vmap(one_member)(parameters, inputs)
                except RuntimeError as error:
                    self.can_vmap = False
                    warn(
                        "torch.vmap cannot batch this module, so its members run one by one "
                        f"({str(error)[:80]})"
                    )
            members = []
            for index, member_inputs in enumerate(inputs):
                weights = {name: value[index] for name, value in parameters.items()}
                members.append(one_member(weights, member_inputs))
            return torch.stack(members)

        return run


def build_module(reference: str, task: TaskInfo, seed: int) -> nn.Module:
    """Calls MODULE:FACTORY, with the numbers of inputs and outputs if it needs arguments."""
    if reference == user_code.UNNAMED:
        raise UserError(
            "this policy's module has no name; name its factory with --policy, or pass the module"
        )
    factory = user_code.find_factory(reference, "--policy")
    needed = user_code.required_parameters(factory)
    if len(needed) not in (0, 2):
        raise UserError(
            f"{reference} must take no arguments, or two: the numbers of inputs and outputs"
        )
    arguments = (task.observations.inputs, task.actions.outputs) if needed else ()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return factory(*arguments)
