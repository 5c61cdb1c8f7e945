"""Six-dimensional vectors, angular part first, in the world's axes and about some point.

A motion is [spin, velocity] or its rate, and a wrench is [torque, force]. An inertia is the 6 x 6
matrix from one to the other. So is a constraint's stiffness.
"""

import numpy as np

from neuroevo.physics.vectors import cross_matrix, symmetric


def six(angular: np.ndarray, linear: np.ndarray) -> np.ndarray:
    return np.concatenate([angular, linear], dtype=object)


def motion_at(motion: np.ndarray, arm: np.ndarray) -> np.ndarray:
    """Moves a motion to the point that is `arm` further."""
    return six(motion[:3], accumulated(motion[3:], cross_matrix(-arm), motion[:3]))


def wrench_from(wrench: np.ndarray, arm: np.ndarray) -> np.ndarray:
    """Moves a wrench that acts at `arm` to the point where the arm starts."""
    return six(accumulated(wrench[:3], cross_matrix(arm), wrench[3:]), wrench[3:])


def inertia_from(inertia: np.ndarray, arm: np.ndarray) -> np.ndarray:
    """Applies the parallel axis theorem to an inertia that is about the point at `arm`."""
    half = np.array([wrench_from(row, arm) for row in inertia])
    return symmetric(np.array([wrench_from(column, arm) for column in half.T]).T)


def accumulated(start: np.ndarray, matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Computes start + matrix @ values, in the order that fuses every product into a sum."""
    for column, value in zip(matrix.T, values, strict=True):
        start = start + column * value
    return start
