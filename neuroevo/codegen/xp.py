"""The opcodes as functions, under NumPy's names, as in `xp.sqrt` and `xp.where`.

They take known numbers, symbols, and object arrays of either. With no symbol among its operands, a
function computes. A task's own code gets the fuller likeness of NumPy in `traced`.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from neuroevo.codegen.graph import current_graph
from neuroevo.codegen.opcodes import Op, Role, Table
from neuroevo.codegen.symbols import Symbol, Value, apply

_SCALARS = (Symbol, float, int, np.generic)


def _broadcasting(function: Callable[..., Value], arity: int) -> Callable[..., Value]:
    """Extends a function of scalars to arrays."""
    each = np.frompyfunc(function, arity, 1)

    def broadcast(*values: Value) -> Value:
        if len(values) != arity:
            raise TypeError(f"a function of {arity} operands was given {len(values)}")
        if all(isinstance(value, _SCALARS) for value in values):
            return function(*values)
        result = each(*(np.asarray(value, object) for value in values))
        return np.asarray(result, object)

    return broadcast


def _call(op: Op, *values: Value) -> Value:
    if any(isinstance(value, Symbol) for value in values):
        return apply(op, *values)
    if op.info.evaluate is None:
        raise TypeError(f"xp has no {op.function_name}")
    return op.info.evaluate(*values)


_ELEMENTWISE = {
    op.function_name: _broadcasting(functools.partial(_call, op), op.info.arity)
    for op in Op
    if op.info.role is Role.ELEMENTWISE
}


def __getattr__(name: str) -> Callable[..., Value]:
    if name not in _ELEMENTWISE:
        raise AttributeError(f"xp has no {name}")
    return _ELEMENTWISE[name]


def _clip(value: Value, low: Value, high: Value) -> Value:
    if isinstance(low, Symbol) or low != -math.inf:
        value = _call(Op.MAXIMUM, value, low)
    if isinstance(high, Symbol) or high != math.inf:
        value = _call(Op.MINIMUM, value, high)
    return value


clip = _broadcasting(_clip, 3)
square = _broadcasting(lambda value: value * value, 1)


# In the functions below, one symbol stands for a whole [batch, n] tensor.


def constant(name: str, values: np.ndarray) -> Symbol:
    return Symbol(current_graph().append(Op.CONSTANT, Table(name, values)))


def full_like(like: Symbol, value: float) -> Symbol:
    return _call(Op.FULL_LIKE, like, value)


def columns(x: Symbol, first: int, end: int) -> Symbol:
    return Symbol(current_graph().compute(Op.COLUMNS, x.node, int(first), int(end)))


def join(*parts: Symbol) -> Symbol:
    """Concatenates the parts side by side."""
    return parts[0] if len(parts) == 1 else _call(Op.JOIN, *parts)


def largest(x: Symbol) -> Symbol:
    """Returns the column of each row's maximum, as a number."""
    return _call(Op.LARGEST, x)
