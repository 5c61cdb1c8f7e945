"""Numbers that are either known now, as floats, or known at run time, as symbols of a Program.

Arithmetic folds what is known. A symbol carries its sign apart from its node, and operands are put in a fixed order,
so that a - b and b - a, or the two cosines of a planar rotation, are found to be one computation.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from neuroevo.codegen.program import Node, current_program

Value = Any  # a float, a bool or a Symbol; or an object array of them


def _elementwise(function: Callable[..., Value]) -> Callable[..., Value]:
    """Leaves arrays to NumPy, which then calls the operator for each element."""
    return lambda a, b: NotImplemented if isinstance(b, np.ndarray) else function(a, b)


class Symbol:
    __slots__ = ("negated", "node")

    def __init__(self, node: Node, negated: bool = False) -> None:
        self.node, self.negated = node, negated

    def __neg__(self) -> "Symbol":
        return Symbol(self.node, not self.negated)

    def __invert__(self) -> Value:
        return call("(!{})", self, mask=True)

    def __abs__(self) -> Value:
        return call("abs({})", Symbol(self.node))

    def __pow__(self, exponent: Any) -> Value:
        return math.prod([self] * int(exponent)) if exponent in (1, 2, 3, 4) else NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("it branches on a value that differs between worlds")

    __add__ = __radd__ = _elementwise(lambda a, b: add(a, b))
    __mul__ = __rmul__ = _elementwise(lambda a, b: multiply(a, b))
    __sub__ = _elementwise(lambda a, b: add(a, -b))
    __rsub__ = _elementwise(lambda a, b: add(-a, b))
    __truediv__ = _elementwise(
        lambda a, b: call("({} / {})", a, b) if isinstance(b, Symbol) else multiply(a, 1 / b)
    )
    __rtruediv__ = _elementwise(lambda a, b: multiply(call("(1.f / {})", a), b))
    __lt__ = _elementwise(lambda a, b: call("({} < {})", a, b, mask=True))
    __gt__ = _elementwise(lambda a, b: call("({} > {})", a, b, mask=True))
    __le__ = _elementwise(lambda a, b: call("({} <= {})", a, b, mask=True))
    __ge__ = _elementwise(lambda a, b: call("({} >= {})", a, b, mask=True))
    __and__ = __rand__ = _elementwise(
        lambda a, b: (
            call("({} & {})", a, b, mask=True) if isinstance(b, Symbol) else a if b else False
        )
    )
    __or__ = __ror__ = _elementwise(
        lambda a, b: (
            call("({} | {})", a, b, mask=True) if isinstance(b, Symbol) else True if b else a
        )
    )
    __xor__ = _elementwise(
        lambda a, b: call("({} ^ {})", a, b, mask=True) if isinstance(b, Symbol) else ~a if b else a
    )
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Value:
        return call("({} == {})", self, other, mask=True)

    def __ne__(self, other: object) -> Value:
        return call("({} != {})", self, other, mask=True)


def operand(value: Value, mask: bool = False) -> Node | float | bool:
    """The value as a Program takes it. A mask used as a number is 1 or 0."""
    if not isinstance(value, Symbol):
        return bool(value) if mask else float(value)
    node = value.node if mask or not value.node.mask else where(Symbol(value.node), 1.0, 0.0).node
    return current_program().node("(-{})", (node,)) if value.negated else node


def call(template: str, *values: Value, mask: bool = False) -> Symbol:
    logical = template in ("(!{})", "({} & {})", "({} | {})", "({} ^ {})")
    return Symbol(
        current_program().node(template, tuple(operand(value, logical) for value in values), mask)
    )


def is_zero(value: Value) -> bool:
    return not isinstance(value, Symbol) and value == 0


def _parts(value: Value) -> tuple[Value, bool]:
    """The value without its sign, and whether that was negative."""
    return (
        (Symbol(value.node), value.negated)
        if isinstance(value, Symbol)
        else (abs(float(value)), value < 0)
    )


def _in_order(a: Symbol, b: Value) -> tuple[Value, Value]:
    return (b, a) if isinstance(b, Symbol) and b.node.index < a.node.index else (a, b)


def add(a: Symbol, b: Value) -> Value:
    if is_zero(b):
        return a
    (first, first_negative), (second, second_negative) = map(_parts, _in_order(a, b))
    if (
        isinstance(second, Symbol)
        and second.node is first.node
        and first_negative != second_negative
    ):
        return 0.0
    result = call("({} + {})" if first_negative == second_negative else "({} - {})", first, second)
    return -result if first_negative else result


def multiply(a: Symbol, b: Value) -> Value:
    if is_zero(b):
        return 0.0
    (first, first_negative), (second, second_negative) = map(_parts, _in_order(a, b))
    result = (
        first
        if not isinstance(second, Symbol) and second == 1
        else call("({} * {})", first, second)
    )
    return -result if first_negative != second_negative else result


def where(mask: Value, a: Value, b: Value) -> Value:
    if not isinstance(mask, Symbol):
        return a if mask else b
    if not isinstance(a, Symbol) and not isinstance(b, Symbol) and a == b:
        return a
    return Symbol(
        current_program().node("select({}, {}, {})", (operand(mask, True), operand(a), operand(b)))
    )


def _function(name: str, known: Callable[..., float]) -> Callable[..., Value]:
    def apply(*values: Value) -> Value:
        if not any(isinstance(value, Symbol) for value in values):
            return known(*values)
        return call(f"{name}({', '.join(['{}'] * len(values))})", *values)

    return apply


sqrt, sin, cos, tanh = (
    _function(name, getattr(math, name)) for name in ("sqrt", "sin", "cos", "tanh")
)
minimum, maximum = _function("min", min), _function("max", max)


def clip(value: Value, low: float, high: float) -> Value:
    value = value if low == -math.inf else maximum(value, low)
    return value if high == math.inf else minimum(value, high)


def logical_not(mask: Value) -> Value:
    return operator.invert(mask) if isinstance(mask, Symbol) else not mask


class Cell:
    """A variable: the way for a value to leave a block, or to reach a loop's next turn."""

    def __init__(self, value: Value, mask: bool = False) -> None:
        self.mask, self.name = mask, current_program().variable(mask)
        self.set(value)

    def set(self, value: Value) -> None:
        current_program().assign(self.name, operand(value, self.mask))

    def get(self) -> Symbol:
        return Symbol(current_program().read(self.name, self.mask))


class Kept:
    """An array of values from inside a block, for later blocks that run whenever it did."""

    def __init__(self, values: Value) -> None:
        def keep(value: Value) -> Value:
            return (
                Cell(value)
                if isinstance(value, Symbol) and current_program().is_local(value.node)
                else value
            )

        self.items = np.frompyfunc(keep, 1, 1)(np.array(values, object))

    def get(self) -> Value:
        return np.frompyfunc(lambda item: item.get() if isinstance(item, Cell) else item, 1, 1)(
            self.items
        )


class Cells:
    """A vector of variables."""

    def __init__(self, values: Value) -> None:
        self.cells = [Cell(value) for value in values]

    def set(self, values: Value) -> None:
        for cell, value in zip(self.cells, values, strict=True):
            cell.set(value)

    def get(self) -> np.ndarray:
        return vector(*(cell.get() for cell in self.cells))


def vector(*values: Value) -> np.ndarray:
    return np.array(values, object)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return vector(a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])


def when(mask: Value) -> Any:
    """A block that is skipped if the mask holds in no lane. It must do nothing to the lanes where it does not hold."""
    return current_program().block("if (any({}))", operand(mask, True))


def leave_unless(mask: Value) -> None:
    """Ends the innermost loop if the mask holds in no lane."""
    current_program().statement("if (!any({})) break;", operand(mask, True))
