"""Operators that lower trees to programs, and run those on tables of data."""

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel


@operator()
def tree_lower(specialization: str, kinds: Tensor, values: Tensor, sizes: Tensor) -> Tensor:
    count, capacity = kinds.shape
    programs = launcher.uninitialized(kinds, count, capacity + 1, 2, dtype=torch.int32)
    launch(
        Kernel("tree_lower", specialization),
        count,
        30 * capacity,
        kinds=kinds,
        values=values,
        sizes=sizes,
        programs=programs,
        capacity=capacity,
        plans=launcher.uninitialized(kinds, count, capacity, dtype=torch.int32),
    )
    return programs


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
