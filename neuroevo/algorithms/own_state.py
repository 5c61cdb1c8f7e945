"""Stores whatever a user's `state_dict` holds as tensors, so that nothing is pickled.

Arrays become tensors of their own. The rest, with a mark in place of each array, becomes JSON.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.lazy import Tensor, torch

LAYOUT = "layout"


def _as_bytes(content: bytes) -> Tensor:
    return torch.from_numpy(np.frombuffer(content, np.uint8).copy())


def pack_state(state: Any, owner: str) -> dict[str, Tensor]:
    """A copy, which the user's later changes do not reach. `owner` names the class in a message."""
    tensors: dict[str, Tensor] = {}

    def set_aside(tensor: Tensor) -> str:
        name = str(len(tensors))
        tensors[name] = tensor
        return name

    def packed(value: Any, place: str) -> Any:
        if isinstance(value, torch.Tensor):
            own_copy = value.detach().clone()
            return {"tensor": set_aside(own_copy), "on_gpu": value.is_cuda}
        is_jax_array = hasattr(value, "__array_namespace__")
        if isinstance(value, np.ndarray | np.generic) or is_jax_array:
            array = np.asarray(value)
            if array.dtype.kind in "biufc":
                return {
                    "array": set_aside(_as_bytes(array.tobytes())),
                    "dtype": array.dtype.str,
                    "shape": array.shape,
                    "scalar": isinstance(value, np.generic),
                }
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, bytes):
            return {"bytes": set_aside(_as_bytes(value))}
        if isinstance(value, list | tuple):
            items = [packed(item, f"{place}[{index}]") for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping):
            pairs = [
                [packed(key, place), packed(item, f"{place}[{key!r}]")]
                for key, item in value.items()
            ]
            return {"dict": pairs}
        raise UserError(
            f"{owner}.{place} is a {type(value).__name__}, which cannot be saved; use tensors, "
            "arrays, numbers, text, and lists and dicts of those. For a random generator, save its "
            "state: rng.bit_generator.state in NumPy, or generator.get_state() in torch"
        )

    layout = json.dumps(packed(state, "state_dict()"))
    return tensors | {LAYOUT: _as_bytes(layout.encode())}


def unpack_state(tensors: Mapping[str, Tensor], device: "torch.device") -> Any:
    """The inverse of `pack_state`. A tensor that was on a GPU goes to `device`."""

    def content(name: str) -> bytes:
        return tensors[name].numpy().tobytes()

    def unpacked(mark: dict[str, Any]) -> Any:
        if "tensor" in mark:
            return tensors[mark["tensor"]].to(device if mark["on_gpu"] else "cpu", copy=True)
        if "array" in mark:
            array = np.frombuffer(content(mark["array"]), mark["dtype"]).reshape(mark["shape"])
            return array[()] if mark["scalar"] else array.copy()
        if "bytes" in mark:
            return content(mark["bytes"])
        if "tuple" in mark:
            return tuple(mark["tuple"])
        return dict(mark["dict"])

    return json.loads(content(LAYOUT), object_hook=unpacked)
