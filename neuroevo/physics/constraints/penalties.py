"""How hard a constraint pushes, given its rows' residual: J qacc - aref.

Each is a convex cost of the residual. Around any `point` it is nearly a quadratic, and the solver
works with that.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.vectors import TINY, any_of, norm, symmetric, vector, zeros

TOLERANCE = 2e-5  # of a force in an elliptic cone, as a share of its size
_ROUNDING = 2e-7


class Penalty(Protocol):
    def stiffness(self, point: np.ndarray) -> np.ndarray:
        """Returns the cost's Hessian at `point`."""

    def force(self, point: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """Returns efc_force at `residual`, by the quadratic around `point`."""

    def mispredicts(self, point: np.ndarray, residual: np.ndarray) -> Value:
        """Returns whether the quadratic around `point` misses the true force at `residual`."""

    def next_point(self, point: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """Returns the point to try next, after a full step from `point` led to `residual`."""
        return residual


@dataclass(frozen=True)
class Quadratic(Penalty):
    """Rows that push and pull alike, as an equality's do."""

    weights: np.ndarray  # efc_D

    def stiffness(self, point: np.ndarray) -> np.ndarray:
        return np.diag(self.weights)

    def force(self, point: np.ndarray, residual: np.ndarray) -> np.ndarray:
        return -(self.weights * residual)

    def mispredicts(self, point: np.ndarray, residual: np.ndarray) -> Value:
        return False


@dataclass(frozen=True)
class Pyramid(Penalty):
    """Rows that only push: the first alone, and the first plus and minus each other one.

    Those are the edges of a friction pyramid. A limit, or a contact without friction, has one row.
    """

    weights: np.ndarray  # efc_D: of the first row alone, then of the edges along each other row

    def _edges(self, values: np.ndarray) -> np.ndarray:
        return vector(values[0], *(values[0] + values[1:]), *(values[0] - values[1:]))

    def _edge_weights(self) -> np.ndarray:
        return vector(*self.weights, *self.weights[1:])

    def _pushing(self, point: np.ndarray) -> np.ndarray:
        return np.asarray(xp.where(xp.less(self._edges(point), 0.0), self._edge_weights(), 0.0))

    def stiffness(self, point: np.ndarray) -> np.ndarray:
        pushing = self._pushing(point)
        forward, backward = np.split(pushing[1:], 2)
        matrix = np.diag(vector(sum(forward + backward, pushing[0]), *(forward + backward)))
        matrix[1:, 0] = forward - backward
        return symmetric(matrix)

    def force(self, point: np.ndarray, residual: np.ndarray) -> np.ndarray:
        return -(self.stiffness(point) @ residual)

    def mispredicts(self, point: np.ndarray, residual: np.ndarray) -> Value:
        return any_of(xp.not_equal(self._pushing(point), self._pushing(residual)))


@dataclass(frozen=True)
class Ellipse(Penalty):
    """An elliptic friction cone, in rows that are scaled to make it round.

    The contact separates, sticks or slides. With n the first row and t the length of the others,
    sticking costs weight (n^2 + t^2) / 2, and sliding weight (n - mu t)^2 / (2 + 2 mu^2).
    """

    weight: Value
    mu: Value

    def _parts(self, point: np.ndarray) -> tuple[Value, Value, np.ndarray, np.ndarray]:
        """Returns the Hessian's `on_normal`, `across`, `diagonal`, and the slip's direction d.

        With g = (-1, mu d), the Hessian is on_normal g g' - across (0, d) (0, d)' + diag(diagonal).
        """
        slip = norm(point[1:])
        inverse_slip = 1 / xp.maximum(slip, TINY)
        depth = self.mu * slip - point[0]
        sticks = xp.less(self.mu * point[0] + slip, 0.0)
        slides = xp.logical_and(xp.greater(depth, 0.0), xp.logical_not(sticks))
        on_normal = xp.where(slides, self.weight * (1 / (1 + self.mu * self.mu)), 0.0)
        across = xp.where(slides, on_normal * self.mu * depth * inverse_slip, 0.0)
        every_way = xp.where(sticks, self.weight, 0.0)
        diagonal = vector(every_way, *[every_way + across] * (len(point) - 1))
        return on_normal, across, diagonal, point[1:] * inverse_slip

    def stiffness(self, point: np.ndarray) -> np.ndarray:
        on_normal, across, diagonal, direction = self._parts(point)
        matrix = zeros(len(point), len(point))
        matrix[0, 0] = on_normal
        matrix[1:, 0] = direction * -(on_normal * self.mu)
        matrix[1:, 1:] = np.outer(direction * (on_normal * self.mu * self.mu - across), direction)
        return symmetric(matrix + np.diag(diagonal))

    def force(self, point: np.ndarray, residual: np.ndarray) -> np.ndarray:
        on_normal, across, diagonal, direction = self._parts(point)
        slip = direction @ residual[1:]
        push = on_normal * (self.mu * slip - residual[0])
        return vector(push, *(direction * (across * slip - self.mu * push))) - diagonal * residual

    def mispredicts(self, point: np.ndarray, residual: np.ndarray) -> Value:
        true = self.force(residual, residual)
        miss = self.force(point, residual) - true
        miss[0] *= self.mu  # as a force along the normal, which is then comparable with the others
        allowed = self.mu * (TOLERANCE * true[0] + _ROUNDING * self.weight * abs(residual[0]))
        return miss @ miss > allowed * allowed


@dataclass(frozen=True)
class DryFriction(Penalty):
    """One row that holds either way, up to a force of `limit`."""

    weight: Value
    limit: Value

    def _slip(self, point: np.ndarray) -> Value:
        """Returns 1 or -1 where the joint slides, and 0 where it sticks."""
        threshold = self.limit * (1 / self.weight)
        return xp.where(point[0] > threshold, 1.0, xp.where(point[0] < -threshold, -1.0, 0.0))

    def stiffness(self, point: np.ndarray) -> np.ndarray:
        return vector(xp.where(xp.equal(self._slip(point), 0.0), self.weight, 0.0))[None]

    def force(self, point: np.ndarray, residual: np.ndarray) -> np.ndarray:
        return -(self.stiffness(point) @ residual + self._slip(point) * self.limit)

    def mispredicts(self, point: np.ndarray, residual: np.ndarray) -> Value:
        return xp.not_equal(self._slip(point), self._slip(residual))

    def next_point(self, point: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """Guesses that a joint that would slide back has stuck."""
        return vector(xp.where(self._slip(point) * residual[0] < 0.0, 0.0, residual[0]))
