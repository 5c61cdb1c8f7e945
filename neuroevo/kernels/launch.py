"""Registers kernels as PyTorch operators, and sends each launch to its tensors' device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

from neuroevo.kernels import cpu, gpu
from neuroevo.kernels.source import Kernel

# torch.library.custom_op would import dynamo, which adds seconds to start-up.
_LIBRARY = torch.library.Library("neuroevo", "DEF")
_recorded: ContextVar[list[Any] | None] = ContextVar("recorded", default=None)


def operator(schema: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Defines torch.ops.neuroevo.NAME from a function that allocates its outputs and calls `launch`.

    `launch` does nothing for tensors without storage, so the one function is also the fake implementation.
    """

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _LIBRARY.define(function.__name__ + schema)
        for backend in ("CPU", "CUDA", "Meta"):
            _LIBRARY.impl(function.__name__, function, backend)
        return getattr(torch.ops.neuroevo, function.__name__).default

    return register


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def uses_cuda(device: torch.device) -> bool:
    return device.type == "cuda"


def uninitialized(
    like: torch.Tensor, *shape: int, dtype: torch.dtype = torch.float32
) -> torch.Tensor:
    """An output that a kernel is about to fill."""
    return like.new_empty(shape, dtype=dtype)


def launch(kernel: Kernel, items: int, cost: int, grain: int = 0, /, **arguments: Any) -> None:
    """Runs `items` items of about `cost` operations each; `cost` and `grain` guide the CPU's threads."""
    devices = {value.device for value in arguments.values() if isinstance(value, torch.Tensor)}
    if len(devices) != 1:
        raise ValueError(
            f"kernel {kernel.name} got tensors on several devices: {sorted(map(str, devices))}"
        )
    (device,) = devices
    if device.type == "meta" or not items:
        return
    run = (
        gpu.prepare(kernel, items, arguments, device)
        if uses_cuda(device)
        else cpu.prepare(kernel, items, cost, arguments, grain)
    )
    if (recorded := _recorded.get()) is None:
        run()
    else:
        recorded.append((run, arguments))


def prepared(operator: Callable[..., Any], *arguments: Any) -> tuple[Any, Callable[[], None]]:
    """An operator's outputs, not yet filled, and a call that runs it on these same tensors at little cost."""
    recorded: list[tuple[Callable[[], None], Any]] = []
    token = _recorded.set(recorded)
    try:
        outputs = operator(*arguments)
    finally:
        _recorded.reset(token)
    return outputs, lambda: recorded[0][0]()  # the record also keeps the tensors alive
