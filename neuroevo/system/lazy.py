"""Imports that wait for their first use.

Torch takes over a second to import, and neither `--help` nor a loaded policy needs it. A module
that those do need takes `torch` and `Tensor` from here. This `Tensor` is for annotations only.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["LazyModule", "Tensor", "find", "torch"]


def find(reference: str) -> Any:
    """Imports the object that a reference such as "algorithms.es.pgpe:PGPE" names in neuroevo."""
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(f"neuroevo.{module}"), name)


class LazyModule:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that inspect a module's globals ask for these
            raise AttributeError(name)
        value = getattr(importlib.import_module(self._module), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import torch
    from torch import Tensor
else:
    torch = LazyModule("torch")
    Tensor = Any
