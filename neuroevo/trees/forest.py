"""Many trees as padded prefix arrays on one device."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from neuroevo.errors import UserError
from neuroevo.kernels import ops
from neuroevo.trees import data, tree
from neuroevo.trees.functions import kernel_table
from neuroevo.trees.simplify import simplify
from neuroevo.trees.text import format_tree, parse_tree
from neuroevo.trees.tree import Tree
from neuroevo.trees.tuning import tune_constants


@dataclass(frozen=True, eq=False)
class Forest:
    """A population whose members each have one tree an output. The arrays are [members, outputs, capacity].

    The kernels trust these arrays, so arrays from outside come in through `from_arrays`, which checks them.
    """

    kinds: Tensor
    values: Tensor
    sizes: Tensor

    @classmethod
    def from_arrays(cls, kinds: Tensor, values: Tensor, sizes: Tensor, inputs: int) -> "Forest":
        if kinds.ndim != 3:
            raise UserError("malformed trees: the arrays must be [members, outputs, capacity]")
        tree.check_arrays(kinds.cpu().numpy(), values.cpu().numpy(), sizes.cpu().numpy(), inputs)
        return cls(kinds.contiguous(), values.contiguous(), sizes.contiguous())

    @classmethod
    def from_trees(cls, members: Sequence[Sequence[Tree]], capacity: int | None = None) -> "Forest":
        trees = [one for member in members for one in member]
        if not trees or len({len(member) for member in members}) != 1:
            raise UserError("a forest needs at least one member, and as many trees in each")
        largest = max(map(len, trees))
        if capacity is not None and largest > capacity:
            raise UserError(
                f"a formula has {largest} nodes and the limit is {capacity}; raise --max-nodes"
            )
        arrays = tree.to_arrays(trees, capacity or largest)
        return cls(*(torch.from_numpy(array).unflatten(0, (len(members), -1)) for array in arrays))

    @classmethod
    def parse(cls, texts: Sequence[str], names: Sequence[str] | None = None) -> "Forest":
        """One single-output member a text, over x0, x1, ... and the given names."""
        return cls.from_trees(
            [[parse_tree(text, names)] for text in ([texts] if isinstance(texts, str) else texts)]
        )

    @classmethod
    def concatenate(cls, forests: Sequence["Forest"]) -> "Forest":
        return cls(
            *(
                torch.cat(parts)
                for parts in zip(*(forest.arrays for forest in forests), strict=True)
            )
        )

    @property
    def arrays(self) -> ops.Trees:
        return self.kinds, self.values, self.sizes

    @property
    def device(self) -> torch.device:
        return self.kinds.device

    @property
    def outputs(self) -> int:
        return self.kinds.shape[1]

    @property
    def capacity(self) -> int:
        """The most nodes that a tree may have."""
        return self.kinds.shape[2]

    @property
    def nodes(self) -> Tensor:
        """Each member's node count over all of its trees."""
        return self.sizes[:, :, 0].sum(1)

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, members: Any) -> "Forest":
        if (
            isinstance(members, Tensor) and members.dtype == torch.int64 and members.ndim == 1
        ):  # the quicker way
            rows = members.to(self.device)
            return Forest(
                *(array.index_select(0, rows + len(self) * (rows < 0)) for array in self.arrays)
            )
        chosen: Any = (
            [operator.index(members)]
            if getattr(members, "ndim", 1) == 0 or isinstance(members, int)
            else members
        )
        return Forest(*(array[chosen].contiguous() for array in self.arrays))

    def widened(self, capacity: int) -> "Forest":
        """The same trees with room for more nodes."""
        return Forest(
            *(
                torch.nn.functional.pad(array, (0, capacity - self.capacity))
                for array in self.arrays
            )
        )

    def to(self, device: torch.device | str) -> "Forest":
        return Forest(*(array.to(device) for array in self.arrays))

    def trees(self, member: int) -> list[Tree]:
        return tree.from_arrays(self.kinds[member].cpu().numpy(), self.values[member].cpu().numpy())

    def formulas(self, member: int, names: Sequence[str] | None = None) -> list[str]:
        return [format_tree(one, names) for one in self.trees(member)]

    def predict(self, x: Any, strategy: str = "auto") -> Tensor:
        """From x [rows, inputs] to [members, rows, outputs], on the forest's device."""
        table = data.as_table(x, "x", self.device)
        return data.run_programs(
            self.programs(), table, None, data.PREDICTIONS, strategy
        ).transpose(1, 2)

    def loss(self, x: Any, y: Any, strategy: str = "auto") -> Tensor:
        """Each member's mean squared error against y [rows] or [rows, outputs]. No prediction is stored."""
        table, targets = data.as_table(x, "x", self.device), data.as_table(y, "y", self.device)
        errors = data.run_programs(self.programs(), table, targets, data.SQUARED_ERRORS, strategy)
        return (errors.sum((1, 2)) / targets.numel()).float()

    def simplified(self) -> "Forest":
        """With the same protected meaning in no more nodes. It runs on the host, a tree at a time."""
        members = [[simplify(one) for one in self.trees(member)] for member in range(len(self))]
        return Forest.from_trees(members, self.capacity).to(self.device)

    def tuned(self, x: Any, y: Any, steps: int = 20) -> "Forest":
        """With constants fitted to the data by Levenberg-Marquardt. It runs on the host, a tree at a time."""
        self.loss(x, y)  # checks the data
        table, targets = (
            data.as_table(values, name, torch.device("cpu")).numpy()
            for values, name in ((x, "x"), (y, "y"))
        )
        members = [
            [
                tune_constants(one, table, target, steps)
                for one, target in zip(self.trees(member), targets.T, strict=True)
            ]
            for member in range(len(self))
        ]
        return Forest.from_trees(members, self.capacity).to(self.device)

    def programs(self) -> Tensor:
        """The trees lowered for the interpreter, as int32 [members, outputs, capacity + 1, 2]."""
        programs = ops.tree_lower(kernel_table(), *(array.flatten(0, 1) for array in self.arrays))
        return programs.unflatten(0, (len(self), self.outputs))
