"""Launches kernels through the CUDA driver, on torch's current stream."""

import ctypes
import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from neuroevo.kernels import nvrtc
from neuroevo.kernels.source import Kernel

_MAX_BLOCKS = 2**20  # beyond this a thread takes several items


def _call(name: str, *arguments: Any) -> Any:
    return nvrtc.checked(name, getattr(nvrtc.bindings("driver"), name)(*arguments))


@functools.cache
def _context(device: int) -> Any:
    """The device's primary context, which is the one that torch uses."""
    _call("cuInit", 0)
    return _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", device))


@functools.cache
def _function(kernel: Kernel, device: int) -> tuple[Any, Any]:
    """The entry point, and the address of its `constants` if it has them. Call with the device's context current."""
    architecture = "sm_{}{}".format(*torch.cuda.get_device_capability(device))
    module = _call("cuModuleLoadData", nvrtc.cubin_for(kernel, architecture).read_bytes())
    has_constants = "NE_CONSTANT_PROGRAMS" in kernel.specialization
    return _call("cuModuleGetFunction", module, b"kernel"), _call(
        "cuModuleGetGlobal", module, b"constants"
    )[0] if has_constants else None


def prepare(
    kernel: Kernel, items: int, arguments: Mapping[str, Any], device: torch.device
) -> Callable[[], None]:
    """A call that queues one thread an item. Work that torch queues later on the same stream sees the results."""
    values = kernel.pack(arguments), ctypes.c_int64(items)
    grid, block = (min(-(-items // nvrtc.BLOCK), _MAX_BLOCKS), 1, 1), (nvrtc.BLOCK, 1, 1)

    def run() -> None:
        parameters = (ctypes.c_void_p * 2)(*map(ctypes.addressof, values))
        stream = torch.cuda.current_stream(device).cuda_stream
        _call("cuCtxPushCurrent", _context(device.index))
        try:
            function, constants = _function(kernel, device.index)
            if constants is not None:  # on the same stream, so after the last launch that read them
                _call(
                    "cuMemcpyDtoDAsync",
                    constants,
                    arguments["programs"].data_ptr(),
                    arguments["programs"].nbytes,
                    stream,
                )
            _call(
                "cuLaunchKernel",
                function,
                *grid,
                *block,
                0,
                stream,
                ctypes.addressof(parameters),
                0,
            )
        finally:
            _call("cuCtxPopCurrent")

    return run
