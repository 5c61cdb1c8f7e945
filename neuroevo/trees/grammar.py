"""What new nodes are drawn from, and random trees made of them."""

from collections.abc import Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from neuroevo.errors import UserError
from neuroevo.kernels import ops
from neuroevo.kernels.random import Key
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import allows_sums, weighted_functions

FULL_SHARES = {"grow": 0.0, "ramped": 0.5, "full": 1.0}  # of trees made by the full method


class Grammar:
    """The variables, functions and constants that new nodes are drawn from.

    Args:
        variables: the indices of the inputs that a leaf may read.
        functions: names or symbols with optional weights, such as "add", "*" or "sin:0.5".
        constant_range: new constants lie within plus and minus this.
        constant_sigma: the relative size of a constant's mutation.
        device: where the trees are made.
    """

    def __init__(
        self,
        variables: Sequence[int],
        functions: Sequence[str],
        constant_range: float = 2.0,
        constant_sigma: float = 0.3,
        device: torch.device | str = "cpu",
    ) -> None:
        weights = weighted_functions(functions)
        if not variables or min(variables) < 0:
            raise UserError("formulas need at least one input")

        self.has_sums = allows_sums(functions)
        self.constant_range = constant_range
        self.constant_sigma = constant_sigma
        self.variables = torch.tensor(variables, dtype=torch.int32, device=device)
        table = [(function.kind, function.arity) for function in weights]
        self.functions = torch.tensor(table, dtype=torch.int32, device=device)  # [functions, 2]
        cumulative = torch.tensor(list(weights.values()), dtype=torch.float32).cumsum(0)
        self.shares = (cumulative / cumulative[-1]).to(device)


def stacked(grammars: Sequence[Grammar]) -> list[torch.Tensor]:
    """Stacks the functions, shares and variables of several grammars, padded to the longest."""
    return [
        pad_sequence([grammar.functions for grammar in grammars], batch_first=True),
        pad_sequence([grammar.shares for grammar in grammars], batch_first=True),
        pad_sequence([grammar.variables for grammar in grammars], batch_first=True),
    ]


def random_forest(
    grammar: Grammar, key: Key, members: int, outputs: int, capacity: int, depth: int, growth: str
) -> Forest:
    """Grows members by Koza's grow or full method, or ramped half-and-half from depth 1."""
    min_depth = min(depth, 1) if growth == "ramped" else depth
    arrays = ops.tree_grow(
        grammar.functions,
        grammar.shares,
        grammar.variables,
        [members, outputs, capacity],
        int(key),
        min_depth,
        depth,
        FULL_SHARES[growth],
        grammar.constant_range,
    )
    return Forest(*arrays)
