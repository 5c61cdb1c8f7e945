"""mj_fwdConstraint, by Newton's method.

qacc minimizes (a - a0)' M (a - a0) / 2 plus each constraint's penalty, where M a0 is the smooth
force. That is strictly convex, so any solver that converges agrees with MuJoCo's.

A turn takes each penalty as a quadratic and solves one linear system. A lane has settled once every
quadratic gives the true force at that solution. The first turns take whole steps, which usually
settles in one or two. Whole steps can cycle, so later turns search along the step for the lowest
cost, which cannot. A lane that has settled stands still, and so does not depend on how long its
neighbors take.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, Cells, leave_unless, loop, when
from neuroevo.codegen.symbols import Value
from neuroevo.physics.articulated import Solution, System
from neuroevo.physics.constraints.contacts import is_elliptic
from neuroevo.physics.constraints.rows import Group, Rows
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import Inertia
from neuroevo.physics.vectors import where, zeros

WHOLE_TURNS = 4
MAX_TURNS = 100
MAX_SEARCH_TURNS = 20
SEARCH_TOLERANCE = 0.02  # of the cost's slope, as a share of that at the start
NEGLIGIBLE = 1e-12  # a step's work, as a share of the whole motion's, that is only rounding


def _all_rows(groups: Sequence[Group]) -> Iterator[Rows]:
    for group in groups:
        yield from group


def _newton_system(
    pose: Pose, inertias: list[Inertia], force: np.ndarray, qacc: np.ndarray, groups: Sequence[Group]
) -> System:
    """The cost's Hessian, and minus its gradient."""
    unbalanced = force - pose.mechanism.model.dof_armature * qacc
    system = System(pose, inertias, unbalanced, sum(group.couplings for group in groups))
    accelerations = pose.link_motions(qacc)
    for link, inertia in enumerate(system.inertias):
        system.wrenches[link] = -(inertia @ accelerations[link])
    for group in groups:
        group.add_to(system)
    return system


def _take_whole_step(groups: Sequence[Group], step: Solution, may_guess: Value) -> Value:
    """Gives the lanes in which some quadratic was wrong."""
    wrong = Cell(False, mask=True)
    for group in groups:
        for rows, change in group.follow(step):
            point = rows.point
            residual = rows.residual + change
            wrong.set(wrong.get() | rows.penalty.is_wrong(point, residual))
            guess = rows.penalty.next_point(point, residual)
            rows.move(residual, where(may_guess, guess, residual))
            rows.progress.changes.write(rows.index, change)
    return wrong.get()


def _penalty_slopes(groups: Sequence[Group], back: Value) -> np.ndarray:
    """The penalties' first and second derivative along the step, a share `back` from its end."""
    slopes = Cells(zeros(2))
    for rows in _all_rows(groups):
        change = rows.change
        point = rows.residual - change * back
        force = rows.penalty.force(point, point)
        added = rows.penalty.force(point, change) - rows.penalty.force(point, zeros(len(point)))
        slopes.add([-(force @ change), -(added @ change)])
    return slopes.get()


def _search_line(groups: Sequence[Group], work: Value, lanes: Value) -> Value:
    """The share of the step at which the cost is least, by Newton's method within a bracket.

    At 0 the cost's slope is -work and its curvature is work. What the penalties leave of those
    belongs to the mass matrix, and holds all along the line.
    """
    length = Cell(0.0)
    bracket = Cells([0.0, 4.0])
    smooth = Cells(zeros(2))
    searching = Cell(lanes, mask=True)
    with loop(MAX_SEARCH_TURNS) as turn:
        at = length.get()
        slope, curvature = _penalty_slopes(groups, 1 - at)
        at_start = [-work - slope, xp.maximum(work - curvature, 1e-6 * work)]
        smooth.set(where(turn < 0.5, at_start, smooth.get()))
        smooth_slope, smooth_curvature = smooth.get()
        slope += smooth_slope + at * smooth_curvature
        curvature += smooth_curvature

        low, high = bracket.get()
        low = xp.where(slope < 0.0, at, low)
        high = xp.where(slope < 0.0, high, at)
        bracket.set([low, high])
        newton = at - slope / curvature
        further = xp.where((newton > low) & (newton < high), newton, 0.5 * (low + high))
        searching.set(searching.get() & (abs(slope) > SEARCH_TOLERANCE * work))
        length.set(xp.where(searching.get(), further, at))
        leave_unless(searching.get())
    return xp.where(lanes, length.get(), 1.0)


def constrained_acceleration(
    pose: Pose, inertias: list[Inertia], force: np.ndarray, groups: Sequence[Group], live: Value
) -> tuple[np.ndarray, Value]:
    """Gives qacc, and the lanes in which the solver did not settle."""
    if not groups:
        return System(pose, inertias, force).solve().joints, False

    # With impratio, friction is so stiff that a second turn must make up for the first's rounding.
    least_turns = 2 if pose.mechanism.model.opt.impratio > 1 else 1
    whole_turns = 1 if is_elliptic(pose.mechanism.model) else WHOLE_TURNS
    qacc = Cells(zeros(len(force)))
    unsettled = Cell(live, mask=True)
    with loop(MAX_TURNS) as turn:
        moving = unsettled.get()
        step = _newton_system(pose, inertias, force, qacc.get(), groups).solve(moving)
        wrong = _take_whole_step(groups, step, may_guess=turn < whole_turns - 1.5) & moving
        qacc.add(step.joints)
        unsettled.set(wrong | (moving & (turn < least_turns - 1.5)))

        with when(wrong & (turn > whole_turns - 0.5)):
            whole = (qacc.get() * step.pivots) @ qacc.get() + (force / step.pivots) @ force
            matters = step.work > NEGLIGIBLE * whole
            unsettled.set(wrong & matters)
            back = 1 - _search_line(groups, step.work, wrong & matters)
            qacc.add(step.joints * -back)
            for rows in _all_rows(groups):
                residual = rows.residual - rows.change * back
                rows.move(residual, residual)
        leave_unless(unsettled.get())
    return qacc.get(), unsettled.get()
