"""What a controller carries from one step to the next. controller.h has the same rule."""

from typing import Any

MEMORY_LIMIT = 1e30


def remembered(xp: Any, values: Any) -> Any:
    """Zeroes huge and NaN values, so that one overflow does not last for the whole episode."""
    return xp.where(xp.abs(values) < MEMORY_LIMIT, values, 0.0)
