"""One tree on the host: its nodes in prefix order, and its padded arrays."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from neuroevo.errors import UserError
from neuroevo.trees.functions import ARITIES, BY_KIND, BY_NAME, CONSTANT, VARIABLE, Function

MAX_NODES = 4096  # the kernels' operand stack is sized for this

T = TypeVar("T")


class Node(NamedTuple):
    kind: int
    value: float = 0.0  # a constant, or a variable's index


Tree = tuple[Node, ...]


def constant(value: float) -> Tree:
    return (Node(CONSTANT, float(np.float32(value))),)


def variable(index: int) -> Tree:
    return (Node(VARIABLE, float(index)),)


def apply(name: str, *operands: Tree) -> Tree:
    return sum(operands, (Node(BY_NAME[name].kind),))


def constants_of(tree: Tree) -> list[float]:
    return [node.value for node in tree if node.kind == CONSTANT]


def with_constants(tree: Tree, values: Sequence[float]) -> Tree:
    remaining = iter(values)
    return tuple(constant(next(remaining))[0] if node.kind == CONSTANT else node for node in tree)


def fold(tree: Tree, leaf: Callable[[Node], T], branch: Callable[[Function, list[T]], T]) -> T:
    """Combines a tree from the leaves up, without recursion."""
    stack: list[T] = []
    for node in reversed(tree):
        function = BY_KIND.get(node.kind)
        stack.append(
            branch(function, [stack.pop() for _ in range(function.arity)])
            if function
            else leaf(node)
        )
    return stack[0]


def evaluate(tree: Tree, x: np.ndarray) -> np.ndarray:
    """The tree's value for x [..., inputs], in x's precision, with NumPy alone."""
    number = x.dtype.type
    with np.errstate(all="ignore"):
        return fold(
            tree,
            lambda node: number(node.value) if node.kind == CONSTANT else x[..., int(node.value)],
            lambda function, operands: number(function.define(np, *operands)),
        )


def to_arrays(trees: Sequence[Tree], capacity: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Kinds, values and subtree sizes, each [trees, capacity]."""
    kinds, values, sizes = (np.zeros((len(trees), capacity), dtype) for dtype in ("u1", "f4", "i2"))
    for row, tree in enumerate(trees):
        kinds[row, : len(tree)], values[row, : len(tree)] = zip(*tree, strict=True)
        pending: list[int] = []
        for position in reversed(range(len(tree))):
            pending.append(1 + sum(pending.pop() for _ in range(ARITIES[tree[position].kind])))
            sizes[row, position] = pending[-1]
    return kinds, values, sizes


def from_arrays(kinds: np.ndarray, values: np.ndarray) -> list[Tree]:
    """The trees in arrays [trees, capacity] that `check_arrays` accepts."""
    return [
        tuple(Node(kind, value) for kind, value in zip(*row, strict=True) if kind)
        for row in zip(kinds.tolist(), values.tolist(), strict=True)
    ]


def check_arrays(kinds: np.ndarray, values: np.ndarray, sizes: np.ndarray, inputs: int) -> None:
    """Refuses arrays [..., capacity] that are not well-formed trees, since the kernels trust them."""

    def require(condition: bool | np.ndarray, fault: str) -> None:
        if not np.all(condition):
            raise UserError(f"malformed trees: {fault}")

    require(
        kinds.ndim > 1 and kinds.shape == values.shape == sizes.shape, "the arrays' shapes differ"
    )
    require((kinds.dtype, values.dtype, sizes.dtype) == ("u1", "f4", "i2"), "wrong element types")
    capacity = kinds.shape[-1]
    require(0 < capacity <= MAX_NODES, f"a tree must have 1 to {MAX_NODES} nodes")
    kinds, values, sizes = (array.reshape(-1, capacity) for array in (kinds, values, sizes))
    require(kinds < len(ARITIES), "an unknown function")
    require(np.isfinite(values), "a constant that is not finite")
    indices = values[kinds == VARIABLE]
    require(
        (indices >= 0) & (indices < inputs) & (indices % 1 == 0),
        f"a variable outside the {inputs} inputs",
    )

    position = np.arange(capacity, dtype=np.int32)
    used = position < sizes[:, :1]
    require(
        used[:, 0] & ((kinds != 0) == used).all(1) & ((sizes > 0) == used).all(1),
        "a gap or stray nodes",
    )
    # A node's children follow one another, and the last must end where the node's own subtree ends.
    arities, end = np.array(ARITIES, np.uint8)[kinds], np.broadcast_to(position + 1, kinds.shape)
    padded = np.pad(sizes, ((0, 0), (0, 1)))
    for child in range(max(ARITIES)):
        size = np.take_along_axis(padded, np.minimum(end, capacity), 1)
        require((size > 0) | (arities <= child), "a function without its operands")
        end = end + np.where(arities > child, size, 0)
    require((end == position + sizes) | ~used, "subtree sizes that do not add up")
