"""Runs trees over tables of data.

One launch lowers the trees, lays out the data and checks both, and the next runs the trees. The
host waits for the device only to read what the first one found.
"""

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor

from neuroevo.errors import UserError
from neuroevo.kernels import launch, ops
from neuroevo.kernels.ops.programs import FAULT
from neuroevo.trees.functions import EVERY_KIND, VARIABLE
from neuroevo.trees.tiling import Job, Plan, choose_tiling, plan_launches

# What to compute, given as the number of sums that it takes per tree; see cuda/trees/tree_data.cu.
PREDICTIONS = 0
SQUARED_ERRORS = 1
MOMENTS = 3


class Table(NamedTuple):
    """Data whose type and shape have been checked. Its values may not all be finite."""

    values: Tensor  # float32 [rows, columns] or [rows], with any strides
    rows: int
    columns: int
    name: str  # what error messages call it
    labels: list[Any]  # a data frame's column names

    def checked(self) -> Tensor:
        """Returns the values [rows, columns], and refuses any that is not finite, which syncs."""
        values = self.values.reshape(self.rows, self.columns)
        if not values.isfinite().all():
            column, row = (~values.T.isfinite()).nonzero()[0].tolist()
            label = repr(self.labels[column]) if self.labels else column
            raise UserError(
                f"column {label} of {self.name} has {values[row, column]} in row {row}; "
                "every value must be finite in float32"
            )
        return values


def read_table(values: Any, name: str, device: torch.device) -> Table:
    """Reads a tensor, array, nested list or data frame. A one-dimensional "y" is one column.

    A float32 tensor that is on the device is used as it is.
    """
    labels = list(getattr(values, "columns", ()))
    try:
        if hasattr(values, "to_numpy"):  # pandas
            values = values.to_numpy("float32", copy=True)
        tensor = torch.as_tensor(values)
        if tensor.requires_grad:
            tensor = tensor.detach()
        tensor = tensor.to(device, torch.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{name} must hold numbers: {error}") from None

    shape = list(tensor.shape)
    if name == "y" and len(shape) == 1:
        shape.append(1)
    if len(shape) != 2 or not shape[0]:
        raise UserError(f"{name} must be [rows, columns] with at least one row, not {shape}")
    rows, columns = shape
    return Table(tensor, rows, columns, name, labels)


def as_table(values: Any, name: str, device: torch.device) -> Tensor:
    """Reads what `read_table` takes as float32 [rows, columns], all finite."""
    return read_table(values, name, device).checked()


def _refuse(trees: ops.Trees, x: Table, y: Table | None) -> NoReturn:
    """Finds what is wrong with the data, and says so."""
    x.checked()
    if y is not None:
        y.checked()
    kinds, values, _ = trees
    last_input = int(max(values[kinds == VARIABLE].unique().tolist(), default=-1))
    if last_input >= x.columns:
        raise UserError(f"the formulas read x{last_input}, and x has {x.columns} columns")
    assert y is not None
    outputs = kinds.shape[1]
    raise UserError(
        f"y must be [{x.rows}, {outputs}] to match x and the trees, not {[y.rows, y.columns]}"
    )


def _launch(plan: Plan, programs: Tensor, columns: Tensor, job: Job) -> Tensor:
    arguments = (columns, job.rows, plan.chunk, plan.share, job.sums)
    if plan.members_per_launch == job.members:
        return ops.tree_data(plan.specialization, programs, *arguments)
    batches = programs.split(plan.members_per_launch)
    return torch.cat([ops.tree_data(plan.specialization, batch, *arguments) for batch in batches])


def _run(trees: ops.Trees, x: Table, y: Table | None, sums: int, strategy: str) -> Tensor:
    """Runs `ops.tree_data` on all of the trees."""
    kinds, _, _ = trees
    members, outputs, capacity = kinds.shape
    width = x.columns if y is None else x.columns + outputs
    on_gpu = launch.uses_cuda(kinds.device)
    job = Job(members, outputs, capacity, x.rows, width, sums, strategy, on_gpu)
    tiling = choose_tiling(job)
    if y is not None and (y.rows != x.rows or y.columns != outputs):
        _refuse(trees, x, y)

    padded = math.ceil(x.rows / tiling.row_multiple) * tiling.row_multiple
    targets = None if y is None else y.values
    programs, columns, findings = ops.tree_prepare(*trees, x.values, targets, padded)

    def wait_for_findings() -> int:
        found = int(np.bitwise_or.reduce(findings.cpu().numpy()))
        if found & FAULT:
            _refuse(trees, x, y)
        return found

    if job.is_large:
        found = wait_for_findings()
        in_use = frozenset(kind for kind in EVERY_KIND if found >> kind & 1)
        return _launch(plan_launches(job, tiling, in_use), programs, columns, job)

    # Small work is queued before the wait, so the host launches while the device lowers.
    results = _launch(plan_launches(job, tiling, None), programs, columns, job)
    wait_for_findings()
    return results


def predictions(trees: ops.Trees, x: Table, strategy: str) -> Tensor:
    """Returns the values [members, rows, outputs] for x [rows, inputs]."""
    padded = _run(trees, x, None, PREDICTIONS, strategy)
    members, outputs, _ = padded.shape
    member_step, output_step, row_step = padded.stride()
    # One operator both drops the padding and puts the outputs last.
    return padded.as_strided((members, x.rows, outputs), (member_step, row_step, output_step))


def losses(trees: ops.Trees, x: Table, y: Table, strategy: str) -> Tensor:
    """Returns the mean squared errors [members] against y [rows, outputs]."""
    errors = _run(trees, x, y, SQUARED_ERRORS, strategy)
    is_single_sum = errors.ndim == 1
    return errors if is_single_sum else ops.tree_loss(errors, x.rows)


def explained_variance(trees: ops.Trees, x: Tensor, y: Tensor) -> Tensor:
    """Returns the share of a standardized y's variance that each tree explains, as [members].

    A tree counts as scaled and shifted to fit y best (Keijzer, 2003).
    """
    table = read_table(x, "x", x.device)
    target = read_table(y, "y", x.device)
    moments = _run(trees, table, target, MOMENTS, "auto")[:, 0].sum(1) / table.rows
    mean_square, mean, covariance = moments.unbind(1)
    variance = mean_square - mean.square()
    varies = variance > 1e-3 * mean_square  # any less is rounding
    return torch.where(varies, covariance.square() / variance, 0 * mean_square)
