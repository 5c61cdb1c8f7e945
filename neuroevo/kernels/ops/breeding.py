"""Operators that make and change trees."""

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel

Trees = tuple[Tensor, Tensor, Tensor]  # kinds, values and sizes, each [trees, capacity]


def _empty_trees(like: Tensor, count: int, capacity: int) -> Trees:
    kinds = launcher.uninitialized(like, count, capacity, dtype=torch.uint8)
    values = launcher.uninitialized(like, count, capacity, dtype=torch.float32)
    sizes = launcher.uninitialized(like, count, capacity, dtype=torch.int16)
    return kinds, values, sizes


@operator()
def tree_grow(
    specialization: str,
    functions: Tensor,
    shares: Tensor,
    variables: Tensor,
    count: int,
    capacity: int,
    key: int,
    min_depth: int,
    max_depth: int,
    full_share: float,
    leaf_share: float,
    constant_share: float,
    constant_range: float,
) -> Trees:
    kinds, values, sizes = _empty_trees(functions, count, capacity)
    launch(
        Kernel("tree_grow", specialization),
        count,
        200 * min(capacity, 2**max_depth),
        kinds=kinds,
        values=values,
        sizes=sizes,
        functions=functions,
        shares=shares,
        variables=variables,
        key=key,
        capacity=capacity,
        function_count=len(functions),
        variable_count=len(variables),
        min_depth=min_depth,
        max_depth=max_depth,
        full_share=full_share,
        leaf_share=leaf_share,
        constant_share=constant_share,
        constant_range=constant_range,
    )
    return kinds, values, sizes


@operator()
def tree_exchange(
    kinds: Tensor,
    values: Tensor,
    sizes: Tensor,
    donor_kinds: Tensor,
    donor_values: Tensor,
    donor_sizes: Tensor,
    picks: Tensor,
) -> Trees:
    capacity = kinds.shape[-1]
    child_kinds, child_values, child_sizes = _empty_trees(kinds, len(picks), capacity)
    launch(
        Kernel("tree_exchange"),
        len(picks),
        10 * capacity,
        kinds=kinds,
        values=values,
        sizes=sizes,
        picks=picks,
        donor_kinds=donor_kinds,
        donor_values=donor_values,
        donor_sizes=donor_sizes,
        child_kinds=child_kinds,
        child_values=child_values,
        child_sizes=child_sizes,
        capacity=capacity,
        donor_capacity=donor_kinds.shape[-1],
    )
    return child_kinds, child_values, child_sizes
