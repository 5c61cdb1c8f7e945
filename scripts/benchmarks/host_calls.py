"""Counts what a call would cost the host of a GPU. The counts are the same on any device."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

# The operators whose result, or its shape, the host must wait for.
_WAITING = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
_READS = (torch.Tensor.numpy, torch.Tensor.tolist)


class HostCalls(NamedTuple):
    operators: int  # views and copies to the host included
    waits: int
    bytes_read: int  # by the host


class _Operators(TorchDispatchMode):
    count = 0
    waits = 0

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        result = operator(*arguments, **keywords or {})
        is_copy = operator is torch.ops.aten._to_copy.default
        is_download = is_copy and arguments[0].is_cuda and not result.is_cuda
        if not is_download:  # which is counted with the read that follows it
            self.count += 1
        if any(tag in _WAITING for tag in operator.tags):
            self.waits += 1
        return result


class _Reads(TorchFunctionMode):
    """Reads of a tensor's elements. On a GPU each needs a copy and a wait."""

    count = 0
    size = 0

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if function in _READS:
            self.count += 1
            self.size += arguments[0].nbytes
        return function(*arguments, **keywords or {})


@contextlib.contextmanager
def counting() -> Iterator[Callable[[], HostCalls]]:
    """Gives a call that tells the counts so far, also after the `with` has ended."""
    with _Operators() as operators, _Reads() as reads:
        yield lambda: HostCalls(
            operators.count + reads.count, operators.waits + reads.count, reads.size
        )


def host_calls(call: Callable[[], Any]) -> HostCalls:
    with counting() as counts:
        call()
    return counts()
