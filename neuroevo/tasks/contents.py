"""Summarizes a value's contents, to find out whether a task's hook has changed it."""

import random
import zlib
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

_DEEPEST = 4  # levels of containers and objects that are searched for changes
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def contents(value: Any, depth: int = 0) -> Any:
    """Returns something to compare. Generators and models are left out."""
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, zlib.crc32(value.tobytes())
    if isinstance(value, str | bytes | int | float | None):
        return repr(value)
    if depth == _DEEPEST or isinstance(value, _GENERATORS) or callable(value):
        return None
    if isinstance(value, list | tuple | deque):
        return [contents(item, depth + 1) for item in value]
    items = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    return {str(name): contents(item, depth + 1) for name, item in items.items()}


def changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [name for name in after if before.get(name) != after[name]]


def generator_states(values: Any) -> str:
    """Describes the global generators, and NumPy's among the values."""
    own = [each.bit_generator.state for each in values if isinstance(each, np.random.Generator)]
    return repr([random.getstate(), contents(np.random.get_state()), own])
