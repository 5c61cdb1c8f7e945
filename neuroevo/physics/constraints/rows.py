"""What the solver needs of the constraints."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from neuroevo.codegen.memory import Array, Length
from neuroevo.codegen.symbols import Position, Value
from neuroevo.physics.constraints.penalties import Penalty
from neuroevo.physics.kinematics import Motion
from neuroevo.physics.linear.system import Solution, System
from neuroevo.physics.tendons import Transmission


class SolverVectors:
    """The solver's vectors for `count` constraints of `size` rows each."""

    def __init__(self, count: Length, size: int) -> None:
        self.residuals = Array(count, size)  # J qacc - aref, at the start of an iteration
        self.changes = Array(count, size)  # of the residual, in the latest Newton step
        # Around which the penalty is taken as a quadratic. One solve's last is the next's first.
        self.points = Array(count, size)

    def begin(self, index: Position, residual: np.ndarray, guess: np.ndarray) -> None:
        """Starts a constraint's solve from qacc = 0."""
        self.residuals.write(index, residual)
        self.points.write(index, guess)


@dataclass(frozen=True)
class Constraint:
    """One constraint, inside the loop over its group. Where it is absent, its weight is 0."""

    penalty: Penalty
    vectors: SolverVectors
    index: Position

    @property
    def residual(self) -> np.ndarray:
        return self.vectors.residuals.read(self.index)

    @property
    def change(self) -> np.ndarray:
        return self.vectors.changes.read(self.index)

    @property
    def point(self) -> np.ndarray:
        return self.vectors.points.read(self.index)

    @property
    def stiffness(self) -> np.ndarray:
        return self.penalty.stiffness(self.point)

    def force(self, is_final: bool) -> np.ndarray:
        """Returns efc_force after the solve, or else the quadratic's at the iteration's start."""
        return self.penalty.force(self.point, self.point if is_final else self.residual)


class StepState(NamedTuple):
    """What a group needs to find its constraints, apart from the pose."""

    qpos: np.ndarray
    qvel: np.ndarray
    motions: dict[int, Motion]  # of each link's anchor, at qacc = 0
    tendons: list[Transmission]
    last_qacc: np.ndarray  # of the pass before, or 0 in a control step's first
    live: Value  # only these lanes have constraints
    number: Value  # of this forward pass within the control step, from 0


class ConstraintGroup(Protocol):
    """The constraints of one kind that there are at one pose."""

    @property
    def couplings(self) -> int:
        """The most rows that it gives to `System.add_coupled`."""

    def __iter__(self) -> Iterator[Constraint]: ...

    def add_to(self, system: System, is_final: bool = False) -> None:
        """Adds each one's stiffness, and its force or its final force."""

    def jacobian_products(self, step: Solution) -> Iterator[tuple[Constraint, np.ndarray]]:
        """Yields each constraint with J step. It may skip those that no lane has."""


def count_couplings(groups: Iterable[ConstraintGroup]) -> int:
    return sum(group.couplings for group in groups)
