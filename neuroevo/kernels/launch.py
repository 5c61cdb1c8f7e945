"""Registers kernels as PyTorch operators, and sends each launch to its tensors' device."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

from neuroevo.kernels import cpu, gpu
from neuroevo.kernels.source import Kernel

# torch.library.custom_op would import dynamo, which adds seconds to start-up.
_LIBRARY = torch.library.Library("neuroevo", "DEF")


# Within `prepared`, each launch is added to this list with its arguments, and is not run.
_recorded: ContextVar[list[Any] | None] = ContextVar("recorded", default=None)


def operator(*changed: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Defines torch.ops.neuroevo.NAME from a function that allocates outputs and calls `launch`.

    `changed` names the arguments that it writes into. `launch` does nothing for tensors without
    storage, so the same function is also the operator's fake implementation.
    """

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        name = function.__name__
        _LIBRARY.define(name + torch.library.infer_schema(function, mutates_args=changed))
        for backend in ("CPU", "CUDA", "Meta"):
            _LIBRARY.impl(name, function, backend)
        return getattr(torch.ops.neuroevo, name).default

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
    """Allocates an output that a kernel is about to fill."""
    return like.new_empty(shape, dtype=dtype)


def warp_size(like: torch.Tensor) -> int:
    """Returns the items that make one warp; see cuda/core/warp.h."""
    return 32 if uses_cuda(like.device) else 1


def span(like: torch.Tensor) -> int:
    """Counts the neighboring values in an item: full vectors on the CPU, and one on CUDA."""
    return 1 if uses_cuda(like.device) else 64


def launch(
    kernel: Kernel, names: Mapping[str, Any], items: int, cost: int, grain: int = 0, /, **more: Any
) -> None:
    """Runs `items` items of a kernel on the device of its tensors.

    Each field of the kernel's `Arguments` is looked up in `more`, and then in `names`, which are
    the operator's locals. `cost` is an item's rough count of operations, and `grain` is the items
    that a thread takes at a time. Both guide the CPU's threads.
    """
    given = {**names, **more}
    arguments = {name: given[name] for name in kernel.argument_names}
    devices = {value.device for value in arguments.values() if isinstance(value, torch.Tensor)}
    if len(devices) != 1:
        raise ValueError(
            f"kernel {kernel.name} got tensors on several devices: {sorted(map(str, devices))}"
        )
    (device,) = devices
    if device.type == "meta" or not items:
        return

    if uses_cuda(device):
        run = gpu.prepare(kernel, items, arguments, device)
    else:
        run = cpu.prepare(kernel, items, cost, arguments, grain)

    recorded = _recorded.get()
    if recorded is None:
        run()
    else:
        recorded.append((run, arguments))


def prepared(operator: Callable[..., Any], *arguments: Any) -> tuple[Any, Callable[[], None]]:
    """Sets up an operator's launch without running it.

    Returns its outputs, not yet filled, and a call that runs it on these tensors at little cost.
    """
    recorded: list[Any] = []
    token = _recorded.set(recorded)
    try:
        outputs = operator(*arguments)
    finally:
        _recorded.reset(token)
    # The launch has only the tensors' addresses, so the call holds on to the record of them.
    return outputs, lambda: recorded[0][0]()
