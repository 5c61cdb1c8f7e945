"""Operators that make and change trees and vectors."""

import functools
import math

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel, defines

Trees = tuple[Tensor, Tensor, Tensor]  # kinds, values and sizes, each [..., capacity]

# These kernels include trees/tree.h for its layout alone, and interpret nothing.
_NO_INTERPRETER = "#define NE_FUNCTIONS(UNARY, BINARY, TERNARY)\n"


def empty_trees(like: Tensor, *shape: int) -> Trees:
    kinds = launcher.uninitialized(like, *shape, dtype=torch.uint8)
    values = launcher.uninitialized(like, *shape, dtype=torch.float32)
    sizes = launcher.uninitialized(like, *shape, dtype=torch.int16)
    return kinds, values, sizes


@functools.cache
def _breeding_vectors(span: int) -> Kernel:
    return Kernel("vector_breed", defines(vectors=1, span=span))


@operator()
def vector_breed(
    islands: Tensor,
    keys: Tensor,
    groups: Tensor,
    pool: Tensor,
    parents: Tensor,
    mates: Tensor,
    parent_fitness: Tensor,
) -> Tensor:
    genes = pool.shape[1]
    span = launcher.span(pool)
    parts = math.ceil(genes / span)
    children = launcher.uninitialized(pool, len(parents), genes)
    launch(_breeding_vectors(span), locals(), len(parents) * parts, 30 * span)
    return children


@operator()
def tree_grow(
    functions: Tensor,
    shares: Tensor,
    variables: Tensor,
    shape: list[int],
    key: int,
    min_depth: int,
    max_depth: int,
    full_share: float,
    constant_range: float,
) -> Trees:
    """Random trees of the `shape` [members, outputs, capacity]."""
    members, outputs, capacity = shape
    kinds, values, sizes = empty_trees(functions, *shape)
    launch(
        Kernel("tree_grow", _NO_INTERPRETER),
        locals(),
        members * outputs,
        200 * min(capacity, 2**max_depth),
        function_count=len(functions),
        variable_count=len(variables),
    )
    return kinds, values, sizes


@operator()
def tree_breed(
    islands: Tensor,
    functions: Tensor,
    shares: Tensor,
    variables: Tensor,
    mutation_shares: Tensor,
    keys: Tensor,
    groups: Tensor,
    pool: list[Tensor],
    parents: Tensor,
    mates: Tensor,
    parent_fitness: Tensor,
) -> Trees:
    kinds, values, sizes = pool
    _, outputs, capacity = kinds.shape
    child_kinds, child_values, child_sizes = empty_trees(kinds, len(parents), outputs, capacity)
    launch(
        Kernel("tree_breed", _NO_INTERPRETER),
        locals(),
        len(parents) * outputs,
        500 + 5 * capacity,
        most_functions=shares.shape[1],
        most_variables=variables.shape[1],
    )
    return child_kinds, child_values, child_sizes


@operator()
def tree_front(
    edges: Tensor,
    ranked: Tensor,
    fitness: Tensor,
    nodes: Tensor,
    members: list[Tensor],
    candidates: int,
) -> Trees:
    """Copies of each island's candidates, one island after another."""
    kinds, values, sizes = members
    _, outputs, capacity = kinds.shape
    islands, widest = ranked.shape
    best_kinds, best_values, best_sizes = empty_trees(
        kinds, islands * candidates, outputs, capacity
    )
    launch(
        Kernel("tree_front", _NO_INTERPRETER),
        locals(),
        islands * candidates * launcher.warp_size(kinds),
        20 * widest + outputs * capacity,
        member_nodes=outputs * capacity,
    )
    return best_kinds, best_values, best_sizes


@operator()
def tree_probes_score(
    islands: Tensor, groups: Tensor, fitness: Tensor, members: list[Tensor], best: list[Tensor]
) -> Tensor:
    kinds, values, _ = members
    best_kinds, best_values, _ = best
    _, outputs, capacity = kinds.shape
    counted = launcher.uninitialized(fitness, len(fitness), dtype=torch.float64)
    launch(
        Kernel("tree_probes_score", _NO_INTERPRETER),
        locals(),
        len(fitness),
        outputs * capacity,
        candidates=len(best_kinds) // len(islands),
        member_nodes=outputs * capacity,
    )
    return counted


@operator("children")
def tree_probes_draw(
    islands: Tensor,
    keys: Tensor,
    counted: Tensor,
    utilities: Tensor,
    values: Tensor,
    best: list[Tensor],
    parent_fitness: Tensor,
    children: list[Tensor],
) -> None:
    best_kinds, best_values, best_sizes = best
    child_kinds, child_values, child_sizes = children
    members, outputs, capacity = values.shape
    launch(
        Kernel("tree_probes_draw", _NO_INTERPRETER),
        locals(),
        len(islands) * outputs * capacity * launcher.warp_size(values),
        20 * members // len(islands),
        candidates=len(best_kinds) // len(islands),
        member_nodes=outputs * capacity,
    )
