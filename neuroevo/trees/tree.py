"""One tree on the host: its nodes in prefix order, and its padded arrays."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from neuroevo.errors import UserError
from neuroevo.trees.functions import ARITIES, BY_KIND, BY_NAME, CONSTANT, VARIABLE, Function

MAX_NODES = 4096  # the kernels' operand stack is sized for this

T = TypeVar("T")
# Of a tree's constants. Policies and forests have float32, and the estimators' formulas float64.
Precision = type[np.floating]


class Node(NamedTuple):
    """A function or a leaf. Pickled estimators refer to this class by its module's path."""

    kind: int
    value: float = 0.0  # a constant, or a variable's index


Tree = tuple[Node, ...]  # each function is followed by its operands, so a subtree is a slice


def constant(value: float, dtype: Precision = np.float32) -> Tree:
    return (Node(CONSTANT, float(dtype(value))),)


def variable(index: int) -> Tree:
    return (Node(VARIABLE, float(index)),)


def apply(name: str, *operands: Tree) -> Tree:
    """Returns the tree of the named function on these operands."""
    return sum(operands, (Node(BY_NAME[name].kind),))


def constants_of(tree: Tree) -> list[float]:
    return [node.value for node in tree if node.kind == CONSTANT]


def with_constants(tree: Tree, values: Sequence[float], dtype: Precision = np.float32) -> Tree:
    """Returns the same tree with new constants, given in the order of `constants_of`."""
    remaining = iter(values)
    return tuple(
        constant(next(remaining), dtype)[0] if node.kind == CONSTANT else node for node in tree
    )


def with_printed_constants(tree: Tree) -> Tree:
    """Widens float32 constants as they print: 0.1 stays 0.1, and is not 0.10000000149011612."""
    printed = [float(str(np.float32(value))) for value in constants_of(tree)]
    return with_constants(tree, printed, np.float64)


def fold(tree: Tree, leaf: Callable[[Node], T], branch: Callable[[Function, list[T]], T]) -> T:
    """Combines a tree from the leaves up, without recursion."""
    stack: list[T] = []
    for node in reversed(tree):
        function = BY_KIND.get(node.kind)
        if function is None:
            stack.append(leaf(node))
        else:
            operands = [stack.pop() for _ in range(function.arity)]
            stack.append(branch(function, operands))
    return stack[0]


def evaluate(tree: Tree, x: np.ndarray) -> np.ndarray:
    """Returns the tree's value for x [..., inputs], in x's precision, with NumPy alone."""
    number = x.dtype.type

    def leaf(node: Node) -> np.ndarray:
        return number(node.value) if node.kind == CONSTANT else x[..., int(node.value)]

    def branch(function: Function, operands: list[np.ndarray]) -> np.ndarray:
        return number(function.define(np, *operands))

    with np.errstate(all="ignore"):
        return fold(tree, leaf, branch)


def subtree_sizes(tree: Tree) -> list[int]:
    """Returns the number of nodes in the subtree that starts at each position."""
    sizes = [1] * len(tree)
    for position in reversed(range(len(tree))):
        for _ in range(ARITIES[tree[position].kind]):
            next_operand = position + sizes[position]
            sizes[position] += sizes[next_operand]
    return sizes


def to_arrays(trees: Sequence[Tree], capacity: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the kinds, values and subtree sizes, each padded with zeros to [trees, capacity]."""
    shape = (len(trees), capacity)
    kinds = np.zeros(shape, np.uint8)
    values = np.zeros(shape, np.float32)
    sizes = np.zeros(shape, np.int16)
    for row, tree in enumerate(trees):
        kinds[row, : len(tree)] = [node.kind for node in tree]
        values[row, : len(tree)] = [node.value for node in tree]
        sizes[row, : len(tree)] = subtree_sizes(tree)
    return kinds, values, sizes


def from_arrays(kinds: np.ndarray, values: np.ndarray) -> list[Tree]:
    """Returns the trees in arrays [trees, capacity] that `check_arrays` accepts."""
    trees = []
    for row_kinds, row_values in zip(kinds.tolist(), values.tolist(), strict=True):
        padded = zip(row_kinds, row_values, strict=True)
        trees.append(tuple(Node(kind, value) for kind, value in padded if kind))
    return trees


def _require(condition: bool | np.ndarray, fault: str) -> None:
    if not np.all(condition):
        raise UserError(f"malformed trees: {fault}")


def check_arrays(kinds: np.ndarray, values: np.ndarray, sizes: np.ndarray, inputs: int) -> None:
    """Refuses arrays [..., capacity] that are not well-formed trees, as the kernels trust them."""
    same_shape = kinds.shape == values.shape == sizes.shape
    _require(kinds.ndim > 1 and same_shape, "the arrays' shapes differ")
    dtypes = (kinds.dtype, values.dtype, sizes.dtype)
    _require(dtypes == (np.uint8, np.float32, np.int16), "wrong element types")
    capacity = kinds.shape[-1]
    _require(0 < capacity <= MAX_NODES, f"a tree must have 1 to {MAX_NODES} nodes")

    _require(kinds < len(ARITIES), "an unknown function")
    _require(np.isfinite(values), "a constant that is not finite")
    indices = values[kinds == VARIABLE]
    is_input = (indices >= 0) & (indices < inputs) & (indices % 1 == 0)
    _require(is_input, f"a variable outside the {inputs} inputs")

    _check_structure(kinds.reshape(-1, capacity), sizes.reshape(-1, capacity))


def _check_structure(kinds: np.ndarray, sizes: np.ndarray) -> None:
    """Refuses arrays [trees, capacity] whose subtree sizes disagree with their nodes."""
    capacity = kinds.shape[1]
    position = np.arange(capacity, dtype=np.int32)
    used = position < sizes[:, :1]
    has_root = used[:, 0]
    kinds_fill_tree = ((kinds != 0) == used).all(1)
    sizes_fill_tree = ((sizes > 0) == used).all(1)
    _require(has_root & kinds_fill_tree & sizes_fill_tree, "a gap or stray nodes")

    # A node's children follow one another, and the last must end where the node's subtree ends.
    arities = np.array(ARITIES, np.uint8)[kinds]
    end = np.broadcast_to(position + 1, kinds.shape)
    padded = np.pad(sizes, ((0, 0), (0, 1)))
    for child in range(max(ARITIES)):
        size = np.take_along_axis(padded, np.minimum(end, capacity), 1)
        _require((size > 0) | (arities <= child), "a function without its operands")
        end = end + np.where(arities > child, size, 0)
    _require((end == position + sizes) | ~used, "subtree sizes that do not add up")
