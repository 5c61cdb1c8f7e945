"""Stands in for NumPy in a MujocoTask's functions, so that they trace to kernel source like the physics."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from neuroevo.codegen import symbols


def _mapped(function: Callable[..., Any], arity: int = 1) -> Callable[..., Any]:
    each = np.frompyfunc(function, arity, 1)
    return lambda *arrays: np.asarray(
        each(*(np.asarray(array, object) for array in arrays)), object
    ).view(Traced)


less, greater = _mapped(operator.lt, 2), _mapped(operator.gt, 2)
less_equal, greater_equal = _mapped(operator.le, 2), _mapped(operator.ge, 2)
logical_and, logical_or, logical_not = (
    _mapped(operator.and_, 2),
    _mapped(operator.or_, 2),
    _mapped(symbols.logical_not),
)
minimum, maximum = _mapped(symbols.minimum, 2), _mapped(symbols.maximum, 2)
where, clip = _mapped(symbols.where, 3), _mapped(symbols.clip, 3)
sqrt, sin, cos, tanh = (
    _mapped(symbols.sqrt),
    _mapped(symbols.sin),
    _mapped(symbols.cos),
    _mapped(symbols.tanh),
)
abs, square = _mapped(operator.abs), _mapped(lambda value: value * value)
zeros_like, ones_like = _mapped(lambda value: 0.0), _mapped(lambda value: 1.0)
sum, pi = np.sum, np.pi


class Traced(np.ndarray):
    """An array of symbols. NumPy's own comparisons would force each result to a bool."""

    __lt__, __gt__, __le__, __ge__ = less, greater, less_equal, greater_equal


def concatenate(arrays: Any, axis: int = 0) -> Traced:
    return np.concatenate(arrays, axis).view(Traced)


def stack(arrays: Any, axis: int = 0) -> Traced:
    return np.stack(arrays, axis).view(Traced)


def all(masks: np.ndarray, axis: int) -> Traced:
    return functools.reduce(logical_and, np.moveaxis(masks, axis, 0))


def any(masks: np.ndarray, axis: int) -> Traced:
    return functools.reduce(logical_or, np.moveaxis(masks, axis, 0))
