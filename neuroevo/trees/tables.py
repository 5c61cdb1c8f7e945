"""A user's data as tables that the tree kernels can read."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from neuroevo.errors import UserError


class Table(NamedTuple):
    """Data whose type and shape have been checked. Its values may not all be finite."""

    values: Tensor  # float32 [rows, columns] or [rows], with any strides
    rows: int
    columns: int
    name: str  # what error messages call it
    labels: list[Any]  # a data frame's column names

    def checked(self) -> Tensor:
        """The values [rows, columns]. It waits for the device, to refuse any that is not finite."""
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
    """A tensor, array, nested list or data frame as a table. A one-dimensional "y" is one column.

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
    """What `read_table` takes, as float32 [rows, columns], all finite."""
    return read_table(values, name, device).checked()
