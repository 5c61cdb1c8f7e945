"""Rotations as matrices, as quaternions [w, x, y, z] and as vectors along their axes."""

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.vectors import (
    clean,
    cross,
    one_hot_least,
    sign,
    symmetric,
    unit,
    vector,
    zeros,
)


def axis_rotation(axis: np.ndarray, angle: Value) -> np.ndarray:
    """Returns the rotation matrix about a known axis, by Rodrigues' formula."""
    along = clean(np.outer(axis, axis))
    around = np.cross(np.eye(3), axis)
    return along + (np.eye(3) - along) * xp.cos(angle) + around * xp.sin(angle)


def quaternion_rotation(quaternion: np.ndarray) -> np.ndarray:
    """Returns the rotation matrix of a quaternion of any length."""
    w, x, y, z = quaternion
    a, b, c = quaternion[1:] * (2 / (quaternion @ quaternion))
    rows = [
        [1 - y * b - z * c, x * b - w * c, x * c + w * b],
        [x * b + w * c, 1 - x * a - z * c, y * c - w * a],
        [x * c - w * b, y * c + w * a, 1 - x * a - y * b],
    ]
    return np.array(rows, object)


def matrix_quaternion(rotation: np.ndarray) -> np.ndarray:
    """Returns one of a rotation matrix's two quaternions."""
    trace = rotation.diagonal().sum()
    skew = rotation - rotation.T
    outer = zeros(4, 4)  # 4 q q', whose longest row has the least rounding
    outer[:, 0] = 1 + trace, skew[2, 1], skew[0, 2], skew[1, 0]
    outer[1:, 1:] = rotation + rotation.T + np.eye(3).astype(object) * (1 - trace)
    return unit(one_hot_least(-outer.diagonal()) @ symmetric(outer))


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Multiplies two quaternions (mju_mulQuat)."""
    return vector(a[0] * b[0] - a[1:] @ b[1:], *(a[1:] * b[0] + b[1:] * a[0] + cross(a[1:], b[1:])))


def conjugate(quaternion: np.ndarray) -> np.ndarray:
    return vector(quaternion[0], *-quaternion[1:])


def axis_quaternion(axis: np.ndarray, angle: Value) -> np.ndarray:
    return vector(xp.cos(0.5 * angle), *(axis * xp.sin(0.5 * angle)))


def integrate_quaternion(quaternion: np.ndarray, axis_angle: np.ndarray) -> np.ndarray:
    """Rotates a quaternion by a rotation vector in the body's axes (mju_quatIntegrate)."""
    angle = xp.sqrt(xp.maximum(axis_angle @ axis_angle, 1e-20))
    return unit(product(quaternion, axis_quaternion(axis_angle * (1 / angle), angle)))


def rotation_vector(quaternion: np.ndarray) -> np.ndarray:
    """Converts a quaternion of any length to the shorter rotation vector (mju_quat2Vel)."""
    sine = xp.sqrt(xp.maximum(quaternion[1:] @ quaternion[1:], 1e-20))
    angle = 2 * xp.arctan2(sine, abs(quaternion[0])) * sign(quaternion[0])
    return quaternion[1:] * (angle / sine)
