"""What a controller carries from one step to the next. cuda/controller.h has the same rule."""

from typing import Any

MEMORY_LIMIT = 1e30


def remembered(xp: Any, values: Any) -> Any:
    """What is stored for the next step. One overflow or NaN must not last for the whole episode."""
    return xp.where(xp.abs(values) < MEMORY_LIMIT, values, 0.0)
