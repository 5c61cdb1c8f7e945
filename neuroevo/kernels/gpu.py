"""Launches kernels through the CUDA driver, on torch's current stream."""

import ctypes
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

from neuroevo.kernels import cards, nvrtc
from neuroevo.kernels.source import Kernel

_MAX_BLOCKS = 2**20  # beyond this a thread takes several items


def _call(name: str, *arguments: Any) -> Any:
    return nvrtc.checked(name, getattr(nvrtc.bindings("driver"), name)(*arguments))


@functools.cache
def _context(device: int) -> Any:
    """Returns the device's primary context, which is the one that torch uses."""
    _call("cuInit", 0)
    return _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", device))


@functools.cache
def _function(kernel: Kernel, device: int) -> tuple[Any, Any | None]:
    """Loads a kernel. The device's context must be current.

    Returns its entry point, and the address of its programs in constant memory if it has any.
    """
    cubin = nvrtc.cubin_for(kernel, cards.architecture_of(device))
    module = _call("cuModuleLoadData", cubin.read_bytes())
    entry_point = _call("cuModuleGetFunction", module, b"kernel")
    constants = None
    if "NE_CONSTANT_PROGRAMS" in kernel.specialization:
        constants, _size = _call("cuModuleGetGlobal", module, b"constants")
    return entry_point, constants


def prepare(
    kernel: Kernel, items: int, arguments: Mapping[str, Any], device: torch.device
) -> Callable[[], None]:
    """Returns a call that queues one thread per item.

    Work that torch queues later on the same stream sees the results.
    """
    packed = kernel.pack(arguments)
    count = ctypes.c_int64(items)
    threads = nvrtc.block_size(kernel)
    grid = (min(math.ceil(items / threads), _MAX_BLOCKS), 1, 1)
    block = (threads, 1, 1)

    def run() -> None:
        parameters = (ctypes.c_void_p * 2)(ctypes.addressof(packed), ctypes.addressof(count))
        stream = torch.cuda.current_stream(device).cuda_stream
        _call("cuCtxPushCurrent", _context(device.index))
        try:
            entry_point, constants = _function(kernel, device.index)
            if constants is not None:
                # The copy is on the same stream, so it follows the last launch that read them.
                programs = arguments["programs"]
                _call("cuMemcpyDtoDAsync", constants, programs.data_ptr(), programs.nbytes, stream)
            _call(
                "cuLaunchKernel",
                entry_point,
                *grid,
                *block,
                0,  # bytes of dynamic shared memory
                stream,
                ctypes.addressof(parameters),
                0,  # no extra options
            )
        finally:
            _call("cuCtxPopCurrent")

    return run
