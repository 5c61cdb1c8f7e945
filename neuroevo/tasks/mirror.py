"""Reads a task's mirror symmetry, which it gives by the names of its observations and actions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neuroevo.controllers.segment import Mirror
from neuroevo.errors import UserError, unknown
from neuroevo.tasks.task import Task


def read_mirror(table: Any, names: Sequence[str], attribute: str) -> Mirror:
    """Reads a dict from names to their mirror images, with a minus where the sign changes."""
    if not isinstance(table, Mapping):
        raise UserError(f"the task's {attribute} must be a dict of names, not {table!r:.60}")
    mirror = Mirror(np.arange(len(names)), np.ones(len(names)))
    paired: dict[int, tuple[int, int]] = {}
    for name, image in table.items():
        pair = (str(name), str(image).removeprefix("-"))
        for each in pair:
            if each not in names:
                raise unknown(f"name in the task's {attribute}:", each, names)
        sign = -1 if str(image).startswith("-") else 1
        one, other = map(names.index, pair)
        for index, partner in ((one, other), (other, one)):
            if paired.setdefault(index, (partner, sign)) != (partner, sign):
                raise UserError(f"the task's {attribute} gives {names[index]} two mirror images")
            mirror.partners[index] = partner
            mirror.signs[index] = sign
    return mirror


def task_mirrors(task: Task) -> tuple[Mirror, Mirror] | None:
    """Returns the mirrors of the observations and of the actions, if the task has them."""
    owner = task.definition or getattr(task.env, "unwrapped", task.env)
    tables = {name: getattr(owner, name, None) for name in ("observation_mirror", "action_mirror")}
    if all(table is None for table in tables.values()):
        return None
    names = (task.info.observation_names, task.info.action_names)
    observations, actions = map(read_mirror, tables.values(), names, tables)
    scale, offset, _, _ = task.info.actions.bounds()
    is_alike = np.isclose(scale, scale[actions.partners])
    is_alike &= np.isclose(offset, actions.signs * offset[actions.partners])
    if not is_alike.all():
        name = task.info.action_names[is_alike.argmin()]
        raise UserError(f"the range of the action {name} is not that of its mirror image")
    return observations, actions
