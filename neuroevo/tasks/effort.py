"""The effort of an action: the mean square of its numbers, each scaled to -1..1."""

from typing import Any

import numpy as np

from neuroevo.controllers.spaces import UNBOUNDED, Box, Choices, OneOf, Product, Space


def effort_scaling(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Returns the middle of each number's range, and what scales a distance from that to 1.

    A choice counts by its number. An unbounded number stays as it is.
    """
    if isinstance(space, Box):
        low, high = space.low, space.high
    else:
        assert isinstance(space, Choices)
        low = np.array(space.starts, float)
        high = low + space.counts - 1
    is_bounded = np.maximum(abs(low), abs(high)) < UNBOUNDED
    half = np.where(is_bounded, (high - low) / 2, 1.0)
    return np.where(is_bounded, (low + high) / 2, 0.0), 1 / np.where(half, half, np.inf)


class EffortMeter:
    """Measures single actions of any space. A text has no numbers."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.parts = list(map(EffortMeter, space.parts)) if isinstance(space, Product) else []
        self.scaling = effort_scaling(space) if isinstance(space, Box | Choices) else None

    def _scaled(self, action: Any) -> np.ndarray:
        if self.scaling:
            middle, scale = self.scaling
            return (np.ravel(action) - middle) * scale
        if isinstance(self.space, OneOf):
            return self.parts[1 + int(action[0])]._scaled(action[1])
        parts = zip(self.parts, getattr(self.space, "keys", ()), strict=True)
        return np.concatenate([[], *(part._scaled(action[key]) for part, key in parts)])

    def __call__(self, action: Any) -> float:
        scaled = self._scaled(action)
        return float(scaled @ scaled) / max(len(scaled), 1)
