"""A graph that simplifies by the algebra of real numbers as it records.

It folds what is known: x 0 = 0, x - x = 0, and x / c = x (1 / c). A symbol carries its sign apart
from its node, and operands are put in a fixed order, so that a - b and b - a, or the two cosines of
a planar rotation, are found to be one computation.

That changes rounding, and loses NaN, infinities and the sign of zero. It suits the physics, but not
the tree functions or the exports.
"""

import functools
import math
from collections.abc import Callable
from typing import NoReturn

from neuroevo.codegen.graph import Graph, current_graph
from neuroevo.codegen.opcodes import Node, Op, Operand, Role
from neuroevo.codegen.passes import fuse_products, share_arrays
from neuroevo.codegen.symbols import Symbol, Value, as_float, is_same, is_zero, operand, record

_TINY = 2.0**-126  # the least float32 that has all its digits
_WHOLE = 2.0**23


def _in_order(a: Value, b: Value) -> tuple[Symbol, Value]:
    """Orders a commutative operation's operands: the older symbol first, a known value last."""
    if not isinstance(a, Symbol):
        return b, a
    if isinstance(b, Symbol) and b.node.index < a.node.index:
        return b, a
    return a, b


def _split_sign(value: Value) -> tuple[Node | float, bool]:
    """Returns the value as an operand without its sign, and whether that was negative."""
    if not isinstance(value, Symbol):
        return abs(float(value)), bool(value < 0)
    if value.node.mask:
        return operand(Symbol(value.node)), value.negated
    return value.node, value.negated


def _negative(value: Value) -> Value:
    if isinstance(value, Symbol):
        return Symbol(value.node, not value.negated)
    return -value


def _abs(value: Symbol) -> Symbol:
    return record(Op.ABS, Symbol(value.node))


def _add(a: Value, b: Value) -> Value:
    a, b = _in_order(a, b)
    if is_zero(b):
        return as_float(a)
    first, first_negative = _split_sign(a)
    second, second_negative = _split_sign(b)
    if first_negative == second_negative:
        return Symbol(current_graph().compute(Op.ADD, first, second), first_negative)
    if first is second:
        return 0.0
    return Symbol(current_graph().compute(Op.SUBTRACT, first, second), first_negative)


def _subtract(a: Value, b: Value) -> Value:
    return _add(a, _negative(b))


def _multiply(a: Value, b: Value) -> Value:
    a, b = _in_order(a, b)
    if is_zero(b):
        return 0.0
    if not isinstance(b, Symbol) and abs(b) == 1:
        return as_float(a) if b > 0 else _negative(a)
    first, first_negative = _split_sign(a)
    second, second_negative = _split_sign(b)
    product = current_graph().compute(Op.MULTIPLY, first, second)
    return Symbol(product, first_negative != second_negative)


def _divide(a: Value, b: Value) -> Value:
    if not isinstance(b, Symbol):
        return _multiply(a, 1 / b)
    if not isinstance(a, Symbol):
        return _multiply(record(Op.RECIPROCAL, b), a)
    return record(Op.DIVIDE, a, b)


def _where(mask: Value, a: Value, b: Value) -> Value:
    if not isinstance(mask, Symbol):
        return a if mask else b
    if is_same(a, b):
        return a
    return record(Op.WHERE, mask, a, b)


def _exp(x: Symbol) -> Value:
    """Extends the exp of cuda/core/maths.h, which needs |x| <= 87, with 0 or infinity."""
    return _where(abs(x) > 87.0, _where(x > 0.0, math.inf, 0.0), record(Op.EXP, x))


def _log(x: Symbol) -> Value:
    """Extends the log of cuda/core/maths.h, which needs a positive normal x, with inf or NaN."""
    in_range = (x >= _TINY) & (x < math.inf)
    beyond = _where(x < 0.0, math.nan, _where(x < _TINY, -math.inf, x))
    return _where(in_range, record(Op.LOG, x), beyond)


def _rint(x: Symbol) -> Value:
    """Rounds by adding 2^23, from which on a float32 has no fraction."""
    shift = _where(x < 0.0, -_WHOLE, _WHOLE)
    return _where(abs(x) < _WHOLE, (x + shift) - shift, x)


def _logical(op: Op, with_known: Callable[[Symbol, bool], Value]) -> Callable[..., Value]:
    """Makes the rule for a commutative operation on masks, given its result when one is known."""

    def rule(a: Value, b: Value) -> Value:
        if not isinstance(a, Symbol):
            return with_known(b, a)
        if not isinstance(b, Symbol):
            return with_known(a, b)
        return record(op, a, b)

    return rule


def _refuse(op: Op, *values: Value) -> NoReturn:
    raise TypeError(f"xp has no {op.function_name}")


_REFUSALS = {
    op: functools.partial(_refuse, op)
    for op in Op
    if op.info.role in (Role.ELEMENTWISE, Role.BATCH) and op.info.evaluate is None
}
_RULES: dict[Op, Callable[..., Value]] = {
    Op.NEGATIVE: _negative,
    Op.ABS: _abs,
    Op.ADD: _add,
    Op.SUBTRACT: _subtract,
    Op.MULTIPLY: _multiply,
    Op.DIVIDE: _divide,
    Op.WHERE: _where,
    Op.EXP: _exp,
    Op.LOG: _log,
    Op.RINT: _rint,
    Op.LOGICAL_AND: _logical(Op.LOGICAL_AND, lambda mask, known: mask if known else False),
    Op.LOGICAL_OR: _logical(Op.LOGICAL_OR, lambda mask, known: True if known else mask),
    Op.LOGICAL_XOR: _logical(Op.LOGICAL_XOR, lambda mask, known: ~mask if known else mask),
}


class FoldingGraph(Graph):
    """Folds what is known, computes each value once, and fuses products into sums."""

    rules = _RULES | _REFUSALS

    def __init__(self) -> None:
        super().__init__()
        self._computed: dict[Op, dict[tuple[Operand, ...], Node]] = {op: {} for op in Op}

    def compute(self, op: Op, *operands: Operand) -> Node:
        """Returns the node that holds this value if it is still in scope, or else a new one."""
        known = self._computed[op]
        node = known.get(operands)
        if node is None or node.block not in self.open_blocks:
            node = self.append(op, *operands, mask=op.info.gives_mask)
            known[node.operands] = node
        return node

    def optimized(self) -> list[Node]:
        return share_arrays(fuse_products(super().optimized()))
