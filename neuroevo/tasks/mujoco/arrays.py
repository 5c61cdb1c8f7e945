"""A MujocoTask's `xp` and `data`, made alike on every engine."""

import functools
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from neuroevo.codegen.opcodes import Op
from neuroevo.codegen.symbols import record
from neuroevo.codegen.traced import stand_in
from neuroevo.codegen.traced.array import symbols_of, traced
from neuroevo.tasks.keys import as_share, low_word, scrambled

Array = Any  # of NumPy, JAX or torch, with worlds along its first axis

_TORCH_PAIRS = {
    **{name: name for name in ("minimum", "maximum", "hypot", "arctan2", "copysign", "logaddexp")},
    "power": "pow",
    "mod": "remainder",
    "dot": "matmul",
    "equal": "eq",
}


class TaskMath:
    """An array module, with a few more functions. Those work along the last axis, and broadcast."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(self._module, name))

    def _stack(self, parts: list[Array]) -> Array:
        return self._module.stack(parts, -1)

    def cross(self, a: Array, b: Array) -> Array:
        """Computes a cross product. Either operand may be a list of three numbers."""
        return self._stack(_cross(_components(a), _components(b)))

    def rotate(self, quaternion: Array, vector: Array) -> Array:
        """Rotates a vector from a frame to the world, by its unit quaternion [w, x, y, z]."""
        scalar, *axis = _components(quaternion)
        return self._stack(_rotated(scalar, axis, _components(vector)))

    def rotate_inverse(self, quaternion: Array, vector: Array) -> Array:
        """Rotates a vector from the world's axes to a frame's."""
        scalar, *axis = _components(quaternion)
        return self._stack(_rotated(-scalar, axis, _components(vector)))

    def keyed_uniform(self, key: Array, step: Array, indices: np.ndarray) -> Array:
        """Draws [worlds, indices] strictly inside (0, 1), as task.h does, for `data.random`."""
        scramble = functools.partial(scrambled, wrapped=self._wrapped)
        of_step = scramble(scramble(self._words(key)) + self._words(step))
        return as_share(scramble(of_step[:, None] + self._words(self.asarray(indices))))

    def _words(self, values: Array) -> Array:
        """Casts to unsigned integers of 32 bits."""
        return values.astype(np.uint32)

    def _wrapped(self, words: Array) -> Array:
        """Reduces modulo 2^32."""
        return words


class TorchMath(TaskMath):
    """TaskMath for torch, which lacks unsigned arithmetic and needs constants on its device."""

    def __init__(self, torch: Any, device: Any) -> None:
        super().__init__(torch)
        self._device = device

    def asarray(self, values: Any, **options: Any) -> Array:
        torch = self._module
        defaults = {"device": self._device}
        if not isinstance(values, torch.Tensor) and np.asarray(values).dtype == np.float64:
            defaults["dtype"] = torch.float32
        return torch.asarray(values, **defaults | options)

    def __getattr__(self, name: str) -> Any:
        """Lets a function of two arrays take plain numbers, and knows it by NumPy's name."""
        if name not in _TORCH_PAIRS:
            return super().__getattr__(name)
        function = getattr(self._module, _TORCH_PAIRS[name])
        return lambda a, b: function(self.asarray(a), self.asarray(b))

    def min(self, values: Array, axis: int, keepdims: bool = False) -> Array:
        return values.amin(axis, keepdims)

    def max(self, values: Array, axis: int, keepdims: bool = False) -> Array:
        return values.amax(axis, keepdims)

    def interp(self, x: Array, xp: Any, fp: Any) -> Array:
        knots, values = (self.asarray(each, dtype=x.dtype) for each in (xp, fp))
        shares = ((x[..., None] - knots[:-1]) / knots.diff()).nan_to_num(1.0).clip(0, 1)
        return self._module.where(x.isnan(), x, values[0] + shares @ values.diff())

    def _words(self, values: Array) -> Array:
        return values.long()

    def _wrapped(self, words: Array) -> Array:
        return low_word(words)


class _TracedMath(TaskMath):
    def keyed_uniform(self, key: Array, step: Array, indices: np.ndarray) -> Array:
        (key,), (step,) = symbols_of(key), symbols_of(step)
        return traced(np.array([[record(Op.KEYED_UNIFORM, key, step, each) for each in indices]]))


def _components(values: Array) -> list[Any]:
    """Splits the last axis. A constant gives Python floats, which mix with any library's arrays."""
    if isinstance(values, list | tuple) or (type(values) is np.ndarray and values.ndim == 1):
        return [float(value) for value in values]
    return [values[..., index] for index in range(values.shape[-1])]


def _cross(a: list[Any], b: list[Any]) -> list[Any]:
    return [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]


def _rotated(scalar: Any, axis: list[Any], vector: list[Any]) -> list[Any]:
    once = _cross(axis, vector)
    twice = _cross(axis, once)
    return [vector[i] + 2.0 * (scalar * once[i] + twice[i]) for i in range(3)]


NUMPY = TaskMath(np)
TRACED = _TracedMath(stand_in.NUMPY)  # for a batch of one world


class FieldShapes:
    """Gives arrays the shapes that MjData has, with worlds first. A rotation matrix is flat."""

    def __init__(self, model: mujoco.MjModel, names: Iterable[str]) -> None:
        data = mujoco.MjData(model)
        self.shapes = {name: np.shape(getattr(data, name)) for name in names}

    def batch(self, worlds: int, array_of: Callable[[str], Array]) -> SimpleNamespace:
        arrays = {
            name: array_of(name).reshape(worlds, *shape) for name, shape in self.shapes.items()
        }
        return SimpleNamespace(**arrays)
