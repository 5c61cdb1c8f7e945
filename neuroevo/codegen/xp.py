"""Stands in for NumPy, so that a function written against NumPy's names can be traced.

Each elementwise opcode is here under its name, as in `xp.sqrt` and `xp.where`. They take known
numbers, symbols, and arrays of either. With no symbol among its operands, a function computes.
"""

import builtins
import functools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from neuroevo.codegen.graph import current_graph
from neuroevo.codegen.opcodes import Op, Role, Table
from neuroevo.codegen.symbols import Symbol, Value, apply, as_float, is_truth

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
    if op.info.evaluate is None:
        raise TypeError(f"xp has no {op.function_name}")
    return op.info.evaluate(*values)


_ELEMENTWISE = {
    op.function_name: _broadcasting(functools.partial(_call, op), op.info.arity)
    for op in Op
    if op.info.role is Role.ELEMENTWISE
}


def _holds_truths(values: Value) -> bool:
    return builtins.all(map(is_truth, np.asarray(values, object).flat))


def _typed_like(result: Value, *operands: Value) -> Value:
    """Gives an array NumPy's type: truth values if every operand holds those, or else numbers.

    So the sum of two conditions is their `or`, and a condition stacked on a number counts as 1.
    """
    if not isinstance(result, np.ndarray):
        return result
    convert = _as_truths if builtins.all(map(_holds_truths, operands)) else _as_floats
    return convert(result)


def _keeping_truths(function: Callable[..., Value], skipped: int = 0) -> Callable[..., Value]:
    """Applies `_typed_like` to a function. The first `skipped` operands do not count."""
    return lambda *values: _typed_like(function(*values), *values[skipped:])


_as_truths = _broadcasting(lambda x: x if is_truth(x) else _call(Op.NOT_EQUAL, x, 0.0), 1)
_as_floats = _broadcasting(as_float, 1)
_ELEMENTWISE["where"] = _keeping_truths(_ELEMENTWISE["where"], skipped=1)
for _name in ("add", "multiply", "minimum", "maximum", "abs"):
    _ELEMENTWISE[_name] = _keeping_truths(_ELEMENTWISE[_name])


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
    __invert__ = _ELEMENTWISE["logical_not"]  # Python's own ~True is -2
    __abs__ = _ELEMENTWISE["abs"]
    __add__ = _keeping_truths(np.ndarray.__add__)
    __radd__ = _keeping_truths(np.ndarray.__radd__)
    __mul__ = _keeping_truths(np.ndarray.__mul__)
    __rmul__ = _keeping_truths(np.ndarray.__rmul__)
    __matmul__ = _keeping_truths(np.ndarray.__matmul__)

    def __iadd__(self, other: Value) -> "Traced":  # type: ignore[misc]
        self[...] = self + other
        return self

    def __imul__(self, other: Value) -> "Traced":  # type: ignore[misc]
        self[...] = self * other
        return self

    def sum(self, *axes: Any, **options: Any) -> Value:
        """Counts truth values, even where there is only one to add."""
        return np.ndarray.sum(_as_floats(self), *axes, **options)


def _clip(value: Value, low: Value, high: Value) -> Value:
    if isinstance(low, Symbol) or low != -math.inf:
        value = _call(Op.MAXIMUM, value, low)
    if isinstance(high, Symbol) or high != math.inf:
        value = _call(Op.MINIMUM, value, high)
    return value


clip = _broadcasting(_clip, 3)
square = _broadcasting(lambda value: value * value, 1)
zeros_like = _keeping_truths(_broadcasting(lambda value: 0.0, 1))
ones_like = _keeping_truths(_broadcasting(lambda value: 1.0, 1))
sum = np.sum
pi = np.pi


def asarray(values: Value) -> Traced:
    if getattr(values, "dtype", None) != np.dtype(object) and not _holds_truths(values):
        values = np.asarray(values, np.float64)
    return np.array(values, object).view(Traced)


def concatenate(arrays: Sequence[np.ndarray], axis: int = 0) -> Traced:
    return _typed_like(np.concatenate(arrays, axis), *arrays)


def stack(arrays: Sequence[np.ndarray], axis: int = 0) -> Traced:
    return _typed_like(np.stack(arrays, axis), *arrays)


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
    """Concatenates the parts side by side."""
    return parts[0] if len(parts) == 1 else _call(Op.JOIN, *parts)


def largest(x: Symbol) -> Symbol:
    """Returns the column of each row's maximum, as a number."""
    return _call(Op.LARGEST, x)
