"""A controller's shape, and the task that it was made for."""

import functools
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from neuroevo.controllers.spaces import Description, Space, build_space
from neuroevo.kernels.source import defines, include
from neuroevo.system.user_code import UNNAMED
from neuroevo.trees.functions import kernel_table
from neuroevo.trees.tree import Tree, apply, constant, variable

UNLIMITED_HORIZON = 10_000  # steps that an episode may take when nothing limits it
INPUT_CLIP = (
    10.0  # deviations; an observation that has hardly varied must not swamp the rest when it does
)


@dataclass(frozen=True)
class TaskInfo:
    """What a policy file says of its task."""

    env: str
    observation_space: Description
    action_space: Description
    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    max_episode_steps: int | None = None
    env_args: dict[str, Any] = field(default_factory=dict)

    @property
    def horizon(self) -> int:
        return self.max_episode_steps or UNLIMITED_HORIZON

    @functools.cached_property
    def observations(self) -> Space:
        return build_space(self.observation_space)

    @functools.cached_property
    def actions(self) -> Space:
        return build_space(self.action_space)

    def cut_at(self, horizon: int) -> "TaskInfo":
        return (
            replace(self, max_episode_steps=min(horizon, self.max_episode_steps or horizon))
            if horizon
            else self
        )

    def is_named(self, env: str) -> bool:
        """The same env may be reached by another module or file than in training."""
        return env.rpartition(":")[2] == self.env.rpartition(":")[2] or self.env == UNNAMED


@dataclass(frozen=True)
class Controller:
    """The shape that all members share. cuda/network.h and cuda/formulas.h run it."""

    kind: str
    inputs: int
    outputs: int
    hidden: tuple[int, ...] = ()
    capacity: int = 0  # nodes a tree
    parameters: int = 0  # of a user's module, whose kind is "module"

    @property
    def memory(self) -> int:
        return self.hidden[0] if self.kind == "recurrent" else 0

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.inputs + self.memory, *self.hidden, self.outputs)

    @property
    def genes(self) -> int:
        """32-bit words a member: a network's parameters, or the trees' programs."""
        if self.kind == "tree":
            return self.outputs * (self.capacity + 1) * 2
        return self.parameters or sum(
            (inputs + 1) * outputs for inputs, outputs in pairwise(self.widths)
        )

    def layers(self, genome: Any) -> list[Any]:
        """Views of a network's genome as [inputs + 1, outputs] a layer, biases last."""
        layers, start = [], 0
        for inputs, outputs in pairwise(self.widths):
            layers.append(
                genome[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
            )
            start += (inputs + 1) * outputs
        return layers

    @functools.cache  # noqa: B019 (there are a handful of controllers in a process)
    def specialization(self, track_moments: bool) -> str:
        shape = defines(
            inputs=self.inputs,
            outputs=self.outputs,
            memory=self.memory,
            genes=self.genes,
            moments=track_moments,
        )
        if self.kind == "tree":
            return shape + kernel_table() + include("formulas.h")
        return (
            shape
            + defines(widths=", ".join(map(str, self.widths)), input_clip=INPUT_CLIP)
            + include("network.h")
        )


def action_bounds(space: Space, kind: str) -> np.ndarray:
    """Scale, offset, low and high of each output as float32 [4, outputs], as training applies them.

    A saved formula must be the action itself, so scaling costs it nodes. Trees therefore go unscaled where
    the range is near -1 to 1 anyway. A user's module gives the action itself.
    """
    bounds = space.bounds()
    if kind == "tree":
        ordinary = (bounds[0] >= 0.25) & (bounds[0] <= 4) & (abs(bounds[1]) <= bounds[0])
        bounds[:2, ordinary] = [[1.0], [0.0]]
    if kind == "module":
        bounds[:2] = [[1.0], [0.0]]
    return bounds.astype(np.float32)


def scale_tree(tree: Tree, scale: float, offset: float) -> Tree:
    """The tree with its output's scaling written into it, in the order that the kernels apply it."""
    scaled = tree if scale == 1 else apply("mul", tree, constant(scale))
    return scaled if offset == 0 else apply("add", scaled, constant(offset))


def unscale_tree(tree: Tree, scale: float, offset: float) -> Tree:
    """A tree that `scale_tree` turns into this one, or into its equal."""
    for name, inverse, amount, neutral in (("add", "sub", offset, 0), ("mul", "div", scale, 1)):
        if amount != neutral:
            undone = tree[1:-1]
            tree = (
                undone
                if apply(name, undone, constant(amount)) == tree
                else apply(inverse, tree, constant(amount))
            )
    return tree


def scaling_nodes(bounds: np.ndarray) -> int:
    """The most nodes that `scale_tree` adds to any output."""
    return max(len(scale_tree(variable(0), scale, offset)) - 1 for scale, offset in bounds[:2].T)
