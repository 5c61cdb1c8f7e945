"""The operators, for modules that must import without torch. See system/lazy.py."""

from typing import TYPE_CHECKING

from neuroevo.system.lazy import LazyModule

__all__ = ["ops"]

if TYPE_CHECKING:
    from neuroevo.kernels import ops
else:
    ops = LazyModule("neuroevo.kernels.ops")
