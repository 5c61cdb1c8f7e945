"""Estimates how long some work would take on the CPU and on a GPU, for `--device auto`.

One GPU thread is far slower than a core. So a step takes a GPU the same time for any number of
worlds until the card is full, and from there on the card is worth a fixed number of cores.

The constants are rounded from docs/performance.md. They can be a few times off, which matters
little: that picks the slower device only where the two are close.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from neuroevo.errors import UserError
from neuroevo.kernels import cards, nvrtc
from neuroevo.kernels.cache import is_cached
from neuroevo.kernels.compiler import library_for
from neuroevo.kernels.source import Kernel
from neuroevo.settings.config import Config
from neuroevo.settings.registry import Pace

H200_MULTIPROCESSORS = 132
CORE_SECONDS_PER_OPERATION = 1e-10  # in a fused rollout, where a core steps several worlds at once
GPU_HOST_SECONDS = 3e-3  # per generation, for launches and for waiting on their results
GPU_START_SECONDS = 1.0  # to open the card; a guess
# Per character of a kernel's source.
CPU_COMPILE_SECONDS = 1e-5
GPU_COMPILE_SECONDS = 2.5e-5
OPEN_ENDED_GENERATIONS = 300  # taken for work that has no limit, or only a target


@dataclass(frozen=True)
class Length:
    """How long one rank's work goes on: until the first of these limits. By default, one batch."""

    generations: float = 1
    env_steps: float = math.inf
    seconds: float = math.inf
    horizon: int = 0  # above 0, cuts episodes short of the task's own limit

    @classmethod
    def of_run(cls, config: Config, ranks: int) -> "Length":
        has_limit = config.generations or config.max_env_steps or config.time_limit
        return cls(
            generations=(config.generations or math.inf) if has_limit else OPEN_ENDED_GENERATIONS,
            env_steps=(config.max_env_steps or math.inf) / ranks,
            seconds=config.time_limit or math.inf,
            horizon=config.training_horizon,
        )


@dataclass(frozen=True)
class Machine:
    threads: int
    multiprocessors: int  # of its GPU


class Seconds(NamedTuple):
    cpu: float
    gpu: float


def generation_seconds(pace: Pace, worlds: int, steps: int, machine: Machine) -> Seconds:
    """For `worlds` episodes of `steps` steps each."""
    episode = steps * pace.core_step_seconds
    card_in_cores = pace.h200_in_cores * machine.multiprocessors / H200_MULTIPROCESSORS
    return Seconds(
        cpu=episode * math.ceil(worlds / machine.threads),
        gpu=episode * max(pace.gpu_thread_slowness, worlds / card_in_cores) + GPU_HOST_SECONDS,
    )


def whole_seconds(pace: Pace, worlds: int, steps: int, length: Length, machine: Machine) -> Seconds:
    """Under a time limit, the work is what the CPU would get done in that time."""
    generation = generation_seconds(pace, worlds, steps, machine)
    generations = min(
        length.generations,
        length.env_steps / (worlds * steps),
        length.seconds / generation.cpu,
    )
    generations = max(1, generations)
    return Seconds(
        cpu=pace.cpu_compile_seconds + generations * generation.cpu,
        gpu=pace.gpu_compile_seconds + generations * generation.gpu + GPU_START_SECONDS,
    )


def _cpu_compile_seconds(kernel: Kernel) -> float:
    try:
        if is_cached(lambda: library_for(kernel.name, kernel.source)):
            return 0
    except UserError:  # there is no compiler
        return math.inf
    return CPU_COMPILE_SECONDS * len(kernel.source)


def _gpu_compile_seconds(kernel: Kernel, gpu: int) -> float:
    if is_cached(lambda: nvrtc.cubin_for(kernel, cards.architecture_of(gpu))):
        return 0
    return GPU_COMPILE_SECONDS * len(kernel.source)


def rollout_pace(pace: Pace, rollout: Kernel, operations: int, gpu: int) -> Pace:
    """The fused simulator's pace, for a kernel whose step takes this many operations."""
    return replace(
        pace,
        core_step_seconds=operations * CORE_SECONDS_PER_OPERATION,
        cpu_compile_seconds=_cpu_compile_seconds(rollout),
        gpu_compile_seconds=_gpu_compile_seconds(rollout, gpu),
    )


def machine_with(gpu: int, threads: int) -> Machine:
    return Machine(threads, torch.cuda.get_device_properties(gpu).multi_processor_count)
