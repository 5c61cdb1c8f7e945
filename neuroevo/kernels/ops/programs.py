"""Operators that lower trees to programs, and run those on tables of data."""

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel

_LOWER = Kernel("tree_lower")
_LOWERING_COST = 15  # operations per node of capacity


@operator()
def tree_lower(kinds: Tensor, values: Tensor, sizes: Tensor) -> Tensor:
    """Each member's programs as the bits of float32 [members, outputs * (capacity + 1) * 2]."""
    members, outputs, capacity = kinds.shape
    genes = launcher.uninitialized(kinds, members, outputs * (capacity + 1) * 2)
    launch(
        _LOWER,
        members * outputs,
        _LOWERING_COST * capacity,
        kinds=kinds.contiguous(),
        values=values.contiguous(),
        sizes=sizes.contiguous(),
        genes=genes,
        capacity=capacity,
    )
    return genes


@operator()
def tree_data(
    specialization: str,
    programs: Tensor,
    columns: Tensor,
    targets: Tensor,
    rows: int,
    chunk: int,
    team: int,
    sums: int,
) -> tuple[Tensor, Tensor]:
    """Predictions if `sums` is 0, and otherwise that many sums for each tree and chunk."""
    trees, length, _ = programs.shape
    padded = columns.shape[1]
    chunks = -(-padded // chunk)
    predictions = launcher.uninitialized(columns, trees, 0 if sums else padded)
    totals = launcher.uninitialized(columns, trees, chunks, sums, dtype=torch.float64)
    launch(
        Kernel("tree_data", specialization),
        trees * chunks * team,
        length * (4 + min(chunk, padded) // 4),
        programs=programs,
        columns=columns,
        targets=targets,
        predictions=predictions,
        sums=totals,
        trees=trees,
        rows=rows,
        padded=padded,
        chunk=chunk,
        length=length,
        outputs=max(1, len(targets)),
    )
    return predictions, totals
