"""Numbers as people read them, and as reports sum them up."""

import math
import statistics
from collections.abc import Iterable


def count_text(count: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= size * 0.9995:
            return f"{count / size:.3g} {unit}"
    return f"{count:.0f}"


def duration_text(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, seconds_over = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {seconds_over} s"
    hours, minutes_over = divmod(minutes, 60)
    return f"{hours} h {minutes_over} min"


def return_text(value: float) -> str:
    return f"{value:.1f}" if 100 <= abs(value) < 1e9 else f"{value:.4g}"


def without_nan(values: Iterable[float]) -> list[float]:
    return [value for value in values if not math.isnan(value)]


def median(values: Iterable[float]) -> float:
    """Returns the median of the values that are not NaN, or NaN if there are none."""
    return statistics.median(without_nan(values) or [math.nan])
