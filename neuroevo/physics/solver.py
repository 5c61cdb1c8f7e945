"""mj_fwdConstraint, by Newton's method.

qacc minimizes (a - a0)' M (a - a0) / 2 plus each constraint's penalty, where M a0 is the smooth
force. That is strictly convex, so any solver that converges agrees with MuJoCo's.

An iteration takes each penalty as a quadratic and solves one linear system. A lane has converged
once every quadratic gives the true force at that solution. The first iterations take full steps,
which usually converge in one or two. Full steps can cycle, so later iterations use a line search,
which cannot. A lane that has converged stands still, and so does not depend on how long its
neighbors take.
"""

from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, Cells, break_unless_any, loop, when
from neuroevo.codegen.symbols import Value
from neuroevo.physics.collision.pairs import colliding_pairs
from neuroevo.physics.constraints.contacts import contact_parameters, is_elliptic
from neuroevo.physics.constraints.equalities import active_equalities, equality_softness
from neuroevo.physics.constraints.rows import Constraint, ConstraintGroup, count_couplings
from neuroevo.physics.linear.system import Solution, System
from neuroevo.physics.model import Model
from neuroevo.physics.vectors import where, zeros

FULL_STEP_ITERATIONS = 4
MAX_ITERATIONS = 100
MAX_LINE_SEARCH_ITERATIONS = 20
SEARCH_TOLERANCE = 0.02  # of the cost's slope, as a share of that at the start
NEGLIGIBLE = 1e-12  # a step's work, as a share of the whole motion's, that is only rounding
# About once in a million steps a solution lies on the edge between two quadratics, and the solve's
# own rounding carries it back and forth. After this many iterations, more counts as rounding.
STRICT_ITERATIONS = 30
NEGLIGIBLE_LATE = 1e-8
STIFF = 200  # a contact's stiffness, as in `contacts.MAX_STIFFNESS`, at which rounding shows


def _is_stiff(compiled: mujoco.MjModel) -> bool:
    """Returns whether the system is so stiff that one solve's rounding shows."""
    model = Model(compiled)
    if is_elliptic(model) or model.opt.impratio > 1:
        return True
    pair_parameters = (
        contact_parameters(model, pair, pair.condim) for pair in colliding_pairs(model)
    )
    stiffnesses = [parameters.peak_stiffness for parameters in pair_parameters]
    stiffnesses += [equality_softness(model, each).peak_efc_D for each in active_equalities(model)]
    return any(stiffness > STIFF for stiffness in stiffnesses)


def _all_constraints(groups: Sequence[ConstraintGroup]) -> Iterator[Constraint]:
    for group in groups:
        yield from group


def _penalty_slopes(groups: Sequence[ConstraintGroup], back: Value) -> np.ndarray:
    """Returns the penalties' first two derivatives along the step, a share `back` from its end."""
    slopes = Cells(zeros(2))
    for constraint in _all_constraints(groups):
        change = constraint.change
        point = constraint.point - change * back
        force = constraint.penalty.force(point, point)
        added = constraint.penalty.force(point, change) - constraint.penalty.force(
            point, zeros(len(point))
        )
        slopes.add([-(force @ change), -(added @ change)])
    return slopes.get()


def _line_search(
    groups: Sequence[ConstraintGroup], inertia: Value, rounding: Value, lanes: Value
) -> tuple[Value, Value]:
    """Returns the step length of least cost, and the lanes whose step is more than rounding.

    It is Newton's method within a bracket. `inertia` is step' M step. At the start of a Newton
    step, the cost's slope is minus its curvature. That gives the slope of the cost's smooth part.
    """
    length = Cell(0.0)
    bracket = Cells([0.0, 4.0])
    at_start = Cells(zeros(2))
    searching = Cell(lanes, mask=True)
    with loop(MAX_LINE_SEARCH_ITERATIONS) as iteration:
        at = length.get()
        slope, curvature = _penalty_slopes(groups, 1 - at)
        curvature += inertia
        at_start.set(where(iteration < 0.5, [slope, curvature], at_start.get()))
        first_slope, work = at_start.get()
        slope += at * inertia - (first_slope + work)

        low, high = bracket.get()
        low = xp.where(slope < 0.0, at, low)
        high = xp.where(slope < 0.0, high, at)
        bracket.set([low, high])
        newton = at - slope / curvature
        further = xp.where((newton > low) & (newton < high), newton, 0.5 * (low + high))
        searching.set(searching.get() & (abs(slope) > SEARCH_TOLERANCE * work) & (work > rounding))
        length.set(xp.where(searching.get(), further, at))
        break_unless_any(searching.get())
    matters = lanes & (at_start.get()[1] > rounding)
    return xp.where(matters, length.get(), 1.0), matters


class _Solver:
    def __init__(
        self, system: System, force: np.ndarray, groups: Sequence[ConstraintGroup]
    ) -> None:
        self.system = system
        self.force = force
        self.groups = groups
        self.qacc = Cells(zeros(len(force)))
        # Each iteration then solves for the change of qacc, which corrects the last one's error.
        self.refines = _is_stiff(system.pose.mechanism.model.compiled)

    def _newton_step(self, base: np.ndarray) -> Solution:
        """Solves for qacc - base, with the cost's Hessian and minus its gradient at `base`."""
        self.system.reset(self.force, base, count_couplings(self.groups))
        # The groups without couplings come last, so that no loop parts their sums from the solve.
        for group in sorted(self.groups, key=lambda group: not group.couplings):
            group.add_to(self.system)
        return self.system.solve()

    def _move(self, constraint: Constraint, residual: np.ndarray, point: np.ndarray) -> None:
        constraint.vectors.points.write(constraint.index, point)
        if self.refines:
            constraint.vectors.residuals.write(constraint.index, residual)

    def _take_full_step(self, solution: Solution, active: Value, may_guess: Value) -> Value:
        """Takes the full Newton step, and returns the lanes in which some quadratic was wrong."""
        wrong = Cell(False, mask=True)
        for group in self.groups:
            for constraint, change in group.jacobian_products(solution):
                point = constraint.point
                residual = where(active, constraint.residual + change, point)
                wrong.set(wrong.get() | constraint.penalty.mispredicts(point, residual))
                constraint.vectors.changes.write(
                    constraint.index, change if self.refines else residual - point
                )
                guess = constraint.penalty.next_point(point, residual)
                self._move(constraint, residual, where(may_guess, guess, residual))
        return wrong.get() & active

    def _shorten_step(
        self, step: np.ndarray, pivots: np.ndarray, lanes: Value, negligible: Value
    ) -> Value:
        """Goes back to where the cost is least. Returns the lanes whose step was not rounding."""
        pose = self.system.pose
        motions = pose.link_motions(step)
        inertia = (pose.mechanism.model.dof_armature * step) @ step
        for link, link_inertia in enumerate(self.system.link_inertias):
            inertia += motions[link] @ (link_inertia.matrix @ motions[link])
        qacc = self.qacc.get()
        total_work = (qacc * pivots) @ qacc + (self.force * (1 / pivots)) @ self.force
        length, matters = _line_search(self.groups, inertia, negligible * total_work, lanes)

        self.qacc.set(where(matters, qacc + step * (length - 1), qacc))
        for constraint in _all_constraints(self.groups):
            residual = where(
                matters, constraint.point + constraint.change * (length - 1), constraint.point
            )
            self._move(constraint, residual, residual)
        return matters

    def solve(self, live: Value) -> Value:
        """Iterates on `qacc`, and returns the lanes that did not converge."""
        full_step_iterations = 1 if self.refines else FULL_STEP_ITERATIONS
        unconverged = Cell(live, mask=True)
        with loop(MAX_ITERATIONS) as iteration:
            active = unconverged.get()
            before = self.qacc.get()
            base = before if self.refines else zeros(len(before))
            solution = self._newton_step(base)
            wrong = self._take_full_step(
                solution, active, xp.less(iteration, full_step_iterations - 1.5)
            )
            self.qacc.set(where(active, base + solution.joints, before))
            unconverged.set(wrong | (active & (iteration < 0.5) & self.refines))

            searches = wrong & (iteration > full_step_iterations - 0.5)
            with when(searches):
                step = solution.joints + (base - before)
                negligible = xp.where(iteration < STRICT_ITERATIONS, NEGLIGIBLE, NEGLIGIBLE_LATE)
                unconverged.set(self._shorten_step(step, solution.pivots, searches, negligible))
            break_unless_any(unconverged.get())
        return unconverged.get()


def constrained_acceleration(
    system: System, force: np.ndarray, groups: Sequence[ConstraintGroup], live: Value
) -> tuple[np.ndarray, Value]:
    """Returns qacc, and the lanes in which the solver did not converge."""
    if not groups:
        system.reset(force, zeros(len(force)), couplings=0)
        return system.solve().joints, False
    solver = _Solver(system, force, groups)
    unconverged = solver.solve(live)
    return solver.qacc.get(), unconverged
