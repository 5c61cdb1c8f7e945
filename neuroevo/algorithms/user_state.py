"""Stores whatever a user's `state_dict` holds as tensors, so that nothing is pickled.

Each array's bytes become a tensor of their own. The rest, with a mark in place of each array,
becomes JSON. An array comes back with its strides, because a product rounds differently for a
column-major matrix than for a row-major one.
"""

import importlib
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.lazy import Tensor, torch

LAYOUT = "layout"


def _as_bytes(content: bytes) -> Tensor:
    return torch.from_numpy(np.frombuffer(content, np.uint8).copy())


def _is_jax_array(value: Any) -> bool:
    """Tests for a JAX array of numbers, and not of random keys, without importing JAX."""
    jax = sys.modules.get("jax")
    if jax is None or not isinstance(value, jax.Array):
        return False
    return not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def _strided_array(values: np.ndarray, strides: Sequence[int]) -> np.ndarray:
    """Copies the values to an array with these strides, in bytes. They may be 0 or negative."""
    reaches = [stride * (size - 1) for size, stride in zip(values.shape, strides, strict=True)]
    first = -sum(reach for reach in reaches if reach < 0)
    memory = np.zeros(sum(map(abs, reaches)) + values.itemsize, np.uint8)
    array = np.ndarray(values.shape, values.dtype, memory, first, strides)
    array[...] = values
    return array


def _strided_tensor(values: Tensor, strides: Sequence[int]) -> Tensor:
    """Copies the values to a tensor with these strides, in elements. They may be 0."""
    tensor = values.new_empty_strided(values.shape, strides)
    # Torch refuses to write through a stride of 0, so such an axis is written once.
    distinct = tuple(slice(None) if stride else slice(1) for stride in strides)
    tensor[distinct] = values[distinct]
    return tensor


def pack_state(state: Any, owner: str) -> dict[str, Tensor]:
    """Copies a state into tensors that later changes do not reach. `owner` is for messages."""
    tensors: dict[str, Tensor] = {}

    def set_aside(tensor: Tensor) -> str:
        name = str(len(tensors))
        tensors[name] = tensor
        return name

    def packed(value: Any, place: str) -> Any:
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            flat = value.new_empty(value.numel())
            flat.view(value.shape).copy_(value.detach())
            return {
                "tensor": set_aside(flat.view(torch.uint8)),  # NumPy lacks some types, as bfloat16
                "dtype": str(value.dtype).removeprefix("torch."),
                "shape": value.shape,
                "strides": value.stride(),
                "on_gpu": value.is_cuda,
            }
        if _is_jax_array(value):
            content = _as_bytes(np.asarray(value).tobytes())
            return {"jax": set_aside(content), "dtype": value.dtype.name, "shape": value.shape}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
            return {
                "array": set_aside(_as_bytes(value.tobytes())),
                "dtype": value.dtype.str,
                "shape": value.shape,
                "strides": value.strides,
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
            f"{owner}.{place} is a {type(value).__name__}, which cannot be saved; use dense "
            "tensors, arrays, numbers, text, and lists and dicts of those. For a random generator, "
            "save its state: rng.bit_generator.state in NumPy, generator.get_state() in torch, or "
            "jax.random.key_data(key)"
        )

    layout = json.dumps(packed(state, "state_dict()"))
    return tensors | {LAYOUT: _as_bytes(layout.encode())}


def unpack_state(tensors: Mapping[str, Tensor], device: "torch.device") -> Any:
    """Inverts `pack_state`. A tensor that was on a GPU goes to `device`.

    Formats 1 and 2 have no strides, and store a tensor in its own type and shape.
    """

    def content(name: str) -> bytes:
        return tensors[name].numpy().tobytes()

    def unpacked_tensor(mark: dict[str, Any]) -> Tensor:
        stored = tensors[mark["tensor"]].to(device if mark["on_gpu"] else "cpu", copy=True)
        if "strides" not in mark:
            return stored
        values = stored.new_empty(mark["shape"], dtype=getattr(torch, mark["dtype"]))
        values.view(-1).view(torch.uint8).copy_(stored)
        return _strided_tensor(values, mark["strides"])

    def unpacked_array(mark: dict[str, Any]) -> Any:
        values = np.frombuffer(content(mark["array"]), mark["dtype"]).reshape(mark["shape"])
        if mark["scalar"]:
            return values[()]
        if "strides" not in mark or not values.size:
            return values.copy()
        return _strided_array(values, mark["strides"])

    def unpacked(mark: dict[str, Any]) -> Any:
        if "tensor" in mark:
            return unpacked_tensor(mark)
        if "array" in mark:
            return unpacked_array(mark)
        if "jax" in mark:
            jnp = importlib.import_module("jax.numpy")
            values = np.frombuffer(content(mark["jax"]), jnp.dtype(mark["dtype"]))
            return jnp.array(values.reshape(mark["shape"]))
        if "bytes" in mark:
            return content(mark["bytes"])
        if "tuple" in mark:
            return tuple(mark["tuple"])
        return dict(mark["dict"])

    return json.loads(content(LAYOUT), object_hook=unpacked)
