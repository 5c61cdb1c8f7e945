"""Operators that lower trees to programs, and run those on tables of data."""

import math

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels import nvrtc
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel

WARP = 32  # threads

# cuda/trees/tree_prepare.cu has the same numbers.
FAULT = 1
_BATCH = 32
_STRETCH = 1024

_LOWERING_COST = 15  # operations per node of capacity


@operator()
def tree_lower(kinds: Tensor, values: Tensor, sizes: Tensor) -> Tensor:
    """Lowers the trees to programs, as float32 bits [members, outputs * (capacity + 1) * 2]."""
    members, outputs, capacity = kinds.shape
    genes = launcher.uninitialized(kinds, members, outputs * (capacity + 1) * 2)
    launch(
        Kernel("tree_lower"),
        locals(),
        members * outputs,
        _LOWERING_COST * capacity,
        kinds=kinds.contiguous(),
        values=values.contiguous(),
        sizes=sizes.contiguous(),
    )
    return genes


def _memory(table: Tensor) -> Tensor:
    """Views a table's memory from its first element to its last, so a slice needs no copy."""
    if table.is_contiguous():
        return table
    axes = zip(table.shape, table.stride(), strict=True)
    last = sum((size - 1) * step for size, step in axes)
    return table.as_strided((last + 1,), (1,))


@operator()
def tree_prepare(
    kinds: Tensor, values: Tensor, sizes: Tensor, x: Tensor, y: Tensor | None, padded: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the programs [members, outputs, capacity + 1, 2], the columns and the findings.

    x is [rows, inputs], and y is [rows, outputs] or [rows]. They may have any strides.
    """
    members, outputs, capacity = kinds.shape
    rows, inputs = x.shape
    trees = members * outputs
    width = inputs + outputs
    if y is None:
        width = inputs
        y = x  # the kernel reads none of it
    tasks = math.ceil(trees / _BATCH) + width * math.ceil(padded / _STRETCH)
    cost = _LOWERING_COST * trees * capacity + 4 * width * padded

    programs = launcher.uninitialized(x, members, outputs, capacity + 1, 2, dtype=torch.int32)
    columns = launcher.uninitialized(x, width, padded)
    findings = launcher.uninitialized(x, tasks, dtype=torch.int64)
    launch(
        Kernel("tree_prepare"),
        locals(),
        tasks * launcher.warp_size(x),
        cost // max(tasks, 1),
        kinds=kinds.contiguous(),
        values=values.contiguous(),
        sizes=sizes.contiguous(),
        x=_memory(x),
        y=_memory(y),
        x_row_step=x.stride(0),
        x_column_step=x.stride(1),
        y_row_step=y.stride(0),
        y_column_step=y.stride(-1),
    )
    return programs, columns, findings


@operator()
def tree_data(
    specialization: str,
    programs: Tensor,
    columns: Tensor,
    rows: int,
    chunk: int,
    share: int,
    sums: int,
) -> Tensor:
    """Returns [members, outputs, chunks, sums], or with no sums [members, outputs, padded] values.

    Where that would be one sum per member, it gives the losses [members], which saves a launch.
    `share` is the trees that a warp takes, or 0 if each thread works alone.
    """
    members, outputs, length, _ = programs.shape
    width, padded = columns.shape
    trees = members * outputs
    chunks = math.ceil(padded / chunk)
    is_single_sum = outputs * chunks * sums == 1

    results_shape: tuple[int, ...] = (0,)
    totals_shape: tuple[int, ...] = (0,)
    if not sums:
        results_shape = (members, outputs, padded)
    elif is_single_sum:
        results_shape = (members,)
    else:
        totals_shape = (members, outputs, chunks, sums)
    results = launcher.uninitialized(columns, *results_shape)
    totals = launcher.uninitialized(columns, *totals_shape, dtype=torch.float64)

    threads_per_chunk = trees
    if share:
        threads_per_chunk = math.ceil(trees * WARP / (share * nvrtc.BLOCK)) * nvrtc.BLOCK
    launch(
        Kernel("tree_data", specialization),
        locals(),
        threads_per_chunk * chunks,
        length * (4 + min(chunk, padded) // 4),
        sums=totals,
    )
    return totals if sums and not is_single_sum else results


@operator()
def tree_loss(sums: Tensor, rows: int) -> Tensor:
    """Averages squared errors [members, outputs, chunks, 1] on `rows` rows to losses [members]."""
    members, outputs, chunks, _ = sums.shape
    parts = outputs * chunks
    losses = launcher.uninitialized(sums, members)
    launch(Kernel("tree_loss"), locals(), members, parts, terms=rows * outputs)
    return losses
