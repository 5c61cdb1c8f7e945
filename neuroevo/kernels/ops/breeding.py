"""Operators that make and change vectors, trees and families of trees.

A family's `specialization` has the tree functions in use and the defines of cuda/gp/terms.h.
"""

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
    """Grows random trees of the `shape` [members, outputs, capacity]."""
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
    """Copies out each island's candidates, one island after another."""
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


@operator()
def family_draw(
    specialization: str,
    islands: Tensor,
    keys: Tensor,
    groups: Tensor,
    scaling: Tensor,
    states: Tensor,
    centers: list[Tensor],
    family_size: int,
) -> Trees:
    kinds, values, sizes = centers
    families, trees, capacity = kinds.shape
    members = families * family_size
    member_kinds, member_values, member_sizes = empty_trees(kinds, members, trees, capacity)
    launch(
        Kernel("family_draw", specialization),
        locals(),
        members // 2 * trees,
        200 * capacity,
        inputs=scaling.shape[2],
        variables=states.shape[1],
    )
    return member_kinds, member_values, member_sizes


@operator()
def family_step(
    specialization: str,
    islands: Tensor,
    groups: Tensor,
    centers: list[Tensor],
    member_values: Tensor,
    fitness: Tensor,
    weights: Tensor,
) -> tuple[Tensor, Tensor]:
    """Returns the centers' new values, and each family's score."""
    kinds, values, _ = centers
    families, trees, capacity = kinds.shape
    family_size = len(fitness) // families
    new_values = launcher.uninitialized(values, *values.shape)
    scores = launcher.uninitialized(values, families, dtype=torch.float64)
    launch(
        Kernel("family_step", specialization),
        locals(),
        families * trees * capacity,
        family_size,
        member_nodes=trees * capacity,
    )
    return new_values, scores


@operator("centers")
def family_regrow(
    specialization: str,
    islands: Tensor,
    grammars: list[Tensor],
    keys: Tensor,
    groups: Tensor,
    scaling: Tensor,
    states: Tensor,
    parent_fitness: Tensor | None,
    centers: list[Tensor],
) -> None:
    grammar_sizes, functions, shares, allowed = grammars
    kinds, values, sizes = centers
    families, trees, capacity = kinds.shape
    spare_kinds, spare_values, spare_sizes = empty_trees(kinds, *kinds.shape)
    launch(
        Kernel("family_regrow", specialization),
        locals(),
        families * trees,
        200 * capacity,
        results=launcher.uninitialized(values, *values.shape),
        inputs=scaling.shape[2],
        variables=states.shape[1],
        most_functions=shares.shape[1],
        most_variables=allowed.shape[1],
    )
