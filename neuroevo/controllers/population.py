"""The genomes of many members, in whatever form their controller keeps them."""

import abc
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.lazy import Tensor, torch


class Population(abc.ABC):
    genomes: Any  # as an algorithm asks for them

    @property
    @abc.abstractmethod
    def arrays(self) -> tuple[Tensor, ...]:
        """The tensors that describe the members, each with members along its first axis."""

    @classmethod
    @abc.abstractmethod
    def from_arrays(cls, arrays: Sequence[Tensor]) -> Self: ...

    @abc.abstractmethod
    def genes(self) -> Tensor:
        """Returns what the kernels read of each member, as contiguous float32 [members, genes]."""

    def statistics(self) -> dict[str, Tensor]:
        """Returns numbers [members] by name, whose means are logged."""
        return {}

    def least_sizes(self) -> list[int]:
        """Returns a lower bound on the `size` of each member's policy."""
        return [0] * len(self)

    def shortened(self) -> Self:
        """Returns the distinct members in the form in which they are saved."""
        return self

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, members: slice) -> Self:
        return self.from_arrays([array[members] for array in self.arrays])

    def to(self, device: "torch.device") -> Self:
        return self.from_arrays([array.to(device) for array in self.arrays])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        by_array = zip(*(part.arrays for part in parts), strict=True)
        return cls.from_arrays([torch.cat(arrays) for arrays in by_array])


class DensePopulation(Population):
    """A vector of parameters for each member."""

    def __init__(self, genomes: Tensor) -> None:
        self.genomes = genomes  # float32 [members, parameters]

    @property
    def arrays(self) -> tuple[Tensor, ...]:
        return (self.genomes,)

    @classmethod
    def from_arrays(cls, arrays: Sequence[Tensor]) -> Self:
        return cls(*arrays)

    def genes(self) -> Tensor:
        return self.genomes.contiguous()


def as_vectors(values: Any, what: str, parameters: int, device: "torch.device") -> Tensor:
    """Converts a user's array of any library to float32 [members, parameters] on the device.

    One vector counts as one member. `what` names the values in a message.
    """
    wanted = f"[members, {parameters}]"
    if not isinstance(values, torch.Tensor):
        try:
            values = torch.from_numpy(np.array(values, np.float32, order="C"))
        except (TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"{what} must be an array of numbers {wanted}: {error}") from None
    vectors = values[None] if values.ndim == 1 else values
    if vectors.ndim != 2 or vectors.shape[1] != parameters or not len(vectors):
        raise UserError(
            f"{what} must be {wanted}, since the policy has {parameters} parameters, "
            f"and its shape is {list(values.shape)}"
        )
    return vectors.detach().to(device, torch.float32)
