"""Runs lowered trees over tables of data, by a strategy that suits the table and the device.

pairs: a thread for each tree and row.
tiles: a warp or a core for each tree and chunk of rows, in one launch.
constant: as tiles, with the programs in a GPU's constant memory, in as many launches as they take
    to fit there.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from neuroevo.errors import UserError, unknown
from neuroevo.kernels import launch, ops
from neuroevo.kernels.source import defines
from neuroevo.trees.functions import kernel_table

# What to compute, given as the number of sums that it takes per tree; see cuda/tree_data.cu.
PREDICTIONS = 0
SQUARED_ERRORS = 1
MOMENTS = 3

STRATEGIES = ("pairs", "tiles", "constant")
FEW_ROWS = 8
MANY_ROWS = 2**18  # from here on, one launch's few hundred trees fill a GPU
CONSTANT_INSTRUCTIONS = 8000  # 64 KB

CPU_VECTORS = 12  # per thread; AVX2 then has four registers left for the arithmetic
GPU_ROWS = 4  # per thread
# The rows in any tile divide this: NEON's 48, AVX2's 96, AVX-512's 192 and a warp's 128.
TILE_MULTIPLE = 384


class _Tiling(NamedTuple):
    """How a tree's rows are shared out among threads."""

    team: int  # threads that work on one chunk together
    lanes: int  # that each thread carries through an instruction
    vectors: bool  # whether a lane is a SIMD vector of rows, or a single row
    chunk: int  # rows per task
    row_multiple: int  # tables are padded to a multiple of this


_PAIRS = _Tiling(team=1, lanes=1, vectors=False, chunk=1, row_multiple=1)
_GPU_TILES = _Tiling(team=32, lanes=GPU_ROWS, vectors=False, chunk=4096, row_multiple=TILE_MULTIPLE)
_CPU_TILES = _Tiling(
    team=1, lanes=CPU_VECTORS, vectors=True, chunk=3 * TILE_MULTIPLE, row_multiple=TILE_MULTIPLE
)


def as_table(values: Any, name: str, device: torch.device) -> Tensor:
    """A tensor, array, nested list or data frame as float32 [rows, columns], all finite.

    `name` is what error messages call it. A one-dimensional "y" becomes one column.
    """
    labels = list(getattr(values, "columns", ()))
    try:
        if hasattr(values, "to_numpy"):  # pandas
            values = values.to_numpy("float32", copy=True)
        table = torch.as_tensor(values).detach().to(device, torch.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{name} must hold numbers: {error}") from None

    if name == "y" and table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2 or not len(table):
        raise UserError(
            f"{name} must be [rows, columns] with at least one row, not {list(table.shape)}"
        )
    if not table.isfinite().all():
        column, row = (~table.T.isfinite()).nonzero()[0].tolist()
        label = repr(labels[column]) if labels else column
        raise UserError(
            f"column {label} of {name} has {table[row, column]} in row {row}; "
            "every value must be finite in float32"
        )
    return table


def _columns(table: Tensor, padded: int) -> Tensor:
    """The table as [columns, padded], with its last row repeated as padding."""
    padding = table[-1:].expand(padded - len(table), -1)
    return torch.cat([table, padding]).T.contiguous()


def _choose_strategy(strategy: str, rows: int) -> str:
    if strategy in STRATEGIES:
        return strategy
    if strategy != "auto":
        raise unknown("strategy", strategy, STRATEGIES)
    if rows < FEW_ROWS:
        return "pairs"
    return "constant" if rows >= MANY_ROWS else "tiles"


def _choose_tiling(strategy: str, on_gpu: bool) -> _Tiling:
    if strategy == "pairs":
        return _PAIRS
    return _GPU_TILES if on_gpu else _CPU_TILES


def _check_tables(programs: Tensor, x: Tensor, y: Tensor | None) -> None:
    members, outputs, _, _ = programs.shape
    rows, columns = x.shape
    # A program's last entry holds the number of inputs that it needs.
    needed = int(programs[:, :, -1, 1].max()) if members else 0
    if needed > columns:
        raise UserError(f"the formulas read x{needed - 1}, and x has {columns} columns")
    if y is not None and y.shape != (rows, outputs):
        raise UserError(
            f"y must be [{rows}, {outputs}] to match x and the trees, not {list(y.shape)}"
        )


def run_programs(
    programs: Tensor, x: Tensor, y: Tensor | None, sums: int, strategy: str = "auto"
) -> Tensor:
    """Runs programs [members, outputs, length, 2] on x [rows, inputs] and y [rows, outputs].

    `sums` is PREDICTIONS, which gives [members, outputs, rows] and needs no y; or SQUARED_ERRORS or
    MOMENTS, which give [members, outputs, sums].
    """
    members, outputs, length, _ = programs.shape
    rows = len(x)
    on_gpu = launch.uses_cuda(x.device)
    strategy = _choose_strategy(strategy, rows)
    _check_tables(programs, x, y)

    tiling = _choose_tiling(strategy, on_gpu)
    specialization = defines(team=tiling.team, rows=tiling.lanes, vectors=tiling.vectors, sums=sums)
    members_per_launch = max(members, 1)
    if on_gpu:
        # A shorter stack leaves a GPU's shared memory to more blocks.
        specialization += defines(stack_depth=int(2 * math.log(max(length, 128), 3)) + 2)
        if strategy == "constant" and outputs * length <= CONSTANT_INSTRUCTIONS:
            specialization += defines(constant_programs=CONSTANT_INSTRUCTIONS)
            members_per_launch = CONSTANT_INSTRUCTIONS // (outputs * length)
    specialization += kernel_table()

    padded = math.ceil(rows / tiling.row_multiple) * tiling.row_multiple
    columns = _columns(x, padded)
    targets = _columns(x[:, :0] if y is None else y, padded)
    parts = []
    for batch in programs.split(members_per_launch):
        trees = batch.flatten(0, 1)
        predictions, chunk_sums = ops.tree_data(
            specialization, trees, columns, targets, rows, tiling.chunk, tiling.team, sums
        )
        parts.append(predictions if sums == PREDICTIONS else chunk_sums)

    joined = parts[0] if len(parts) == 1 else torch.cat(parts)
    by_tree = joined[:, :rows] if sums == PREDICTIONS else joined.sum(1)
    return by_tree.unflatten(0, (members, outputs))


def explained_variance(programs: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The share of a standardized y's variance that each tree explains, as [members].

    A tree counts as scaled and shifted to fit y best (Keijzer, 2003).
    """
    moments = run_programs(programs, x, y, MOMENTS)[:, 0] / len(x)
    mean_square, mean, covariance = moments.unbind(1)
    variance = mean_square - mean.square()
    varies = variance > 1e-3 * mean_square  # any less is rounding
    return torch.where(varies, covariance.square() / variance, 0 * mean_square)
