"""Runs lowered trees over tables of data, by a strategy that suits the table's shape and device."""

import math
from typing import Any

import torch
from torch import Tensor

from neuroevo.errors import UserError, unknown
from neuroevo.kernels import launch, ops
from neuroevo.kernels.source import defines
from neuroevo.trees.functions import kernel_table

PREDICTIONS, SQUARED_ERRORS, MOMENTS = 0, 1, 3  # how many sums a tree gives; see cuda/tree_data.cu

# pairs: a thread for each tree and row. tiles: a warp or a core for each tree and chunk of rows, in one launch.
# constant: the same with the programs in a GPU's constant memory, in as many launches as they take to fit there.
STRATEGIES = ("pairs", "tiles", "constant")
FEW_ROWS, MANY_ROWS = 8, 2**18  # from here on, one launch's few hundred trees fill a GPU
CONSTANT_INSTRUCTIONS = 8000  # 64 KB
CPU_VECTORS, GPU_ROWS = (
    12,
    4,
)  # a thread's lanes; AVX2 then has four registers left for the arithmetic
TILE_MULTIPLE = (
    384  # rows in any tile divide this: NEON's 48, AVX2's 96, AVX-512's 192 and a warp's 128
)


def as_table(values: Any, name: str, device: torch.device) -> Tensor:
    """Float32 [rows, columns], with every value finite."""
    labels = list(getattr(values, "columns", ()))
    try:
        table = torch.as_tensor(
            values
            if isinstance(values, Tensor)
            else values.to_numpy("float32", copy=True)
            if hasattr(values, "to_numpy")
            else values
        )
        table = table.detach().to(device, torch.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{name} must hold numbers: {error}") from None
    table = table[:, None] if name == "y" and table.ndim == 1 else table
    if table.ndim != 2 or not len(table):
        raise UserError(
            f"{name} must be [rows, columns] with at least one row, not {list(table.shape)}"
        )
    if not table.isfinite().all():
        column, row = (~table.T.isfinite()).nonzero()[0].tolist()
        label = repr(labels[column]) if labels else column
        raise UserError(
            f"column {label} of {name} has {table[row, column]} in row {row}; every value must be finite in float32"
        )
    return table


def _columns(table: Tensor, padded: int) -> Tensor:
    """Transposed, with the last row repeated as padding."""
    return torch.cat([table, table[-1:].expand(padded - len(table), -1)]).T.contiguous()


def run_programs(
    programs: Tensor, x: Tensor, y: Tensor | None, sums: int, strategy: str = "auto"
) -> Tensor:
    """From programs [members, outputs, length, 2] to [members, outputs, rows or sums]."""
    members, outputs, length, _ = programs.shape
    rows, on_gpu = len(x), launch.uses_cuda(x.device)
    if strategy == "auto":
        strategy = "pairs" if rows < FEW_ROWS else "constant" if rows >= MANY_ROWS else "tiles"
    elif strategy not in STRATEGIES:
        raise unknown("strategy", strategy, STRATEGIES)
    if (needed := int(programs[:, :, -1, 1].max()) if members else 0) > x.shape[1]:
        raise UserError(f"the formulas read x{needed - 1}, and x has {x.shape[1]} columns")
    if y is not None and y.shape != (rows, outputs):
        raise UserError(
            f"y must be [{rows}, {outputs}] to match x and the trees, not {list(y.shape)}"
        )

    team, lanes, vectors = (
        (1, 1, 0) if strategy == "pairs" else (32, GPU_ROWS, 0) if on_gpu else (1, CPU_VECTORS, 1)
    )
    padded = rows if strategy == "pairs" else -(-rows // TILE_MULTIPLE) * TILE_MULTIPLE
    chunk = 1 if strategy == "pairs" else 4096 if on_gpu else 3 * TILE_MULTIPLE
    # A shorter stack leaves a GPU's shared memory to more blocks.
    depth = {"stack_depth": int(2 * math.log(max(length, 128), 3)) + 2} if on_gpu else {}
    shape = defines(team=team, rows=lanes, vectors=vectors, sums=sums, **depth)
    batch = members
    if strategy == "constant" and on_gpu and outputs * length <= CONSTANT_INSTRUCTIONS:
        shape, batch = (
            shape + defines(constant_programs=CONSTANT_INSTRUCTIONS),
            CONSTANT_INSTRUCTIONS // (outputs * length),
        )

    columns, targets = _columns(x, padded), _columns(x[:, :0] if y is None else y, padded)
    parts = [
        ops.tree_data(
            shape + kernel_table(), part.flatten(0, 1), columns, targets, rows, chunk, team, sums
        )[bool(sums)]
        for part in programs.split(max(batch, 1))
    ]
    result = parts[0] if len(parts) == 1 else torch.cat(parts)
    return (result.sum(1) if sums else result[:, :rows]).unflatten(0, (members, outputs))


def explained_variance(programs: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The share of a standardized y's variance that each tree explains, once scaled and shifted (Keijzer, 2003)."""
    squares, total, products = (run_programs(programs, x, y, MOMENTS)[:, 0] / len(x)).unbind(1)
    variance = squares - total.square()
    return torch.where(
        variance > 1e-3 * squares, products.square() / variance, 0 * squares
    )  # else it is rounding
