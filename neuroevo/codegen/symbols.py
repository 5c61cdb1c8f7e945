"""Numbers that are known only at run time. Arithmetic on them goes to the current graph."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from neuroevo.codegen.graph import current_graph
from neuroevo.codegen.opcodes import Node, Op

Value = Any  # a float, a bool or a Symbol; or an object array of them


def _operator(op: Op, reflected: bool = False) -> Callable[["Symbol", Value], Value]:
    def method(self: "Symbol", other: Value) -> Value:
        if isinstance(other, np.ndarray):
            return NotImplemented  # NumPy then calls the operator for each element
        rule = current_graph().rules.get(op)  # `apply`, written out for speed
        if reflected:
            return rule(other, self) if rule else record(op, other, self)
        return rule(self, other) if rule else record(op, self, other)

    return method


class Symbol:
    """A node's value, or its negative. Only a folding graph keeps a sign apart from its node."""

    __slots__ = ("negated", "node")

    def __init__(self, node: Node, negated: bool = False) -> None:
        self.node = node
        self.negated = negated

    def __neg__(self) -> Value:
        return apply(Op.NEGATIVE, self)

    def __invert__(self) -> Value:
        return apply(Op.LOGICAL_NOT, self)

    def __abs__(self) -> Value:
        return apply(Op.ABS, self)

    def __pow__(self, exponent: Value) -> Value:
        if exponent not in (1, 2, 3, 4):
            return NotImplemented
        return math.prod([self] * int(exponent))

    def __bool__(self) -> bool:
        raise TypeError("it branches on a value that differs between worlds")

    def __eq__(self, other: object) -> Value:
        return apply(Op.EQUAL, self, other)

    def __ne__(self, other: object) -> Value:
        return apply(Op.NOT_EQUAL, self, other)

    __hash__ = object.__hash__

    __add__ = _operator(Op.ADD)
    __radd__ = _operator(Op.ADD, reflected=True)
    __sub__ = _operator(Op.SUBTRACT)
    __rsub__ = _operator(Op.SUBTRACT, reflected=True)
    __mul__ = _operator(Op.MULTIPLY)
    __rmul__ = _operator(Op.MULTIPLY, reflected=True)
    __truediv__ = _operator(Op.DIVIDE)
    __rtruediv__ = _operator(Op.DIVIDE, reflected=True)
    __matmul__ = _operator(Op.MATMUL)
    __lt__ = _operator(Op.LESS)
    __gt__ = _operator(Op.GREATER)
    __le__ = _operator(Op.LESS_EQUAL)
    __ge__ = _operator(Op.GREATER_EQUAL)
    __and__ = _operator(Op.LOGICAL_AND)
    __rand__ = _operator(Op.LOGICAL_AND, reflected=True)
    __or__ = _operator(Op.LOGICAL_OR)
    __ror__ = _operator(Op.LOGICAL_OR, reflected=True)
    __xor__ = _operator(Op.LOGICAL_XOR)
    __rxor__ = _operator(Op.LOGICAL_XOR, reflected=True)


class Index:
    """A whole number that is known only at run time, and is the same in every lane."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def __add__(self, other: "Position") -> "Index":
        return Index(current_graph().compute(Op.ADD_INDICES, self.node, index_operand(other)))

    __radd__ = __add__


Position = int | Index


def index_operand(position: Position) -> Node | int:
    return position.node if isinstance(position, Index) else int(position)


def as_number(position: Position) -> Value:
    if isinstance(position, Index):
        return Symbol(current_graph().compute(Op.AS_NUMBER, position.node))
    return float(position)


def apply(op: Op, *values: Value) -> Value:
    """Applies an operation to values that include a symbol, by the graph's rule if it has one."""
    rule = current_graph().rules.get(op)
    if rule is None:
        return record(op, *values)
    return rule(*values)


def record(op: Op, *values: Value) -> Symbol:
    """Records an operation as it stands, whatever the graph's rules."""
    masks = op.info.mask_operands
    operands = [operand(value, place < masks) for place, value in enumerate(values)]
    return Symbol(current_graph().compute(op, *operands))


def operand(value: Value, mask: bool = False) -> Node | float | bool:
    """Converts a value to a node's operand. A mask used as a number is 1 or 0, and the reverse."""
    if not isinstance(value, Symbol):
        return bool(value) if mask else float(value)
    node = value.node
    if mask and not node.mask:
        return current_graph().compute(Op.NOT_EQUAL, node, 0.0)
    if node.mask and not mask:
        node = current_graph().compute(Op.WHERE, node, 1.0, 0.0)
    if value.negated:
        node = current_graph().compute(Op.NEGATIVE, node)
    return node


def is_truth(value: Value) -> bool:
    """Returns whether the value is a truth value, and no number."""
    if isinstance(value, Symbol):
        return value.node.mask and not value.negated
    return isinstance(value, bool | np.bool_)


def as_float(value: Value) -> Value:
    """Turns a truth value into 1 or 0, and leaves a number as it is."""
    if not is_truth(value):
        return value
    return Symbol(operand(value)) if isinstance(value, Symbol) else float(value)  # type: ignore[arg-type]


def as_truth(value: Value) -> Value:
    """Turns a number into whether it differs from 0, and leaves a truth value as it is."""
    if not isinstance(value, Symbol):
        return bool(value)
    return value if is_truth(value) else apply(Op.NOT_EQUAL, value, 0.0)


def is_zero(value: Value) -> bool:
    """Returns whether the value is known to be zero while tracing."""
    return not isinstance(value, Symbol) and value == 0


def is_same(a: Any, b: Any) -> bool:
    """Returns whether the two are known to be equal while tracing."""
    if isinstance(a, Symbol) and isinstance(b, Symbol):
        return a.node is b.node and a.negated == b.negated
    if isinstance(a, Symbol) or isinstance(b, Symbol):
        return False
    return bool(a == b)
