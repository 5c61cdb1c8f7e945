"""A user's own torch module as the controller. Its trainable parameters, in order, are the genome."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neuroevo.controllers.controller import INPUT_CLIP, TaskInfo
from neuroevo.errors import UserError
from neuroevo.system import user_code
from neuroevo.system.console import warn


@dataclass
class OwnNetwork:
    module: nn.Module  # our own copy, on the CPU, in float32 and in evaluation mode
    shape: tuple[int, ...]  # of one observation, as the module takes it
    outputs: int
    normalize: bool
    batches: bool = True  # until torch.vmap has failed on it

    @classmethod
    def adopt(cls, module: Any, task: TaskInfo, normalize: bool) -> "OwnNetwork":
        if not isinstance(module, nn.Module):
            raise UserError(f"the policy must be a torch.nn.Module, not a {type(module).__name__}")
        space = task.observation_space
        shape = tuple(space["shape"]) if space["type"] == "Box" else (task.observations.inputs,)
        network = cls(
            copy.deepcopy(module).cpu().float().eval(), shape, task.actions.outputs, normalize
        )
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

    def parameters(self) -> dict[str, nn.Parameter]:
        return {
            name: value for name, value in self.module.named_parameters() if value.requires_grad
        }

    def genome(self) -> Tensor:
        return torch.cat([value.detach().flatten() for value in self.parameters().values()])

    def split(self, genomes: Tensor) -> dict[str, Tensor]:
        """Views of genomes [..., genes] as the module's parameters."""
        shapes = {name: value.shape for name, value in self.parameters().items()}
        parts = genomes.split([shape.numel() for shape in shapes.values()], -1)
        return {
            name: part.reshape(genomes.shape[:-1] + shape)
            for (name, shape), part in zip(shapes.items(), parts, strict=True)
        }

    def load(self, genome: np.ndarray) -> None:
        for value, part in zip(
            self.parameters().values(), self.split(torch.tensor(genome)).values(), strict=True
        ):
            value.data.copy_(part)

    def state(self, genome: np.ndarray) -> dict[str, np.ndarray]:
        """The module's whole state with these parameters."""
        scratch = copy.deepcopy(self)
        scratch.load(genome)
        return {name: value.numpy() for name, value in scratch.module.state_dict().items()}

    def normalized(self, observations: Tensor, mean: Tensor, inverse: Tensor) -> Tensor:
        return (
            ((observations - mean) * inverse).clamp(-INPUT_CLIP, INPUT_CLIP)
            if self.normalize
            else observations
        )

    @torch.no_grad()
    def run(self, inputs: Tensor) -> Tensor:
        """From [batch, inputs] to [batch, outputs]."""
        return self.module(inputs.view(-1, *self.shape)).reshape(len(inputs), self.outputs)

    def run_numpy(self, inputs: np.ndarray, table: np.ndarray) -> np.ndarray:
        """From raw [..., inputs] to [..., outputs], given the normalizer's table."""
        rows = self.normalized(
            torch.tensor(inputs).view(-1, inputs.shape[-1]), *torch.from_numpy(table)
        )
        return self.run(rows).numpy().reshape(*inputs.shape[:-1], self.outputs)


def build_module(reference: str, task: TaskInfo, seed: int) -> nn.Module:
    """Calls MODULE:FACTORY, with the numbers of inputs and outputs if it needs arguments."""
    if reference == user_code.UNNAMED:
        raise UserError(
            "this policy's module has no name; name its factory with --policy, or pass the module"
        )
    factory = user_code.find_factory(reference)
    parameters = inspect.signature(factory).parameters.values()
    needed = [
        p
        for p in parameters
        if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    if len(needed) not in (0, 2):
        raise UserError(
            f"{reference} must take no arguments, or two: the numbers of inputs and outputs"
        )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return factory(*(task.observations.inputs, task.actions.outputs)[: len(needed)])


def member_outputs(network: OwnNetwork, genomes: Tensor) -> Callable[[Tensor], Tensor]:
    """A function from [members x episodes, inputs] to outputs, with each member's own parameters."""
    module, parameters = copy.deepcopy(network.module).to(genomes.device), network.split(genomes)

    def one_member(own: dict[str, Tensor], inputs: Tensor) -> Tensor:
        return torch.func.functional_call(module, own, (inputs,)).reshape(
            len(inputs), network.outputs
        )

    def run(inputs: Tensor) -> Tensor:
        inputs = inputs.view(len(genomes), -1, *network.shape)
        if network.batches:
            try:
                return torch.vmap(one_member)(parameters, inputs).flatten(0, 1)
            except RuntimeError as error:
                warn(
                    f"torch.vmap cannot batch this module, so its members run one by one ({str(error)[:80]})"
                )
                network.batches = False
        return torch.cat(
            [
                one_member({name: value[i] for name, value in parameters.items()}, part)
                for i, part in enumerate(inputs)
            ]
        )

    return run
