"""Operators on families of trees, whose members differ only in their constants.

A `specialization` has the tree functions in use and the defines of cuda/gp/terms.h.
"""

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.ops.breeding import Trees, empty_trees
from neuroevo.kernels.source import Kernel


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
    """The centers' new values, and each family's score."""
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
