"""Brings what MuJoCo or a task has derived from a model up to date with later edits to it."""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from neuroevo.errors import UserError

_COLLISION_BITS = ("contype", "conaffinity")


def recompute_constants(model: mujoco.MjModel) -> None:
    """Runs mj_setConst. Without it, engines differ in which of the stale constants they read."""
    try:
        mujoco.mj_setConst(model, mujoco.MjData(model))
    except mujoco.FatalError as error:
        raise UserError(f"MuJoCo cannot follow the task's edit of its model: {error}") from None


def _edited_fields(before: Any, after: Any) -> Iterator[str]:
    for name in dir(after):
        value = getattr(after, name)
        is_numeric = not name.startswith("_") and isinstance(value, np.ndarray | int | float)
        if is_numeric and not np.array_equal(value, getattr(before, name), equal_nan=True):
            yield name


def with_edits(
    reduced: mujoco.MjModel, before: mujoco.MjModel, after: mujoco.MjModel
) -> mujoco.MjModel | None:
    """Repeats in `reduced`, a model with fewer collisions, the edits from `before` to `after`.

    It keeps the collision bits that it has changed itself. Returns None if it is a copy of a model
    that has been replaced with one of another size.
    """
    if mujoco.mj_sizeModel(after) != mujoco.mj_sizeModel(before):
        return None if mujoco.mj_sizeModel(reduced) == mujoco.mj_sizeModel(before) else reduced
    for name in _edited_fields(before.opt, after.opt):
        setattr(reduced.opt, name, getattr(after.opt, name))
    for name in _edited_fields(before, after):
        old, new, current = (getattr(model, name) for model in (before, after, reduced))
        if isinstance(new, np.ndarray) and current.shape == old.shape == new.shape:
            is_kept = (current != old) & name.endswith(_COLLISION_BITS)
            np.copyto(current, new, where=(new != old) & ~is_kept)
    recompute_constants(reduced)
    return reduced
