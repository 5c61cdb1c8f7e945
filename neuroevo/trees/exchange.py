"""Choosing subtrees and exchanging them, in all of a forest's trees at once.

Every crossover and structural mutation is one or two calls of `exchange`. A tree's *row* is its
place among all the forest's trees, member * outputs + output. A *node* is a position in a tree.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from neuroevo.kernels import ops
from neuroevo.kernels.random import Key
from neuroevo.trees.forest import Forest

NO_NODE = -1  # in place of a node: the tree stays as it is


class Pairing(NamedTuple):
    """The rows of the two trees that each child is made of, both [children]."""

    recipient_rows: Tensor
    donor_rows: Tensor


def exchange(
    recipients: Forest,
    nodes: Tensor,
    donors: Forest,
    donor_nodes: Tensor,
    pairing: Pairing | None = None,
) -> Forest:
    """Replaces each recipient's subtree at `nodes` by its donor's subtree at `donor_nodes`.

    Without a `pairing`, tree i pairs with donor i. A child is a copy of its recipient if its node
    is NO_NODE, or if it would outgrow the forest's capacity.
    """
    if pairing is None:
        rows = all_rows(recipients)
        pairing = Pairing(rows, rows)
    picks = torch.stack(
        [pairing.recipient_rows, nodes.long(), pairing.donor_rows, donor_nodes.long()], 1
    )
    children = ops.tree_exchange(*recipients.arrays, *donors.arrays, picks)
    return Forest(*(array.view(-1, recipients.outputs, recipients.capacity) for array in children))


def all_rows(forest: Forest) -> Tensor:
    return torch.arange(len(forest) * forest.outputs, device=forest.device)


def sizes_at(forest: Forest, nodes: Tensor | int = 0, rows: Tensor | None = None) -> Tensor:
    """The size of the subtree at `nodes` in each of `rows`. By default, of every whole tree."""
    if rows is None:
        rows = all_rows(forest)
    return forest.sizes.flatten(0, 1)[rows, nodes].long()


def any_node(forest: Forest, key: Key, rows: Tensor | None = None) -> Tensor:
    """A random node of each tree, or of each of `rows`."""
    lengths = sizes_at(forest, rows=rows)
    return key.below(lengths, len(lengths))


def node_where(mask: Tensor, key: Key) -> Tensor:
    """A random one of each tree's nodes marked in `mask` [..., capacity], or else NO_NODE."""
    marked_so_far = mask.view(-1, mask.shape[-1]).cumsum(1, dtype=torch.int16)
    marked = marked_so_far[:, -1]
    chosen = key.below(marked, len(marked_so_far)).to(torch.int16)
    nodes = torch.searchsorted(marked_so_far, chosen[:, None], right=True)[:, 0]
    return torch.where(marked > 0, nodes, NO_NODE)
