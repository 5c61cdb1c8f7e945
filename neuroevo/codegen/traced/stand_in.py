"""Stands in for the module NumPy.

NumPy hands a function of a Traced over to it. But `np.array([x, y])` and `np.zeros(3)` name no
Traced that it would ask, and must give an array that can hold symbols.
"""

import functools
from types import ModuleType
from typing import Any

import numpy as np

from neuroevo.codegen.graph import current_graph
from neuroevo.codegen.traced.array import call


class _Function:
    """One of NumPy's functions. It is the real one in a thread that is not tracing."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, *operands: Any, **options: Any) -> Any:
        if current_graph(None) is None:
            return self._function(*operands, **options)
        if self._function is np.divmod:
            return divmod(operands[0], operands[1])
        return call(self._function, *operands, **options)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._function, name)
        return _Function(value) if callable(value) else value


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return stand_in_for(getattr(self._module, name))


class _Row:
    """Stands in for np.r_."""

    def __getitem__(self, parts: Any) -> Any:
        parts = parts if isinstance(parts, tuple) else (parts,)
        rows = [call(np.array, np.r_[each] if isinstance(each, slice) else each) for each in parts]
        return call(np.concatenate, list(map(functools.partial(call, np.atleast_1d), rows)))


def stand_in_for(value: Any) -> Any:
    """Returns what takes the place of NumPy or one of its functions, and any other value itself."""
    if value is np or value is np.linalg:
        return _Module(value)
    if value is np.r_:
        return _Row()
    name = getattr(value, "__name__", None) if callable(value) else None
    is_numpys = isinstance(name, str) and any(vars(each).get(name) is value for each in _MODULES)
    return _Function(value) if is_numpys and not isinstance(value, type) else value


_MODULES = (np, np.linalg)
NUMPY = stand_in_for(np)
