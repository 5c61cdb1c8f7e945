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
from neuroevo.trees.data import as_table, read_table
from neuroevo.trees.functions import VARIABLE
from neuroevo.trees.simplify import simplify
from neuroevo.trees.text import format_tree, parse_tree
from neuroevo.trees.tree import Tree
from neuroevo.trees.tuning import tune_constants


@dataclass(frozen=True, eq=False)
class Forest:
    """A population of formulas, held in tensors so that all of them are evaluated at once.

    Each member of the population has one formula, or expression tree, per output.

        forest = Forest.parse(["x0 * x1 + 1", "sin(x0)"])  # two members with one output each
        forest.predict([[2.0, 3.0]])                       # [members, rows, outputs]
        forest.loss([[2.0, 3.0]], [7.0])                   # [members]
        forest[1].formulas(0)                              # ["sin(x0)"]

    `len(forest)` counts the members. Indexing by an integer, a slice, a mask or indices gives a
    forest of those members. No method changes a forest in place. The functions are protected:
    a / 0 is 1, for example, and sqrt and log take the absolute value.

    A tree is stored in prefix order, each function before its operands, and padded with zeros to
    `capacity` nodes. The kernels trust these tensors, so make a forest with `parse`, or with
    `from_arrays`, which checks them.

    Attributes:
        kinds: uint8 [members, outputs, capacity]. Whether a node is padding (0), a constant (1),
            a variable (2) or one of the functions.
        values: float32, of the same shape. A constant's value, or a variable's index.
        sizes: int16, of the same shape. The number of nodes in the subtree that starts here.
    """

    kinds: Tensor
    values: Tensor
    sizes: Tensor

    @classmethod
    def from_arrays(cls, kinds: Tensor, values: Tensor, sizes: Tensor, inputs: int) -> "Forest":
        """Wraps these tensors, which must be well-formed trees over `inputs` variables."""
        if kinds.ndim != 3:
            raise UserError("malformed trees: the arrays must be [members, outputs, capacity]")
        tree.check_arrays(kinds.cpu().numpy(), values.cpu().numpy(), sizes.cpu().numpy(), inputs)
        return cls(kinds.contiguous(), values.contiguous(), sizes.contiguous())

    @classmethod
    def from_trees(cls, members: Sequence[Sequence[Tree]], capacity: int | None = None) -> "Forest":
        """Makes a forest of each member's trees. By default its capacity just fits the largest."""
        trees = [each for member in members for each in member]
        tree_counts = {len(member) for member in members}
        if not trees or len(tree_counts) != 1:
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
        """Parses each text, over x0, x1, ... and the given names, into a member with one output."""
        if isinstance(texts, str):
            texts = [texts]
        return cls.from_trees([[parse_tree(text, names)] for text in texts])

    @classmethod
    def concatenate(cls, forests: Sequence["Forest"]) -> "Forest":
        """Joins all the members of forests that have the same outputs, capacity and device."""
        return cls(
            torch.cat([forest.kinds for forest in forests]),
            torch.cat([forest.values for forest in forests]),
            torch.cat([forest.sizes for forest in forests]),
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
        return self.sizes.select(2, 0).sum(1)

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, members: Any) -> "Forest":
        if isinstance(members, Tensor) and members.dtype == torch.int64 and members.ndim == 1:
            # index_select is quicker than indexing, but takes no negative indices.
            rows = members.to(self.device)
            rows = rows + len(self) * (rows < 0)
            return Forest(*(array.index_select(0, rows) for array in self.arrays))

        is_scalar = isinstance(members, int) or getattr(members, "ndim", None) == 0
        if is_scalar:
            members = [operator.index(members)]  # keeps the members' axis
        return Forest(*(array[members].contiguous() for array in self.arrays))

    def widened(self, capacity: int) -> "Forest":
        """Pads the trees to a larger capacity."""
        padding = (0, capacity - self.capacity)
        return Forest(*(torch.nn.functional.pad(array, padding) for array in self.arrays))

    def to(self, device: torch.device | str) -> "Forest":
        return Forest(*(array.to(device) for array in self.arrays))

    def trees(self, member: int) -> list[Tree]:
        """Returns a member's tree for each output, on the host."""
        return tree.from_arrays(self.kinds[member].cpu().numpy(), self.values[member].cpu().numpy())

    def formulas(self, member: int, names: Sequence[str] | None = None) -> list[str]:
        """Formats a member's formula for each output, as text that `parse` reads back exactly."""
        return [format_tree(each, names) for each in self.trees(member)]

    def predict(self, x: Any, strategy: str = "auto") -> Tensor:
        """Computes the values [members, rows, outputs] for x [rows, inputs], on its device.

        `strategy` is how the work is shared out among threads: pairs, tiles, constant or auto.
        """
        return data.predictions(self.arrays, read_table(x, "x", self.device), strategy)

    def loss(self, x: Any, y: Any, strategy: str = "auto") -> Tensor:
        """Returns each member's mean squared error against y [rows] or [rows, outputs].

        No prediction is stored, so this takes far less memory than `predict`.
        """
        table = read_table(x, "x", self.device)
        targets = read_table(y, "y", self.device)
        return data.losses(self.arrays, table, targets, strategy)

    def simplified(self) -> "Forest":
        """Returns a forest with the same protected meaning in no more nodes.

        It runs on the host, a tree at a time.
        """
        members = [[simplify(each) for each in self.trees(member)] for member in range(len(self))]
        return Forest.from_trees(members, self.capacity).to(self.device)

    def tuned(self, x: Any, y: Any, steps: int = 20) -> "Forest":
        """Returns a forest whose constants are fitted to the data by Levenberg-Marquardt.

        It runs on the host, a tree at a time.
        """
        self.loss(x, y)  # checks the data
        host = torch.device("cpu")
        table = as_table(x, "x", host).numpy()
        targets = as_table(y, "y", host).numpy()
        members = []
        for member in range(len(self)):
            outputs = zip(self.trees(member), targets.T, strict=True)
            members.append([tune_constants(each, table, target, steps) for each, target in outputs])
        return Forest.from_trees(members, self.capacity).to(self.device)

    def genes(self) -> Tensor:
        """Lowers the trees to programs, and returns their bits as float32 [members, genes]."""
        return ops.tree_lower(*self.arrays)


def used_variables(forest: Forest) -> set[int]:
    """Returns the indices of the inputs that any of the trees reads."""
    indices = forest.values[forest.kinds == VARIABLE]
    return set(indices.unique().long().tolist())
