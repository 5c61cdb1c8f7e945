"""The kernels alone: what ptxas counts in them, and their rate under low-rank noise."""

import re
import struct
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.measure import Figures, Pair, median_pair
from neuroevo.controllers.controller import Controller
from neuroevo.controllers.formulas import Formulas
from neuroevo.controllers.network import Network
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.evaluation.fused.backend import FusedSimulator, fused_dynamics
from neuroevo.evaluation.simulator import Batch, SimulatorRequest
from neuroevo.kernels import cpu, nvrtc
from neuroevo.kernels.random import Key
from neuroevo.kernels.source import Kernel
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.task import Task

ARCHITECTURE = "sm_90"
CPU = torch.device("cpu")

# Each takes the numbers of inputs and outputs.
CONTROLLERS: dict[str, Callable[[int, int], Controller]] = {
    "linear": lambda *shape: Network("linear", *shape),
    "mlp 16": lambda *shape: Network("mlp", *shape, (16,)),
    "mlp 64x64": lambda *shape: Network("mlp", *shape, (64, 64)),
    "mlp 64x64, rank 1": lambda *shape: Network("mlp", *shape, (64, 64), noise_rank=1),
    "trees": lambda *shape: Formulas("tree", *shape, capacity=31),
}
ROLLOUTS = (
    ("Pendulum-v1", "mlp 16"),
    ("HalfCheetah-v5", "linear"),
    ("HalfCheetah-v5", "mlp 64x64"),
    ("HalfCheetah-v5", "mlp 64x64, rank 1"),
    ("HalfCheetah-v5", "trees"),
    ("Walker2d-v5", "linear"),
    ("Ant-v5", "linear"),
    ("Humanoid-v5", "linear"),
    ("Pusher-v5", "linear"),
)


class Footprint(NamedTuple):
    """Of a kernel on a GPU. Stack, spills and registers are per thread, and shared per block."""

    code_bytes: int
    stack_bytes: int
    spill_bytes: int  # of the stores
    shared_bytes: int
    registers: int
    compile_seconds: float


def _code_bytes(cubin: bytes) -> int:
    """The size of a 64-bit ELF file's executable sections."""
    executable = 0x4  # SHF_EXECINSTR
    (table,) = struct.unpack_from("<Q", cubin, 0x28)
    entry_size, entries = struct.unpack_from("<HH", cubin, 0x3A)
    total = 0
    for entry in range(entries):
        flags, size = struct.unpack_from("<8xQ16xQ", cubin, table + entry * entry_size)
        if flags & executable:
            total += size
    return total


def footprint(kernel: Kernel) -> Footprint:
    began = time.process_time()
    build = nvrtc.build(kernel, ARCHITECTURE)
    seconds = time.process_time() - began

    def reported(what: str) -> list[int]:
        return [int(count) for count in re.findall(rf"(\d+) {what}", build.log)]

    return Footprint(
        code_bytes=_code_bytes(build.cubin),
        stack_bytes=max(reported("bytes stack frame")),
        spill_bytes=max(reported("bytes spill stores")),
        shared_bytes=sum(reported("bytes smem")),  # ptxas leaves it out when there is none
        registers=max(reported("registers")),
        compile_seconds=seconds,
    )


def _simulator(task: Task, controller: Controller, device: torch.device) -> FusedSimulator:
    request = SimulatorRequest(
        task, controller, 1, "fused", str(device), tracks_moments=controller.uses_normalizer
    )
    return FusedSimulator(request, fused_dynamics(task))


def rollout_kernel(env: str, controller: str, make: Callable[[], Any] | None = None) -> Kernel:
    task = open_task(env, {}, None, make)
    made = CONTROLLERS[controller](task.info.observations.inputs, task.info.actions.outputs)
    return Kernel("rollout", _simulator(task, made, CPU).specialization)


def ptxas(device: str) -> Figures:
    """Code, stack and spill bytes, and compile time, for sm_90. It needs no GPU."""
    kernels = {f"{env}, {name}": rollout_kernel(env, name) for env, name in ROLLOUTS}
    for inputs in (17, 210 * 160 * 3):
        source = CONTROLLERS["mlp 64x64"](inputs, 6).kernel_source(tracks_moments=True)
        kernels[f"act, {inputs} inputs, mlp 64x64"] = Kernel("act", source)
    return {name: footprint(kernel)._asdict() for name, kernel in kernels.items()}


def _random_batch(network: Network, members: int, device: torch.device) -> Batch:
    """One group. Its actions are of about the same size for every network."""
    key = Key((0,), device)
    genes = network.member_floats if network.noise_rank else network.genes
    scale = max(network.widths) ** -0.5
    return Batch(
        genomes=scale * (key / "members").normal(members, genes),
        group_index=torch.zeros(members, dtype=torch.int32, device=device),
        observation_scaling=torch.tensor(
            Normalizer.identity(network.inputs).scaling[None], device=device
        ),
        seeds=np.zeros((1, 1), np.int64),
        shared=scale * (key / "shared").normal(1, network.genes) if network.noise_rank else None,
    )


def _rate_meter(task: Task, network: Network, device: torch.device) -> Callable[[], float]:
    """A call that gives env steps per second. On a CPU those are one thread's own seconds."""
    on_cpu = device.type == "cpu"
    clock = time.process_time if on_cpu else time.perf_counter
    backend = _simulator(task, network, device)
    batch = _random_batch(network, 256 if on_cpu else 32_768, device)

    def rate() -> float:
        began = clock()
        with cpu.using_threads(1):
            steps = int(backend.roll_out(batch).lengths.sum())
        return steps / (clock() - began)

    rate()  # compiles
    return rate


def low_rank(device: str) -> Figures:
    """Fused HalfCheetah's rate with an MLP 128x128, as a share of a linear policy's."""
    task = open_task("HalfCheetah-v5", {}, 250)
    shape = (task.info.observations.inputs, task.info.actions.outputs)
    place = torch.empty(0, device=device).device  # with the GPU's index
    linear = _rate_meter(task, Network("linear", *shape), place)
    figures = {}
    for name, rank in (("rank 1", 1), ("full noise", 0)):
        mlp = _rate_meter(task, Network("mlp", *shape, (128, 128), noise_rank=rank), place)
        pair = median_pair(Pair(mlp(), linear()) for _ in range(5))
        figures[name] = pair.figures("linear")
    return figures
