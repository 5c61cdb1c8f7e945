"""Registers kernels as PyTorch operators, and sends each launch to its tensors' device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch

from neuroevo.kernels import cpu, gpu
from neuroevo.kernels.source import Kernel

# torch.library.custom_op would import dynamo, which adds seconds to start-up.
_LIBRARY = torch.library.Library("neuroevo", "DEF")


class _Launch(NamedTuple):
    run: Callable[[], None]
    arguments: dict[str, Any]  # `run` has only the tensors' addresses, so this keeps them alive


# Within `prepared`, launches are added to this list instead of being run.
_recorded: ContextVar[list[_Launch] | None] = ContextVar("recorded", default=None)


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
    """An output that a kernel is about to fill."""
    return like.new_empty(shape, dtype=dtype)


def team_size(like: torch.Tensor) -> int:
    """The items that make one team; see cuda/core/warp.h."""
    return 32 if uses_cuda(like.device) else 1


def span(like: torch.Tensor) -> int:
    """How many neighboring values make an item: whole vectors on the CPU, and one on CUDA."""
    return 1 if uses_cuda(like.device) else 64


def launch(kernel: Kernel, items: int, cost: int, grain: int = 0, /, **arguments: Any) -> None:
    """Runs `items` items of a kernel on the device of its tensors.

    `cost`, an item's rough count of operations, and `grain`, the items that a thread takes at a
    time, guide the CPU's threads.
    """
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
        recorded.append(_Launch(run, arguments))


def prepared(operator: Callable[..., Any], *arguments: Any) -> tuple[Any, Callable[[], None]]:
    """Sets up an operator's launch without running it.

    Returns its outputs, not yet filled, and a call that runs it on these tensors at little cost.
    """
    recorded: list[_Launch] = []
    token = _recorded.set(recorded)
    try:
        outputs = operator(*arguments)
    finally:
        _recorded.reset(token)
    return outputs, lambda: recorded[0].run()  # holds on to the record, and so to the tensors
