"""Controllers that are one formula per output, on raw observations. formulas.h runs them.

With memory, a member has one more tree for each value that it remembers. Those trees follow the
outputs', and their values are variables at the next step, after the observation's.
"""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from neuroevo.controllers.controller import Controller, Policy
from neuroevo.controllers.memory import remembered
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.population import Population
from neuroevo.controllers.spaces import Space
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.kernels.source import include
from neuroevo.runs.formats.schema import ControllerHeader, PolicyHeader, Stored
from neuroevo.settings.config import Config
from neuroevo.settings.groups import MOST_MEMORY
from neuroevo.system.lazy import Tensor, torch
from neuroevo.trees.functions import kernel_table
from neuroevo.trees.latex import latex_lines
from neuroevo.trees.steps import TreeEvaluator
from neuroevo.trees.text import format_tree
from neuroevo.trees.tree import (
    Tree,
    apply,
    check_arrays,
    constant,
    from_arrays,
    to_arrays,
    variable,
)

if TYPE_CHECKING:
    from neuroevo.trees.forest import Forest

MOST_SHARED_SLOTS = 24  # for 256 threads, half of a CUDA block's shared memory


def memory_names(task: TaskInfo, count: int) -> tuple[str, ...]:
    """Returns memory0, memory1, ..., with a longer stem if the task has names like those."""
    stem = "memory"
    taken = [*task.observation_names, *task.action_names]
    while any(re.fullmatch(rf"(next_)?{stem}\d+", name) for name in taken):
        stem += "_"
    return tuple(f"{stem}{index}" for index in range(count))


def variable_names_of(task: TaskInfo, memory: int) -> tuple[str, ...]:
    return (*task.observation_names, *memory_names(task, memory))


def tree_names_of(task: TaskInfo, memory: int) -> tuple[str, ...]:
    return (*task.action_names, *(f"next_{name}" for name in memory_names(task, memory)))


def _forest_class() -> "type[Forest]":
    from neuroevo.trees.forest import Forest  # which imports torch

    return Forest


def scale_tree(tree: Tree, scale: float, offset: float) -> Tree:
    """Writes an output's scaling into its tree, in the order that kernels apply it."""
    if scale != 1:
        tree = apply("mul", tree, constant(scale))
    if offset != 0:
        tree = apply("add", tree, constant(offset))
    return tree


def _undone(tree: Tree, name: str, inverse: str, amount: float) -> Tree:
    """Takes off a last step `name(..., amount)`, or else adds its inverse."""
    inner = tree[1:-1]
    if apply(name, inner, constant(amount)) == tree:
        return inner
    return apply(inverse, tree, constant(amount))


def unscale_tree(tree: Tree, scale: float, offset: float) -> Tree:
    """Returns a tree that `scale_tree` turns into this one, or into its equal."""
    if offset != 0:
        tree = _undone(tree, "add", "sub", offset)
    if scale != 1:
        tree = _undone(tree, "mul", "div", scale)
    return tree


class ForestPopulation(Population):
    def __init__(self, genomes: "Forest") -> None:
        self.genomes = genomes

    @property
    def arrays(self) -> tuple[Tensor, ...]:
        return self.genomes.arrays

    @classmethod
    def from_arrays(cls, arrays: Sequence[Tensor]) -> Self:
        return cls(_forest_class()(*arrays))

    def genes(self) -> Tensor:
        return self.genomes.genes()

    def statistics(self) -> dict[str, Tensor]:
        return {"nodes": self.genomes.nodes}

    def least_sizes(self) -> list[int]:
        return self.genomes.nodes.tolist()

    def shortened(self) -> Self:
        from neuroevo.trees.shortening import shortened
        from neuroevo.trees.simplify import simplify

        return type(self)(shortened(self.genomes, simplify)[0])


@runtime_checkable
class TreeLimits(Protocol):
    """The settings of an algorithm that evolves trees."""

    max_nodes: int

    def search_capacity(self, limit: int) -> int: ...

    @property
    def needs_input_scales(self) -> bool: ...


@dataclass(frozen=True)
class Formulas(Controller):
    capacity: int = 0  # the most nodes that a tree can hold
    # In a search, a tree's -1 to 1 is scaled onto the action's range. Its policy then has that
    # scaling written into it, and so has at most `node_limit` nodes plus those of the scaling.
    scaled: bool = False
    node_limit: int = 0
    memory_trees: int = 0
    needs_input_scales: bool = False  # whether its search sizes its changes by them

    is_vector: ClassVar[bool] = False
    size_flag: ClassVar[str] = "--max-nodes"
    candidates: ClassVar[int] = 7
    # A second register halves the cost of dispatch, where a member has episodes to fill it.
    vectors_for_cheap_steps: ClassVar[int] = 2

    @classmethod
    def for_task(cls, task: TaskInfo, config: Config, module: Any = None) -> Self:
        limits = config.algorithm
        assert isinstance(limits, TreeLimits)
        formulas = cls(
            "tree",
            task.observations.inputs,
            task.actions.outputs,
            scaled=True,
            memory_trees=config.memory,
            needs_input_scales=limits.needs_input_scales,
        )
        lone_leaves = formulas.with_scaling(task, [variable(0)] * formulas.outputs)
        reserved = max(map(len, lone_leaves)) - 1
        limit = limits.max_nodes - reserved
        if limit < 1:
            raise UserError(
                f"--max-nodes {limits.max_nodes} leaves no room: scaling to this task's actions "
                f"takes {reserved}; use {reserved + 1} or more"
            )
        return replace(formulas, capacity=limits.search_capacity(limit), node_limit=limit)

    def with_capacity_for(self, genomes: Any) -> Self:
        """Fits a user's forest. Its formulas give the action unscaled, as saved ones do."""
        capacity = max(self.capacity, getattr(genomes, "capacity", 0))
        return replace(self, capacity=capacity, scaled=False, needs_input_scales=False)

    @property
    def uses_normalizer(self) -> bool:
        return self.needs_input_scales

    def first_normalizer(self, start: Policy | None) -> Normalizer:
        return Normalizer.identity(self.inputs)

    @property
    def memory(self) -> int:
        return self.memory_trees

    @property
    def tree_count(self) -> int:
        return self.outputs + self.memory

    @property
    def genes(self) -> int:
        """The words of a member's programs: two for each node of a tree, and two to end it."""
        return self.tree_count * (self.capacity + 1) * 2

    @property
    def workspace(self) -> int:
        """The global floats for the inputs and outputs, if shared memory is too small for them."""
        slots = self.inputs + self.memory + self.tree_count
        return slots if slots > MOST_SHARED_SLOTS else 0

    def first_genome(self, task: TaskInfo, key: Key, start: Policy | None) -> list[Tree] | None:
        """Returns the trees of --init, or None to begin from random trees alone."""
        if not isinstance(start, TreePolicy):
            return None
        added = self.memory - start.controller.memory
        if added < 0:
            raise UserError(f"the formulas of --init need --memory {start.controller.memory}")
        return [*self._without_scaling(task, start.trees), *[constant(0)] * added]

    def _without_scaling(self, task: TaskInfo, trees: Sequence[Tree]) -> list[Tree]:
        scales, offsets, _, _ = self.action_bounds(task.actions)
        return [*map(unscale_tree, trees, scales, offsets), *trees[self.outputs :]]

    def with_scaling(self, task: TaskInfo, trees: Sequence[Tree]) -> list[Tree]:
        """Converts a member's trees to formulas that give the action itself."""
        scales, offsets, _, _ = self.action_bounds(task.actions)
        return [*map(scale_tree, trees, scales, offsets), *trees[self.outputs :]]

    def population(self, genomes: "Forest") -> Population:
        return ForestPopulation(genomes)

    def member_of(self, policy: Policy, device: "torch.device") -> Population:
        assert isinstance(policy, TreePolicy)
        trees = self._without_scaling(policy.task, policy.trees)
        return ForestPopulation(_forest_class().from_trees([trees], self.capacity).to(device))

    def checked_population(self, genomes: Any, device: "torch.device") -> Population:
        forest_class = _forest_class()
        if not isinstance(genomes, forest_class):
            raise UserError(
                f'with policy="tree" the population must be a neuroevo.Forest, '
                f"not a {type(genomes).__name__}"
            )
        if genomes.outputs != self.tree_count or not len(genomes):
            roles = "one per output and value of memory" if self.memory else "one per output"
            raise UserError(
                f"the forest must have members of {self.tree_count} trees, {roles}, "
                f"and it has {len(genomes)} members of {genomes.outputs}"
            )
        forest = forest_class.from_arrays(*genomes.arrays, self.inputs + self.memory)
        return ForestPopulation(forest.widened(self.capacity).to(device))

    def action_bounds(self, space: Space) -> np.ndarray:
        """Leaves a range near -1 to 1 unscaled, since scaling costs a saved formula nodes."""
        bounds = space.bounds()
        scale, offset, _, _ = bounds
        ordinary = (scale >= 0.25) & (scale <= 4) & (abs(offset) <= scale)
        unscaled = ordinary | (not self.scaled)
        scale[unscaled] = 1.0
        offset[unscaled] = 0.0
        return bounds.astype(np.float32)

    def kernel_source(self, tracks_moments: bool) -> str:
        shape = self._shape_defines(self.genes, tracks_moments)
        return shape + kernel_table() + include("controllers/formulas.h")

    def policy(
        self, task: TaskInfo, member: Population, scaling: np.ndarray, details: dict[str, Any]
    ) -> "TreePolicy":
        return TreePolicy(task, details, self.with_scaling(task, member.genomes.trees(0)))

    def header(self) -> ControllerHeader:
        header = ControllerHeader(
            kind=self.kind, inputs=self.inputs, outputs=self.outputs, capacity=self.capacity
        )
        if self.memory:
            header["memory"] = self.memory
        return header

    @classmethod
    def restore_policy(cls, task: TaskInfo, stored: Stored[PolicyHeader]) -> "TreePolicy":
        kinds = stored.arrays["kinds"]
        values = stored.arrays["values"]
        memory = stored.header["controller"].get("memory", 0)
        if not 0 <= memory <= MOST_MEMORY:
            raise UserError(f"formulas remember 0 to {MOST_MEMORY} values, not {memory}")
        check_arrays(kinds, values, stored.arrays["sizes"], task.observations.inputs + memory)
        if kinds.shape[:-1] != (task.actions.outputs + memory,):
            raise UserError("there is not one tree per output and value of memory")
        return TreePolicy(task, dict(stored.header["details"]), from_arrays(kinds, values))


class TreePolicy(Policy):
    controller: Formulas

    def __init__(self, task: TaskInfo, details: dict[str, Any], trees: Sequence[Tree]) -> None:
        controller = Formulas(
            "tree",
            task.observations.inputs,
            task.actions.outputs,
            capacity=max(map(len, trees)),
            memory_trees=len(trees) - task.actions.outputs,
        )
        super().__init__(task, controller, details)
        self.trees = list(trees)
        self.reset()

    @functools.cached_property
    def _evaluator(self) -> TreeEvaluator:
        return TreeEvaluator(self.trees, self.controller.inputs + self.controller.memory)

    def reset(self) -> None:
        self.memory = np.zeros(self.controller.memory, np.float32)

    @property
    def variable_names(self) -> tuple[str, ...]:
        """The names of the observations, then those of the memory."""
        return variable_names_of(self.task, self.controller.memory)

    @property
    def tree_names(self) -> tuple[str, ...]:
        """The names of the outputs, then those of the next memory."""
        return tree_names_of(self.task, self.controller.memory)

    @property
    def formulas(self) -> list[str]:
        """One text per output, over raw observations; then one per value of memory."""
        return [format_tree(tree, self.variable_names) for tree in self.trees]

    @property
    def named_formulas(self) -> dict[str, str]:
        return dict(zip(self.tree_names, self.formulas, strict=True))

    @property
    def equations(self) -> list[str]:
        return [f"{name} = {formula}" for name, formula in self.named_formulas.items()]

    @property
    def nodes(self) -> int:
        return sum(map(len, self.trees))

    @property
    def size(self) -> int:
        return self.nodes

    def _repr_latex_(self) -> str:
        """Lets a notebook display the formulas as mathematics."""
        return latex_lines(zip(self.tree_names, self.trees, strict=True), self.variable_names)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        shape = self.controller
        if shape.memory:
            memory = np.broadcast_to(self.memory, (*inputs.shape[:-1], shape.memory))
            inputs = np.concatenate([inputs, memory], -1)
        values = self._evaluator(inputs)
        if shape.memory:
            self.memory = remembered(np, values[..., shape.outputs :])
        return values[..., : shape.outputs]

    def settings(self) -> dict[str, Any]:
        if self.controller.memory:
            return super().settings() | {"memory": self.controller.memory}
        return super().settings()

    def arrays(self) -> dict[str, np.ndarray]:
        kinds, values, sizes = to_arrays(self.trees, self.controller.capacity)
        return {"kinds": kinds, "values": values, "sizes": sizes}

    def member(self, device: "torch.device") -> Population:
        forest = _forest_class().from_trees([self.trees], self.controller.capacity)
        return ForestPopulation(forest.to(device))
