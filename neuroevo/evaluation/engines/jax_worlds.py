"""Runs a pair of JAX functions as batched worlds. Arrays cross between torch and JAX by DLPack, without copies."""

import contextlib
import functools
import io
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.errors import UserError, missing_extra
from neuroevo.kernels import cpu
from neuroevo.kernels.cache import cache_folder
from neuroevo.system.console import say

CPU_CHUNK = 64  # worlds a call. XLA keeps about one core busy, so chunks run side by side, and finished ones not at all.


@functools.cache
def import_jax(purpose: str) -> Any:
    """JAX, set up before its first use unless the user has chosen otherwise."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # torch shares the GPU
    if "LOCAL_RANK" in os.environ:
        os.environ.setdefault("JAX_CUDA_VISIBLE_DEVICES", os.environ["LOCAL_RANK"])
    try:
        import jax

        with contextlib.redirect_stdout(io.StringIO()):  # it prints a line if Warp is missing
            import mujoco.mjx  # noqa: F401
    except ImportError:
        raise missing_extra(purpose, "jax") from None
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    return jax


def jax_device(jax: Any, device: torch.device) -> Any:
    """JAX's handle of the device that torch is using."""
    if device.type == "cpu":
        return jax.devices("cpu")[0]
    with contextlib.suppress(RuntimeError, StopIteration):
        return next(gpu for gpu in jax.devices("gpu") if gpu.local_hardware_id == device.index)
    raise UserError(
        f'JAX does not see {device}; install its CUDA build (pip install "jax[cuda13]") or use --device cpu'
    )


class JaxWorlds:
    """`start(row)` gives one world's (state, observation) from its row of `start_rows(seeds)`.

    `step(state, action)` gives (state, observation, reward, terminated, bonus). Both are compiled once, for a fixed
    number of worlds; other numbers are played in chunks of that size.
    """

    observation_space: Any = None
    action_space: Any = None

    def __init__(
        self,
        name: str,
        device: torch.device,
        worlds: int,
        start_rows: Callable[[list[int]], np.ndarray],
        start: Callable[..., Any],
        step: Callable[..., Any],
    ) -> None:
        self.jax = import_jax(name)
        self.name, self.device, self.start_rows = name, jax_device(self.jax, device), start_rows
        self.on_cpu = device.type == "cpu"
        self.chunk = -(-worlds // -(-worlds // CPU_CHUNK)) if self.on_cpu else worlds
        self.functions = start, step
        self.compiled: tuple[Any, Any] | None = None
        self.pool = ThreadPoolExecutor(cpu.thread_count())

    def _compile(self, rows: Any, outputs: int) -> tuple[Any, Any]:
        jax, (start, step) = self.jax, self.functions
        numpy, began = jax.numpy, time.perf_counter()
        say(f"compiling {self.name} for {self.chunk} worlds (cached for the next run) ...")
        actions = jax.device_put(np.zeros((self.chunk, outputs), np.float32), self.device)

        def start_all(rows: Any) -> Any:
            state, observation = jax.vmap(start)(rows)
            # A weakly typed leaf would change its type in the first step.
            return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state), observation.astype(
                "float32"
            )

        def step_all(state: Any, actions: Any) -> Any:
            after, observation, *signals = jax.vmap(step)(state, actions)
            after = jax.tree.map(lambda new, old: new.astype(old.dtype), after, state)
            return (
                after,
                observation.astype("float32"),
                numpy.stack(signals, axis=1, dtype="float32"),
            )

        # The default would let a GPU multiply matrices in 10 bits, which is too coarse for contacts.
        with jax.default_device(self.device), jax.default_matmul_precision("highest"):
            starter = jax.jit(start_all).lower(rows).compile()
            stepper = jax.jit(step_all).lower(starter(rows)[0], actions).compile()
        say(f"compiled in {time.perf_counter() - began:.1f} s")
        return starter, stepper

    def _joined(self, parts: list[Tensor]) -> Tensor:
        return (parts[0] if len(parts) == 1 else torch.cat(parts))[: self.count]

    def reset(self, seeds: Tensor) -> Tensor:
        self.count, rows = len(seeds), self.start_rows(seeds.tolist())
        rows = np.concatenate([rows, rows[:1].repeat(-self.count % self.chunk, 0)])
        chunks = [
            self.jax.device_put(part, self.device)
            for part in np.split(rows, len(rows) // self.chunk)
        ]
        self.compiled = self.compiled or self._compile(chunks[0], self.action_space.shape[0])
        self.states, observations = map(list, zip(*map(self.compiled[0], chunks), strict=True))
        self.observations = [torch.from_dlpack(part) for part in observations]
        self.signals = [part.new_zeros(self.chunk, 3) for part in self.observations]
        return self._joined(self.observations)

    def step(self, actions: Tensor, live: Tensor) -> tuple[Tensor, ...]:
        padding = -self.count % self.chunk
        parts = (
            torch.nn.functional.pad(actions, (0, 0, 0, padding)) if padding else actions
        ).split(self.chunk)

        def advance(index: int) -> None:
            assert self.compiled is not None
            # On a GPU each side passes its stream to the other, which orders the work without stopping the host.
            self.states[index], *results = self.compiled[1](
                self.states[index], self.jax.dlpack.from_dlpack(parts[index])
            )
            self.observations[index], self.signals[index] = map(torch.from_dlpack, results)

        due = [
            index
            for index, part in enumerate(live.split(self.chunk))
            if not self.on_cpu or part.any()
        ]
        list((self.pool.map if self.on_cpu and len(due) > 1 else map)(advance, due))
        return self._joined(self.observations), *self._joined(self.signals).unbind(1)
