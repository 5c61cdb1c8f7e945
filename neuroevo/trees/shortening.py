"""Shortens the members of a forest on the host, and drops the repeats."""

import functools
from collections.abc import Callable

import numpy as np

from neuroevo.kernels.transfer import download, upload
from neuroevo.trees.forest import Forest
from neuroevo.trees.tree import Node, Tree, subtree_sizes

Shorten = Callable[[Tree], Tree]
_Packed = tuple[
    bytes, bytes, bytes
]  # one tree's padded kinds, values and sizes, which can be hashed


@functools.lru_cache(2**14)
def _short(shorten: Shorten, kinds: bytes, values: bytes) -> _Packed:
    """Shortens one tree. A search's best trees change slowly, so most are in the cache."""
    used = kinds.rstrip(b"\0")
    tree = shorten(tuple(map(Node, used, np.frombuffer(values, np.float32).tolist())))
    padding = [0] * (len(kinds) - len(tree))
    return (
        bytes([node.kind for node in tree] + padding),
        np.array([node.value for node in tree] + padding, np.float32).tobytes(),
        np.array(subtree_sizes(tree) + padding, np.int16).tobytes(),
    )


def shortened(forest: Forest, shorten: Shorten, groups: int = 1) -> tuple[Forest, tuple[int, ...]]:
    """Returns the distinct shortened members of `groups` equal runs, and each run's new size."""
    shape = (groups, -1, forest.outputs, forest.capacity)
    all_kinds = download(forest.kinds).reshape(shape)
    all_values = download(forest.values).reshape(shape)
    trees: list[_Packed] = []
    sizes = []
    for group in zip(all_kinds, all_values, strict=True):
        distinct = dict.fromkeys(
            tuple(
                _short(shorten, kinds.tobytes(), values.tobytes())
                for kinds, values in zip(*member, strict=True)
            )
            for member in zip(*group, strict=True)
        )
        sizes.append(len(distinct))
        trees += [tree for member in distinct for tree in member]

    arrays = [
        upload(np.frombuffer(bytearray().join(rows), dtype).reshape(shape[1:]), forest.device)
        for rows, dtype in zip(zip(*trees, strict=True), ("uint8", "float32", "int16"), strict=True)
    ]
    return Forest(*arrays), tuple(sizes)
