"""Arrays that track which elements depend on some marked ones, whatever the values are."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np


class Taint(np.ndarray):
    """An array that is NaN where an element depends on a marked one, and finite elsewhere.

    Most of NumPy passes NaN on by itself. This class makes comparisons, logic and `where` do so
    too, and keeps a single element an array. Branching on one raises TypeError.
    """

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        out = options.pop("out", None)
        options.pop("dtype", None)
        marks = [_marks_of(operand) for operand in operands]
        if ufunc.signature:  # as in matmul
            result = ufunc(*marks, **options)
        elif method == "__call__":
            result = functools.reduce(np.multiply, marks)
        else:  # as in reduce
            result = getattr(np.multiply, method)(*marks, **options)
        if out:
            out[0][...] = result
            return out[0]
        return _as_taint(result)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, options: Any
    ) -> Any:
        if function is np.where and len(arguments) == 3:
            return _as_taint(functools.reduce(np.multiply, map(_marks_of, arguments)))
        result = super().__array_function__(function, types, arguments, options)
        return _as_taint(result) if isinstance(result, np.ndarray | np.floating) else result

    def __getitem__(self, index: Any) -> Any:
        return _as_taint(super().__getitem__(index))

    def astype(self, *arguments: Any, **options: Any) -> "Taint":
        return self.copy()

    def __bool__(self) -> NoReturn:
        raise TypeError("a Taint has no values to branch on")


def _as_taint(values: Any) -> Taint:
    return np.asarray(values, float).view(Taint)


def _marks_of(operand: Any) -> np.ndarray:
    """Returns NaN where the operand is tainted, and 1 elsewhere."""
    return np.where(is_tainted(operand), np.nan, 1.0)


def is_tainted(values: Any) -> np.ndarray:
    """Tells which elements depend on a marked one. It takes plain arrays and numbers too."""
    return np.isnan(np.asarray(values, float))


def mark_rows(values: np.ndarray, rows: list[int]) -> Taint:
    """Makes a Taint of the shape of `values` in which these rows are marked."""
    marks = np.ones(values.shape)
    marks[rows] = np.nan
    return _as_taint(marks)
