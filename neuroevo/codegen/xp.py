"""Stands in for NumPy, so that a function written against NumPy's names can be traced.

Each elementwise opcode is here under its name, as in `xp.sqrt` and `xp.where`. They take known
numbers, symbols, and arrays of either. With no symbol among its operands, a function computes.
"""

import builtins
import functools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace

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
        if builtins.all(isinstance(value, _SCALARS) for value in values):
            return function(*values)
        result = each(*(np.asarray(value, object) for value in values))
        return np.asarray(result, object).view(Traced)

    return broadcast


def _call(op: Op, *values: Value) -> Value:
    if builtins.any(isinstance(value, Symbol) for value in values):
        return apply(op, *values)
    if op.row.evaluate is None:
        raise TypeError(f"xp has no {op.function_name}")
    return op.row.evaluate(*values)


_ELEMENTWISE = {
    op.function_name: _broadcasting(functools.partial(_call, op), op.row.arity)
    for op in Op
    if op.row.role is Role.ELEMENTWISE
}


def __getattr__(name: str) -> Callable[..., Value]:
    if name not in _ELEMENTWISE:
        raise AttributeError(f"xp has no {name}")
    return _ELEMENTWISE[name]


class Traced(np.ndarray):
    """An array of symbols. NumPy's own comparisons would force each result to a bool."""

    __lt__ = _ELEMENTWISE["less"]
    __gt__ = _ELEMENTWISE["greater"]
    __le__ = _ELEMENTWISE["less_equal"]
    __ge__ = _ELEMENTWISE["greater_equal"]


def _clip(value: Value, low: Value, high: Value) -> Value:
    if isinstance(low, Symbol) or low != -math.inf:
        value = _call(Op.MAXIMUM, value, low)
    if isinstance(high, Symbol) or high != math.inf:
        value = _call(Op.MINIMUM, value, high)
    return value


clip = _broadcasting(_clip, 3)
square = _broadcasting(lambda value: value * value, 1)
zeros_like = _broadcasting(lambda value: 0.0, 1)
ones_like = _broadcasting(lambda value: 1.0, 1)
sum = np.sum
pi = np.pi


def asarray(values: Value) -> Traced:
    if getattr(values, "dtype", None) != np.dtype(object):
        values = np.asarray(values, np.float64)
    return values.astype(object).view(Traced)


def concatenate(arrays: Sequence[np.ndarray], axis: int = 0) -> Traced:
    return np.concatenate(arrays, axis).view(Traced)


def stack(arrays: Sequence[np.ndarray], axis: int = 0) -> Traced:
    return np.stack(arrays, axis).view(Traced)


def all(masks: np.ndarray, axis: int) -> Value:
    return functools.reduce(_ELEMENTWISE["logical_and"], np.moveaxis(masks, axis, 0))


def any(masks: np.ndarray, axis: int) -> Value:
    return functools.reduce(_ELEMENTWISE["logical_or"], np.moveaxis(masks, axis, 0))


def _norm(x: np.ndarray, *, axis: int, keepdims: bool = False) -> Value:
    return _ELEMENTWISE["sqrt"]((x * x).sum(axis, keepdims=keepdims))


linalg = SimpleNamespace(norm=_norm)


# In the functions below, one symbol stands for a whole [batch, n] tensor.


def constant(name: str, values: np.ndarray) -> Symbol:
    return Symbol(current_graph().append(Op.CONSTANT, Table(name, values)))


def full_like(like: Symbol, value: float) -> Symbol:
    return _call(Op.FULL_LIKE, like, value)


def columns(x: Symbol, first: int, end: int) -> Symbol:
    return Symbol(current_graph().compute(Op.COLUMNS, x.node, int(first), int(end)))


def join(*parts: Symbol) -> Symbol:
    """The parts side by side."""
    return parts[0] if len(parts) == 1 else _call(Op.JOIN, *parts)


def largest(x: Symbol) -> Symbol:
    """The column of each row's maximum, as a number."""
    return _call(Op.LARGEST, x)
