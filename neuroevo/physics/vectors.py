"""Small vectors whose elements may be symbols."""

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value

ZERO = np.zeros(3)


def vector(*values: Value) -> np.ndarray:
    return np.array(values, object)


def zeros(*shape: int) -> np.ndarray:
    """An array of zeros that can take symbols."""
    return np.full(shape, 0.0, object)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return vector(
        a[1] * b[2] - a[2] * b[1],
        a[2] * b[0] - a[0] * b[2],
        a[0] * b[1] - a[1] * b[0],
    )


def unit(values: np.ndarray) -> np.ndarray:
    return values * (1 / xp.sqrt(values @ values))
