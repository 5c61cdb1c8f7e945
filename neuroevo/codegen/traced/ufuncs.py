"""NumPy's elementwise functions, each defined from the opcodes for a single value.

They are here under their names, as in `ufuncs.arcsin`, and take numbers, symbols, and object arrays
of either. Infinities and NaN come out as from NumPy, but the sign of a zero is lost.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.opcodes import Op
from neuroevo.codegen.symbols import Symbol, Value, as_float, as_truth, is_truth, record
from neuroevo.codegen.traced.errors import LISTED, TraceError

LARGEST_PRODUCT = 64  # a whole power up to this is multiplied out


def plain(value: Value) -> Value:
    """Turns a NumPy scalar or an int into a Python float or bool, which defers to a symbol."""
    if isinstance(value, Symbol):
        return value
    return bool(value) if is_truth(value) else float(value)


def _isnan(x: Value) -> Value:
    return x != x


def _keeping_nan(extreme: Callable[..., Value]) -> Callable[..., Value]:
    """The opcodes of minimum and maximum pass on a NaN only from their first operand."""

    def function(a: Value, b: Value) -> Value:
        if not isinstance(a, Symbol):
            a, b = b, a
        return xp.where(_isnan(b), b, extreme(a, b))

    return function


def _ignoring_nan(extreme: Callable[..., Value]) -> Callable[..., Value]:
    return lambda a, b: xp.where(_isnan(a), b, xp.where(_isnan(b), a, extreme(a, b)))


def _divide(a: Value, b: Value) -> Value:
    """Keeps a quotient of whole numbers exact, where folding would multiply by a rounded 1 / b."""
    is_whole = not isinstance(b, Symbol) and b.is_integer()
    return record(Op.DIVIDE, a, b) if is_whole and abs(math.frexp(b)[0]) != 0.5 else a / b


def _copysign(size: Value, sign: Value) -> Value:
    return xp.where(sign < 0.0, -abs(size), abs(size))


def _sign(x: Value) -> Value:
    return xp.where(x > 0.0, 1.0, xp.where(x < 0.0, -1.0, x))


def _floor(x: Value) -> Value:
    nearest = xp.rint(x)
    return xp.where(nearest > x, nearest - 1.0, nearest)


def _divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """Starts from the nearest multiple, so that a rounded quotient cannot pick the wrong side."""
    nearest = xp.rint(_divide(a, b))
    remainder = a - nearest * b
    is_beyond = xp.where(b < 0.0, -remainder, remainder) < 0.0
    return xp.where(is_beyond, nearest - 1.0, nearest), xp.where(
        is_beyond, remainder + b, remainder
    )


def _remainder(a: Value, b: Value) -> Value:
    return xp.where(b == 0.0, math.nan, _divmod(a, b)[1])


def _whole_power(x: Value, count: int) -> Value:
    if count < 2:
        return x if count else 1.0
    half = _whole_power(x, count // 2)
    return half * half * _whole_power(x, count % 2)


def _power(base: Value, exponent: Value) -> Value:
    if isinstance(exponent, Symbol):
        is_whole = xp.rint(exponent) == exponent
        is_odd = xp.rint(0.5 * exponent) != 0.5 * exponent
    elif abs(exponent) == 0.5 or (exponent.is_integer() and abs(exponent) <= LARGEST_PRODUCT):
        size = xp.sqrt(base) if exponent % 1 else _whole_power(base, abs(int(exponent)))
        return 1.0 / size if exponent < 0 else size
    else:
        is_whole, is_odd = exponent.is_integer(), exponent % 2 == 1
    size = xp.exp(exponent * plain(xp.log(abs(base))))
    of_negative = xp.where(is_whole, xp.where(is_odd, -size, size), math.nan)
    is_one = xp.logical_or(exponent == 0.0, base == 1.0)
    return xp.where(is_one, 1.0, xp.where(base < 0.0, of_negative, size))


def _hypot(a: Value, b: Value) -> Value:
    """Scales by the larger, since the squares may leave the range of float32."""
    is_ordered = abs(a) > abs(b)
    large, small = xp.where(is_ordered, abs(a), abs(b)), xp.where(is_ordered, abs(b), abs(a))
    ratio = xp.where(small == large, 1.0, small / large)
    return large * xp.sqrt(1.0 + ratio * ratio)


def _cathetus(x: Value) -> Value:
    return xp.sqrt((1.0 - x) * (1.0 + x))


def _expm1(x: Value) -> Value:
    half = xp.tanh(0.5 * x)
    return xp.where(abs(x) < 1.0, 2.0 * half / (1.0 - half), xp.exp(x) - 1.0)


def _log1p(x: Value) -> Value:
    """Corrects for the rounding of 1 + x, by Kahan's formula."""
    rounded = 1.0 + x
    correction = xp.where(rounded > 2.0, 1.0, x / (rounded - 1.0))
    return xp.where(rounded == 1.0, x, xp.log(rounded) * correction)


def _sinh(x: Value) -> Value:
    growth = _expm1(abs(x))
    return _copysign(0.5 * growth * (1.0 + 1.0 / (growth + 1.0)), x)


def _cosh(x: Value) -> Value:
    growth = xp.exp(abs(x))
    return 0.5 * (growth + 1.0 / growth)


def _arcsinh(x: Value) -> Value:
    size = abs(x)
    near = _log1p(size + x * x / (1.0 + xp.sqrt(1.0 + x * x)))
    return _copysign(xp.where(size > 4096.0, xp.log(size) + math.log(2), near), x)


def _arccosh(x: Value) -> Value:
    excess = x - 1.0
    near = _log1p(excess + xp.sqrt(excess) * xp.sqrt(x + 1.0))
    return xp.where(x > 4096.0, xp.log(x) + math.log(2), near)


def _arctanh(x: Value) -> Value:
    size = abs(x)
    return _copysign(xp.where(size == 1.0, math.inf, 0.5 * _log1p(2.0 * size / (1.0 - size))), x)


def _logaddexp(a: Value, b: Value) -> Value:
    apart = xp.where(a == b, 0.0, abs(a - b))
    return xp.maximum(a, b) + _log1p(xp.exp(-apart))


_ON_TRUTHS: dict[np.ufunc, Callable[..., Value]] = {
    np.logical_not: xp.logical_not,
    np.logical_and: xp.logical_and,
    np.logical_or: xp.logical_or,
    np.logical_xor: xp.logical_xor,
}
# What these mean if every operand is a truth value. So the sum of two conditions is their `or`.
_AS_LOGICAL: dict[np.ufunc, np.ufunc] = {
    np.invert: np.logical_not,
    np.bitwise_xor: np.logical_xor,
    **dict.fromkeys([np.bitwise_and, np.multiply, np.minimum], np.logical_and),
    **dict.fromkeys([np.bitwise_or, np.add, np.maximum], np.logical_or),
}
_OPCODES = (
    *(np.add, np.subtract, np.multiply, np.negative, np.sqrt, np.exp, np.log, np.rint),
    *(np.sin, np.cos, np.tanh, np.arctan2),
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
)
_ON_NUMBERS: dict[np.ufunc, Callable[..., Value]] = {
    **{ufunc: getattr(xp, ufunc.__name__) for ufunc in _OPCODES},
    np.positive: lambda x: x,
    np.absolute: abs,
    np.fabs: abs,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1.0 / x,
    np.divide: _divide,
    np.minimum: _keeping_nan(xp.minimum),
    np.maximum: _keeping_nan(xp.maximum),
    np.fmin: _ignoring_nan(xp.minimum),
    np.fmax: _ignoring_nan(xp.maximum),
    np.sign: _sign,
    np.copysign: _copysign,
    np.heaviside: lambda x, middle: xp.where(x == 0.0, middle, xp.maximum(_sign(x), 0.0)),
    np.floor: _floor,
    np.ceil: lambda x: -_floor(-x),
    np.trunc: lambda x: _copysign(_floor(abs(x)), x),
    np.floor_divide: lambda a, b: _divmod(a, b)[0],
    np.remainder: _remainder,
    np.fmod: lambda a, b: _copysign(_remainder(abs(a), abs(b)), a),
    np.power: _power,
    np.float_power: _power,
    np.cbrt: lambda x: _copysign(xp.exp(xp.log(abs(x)) / 3.0), x),
    np.hypot: _hypot,
    np.exp2: lambda x: xp.exp(x * math.log(2)),
    np.expm1: _expm1,
    np.log2: lambda x: xp.log(x) / math.log(2),
    np.log10: lambda x: xp.log(x) / math.log(10),
    np.log1p: _log1p,
    np.logaddexp: _logaddexp,
    np.tan: lambda x: xp.sin(x) / xp.cos(x),
    np.arcsin: lambda x: xp.arctan2(x, _cathetus(x)),
    np.arccos: lambda x: xp.arctan2(_cathetus(x), x),
    np.arctan: lambda x: xp.arctan2(x, 1.0),
    np.sinh: _sinh,
    np.cosh: _cosh,
    np.arcsinh: _arcsinh,
    np.arccosh: _arccosh,
    np.arctanh: _arctanh,
    **dict.fromkeys([np.deg2rad, np.radians], lambda x: x * (math.pi / 180)),
    **dict.fromkeys([np.rad2deg, np.degrees], lambda x: x * (180 / math.pi)),
    np.isnan: _isnan,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: lambda x: abs(x) < math.inf,
}


def _compute(ufunc: np.ufunc, *operands: Value) -> Value:
    values = [plain(each) for each in operands]
    if not any(isinstance(value, Symbol) for value in values):
        return plain(ufunc(*values))
    if all(map(is_truth, values)):
        if ufunc is np.absolute:
            return values[0]
        ufunc = _AS_LOGICAL.get(ufunc, ufunc)
    if ufunc in _ON_TRUTHS:
        return _ON_TRUTHS[ufunc](*map(as_truth, values))
    if ufunc in _ON_NUMBERS:
        return _ON_NUMBERS[ufunc](*map(as_float, values))
    if ufunc in _AS_LOGICAL:
        raise TraceError("applies &, | or ~ to numbers", "compare them first, as in (a > 0) & b")
    raise TraceError(f"calls {ufunc.__name__}, which cannot be traced", LISTED)


@functools.cache
def over_objects(ufunc: np.ufunc) -> np.ufunc:
    """Returns the ufunc that does the same on object arrays, with its `reduce` and `outer`."""
    return np.frompyfunc(functools.partial(_compute, ufunc), ufunc.nin, 1)


def __getattr__(name: str) -> np.ufunc:
    ufunc = getattr(np, name, None)
    if not isinstance(ufunc, np.ufunc):
        raise AttributeError(name)
    return over_objects(ufunc)
