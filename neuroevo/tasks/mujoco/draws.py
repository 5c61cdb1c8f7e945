"""The random numbers that a task draws at each step."""

import math
from typing import Any

import numpy as np

from neuroevo.tasks.keys import draw_indices
from neuroevo.tasks.mujoco.arrays import Array


class Draws:
    """The generator behind `data.random`.

    A number depends only on the episode's seed, the step, the hook, and how many the hook has drawn
    before it. So it is the same on every engine, and for every member.

    Results are [worlds, *size]. The other arguments are numbers, or arrays that broadcast to that.
    """

    def __init__(self, xp: Any, key: Array, step: Array, stream: int) -> None:
        self._xp = xp
        self._key = key
        self._step = step
        self._stream = stream
        self._drawn = 0

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = ()) -> Array:
        low = self._operand(low)
        return low + (self._operand(high) - low) * self._unit(size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = ()) -> Array:
        xp = self._xp
        radius = xp.sqrt(-2.0 * xp.log(self._unit(size)))  # Box and Muller
        standard = radius * xp.cos(2 * math.pi * self._unit(size))
        return self._operand(loc) + self._operand(scale) * standard

    def _operand(self, value: Any) -> Any:
        return value if isinstance(value, int | float) else self._xp.asarray(value)

    def _unit(self, size: Any) -> Array:
        shape = np.atleast_1d(size).astype(int).tolist()
        indices = np.array(draw_indices(self._stream, self._drawn, math.prod(shape)), int)
        self._drawn += len(indices)
        flat = self._xp.keyed_uniform(self._key, self._step, indices)
        return flat.reshape(len(flat), *shape)
