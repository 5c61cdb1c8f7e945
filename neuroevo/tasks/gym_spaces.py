"""Describes Gymnasium spaces in the JSON that policies store."""

from typing import Any

import numpy as np
from gymnasium import spaces

from neuroevo.controllers.spaces import Description
from neuroevo.errors import UserError


def _limits(limits: np.ndarray) -> Any:
    """Converts limits to JSON: one value if all are equal, and text for an infinity."""
    values = [float(value) if np.isfinite(value) else str(float(value)) for value in limits.flat]
    return values[0] if len(set(values)) == 1 else values


def describe_space(space: spaces.Space[Any], role: str) -> Description:
    layout = {"shape": list(space.shape or ()), "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        return {"type": "Box", **layout, "low": _limits(space.low), "high": _limits(space.high)}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "counts": [int(space.n)], "starts": [int(space.start)]}
    if isinstance(space, spaces.MultiDiscrete):
        counts = space.nvec.ravel().tolist()
        starts = space.start.ravel().tolist()
        return {"type": "MultiDiscrete", **layout, "counts": counts, "starts": starts}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": [int(size) for size in space.shape]}
    if isinstance(space, spaces.Text):
        lengths = {"min_length": int(space.min_length), "max_length": int(space.max_length)}
        return {"type": "Text", "characters": "".join(sorted(space.character_set)), **lengths}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [describe_space(part, role) for part in space.spaces]}
    if isinstance(space, spaces.Dict) and all(isinstance(key, str | int) for key in space.spaces):
        parts = [describe_space(part, role) for part in space.spaces.values()]
        return {"type": "Dict", "keys": list(space.spaces), "parts": parts}
    if isinstance(space, spaces.OneOf):
        options = [spaces.Discrete(len(space.spaces)), *space.spaces]
        return {"type": "OneOf", "parts": [describe_space(part, role) for part in options]}
    raise UserError(
        f"the {role} space holds a {type(space).__name__}, which does not flatten to a fixed size; "
        "wrap the env so that it uses Box, Discrete, MultiDiscrete, MultiBinary, Text, Tuple, Dict "
        "or OneOf"
    )
