"""Linear, MLP and recurrent controllers. cuda/controllers/network.h runs them."""

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from neuroevo.controllers.activations import ACTIVATIONS
from neuroevo.controllers.controller import Controller, Policy
from neuroevo.controllers.groups import Groups
from neuroevo.controllers.memory import remembered
from neuroevo.controllers.normalizer import INPUT_CLIP, Normalizer
from neuroevo.controllers.population import DensePopulation, Population
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError, unknown
from neuroevo.kernels.lazy import ops
from neuroevo.kernels.random import Key
from neuroevo.kernels.source import defines, include
from neuroevo.runs.formats.schema import ControllerHeader, PolicyHeader, Stored
from neuroevo.settings.config import Config
from neuroevo.settings.fields import value_text
from neuroevo.system.lazy import Tensor, torch
from neuroevo.trees.text import chosen_variables


class LayerFactors(NamedTuple):
    """Where a layer is in a genome, and where a member's change to it is among its factors.

    The member's weights are the shared ones plus left' right, and its biases plus its own.
    """

    inputs: int
    outputs: int
    genes: int  # the first of [inputs + 1, outputs]
    left: int  # the first of [rank, inputs]
    right: int  # the first of [rank, outputs]
    biases: int  # the first of [outputs]


@dataclass(frozen=True)
class Network(Controller):
    """A dense network. If it is recurrent, its first hidden layer also reads its last values."""

    hidden: tuple[int, ...] = ()  # the widths of the hidden layers
    activation: str = "tanh"  # of the hidden layers
    # Above 0, members share their group's genome, and hold only changes of this rank.
    noise_rank: int = 0
    unread: tuple[int, ...] = field(default=(), compare=False)  # those that --inputs leaves out

    interleaves: ClassVar[bool] = True

    @classmethod
    def for_task(cls, task: TaskInfo, config: Config, module: Any = None) -> Self:
        inputs = task.observations.inputs
        read = chosen_variables(task.observation_names, config.inputs)
        unread = tuple(sorted(set(range(inputs)) - set(read)))
        network = cls(config.policy, inputs, task.actions.outputs, unread=unread)
        if config.policy == "linear":
            return network
        return replace(network, hidden=config.hidden, activation=config.activation)

    @property
    def memory(self) -> int:
        return self.hidden[0] if self.kind == "recurrent" else 0

    @property
    def genes(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.widths))

    def with_noise_rank(self, rank: int) -> Self:
        return replace(self, noise_rank=rank)

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.inputs + self.memory, *self.hidden, self.outputs)

    @property
    def member_floats(self) -> int:
        last = self.factor_layout[-1]
        return last.biases + last.outputs if self.noise_rank else self.genes

    def describe(self) -> str:
        activation = "" if self.activation == "tanh" else f" {self.activation}"
        return f" {'x'.join(map(str, self.hidden))}{activation}" if self.hidden else ""

    def kernel_input(self, groups: Groups) -> Groups:
        """Under low-rank noise, turns full genomes into shared ones with changes of zero."""
        if not self.noise_rank or groups.shared is not None:
            return groups
        genomes = groups.population.genes()
        assert len(genomes) == len(groups.sizes), "each full genome needs a group of its own"
        unchanged = DensePopulation(genomes.new_zeros(len(genomes), self.member_floats))
        return Groups(unchanged, groups.sizes, shared=genomes)

    @property
    def factor_layout(self) -> list[LayerFactors]:
        layout = []
        genes = 0
        left = 0
        for inputs, outputs in pairwise(self.widths):
            right = left + self.noise_rank * inputs
            biases = right + self.noise_rank * outputs
            layout.append(LayerFactors(inputs, outputs, genes, left, right, biases))
            genes += (inputs + 1) * outputs
            left = biases + outputs
        return layout

    def layers(self, genome: Any) -> list[Any]:
        """Splits a genome into views [inputs + 1, outputs] for each layer, with the biases last."""
        layers = []
        start = 0
        for inputs, outputs in pairwise(self.widths):
            end = start + (inputs + 1) * outputs
            layers.append(genome[start:end].reshape(inputs + 1, outputs))
            start = end
        return layers

    def first_genome(self, task: TaskInfo, key: Key, start: Policy | None) -> Tensor:
        """Draws the hidden layers at random. The last starts at zero, the middle action."""
        if start:
            return start.member(key.device).genomes[0]
        center = torch.zeros(self.genes, device=key.device)
        variance = ACTIVATIONS[self.activation].weight_variance
        for depth, layer in enumerate(self.layers(center)[:-1]):
            weights = layer[:-1]
            fan_in = len(weights) if depth else len(weights) - len(self.unread)
            draws = (key / "weights" / depth).normal(*weights.shape)
            weights[:] = draws / math.sqrt(fan_in / variance)
        return center

    def starting_from(self, start: Policy) -> None:
        theirs = start.controller
        assert isinstance(theirs, Network)
        if theirs.hidden != self.hidden:
            raise UserError(f"the policy of --init needs --hidden {value_text(theirs.hidden)}")
        if theirs.activation != self.activation:
            raise UserError(f"the policy of --init needs --activation {theirs.activation}")
        never_read = set(np.flatnonzero(start.observation_scaling[1] == 0).tolist()) - set(
            self.unread
        )
        if never_read:
            name = start.task.observation_names[min(never_read)]
            raise UserError(
                f"the policy of --init has no weights for {name}; leave it out of --inputs"
            )

    def first_normalizer(self, start: Policy | None) -> Normalizer:
        return super().first_normalizer(start).hiding(self.unread)

    def renormalized(self, members: Population, old: Tensor, new: Tensor) -> Population:
        """Folds the difference into the first layer. That is exact, short of the clip."""
        rows, neurons, *_ = self.widths
        return DensePopulation(ops.renormalize(members.genes(), old, new, rows, neurons))

    def kernel_source(self, tracks_moments: bool) -> str:
        shared_genes = self.genes if self.noise_rank else 0
        shape = self._shape_defines(self.member_floats, tracks_moments, shared_genes)
        layers = defines(
            widths=", ".join(map(str, self.widths)),
            activation=f"{self.activation}_each",
            rank=self.noise_rank,
            input_clip=INPUT_CLIP,
        )
        return shape + layers + include("controllers/network.h")

    def policy(
        self, task: TaskInfo, member: Population, scaling: np.ndarray, details: dict[str, Any]
    ) -> "NetworkPolicy":
        """Makes the policy of `member`, which holds a full genome even under low-rank noise."""
        genome = member.genomes[0].cpu().numpy().copy()
        return NetworkPolicy(task, replace(self, noise_rank=0), details, genome, scaling)

    def header(self) -> ControllerHeader:
        header = ControllerHeader(
            kind=self.kind, inputs=self.inputs, outputs=self.outputs, hidden=list(self.hidden)
        )
        if self.activation != "tanh":
            header["activation"] = self.activation
        return header

    @classmethod
    def restore_policy(cls, task: TaskInfo, stored: Stored[PolicyHeader]) -> "NetworkPolicy":
        shape = stored.header["controller"]
        activation = shape.get("activation", "tanh")
        if activation not in ACTIVATIONS:
            raise unknown("activation", str(activation), ACTIVATIONS)
        hidden = tuple(shape["hidden"])
        network = cls(
            shape["kind"], shape["inputs"], shape["outputs"], hidden, activation=activation
        )
        genome = stored.arrays["genome"].astype(np.float32)
        scaling = stored.arrays["normalizer"].astype(np.float32)
        if genome.shape != (network.genes,) or scaling.shape != (2, network.inputs):
            raise UserError("the weights do not fit the controller")
        return NetworkPolicy(task, network, dict(stored.header["details"]), genome, scaling)


class NetworkPolicy(Policy):
    controller: Network

    def __init__(
        self,
        task: TaskInfo,
        controller: Network,
        details: dict[str, Any],
        genome: np.ndarray,
        normalizer: np.ndarray,
    ) -> None:
        super().__init__(task, controller, details)
        self.genome = genome
        self.normalizer = normalizer
        self.scale, self.offset, _, _ = controller.action_bounds(task.actions)
        self.layers = controller.layers(genome)
        self.activation = ACTIVATIONS[controller.activation]
        self.reset()

    def reset(self) -> None:
        self.memory = np.zeros(self.controller.memory, np.float32)

    @property
    def observation_scaling(self) -> np.ndarray:
        return self.normalizer

    @property
    def is_linear(self) -> bool:
        return not self.controller.hidden

    def settings(self) -> dict[str, Any]:
        shape = self.controller
        layers = {"hidden": shape.hidden, "activation": shape.activation} if shape.hidden else {}
        return super().settings() | layers

    def normalized(self, inputs: np.ndarray) -> np.ndarray:
        mean, inverse = self.normalizer
        return ((inputs - mean) * inverse).clip(-INPUT_CLIP, INPUT_CLIP)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        memory_size = self.controller.memory
        x = self.normalized(inputs)
        if memory_size:
            x = np.concatenate([x, np.broadcast_to(self.memory, (*x.shape[:-1], memory_size))], -1)
        *hidden_layers, last_layer = self.layers
        for depth, layer in enumerate(hidden_layers):
            x = self.activation.apply(np, x @ layer[:-1] + layer[-1])
            if depth == 0 and memory_size:
                self.memory = remembered(np, x)
        return (x @ last_layer[:-1] + last_layer[-1]) * self.scale + self.offset

    def arrays(self) -> dict[str, np.ndarray]:
        return {"genome": self.genome, "normalizer": self.normalizer}

    def member(self, device: "torch.device") -> Population:
        return DensePopulation(torch.tensor(self.genome, device=device)[None])
