"""NumPy's functions of whole arrays, on object arrays that hold symbols."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.graph import current_graph
from neuroevo.codegen.memory import KnownTable
from neuroevo.codegen.symbols import Symbol, Value, as_float, as_truth, is_truth, is_zero
from neuroevo.codegen.traced import ufuncs
from neuroevo.codegen.traced.errors import LISTED, TraceError

Function = Callable[..., Any]

MOST_COMPARED = 16  # rows of a table

_as_floats = np.frompyfunc(lambda value: as_float(ufuncs.plain(value)), 1, 1)
_as_truths = np.frompyfunc(as_truth, 1, 1)
_select = np.frompyfunc(xp.where, 3, 1)


def objects(values: Any) -> np.ndarray:
    return np.asarray(values, object)


def numbers(values: Any) -> np.ndarray:
    return objects(_as_floats(objects(values)))


def holds_truths(values: Any) -> bool:
    return all(map(is_truth, objects(values).flat))


def has_symbols(values: Any) -> bool:
    """Searches lists, tuples and object arrays."""
    if isinstance(values, np.ndarray) and values.dtype == object:
        return any(isinstance(value, Symbol) for value in values.flat)
    if isinstance(values, list | tuple):
        return any(map(has_symbols, values))
    return isinstance(values, Symbol)


def cast(values: Any, dtype: Any) -> np.ndarray:
    """Converts to truth values or numbers. A whole number is a float without a fraction."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return objects(_as_truths(objects(values)))
    return objects(ufuncs.trunc(numbers(values))) if kind in "iu" else numbers(values)


def where(condition: Any, a: Any = None, b: Any = None) -> np.ndarray:
    if a is None:
        raise TraceError("asks for a number of elements that varies", "write np.where(mask, a, b)")
    chosen = _select(cast(condition, bool), numbers(a), numbers(b))
    return cast(chosen, bool if holds_truths(a) and holds_truths(b) else float)


def _choose_by(conditions: Sequence[Any], choices: Sequence[Any], default: Any = 0.0) -> Any:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = where(condition, choice, default)
    return default


def take(a: Any, indices: Any, axis: int | None = None) -> Any:
    """An index that varies picks among all the elements. One that is out of range gives NaN."""
    if not has_symbols(indices):
        return np.take(objects(a), objects(indices).astype(int), axis)
    if axis not in (None, 0):
        raise TraceError("picks by a value that varies along a later axis", "use the first axis")
    rows = objects(a).ravel() if axis is None else objects(a)
    index = numbers(indices)[(..., *[None] * (rows.ndim - 1))]
    index = where(ufuncs.less(index, 0), index + len(rows), index)
    if not _is_long_table(rows):
        return _choose(index, rows)
    columns = np.empty(rows.shape[1:], object)
    for place in np.ndindex(columns.shape):
        columns[place] = KnownTable(rows[(slice(None), *place)])
    return np.frompyfunc(KnownTable.look_up, 2, 1)(columns, index)


def _is_long_table(rows: np.ndarray) -> bool:
    """Whether it is better read from memory than compared row by row."""
    is_long = len(rows) > MOST_COMPARED and current_graph().has_tables
    return is_long and not has_symbols(rows) and not holds_truths(rows)


def _choose(index: Any, choices: Any) -> Any:
    matches = [ufuncs.equal(index, place) for place in range(len(choices))]
    return _choose_by(matches, choices, False if all(map(holds_truths, choices)) else math.nan)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    return np.frompyfunc(_clip_value, 3, 1)(numbers(a), low, high)


def _clip_value(value: Value, low: Value, high: Value) -> Value:
    if isinstance(low, Symbol) or low not in (None, -math.inf):
        value = ufuncs.maximum(value, low)
    if isinstance(high, Symbol) or high not in (None, math.inf):
        value = ufuncs.minimum(value, high)
    return value


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, knots, values = numbers(x), numbers(xp), numbers(fp)
    slopes = np.append(ufuncs.divide(np.diff(values), np.diff(knots)), 0.0)
    inside = _clip(x, knots[0], knots[-1])
    piece = ufuncs.maximum(_searchsorted(knots, inside, "right") - 1, 0)
    result = take(values, piece) + (inside - take(knots, piece)) * take(slopes, piece)
    if left is not None:
        result = where(ufuncs.less(x, knots[0]), left, result)
    return result if right is None else where(ufuncs.greater(x, knots[-1]), right, result)


def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    is_before = ufuncs.less if side == "left" else ufuncs.less_equal
    a, v = numbers(a), numbers(v)
    if not _is_long_table(a):
        return _sum(is_before.outer(a, v), 0)
    padded = np.append(a, np.full(len(a), math.nan))  # which is before nothing
    before = numbers(np.zeros(v.shape))
    for power in reversed(range(len(a).bit_length())):  # by bisection
        further = before + 2**power
        before = where(is_before(take(padded, further - 1), v), further, before)
    return before


def _round(a: Any, decimals: int = 0) -> Any:
    return ufuncs.divide(ufuncs.rint(numbers(a) * 10.0**decimals), 10.0**decimals)


def _nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    most = float(np.finfo(np.float32).max)
    conditions = [ufuncs.isnan(x), ufuncs.equal(x, math.inf), ufuncs.equal(x, -math.inf)]
    stand_ins = [nan, most if posinf is None else posinf, -most if neginf is None else neginf]
    return _choose_by(conditions, stand_ins, x)


def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return ufuncs.less_equal(abs(numbers(a) - numbers(b)), atol + rtol * abs(numbers(b)))


def _sinc(x: Any) -> Any:
    angle = numbers(x) * math.pi
    return where(ufuncs.equal(x, 0.0), 1.0, ufuncs.divide(ufuncs.sin(angle), angle))


def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    shares = numbers(np.linspace(0, 1, num, endpoint))
    return numbers(start) + np.multiply.outer(shares, numbers(stop) - numbers(start))


def _gradient(f: Any, spacing: Any = 1.0) -> Any:
    if np.ndim(f) != 1 or np.ndim(spacing):
        raise TraceError("takes a gradient on more than one even axis", "write it with np.diff")
    steps = np.diff(numbers(f))
    return ufuncs.divide(np.r_[steps[:1], (steps[1:] + steps[:-1]) * 0.5, steps[-1:]], spacing)


def _full_like(a: Any, fill_value: Any, shape: Any = None) -> Any:
    filling = cast(fill_value, bool if holds_truths(a) else float)
    return np.full(np.shape(a) if shape is None else shape, filling, object)


# Reductions


def _reduction(ufunc: np.ufunc, convert: Function = objects) -> Function:
    def reduce(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        result = convert(a)
        axes = np.lib.array_utils.normalize_axis_tuple(
            range(result.ndim) if axis is None else axis, result.ndim
        )
        for each in axes:
            start = {} if result.shape[each] else {"initial": ufunc.identity}
            result = ufuncs.over_objects(ufunc).reduce(result, each, keepdims=True, **start)
        return result if keepdims else result.squeeze(axes)

    return reduce


_sum = _reduction(np.add, numbers)
_min = _reduction(np.minimum)
_max = _reduction(np.maximum)


def _mean(a: Any, axis: Any = None, *, keepdims: bool = False, ddof: int = 0) -> Any:
    total = _sum(a, axis, keepdims=keepdims)
    return ufuncs.divide(total, objects(a).size / total.size - ddof)


def _var(a: Any, axis: Any = None, **options: Any) -> Any:
    return _mean(ufuncs.square(numbers(a) - _mean(a, axis, keepdims=True)), axis, **options)


def _average(a: Any, axis: Any = None, weights: Any = 1.0) -> Any:
    weights = np.broadcast_to(numbers(weights), np.shape(a))
    return ufuncs.divide(_sum(numbers(a) * weights, axis), _sum(weights, axis))


def _place_of(extreme: Function, a: Any, axis: int | None = None) -> Any:
    rows = numbers(a).ravel() if axis is None else np.moveaxis(numbers(a), axis, 0)
    matches = ufuncs.logical_or(ufuncs.equal(rows, extreme(rows, 0)), ufuncs.isnan(rows))
    return _choose_by(matches, range(len(rows)))


def _sort(a: Any, axis: int = -1) -> Any:
    """Sorts by odd-even transposition, whose comparisons do not depend on the values."""
    rows = np.moveaxis(numbers(a), axis, 0)
    for sweep in range(len(rows)):
        low, high = rows[sweep % 2 : -1 : 2], rows[sweep % 2 + 1 :: 2]
        low[...], high[...] = ufuncs.fmin(low, high), ufuncs.maximum(low, high)
    return np.moveaxis(rows, 0, axis)


def _median(a: Any, axis: int | None = None) -> Any:
    rows = _sort(numbers(a).ravel() if axis is None else np.moveaxis(numbers(a), axis, 0), 0)
    middle = _mean(rows[(len(rows) - 1) // 2 : len(rows) // 2 + 1], 0)
    return where(ufuncs.isnan(rows[-1]), math.nan, middle)


# Linear algebra


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = numbers(x)
    is_vector = x.ndim == 1 or isinstance(axis, int)
    if ord in (None, "fro") or (is_vector and ord == 2):
        return ufuncs.sqrt(_sum(x * x, axis, keepdims=keepdims))
    if is_vector and ord in (1, math.inf):
        return (_sum if ord == 1 else _max)(abs(x), axis, keepdims=keepdims)
    raise TraceError(f"asks for a norm of order {ord}, which cannot be traced", LISTED)


def _eliminate(rows: np.ndarray) -> Value:
    """Makes rows [n, n or more] upper triangular in place, with partial pivoting.

    Returns the sign that the exchanges give to the determinant.
    """
    sign: Value = 1.0
    for column in range(len(rows)):
        pivot_row = rows[column, column:]
        others = [row[column:] for row in rows[column + 1 :] if not is_zero(row[column])]
        for row in others:
            is_larger = ufuncs.greater(abs(row[0]), abs(pivot_row[0]))
            pivot_row[:], row[:] = where(is_larger, [row, pivot_row], [pivot_row, row])
            sign = where(is_larger, -sign, sign)
        for row in others:
            factor = where(ufuncs.equal(pivot_row[0], 0), 0, ufuncs.divide(row[0], pivot_row[0]))
            row[1:] -= pivot_row[1:] * factor
    return sign


def _determinant(matrix: np.ndarray) -> Value:
    rows = matrix.copy()
    return _eliminate(rows) * np.prod(rows.diagonal())


def _solution(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    rows = np.hstack([matrix, columns])
    _eliminate(rows)
    result = rows[:, len(rows) :]
    for row in reversed(range(len(rows))):
        known = rows[row, row + 1 : len(rows)] @ result[row + 1 :]
        result[row] = ufuncs.divide(result[row] - known, rows[row, row : row + 1])
    return result


def _solve(a: Any, b: Any) -> Any:
    solve_each = np.vectorize(_solution, [object], signature="(n,n),(n,k)->(n,k)")
    b = numbers(b)
    return solve_each(numbers(a), b[:, None])[..., 0] if b.ndim == 1 else solve_each(numbers(a), b)


def _cholesky(a: Any) -> Any:
    lower = np.tril(numbers(a))
    for column in range(len(lower)):
        rest = lower[column:, column] - lower[column:, :column] @ lower[column, :column]
        lower[column:, column] = ufuncs.divide(rest, ufuncs.sqrt(rest[:1]))
    return lower


def _bilinear(function: Function) -> Function:
    """Lets NumPy's own code multiply and add the symbols."""

    def call(*operands: Any, **options: Any) -> Any:
        arrays = [each for each in operands if not isinstance(each, str | int)]
        converted = (each if isinstance(each, str | int) else numbers(each) for each in operands)
        result = function(*converted, **options)
        return cast(result, bool if all(map(holds_truths, arrays)) else float)

    return call


def _on_numbers(function: Function) -> Function:
    return lambda a, *others, **options: function(numbers(a), *others, **options)


# These only move elements or look at a shape, so NumPy's own code does it on object arrays.
REARRANGING = {
    *(np.shape, np.ndim, np.size, np.copy, np.reshape, np.ravel, np.squeeze, np.expand_dims),
    *(np.transpose, np.swapaxes, np.moveaxis, np.atleast_1d, np.atleast_2d, np.broadcast_to),
    *(np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack, np.block, np.append),
    *(np.split, np.array_split, np.hsplit, np.vsplit, np.roll, np.flip, np.fliplr, np.flipud),
    *(np.tile, np.repeat, np.delete, np.diag, np.diagonal, np.fill_diagonal, np.triu, np.tril),
    *(np.pad, np.meshgrid),
}
_PRODUCTS = (
    *(np.matmul, np.dot, np.vdot, np.inner, np.outer, np.kron, np.tensordot, np.einsum, np.cross),
    *(np.convolve, np.polyval),
)
FUNCTIONS: dict[Function, Function] = {
    **{each: _bilinear(each) for each in _PRODUCTS},
    **{each: _on_numbers(each) for each in (np.cumsum, np.cumprod, np.diff, np.trace, np.insert)},
    np.trapezoid: _on_numbers(np.trapezoid),
    np.array: lambda object, ndmin=0, copy=True: np.array(object, "O", ndmin=ndmin),
    **dict.fromkeys([np.asarray, np.asanyarray, np.ascontiguousarray], objects),
    np.full: lambda shape, fill_value: np.full(shape, objects(fill_value), object),
    np.full_like: _full_like,
    np.zeros_like: functools.partial(_full_like, fill_value=0),
    np.empty_like: functools.partial(_full_like, fill_value=0),
    np.ones_like: functools.partial(_full_like, fill_value=1),
    np.linspace: _linspace,
    np.where: where,
    np.select: _choose_by,
    np.choose: _choose,
    np.take: take,
    np.clip: _clip,
    np.interp: _interp,
    np.searchsorted: _searchsorted,
    np.digitize: lambda x, bins, right=False: _searchsorted(bins, x, "left" if right else "right"),
    np.gradient: _gradient,
    np.round: _round,
    np.around: _round,
    np.nan_to_num: _nan_to_num,
    np.isclose: _isclose,
    np.sinc: _sinc,
    np.sum: _sum,
    np.prod: _reduction(np.multiply, numbers),
    np.min: _min,
    np.amin: _min,
    np.max: _max,
    np.amax: _max,
    np.ptp: lambda a, axis=None: _max(a, axis) - _min(a, axis),
    np.any: _reduction(np.logical_or, functools.partial(cast, dtype=bool)),
    np.all: _reduction(np.logical_and, functools.partial(cast, dtype=bool)),
    np.count_nonzero: lambda a, axis=None: _sum(cast(a, bool), axis),
    np.mean: _mean,
    np.average: _average,
    np.var: _var,
    np.std: lambda *given, **options: ufuncs.sqrt(_var(*given, **options)),
    np.argmin: functools.partial(_place_of, _min),
    np.argmax: functools.partial(_place_of, _max),
    np.sort: _sort,
    np.median: _median,
    np.linalg.norm: _norm,
    np.linalg.cholesky: _cholesky,
    np.linalg.solve: _solve,
    np.linalg.inv: lambda a: _solve(a, np.eye(np.shape(a)[-1])),
    np.linalg.det: lambda a: np.vectorize(_determinant, [object], signature="(n,n)->()")(
        numbers(a)
    ),
}
