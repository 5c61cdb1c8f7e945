"""Builds kernels for NVIDIA GPUs with NVRTC. It needs no driver, no GPU and no nvcc."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neuroevo.errors import TrainingError, UserError
from neuroevo.kernels.cache import cached
from neuroevo.kernels.source import Kernel, defines

BLOCK = 64  # threads; small, so that modest populations spread over all multiprocessors
BARRIER_BLOCK = 256  # threads that share their instruction fetches; see cuda/rollout/task.h
OPTIONS = (
    "--std=c++20",
    "--fmad=false",
    "--device-as-default-execution-space",
    "--ptxas-options=-v",
)


@dataclass(frozen=True)
class Build:
    cubin: bytes  # or PTX, for an architecture such as compute_90
    log: str  # holds ptxas's report of registers, shared memory and spills


def bindings(name: str) -> Any:
    """Imports a module of cuda.bindings, and for "nvrtc" also loads the library behind it."""
    try:
        module = importlib.import_module(f"cuda.bindings.{name}")
        if name == "nvrtc":
            module.nvrtcVersion()  # the first call loads it, and raises if it is missing
    except (ImportError, RuntimeError):
        raise UserError(
            "the GPU kernels need cuda-bindings and NVRTC, "
            "which come with CUDA builds of torch on Linux; "
            "otherwise run: pip install cuda-bindings nvidia-cuda-nvrtc"
        ) from None
    return module


def checked(call: str, result: tuple[Any, ...]) -> Any:
    """Unpacks the result of a cuda.bindings call, and raises unless its status is success."""
    status, *values = result
    if int(status):
        raise TrainingError(f"{call} failed with {getattr(status, 'name', status)}")
    return values[0] if len(values) == 1 else tuple(values)


def version() -> str:
    major, minor = checked("nvrtcVersion", bindings("nvrtc").nvrtcVersion())
    return f"{major}.{minor}"


def block_size(kernel: Kernel) -> int:
    return BARRIER_BLOCK if "#define NE_BARRIERS " in kernel.specialization else BLOCK


def architecture_for(major: int, minor: int) -> str:
    """Returns what to build for a card of this compute capability.

    A card that NVRTC does not know gets PTX for the newest architecture before it, and its driver
    compiles that.
    """
    capability = 10 * major + minor
    known = checked("nvrtcGetSupportedArchs", bindings("nvrtc").nvrtcGetSupportedArchs())
    if capability in known:
        return f"sm_{capability}"
    older = [each for each in known if each < capability]
    if not older:
        raise UserError(
            f"NVRTC {version()} cannot build for a card of compute capability {major}.{minor}; "
            "use --device cpu"
        )
    return f"compute_{max(older)}"


def cuda_source(kernel: Kernel) -> str:
    return defines(cuda=True, block=block_size(kernel)) + kernel.source


def build(kernel: Kernel, architecture: str) -> Build:
    """Compiles for an architecture such as sm_90, or to PTX for one such as compute_90."""
    nvrtc = bindings("nvrtc")

    def call(name: str, *arguments: Any) -> Any:
        return checked(name, getattr(nvrtc, name)(*arguments))

    def fetch(what: str) -> bytes:
        content = bytearray(call(f"nvrtcGet{what}Size", program))
        call(f"nvrtcGet{what}", program, content)
        return bytes(content)

    source = cuda_source(kernel).encode()
    file_name = f"{kernel.name}.cu".encode()
    program = call("nvrtcCreateProgram", source, file_name, 0, [], [])  # with no headers
    try:
        options = [option.encode() for option in (*OPTIONS, f"--gpu-architecture={architecture}")]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if int(status):
            raise TrainingError(
                f"NVRTC could not build {kernel.name} for {architecture}:\n{log[:4000]}"
            )
        return Build(fetch("PTX" if architecture.startswith("compute_") else "CUBIN"), log)
    finally:
        call("nvrtcDestroyProgram", program)


def cubin_for(kernel: Kernel, architecture: str) -> Path:
    """Returns the cached result of `build`. The driver loads a binary and PTX alike."""
    toolchain = [version(), architecture, *OPTIONS]
    source = cuda_source(kernel)
    return cached(
        kernel.name, ".cubin", source, toolchain, lambda: build(kernel, architecture).cubin
    )
