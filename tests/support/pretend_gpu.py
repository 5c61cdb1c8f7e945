"""Two pretend GPUs, which hold torch's rules on where a tensor may be, on a machine with none.

    with pretend_gpu() as gpu:
        neuroevo.train("Pendulum-v1", device="cuda:1")
    assert gpu.kernels["rollout"]

Every tensor stays in host memory, and the CPU computes. A tensor's storage is labeled with the
device that it would be on, so views share the label. A torch function mode reports that label as
`.device`, passes it on to results, and raises where CUDA would.

It sees torch calls of the thread that entered it: not other processes, the inside of `backward`,
or the inside of JAX and Warp. Random draws on a pretend GPU come from the host's default generator.
"""

from collections import Counter
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import Tensor
from torch._C import _functorch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from neuroevo.kernels import launch
from support.cards import pretend_gpus
from support.emulator import emulate_cuda

CPU = torch.device("cpu")
# Without `device=` these give a host tensor, even if a size or a value is a tensor on a GPU.
FACTORIES = {"arange", "empty", "eye", "full", "linspace", "ones", "rand", "randn", "zeros"}
# These take operands from any device, and give a result on the device of the first.
CROSS_DEVICE = {"copy_", "expand_as", "reshape_as", "view_as", "new_tensor", "data"}
CROSS_DEVICE |= {"_has_compatible_shallow_copy_type"}  # Module.to asks this
# Other functions take a host tensor of no dimensions as a number.
NO_HOST_SCALARS = {"cat", "concat", "concatenate", "stack", "hstack", "vstack", "equal", "allclose"}
READS_HOST_MEMORY = {"numpy", "__array__", "__dlpack__"}
IN_PLACE_OPERATORS = {"__iand__", "__ior__", "__ixor__", "__ifloordiv__", "__imod__", "__ipow__"}


class PlacementError(Exception):
    """A real GPU would have refused this call."""


def storage_of(tensor):
    while _functorch.is_functorch_wrapped_tensor(tensor):  # as under torch.vmap
        tensor = _functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def device_of(tensor):
    storage = storage_of(tensor)
    return getattr(storage, "pretend_device", storage.device)


def label(tensor, device):
    if device.type == "cuda":
        storage_of(tensor).pretend_device = device


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def resolve_device(name):
    """Gives "cuda" the current GPU's index."""
    device = torch.device(name)
    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return CPU if device.type == "cpu" else device


class Generator(torch.Generator):
    """Stands in for torch.Generator, which cannot be made for CUDA without it."""

    device = CPU

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.device = resolve_device(device)
        return generator


class PretendGpu(TorchFunctionMode):
    """The mode is off while one of its methods runs, so torch calls there are the real ones."""

    def __init__(self):
        super().__init__()
        self.kernels = Counter()  # calls of each operator in torch.ops.neuroevo, on a GPU
        self.host_kernels = Counter()  # and on the host
        self.errors = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = function.__name__
        if name == "__get__":
            return self.read_attribute(function, *args)
        if name == "__set__":
            name = function.__self__.__name__
        if getattr(function, "namespace", None) == "neuroevo":
            return self.run_kernel(function, args, kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self.move(name, *args, **kwargs)

        operands = tensors_in(args, kwargs)
        if kwargs.get("device") is not None and name != "_parse_to":
            device = resolve_device(kwargs["device"])
            kwargs = kwargs | {"device": CPU if device.type == "cuda" else device}
        else:
            device = self.result_device(name, operands, args, kwargs)
        generator = kwargs.get("generator")
        if generator is not None and generator.device.type != device.type:
            self.refuse(f"{name} on {device} got a generator on {generator.device}")

        result = function(*args, **kwargs)
        if name in ("as_tensor", "asarray"):  # which share their argument's memory if they can
            return self.copy_to(result, device)
        for tensor in tensors_in(result):
            if not any(storage_of(tensor) is storage_of(operand) for operand in operands):
                label(tensor, device)
        return result

    def read_attribute(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", None)
        if name == "device":
            return device_of(tensor)
        if name in ("is_cuda", "is_cpu"):
            return name == f"is_{device_of(tensor).type}"
        value = getter(tensor)
        if name == "grad" and value is not None:
            label(value, device_of(tensor))
        return value

    def run_kernel(self, operator, args, kwargs):
        """Runs the operator's Python body under this mode, so what it allocates is checked too."""
        name = operator.__name__.removesuffix(".default")
        device = self.common_device(f"kernel {name}", tensors_in(args, kwargs))
        calls = self.kernels if device.type == "cuda" else self.host_kernels
        calls[name] += 1
        key = getattr(torch.DispatchKey, device.type.upper())
        body = torch.library.get_kernel(operator, key)
        with self:
            return body.call_boxed(torch.DispatchKeySet(key), *args, **kwargs)

    def move(self, name, tensor, *args, copy=False, **kwargs):
        """Does what `to`, `cpu`, `cuda` and `type_as` do."""
        if name in ("cpu", "cuda") and not args and "device" not in kwargs:
            args = (name,)
        if args and isinstance(args[0], Tensor):
            args = (device_of(args[0]), args[0].dtype, *args[1:])
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        converted = tensor.to(dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format)
        label(converted, device_of(tensor))
        return converted if device is None else self.copy_to(converted, resolve_device(device))

    def copy_to(self, tensor, device):
        if device_of(tensor) == device:
            return tensor
        copy = tensor.to(CPU if device.type == "cuda" else device, copy=True)
        label(copy, device)
        return copy

    def result_device(self, name, operands, args, kwargs):
        """Checks a call that names no device, and gives the device of its results."""
        if all(device_of(operand).type != "cuda" for operand in operands):
            return CPU
        first = device_of(operands[0])
        if name in READS_HOST_MEMORY:
            self.refuse(f"{name} of a tensor on {first}; call .cpu() first")
        if name in FACTORIES or (name in ("tensor", "as_tensor") and args[0] is not operands[0]):
            return CPU
        if name in CROSS_DEVICE:
            return first
        if name in ("__getitem__", "__setitem__"):
            self.check_indexing(*args)
            return first

        written = tensors_in(kwargs.get("out"))
        if name in IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__")):
            written = operands[:1]
        if name not in NO_HOST_SCALARS:
            operands = [each for each in operands if each.dim() or device_of(each) != CPU]
        return self.common_device(name, operands + written)

    def check_indexing(self, tensor, index, value=None):
        """Indices may be on the host. Assigning to a slice is a copy, which may cross devices."""
        device = device_of(tensor)
        parts = index if isinstance(index, tuple) else (index,)
        arrays = [part for part in tensors_in(parts) if part.dim() or part.dtype == torch.bool]
        for array in arrays:
            if device_of(array) not in (device, CPU):
                self.refuse(f"a tensor on {device} got indices on {device_of(array)}")
        is_advanced = arrays or any(isinstance(part, list | np.ndarray) for part in parts)
        if is_advanced and isinstance(value, Tensor) and value.dim():
            self.common_device("index_put_", [tensor, value])

    def common_device(self, name, tensors):
        devices = set(map(device_of, tensors))
        if len(devices) > 1:
            self.refuse(f"{name} got tensors on {' and '.join(sorted(map(str, devices)))}")
        return devices.pop()

    def refuse(self, message):
        self.errors.append(PlacementError(message))
        raise self.errors[-1]


@contextmanager
def pretend_gpu(emulated=False):
    """Makes cuda:0 and cuda:1 usable. The block fails even if it catches a PlacementError.

    The CPU's kernels run, or with `emulated` the CUDA kernels, which is far slower.
    """
    with pytest.MonkeyPatch.context() as patch, PretendGpu() as gpu:
        pretend_gpus(patch, count=2)
        if emulated:
            emulate_cuda(patch)
        else:
            patch.setattr(launch, "uses_cuda", lambda device: False)
        patch.setattr(torch, "Generator", Generator)
        patch.setattr(torch.cuda, "default_generators", (torch.default_generator,) * 2)
        patch.setattr(torch.cuda, "get_rng_state", lambda device: torch.get_rng_state())
        patch.setattr(torch.cuda, "set_rng_state", lambda state, device: torch.set_rng_state(state))
        try:
            yield gpu
        finally:
            if gpu.errors:
                raise gpu.errors[0]


def pretend_jax_gpu(monkeypatch):
    """JAX's CPU stands in for cuda:0. It gives tensors there, and takes only those."""
    import jax.dlpack

    cpus, to_jax, to_torch = jax.devices("cpu"), jax.dlpack.from_dlpack, torch.from_dlpack

    def from_the_gpu(tensor):
        if str(tensor.device) != "cuda:0":
            raise PlacementError(f"JAX on cuda:0 got a tensor on {tensor.device}")
        return to_jax(tensor.cpu())

    monkeypatch.setattr(jax, "devices", lambda backend=None: cpus)
    monkeypatch.setattr(jax.dlpack, "from_dlpack", from_the_gpu)
    monkeypatch.setattr(torch, "from_dlpack", lambda array: to_torch(array).to("cuda:0"))
    monkeypatch.setattr(torch.cuda, "device", nullcontext)


def pretend_warp_gpu(monkeypatch):
    """Warp's CPU stands in for cuda:0, with no streams or graphs. Its arrays are tensors there."""
    import warp

    scoped_device, to_torch = warp.ScopedDevice, warp.to_torch

    def on_the_gpu(array):
        view = to_torch(array)
        label(view, torch.device("cuda:0"))
        return view

    monkeypatch.setattr(warp, "is_cuda_available", lambda: True)
    monkeypatch.setattr(warp, "ScopedDevice", lambda device: scoped_device("cpu"))
    monkeypatch.setattr(warp, "ScopedCapture", lambda: nullcontext(SimpleNamespace(graph=None)))
    monkeypatch.setattr(warp, "stream_from_torch", lambda device: None)
    monkeypatch.setattr(warp, "to_torch", on_the_gpu)
