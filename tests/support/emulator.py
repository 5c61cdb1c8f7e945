"""A stand-in for the CUDA driver. The real launcher calls it, and it runs the real kernels."""

import ctypes
import platform
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from neuroevo.kernels import cards, gpu, launch, nvrtc
from neuroevo.kernels.cache import cached
from neuroevo.kernels.compiler import processor
from neuroevo.kernels.source import Kernel

SHIM = Path(__file__).with_name("cuda_shim.h").read_text()
STREAM = 0x5EED
OK = 0


class KernelFault(Exception):
    pass


def build_program(source, sanitizer):
    flags = [
        "-std=c++20",
        "-O0" if sanitizer else "-O1",  # optimizing the checks takes longer than running them
        "-ffp-contract=off",
        "-fno-strict-aliasing",
        "-march=native",
        "-pthread",
    ]
    if sanitizer:
        flags += [f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"]
    text = SHIM.replace("// KERNEL SOURCE", source)

    def build():
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                ["g++", "-x", "c++", *flags, "-", "-o", f"{folder}/program"],
                input=text.encode(),
                check=True,
            )
            return Path(folder, "program").read_bytes()

    path = cached("emulated", ".program", text, [*flags, processor()], build)
    path.chmod(0o755)
    return path


def run_saved_launch(command, header, packed, values, trailer=b""):
    """Sends a program a launch's packed arguments and its tensors, and takes the tensors back."""
    arrays = [
        (getattr(type(packed), name).offset, getattr(packed, name) or 0, value.nbytes)
        for name, value in values.items()
        if isinstance(value, torch.Tensor)
    ]
    message = header + struct.pack("q", ctypes.sizeof(packed)) + bytes(packed)
    message += struct.pack("q", len(arrays))
    for offset, address, size in arrays:
        message += struct.pack("2q", offset, size) + ctypes.string_at(address, size)
    result = subprocess.run(command, input=message + trailer, capture_output=True, timeout=300)
    if result.returncode or result.stderr:
        raise KernelFault(result.stderr.decode()[:3000])
    position = 0
    for _, address, size in arrays:
        ctypes.memmove(address, result.stdout[position : position + size], size)
        position += size


class Driver:
    constants = b""

    def __init__(self, sanitizer):
        self.sanitizer = sanitizer
        self.contexts = []
        self.launched = []
        self.calls = {}

    def cuInit(self, flags):
        return (OK,)

    def cuDeviceGet(self, index):
        return OK, "device"

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, "context"

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)
        return (OK,)

    def cuCtxPopCurrent(self):
        return OK, self.contexts.pop()

    def cuModuleLoadData(self, image):
        assert self.contexts
        return OK, build_program(image.decode(), self.sanitizer)

    def cuModuleGetFunction(self, module, name):
        assert name == b"kernel"
        return OK, module

    def cuModuleGetGlobal(self, module, name):
        assert name == b"constants"
        return OK, "constants", 64_000

    def cuMemcpyDtoDAsync(self, to, source, size, stream):
        assert (to, stream) == ("constants", STREAM) and size <= 64_000
        self.constants = ctypes.string_at(source, size)
        return (OK,)

    def cuLaunchKernel(
        self, program, blocks, gy, gz, threads, by, bz, shared, stream, parameters, extra
    ):
        assert self.contexts
        assert (gy, gz, by, bz) == (1, 1, 1, 1)
        assert (shared, stream, extra) == (0, STREAM, 0)
        assert 0 < blocks < 2**31 and threads in (nvrtc.BLOCK, nvrtc.BARRIER_BLOCK)
        arguments, count = (ctypes.c_void_p * 2).from_address(parameters)
        layout, values = self.calls[arguments]
        header = struct.pack("3q", blocks, threads, ctypes.c_int64.from_address(count).value)
        # ThreadSanitizer cannot map its shadow memory under the address randomization of recent
        # kernels.
        prefix = []
        if self.sanitizer and shutil.which("setarch"):
            prefix = ["setarch", platform.machine(), "-R"]
        received = layout.from_address(arguments)
        run_saved_launch([*prefix, program], header, received, values, self.constants)
        return (OK,)


def emulate_cuda(monkeypatch, sanitizer=None):
    """From here on, launches on CPU tensors take the CUDA path."""
    if not shutil.which("g++") or platform.system() != "Linux":
        pytest.skip("emulating CUDA needs g++ on Linux")
    driver = Driver(sanitizer)
    pack = Kernel.pack

    def watched_pack(kernel, values):
        packed = pack(kernel, values)
        # The driver itself gets only pointers.
        driver.calls[ctypes.addressof(packed)] = (type(packed), values)
        driver.launched.append(kernel.name)
        return packed

    def source_as_image(kernel, architecture):
        return SimpleNamespace(read_bytes=lambda: nvrtc.cuda_source(kernel).encode())

    monkeypatch.setattr(Kernel, "pack", watched_pack)
    monkeypatch.setattr(launch, "uses_cuda", lambda device: True)
    monkeypatch.setattr(nvrtc, "bindings", {"driver": driver}.__getitem__)
    monkeypatch.setattr(nvrtc, "cubin_for", source_as_image)
    monkeypatch.setattr(cards, "architecture_of", lambda gpu: "sm_90")
    monkeypatch.setattr(
        torch.cuda, "current_stream", lambda device: SimpleNamespace(cuda_stream=STREAM)
    )
    for name in ("_function", "_context"):  # fresh caches, so no emulated handle outlives the test
        monkeypatch.setattr(gpu, name, gpu.functools.cache(getattr(gpu, name).__wrapped__))
    return driver
