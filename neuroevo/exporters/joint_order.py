"""Rewrites a robot's control loop for joints that are numbered in another order, as by its SDK."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from neuroevo.controllers.controller import Policy
from neuroevo.errors import UserError, unknown
from neuroevo.exporters.control_loop import control_loop

_BY_JOINT = ("joint_positions", "joint_velocities", "targets")


def _actuators_in(order: Sequence[str], actuators: list[str]) -> list[int]:
    """Returns the number of each name's actuator. Names may end in _joint, or be one text."""
    words = " ".join([order] if isinstance(order, str) else order).replace(",", " ")
    are_whole = {name.removesuffix("_joint") for name in order} <= set(actuators)
    names = list(order) if are_whole else words.split()
    names = [name if name in actuators else name.removesuffix("_joint") for name in names]
    for name in names:
        if name not in actuators:
            raise unknown("joint in --joint-order", name, actuators)
        if names.count(name) > 1:
            raise UserError(f"--joint-order names {name} twice")
    missing = [name for name in actuators if name not in names]
    if missing:
        raise UserError(f"--joint-order must name every joint, and lacks {', '.join(missing)}")
    return [actuators.index(name) for name in names]


def with_joint_order(policy: Policy, order: Sequence[str]) -> Policy:
    """Returns a copy whose readings, targets and constants are in this order."""
    loop = control_loop(policy.task)
    onboard = policy.task.onboard
    if loop is None or onboard is None:
        raise UserError(f"--joint-order is for a robot's control loop; {policy.task.env} has none")
    sources = _actuators_in(order, loop.actuators)
    sizes = loop.readings | {"targets": len(sources)}
    for name in _BY_JOINT:
        if sizes.get(name, len(sources)) != len(sources):
            raise UserError(
                f"--joint-order cannot reorder {name}, which has no entry for each joint"
            )

    def reordered(values: list[Any]) -> list[Any]:
        return [values[source] for source in sources] if len(values) == len(sources) else values

    def renumbered(step: list[Any]) -> list[Any]:
        if step[0] in ("read", "assign") and step[1] in _BY_JOINT:
            return [*step[:2], sources.index(step[2]), *step[3:]]
        return step

    changed = copy.copy(policy)
    changed.task = replace(
        policy.task,
        onboard={
            **onboard,
            "actuators": reordered(onboard["actuators"]),
            "constants": {name: reordered(each) for name, each in onboard["constants"].items()},
            "observe": list(map(renumbered, onboard["observe"])),
            "act": list(map(renumbered, onboard["act"])),
        },
    )
    return changed
