"""Small vectors whose elements may be symbols."""

import functools
from collections.abc import Iterable

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Symbol, Value, is_zero

ZERO = np.zeros(3)
TINY = 1e-30  # keeps a division finite


def vector(*values: Value) -> np.ndarray:
    return np.array(values, object)


def zeros(*shape: int) -> np.ndarray:
    """Returns an array of zeros that can take symbols."""
    return np.full(shape, 0.0, object)


def clean(array: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """Snaps values to a multiple of `scale` where they miss it only by rounding.

    Compiling leaves such errors on exact zeros and ones, which would hide a model's planarity.
    """
    if any(isinstance(value, Symbol) for value in array.flat):
        return array
    array = array.astype(float)
    snapped = np.round(array / scale) * scale
    return np.where(abs(array - snapped) < 1e-11 * scale, snapped, array)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return vector(
        a[1] * b[2] - a[2] * b[1],
        a[2] * b[0] - a[0] * b[2],
        a[0] * b[1] - a[1] * b[0],
    )


def cross_matrix(a: np.ndarray) -> np.ndarray:
    """Returns the matrix that gives cross(a, b) for any b."""
    return np.array([[0.0, -a[2], a[1]], [a[2], 0.0, -a[0]], [-a[1], a[0], 0.0]], object)


def norm(values: np.ndarray) -> Value:
    return xp.sqrt(values @ values)


def unit(values: np.ndarray) -> np.ndarray:
    """Normalizes a vector. Zero stays zero."""
    return values * (1 / xp.sqrt(xp.maximum(values @ values, TINY)))


def sign(value: Value) -> Value:
    """Returns 1 or -1, and 1 at zero."""
    return xp.where(xp.less(value, 0.0), -1.0, 1.0)


def where(mask: Value, a: Value, b: Value) -> np.ndarray:
    """Applies `xp.where`, and always gives an array."""
    return np.asarray(xp.where(mask, a, b), object)


def least(values: Iterable[Value]) -> Value:
    return functools.reduce(xp.minimum, values)


def greatest(values: Iterable[Value]) -> Value:
    return functools.reduce(xp.maximum, values)


def any_of(masks: Iterable[Value]) -> Value:
    return functools.reduce(xp.logical_or, masks, False)


def all_of(masks: Iterable[Value]) -> Value:
    return functools.reduce(xp.logical_and, masks, True)


def one_hot_least(values: Iterable[Value]) -> np.ndarray:
    """Returns 1 for the first of the least values, and 0 for the others."""
    values = list(values)
    lowest = least(values)
    found = False
    result = []
    for value in values:
        is_lowest = xp.less_equal(value, lowest)
        result.append(xp.where(xp.logical_and(is_lowest, xp.logical_not(found)), 1.0, 0.0))
        found = xp.logical_or(found, is_lowest)
    return vector(*result)


def symmetric(matrix: np.ndarray) -> np.ndarray:
    """Mirrors the lower triangle, so that the upper one is never computed."""
    return np.where(np.tri(len(matrix), dtype=bool), matrix, matrix.T)


def nonzero(values: np.ndarray) -> list[int]:
    """Returns the places of the elements that are not known to be zero."""
    return [place for place, value in enumerate(values) if not is_zero(value)]
