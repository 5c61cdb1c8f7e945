"""Runs JAX functions as batched worlds. Arrays cross to and from torch by DLPack, with no copy."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuroevo.errors import TrainingError, UserError
from neuroevo.evaluation.lockstep.worlds import Step
from neuroevo.kernels import cpu
from neuroevo.kernels.cache import compiling
from neuroevo.tasks.jax_envs import JaxStep
from neuroevo.tasks.jax_setup import import_jax
from neuroevo.tasks.measures import MeasureLayout
from neuroevo.tasks.task import Drawable, Task

# Worlds per call. XLA keeps about one core busy, so chunks run side by side, and finished ones
# do not run at all.
CPU_CHUNK = 64


def jax_device(jax: Any, device: torch.device) -> Any:
    """JAX's handle of the device that torch is using."""
    if device.type == "cpu":
        return jax.devices("cpu")[0]
    with contextlib.suppress(RuntimeError, StopIteration):
        return next(gpu for gpu in jax.devices("gpu") if gpu.local_hardware_id == device.index)
    raise UserError(
        f'JAX does not see {device}; install its CUDA build (pip install "jax[cuda13]") '
        "or use --device cpu. If an earlier run started JAX on another device, use a new process"
    )


class WorldFunctions(NamedTuple):
    start_rows: Callable[[list[int]], np.ndarray]  # on the host, a row for each seed
    start: Callable[[Any], tuple[Any, Any]]  # one world's state and observation, from its row
    step: Callable[[Any, Any], JaxStep]  # from one world's state and action
    check: Callable[[Any], None] | None = None  # on the host, of a chunk's states after each step


class JaxWorlds:
    """The functions are compiled once, for one number of worlds. Other numbers go in chunks."""

    def __init__(
        self, name: str, task: Task, device: torch.device, count: int, functions: WorldFunctions
    ) -> None:
        self.jax = import_jax(name)
        self.name = name
        self.env = task.env
        self.functions = functions
        self.outputs = task.info.actions.outputs
        self.device = jax_device(self.jax, device)
        self.on_cpu = device.type == "cpu"
        chunks = -(-count // CPU_CHUNK) if self.on_cpu else 1
        self.chunk = -(-count // chunks)
        self.compiled: tuple[Any, Any] | None = None  # `_start_all` and `_step_all`
        self.pool = ThreadPoolExecutor(cpu.thread_count())

    def _start_all(self, rows: Any) -> Any:
        states, observations = self.jax.vmap(self.functions.start)(rows)
        # A weakly typed leaf would change its type in the first step.
        states = self.jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), states)
        return states, observations.astype("float32")

    def _step_all(self, states: Any, actions: Any) -> Any:
        jax = self.jax
        step = jax.vmap(self.functions.step)(states, actions)
        self.layout = MeasureLayout.of(step.measures)
        states = jax.tree.map(lambda new, old: new.astype(old.dtype), step.state, states)
        signals = [step.reward, step.terminated, *step.measures.values()]
        columns = [signal.reshape(self.chunk, -1).astype("float32") for signal in signals]
        return states, step.observation.astype("float32"), jax.numpy.concatenate(columns, axis=1)

    def _compile(self, rows: Any) -> tuple[Any, Any]:
        jax = self.jax
        actions = jax.device_put(np.zeros((self.chunk, self.outputs), np.float32), self.device)
        # The default would let a GPU multiply matrices in 10 bits, too coarse for contacts.
        with (
            compiling(f"{self.name} for {self.chunk} worlds"),
            jax.default_device(self.device),
            jax.default_matmul_precision("highest"),
        ):
            start = jax.jit(self._start_all).lower(rows).compile()
            states, _ = start(rows)
            step = jax.jit(self._step_all).lower(states, actions).compile()
        return start, step

    def _joined(self, parts: list[Tensor]) -> Tensor:
        whole = parts[0] if len(parts) == 1 else torch.cat(parts)
        return whole[: self.count]

    def reset(self, seeds: Tensor) -> Tensor:
        self.count = len(seeds)
        rows = self.functions.start_rows(seeds.tolist())
        rows = np.concatenate([rows, rows[:1].repeat(-self.count % self.chunk, 0)])
        parts = np.split(rows, len(rows) // self.chunk)
        chunks = [self.jax.device_put(part, self.device) for part in parts]
        self.compiled = self.compiled or self._compile(chunks[0])
        self.states = []
        self.observations = []
        for chunk in chunks:
            states, observations = self.compiled[0](chunk)
            self.states.append(states)
            self.observations.append(torch.from_dlpack(observations))
        width = 2 + self.layout.width
        self.signals = [part.new_zeros(self.chunk, width) for part in self.observations]
        return self._joined(self.observations)

    def _advance(self, index: int, actions: Tensor) -> None:
        assert self.compiled is not None
        # On a GPU each side passes its stream to the other, which orders the work with no wait.
        # Torch hands over only the tensors of its current device.
        with contextlib.nullcontext() if self.on_cpu else torch.cuda.device(actions.device):
            handed_over = self.jax.dlpack.from_dlpack(actions)
        states, observations, signals = self.compiled[1](self.states[index], handed_over)
        if self.functions.check:
            self.functions.check(states)
        self.states[index] = states
        self.observations[index] = torch.from_dlpack(observations)
        self.signals[index] = torch.from_dlpack(signals)

    def step(self, actions: Tensor, live: Tensor) -> Step:
        padding = -self.count % self.chunk
        if padding:
            actions = torch.nn.functional.pad(actions, (0, 0, 0, padding))
        parts = actions.split(self.chunk)
        due = [i for i, part in enumerate(live.split(self.chunk)) if not self.on_cpu or part.any()]
        if self.on_cpu and len(due) > 1:
            list(self.pool.map(self._advance, due, [parts[index] for index in due]))
        else:
            for index in due:
                self._advance(index, parts[index])
        signals = self._joined(self.signals)
        measures = self.layout.split(signals[:, 2:])
        return Step(self._joined(self.observations), signals[:, 0], signals[:, 1], measures)

    def drawable(self) -> Drawable | None:
        """Returns the first world, for a video, if it is one of Brax's or Playground's models."""
        env = self.env
        if getattr(env, "mj_model", None) is None:
            return None
        return Drawable(env.mj_model, lambda: env.first_pose(self.states[0]), env.dt)


def _keys(seeds: list[int]) -> np.ndarray:
    """As jax.random.PRNGKey(seed) makes them."""
    return np.array([divmod(seed, 2**32) for seed in seeds], np.uint32)


def _require_room_for_contacts(states: Any) -> None:
    """On Warp, Playground's worlds share a pool of contacts whose size is fixed when they are made.

    Warp drops the contacts that do not fit, and the worlds would sink through the floor.
    """
    from mujoco.mjx.third_party.mujoco_warp import OverflowType

    data = states.data._impl
    if (np.asarray(data.overflow) & int(OverflowType.BROADPHASE | OverflowType.NARROWPHASE)).any():
        raise TrainingError(
            f"Warp's pool of {data.naconmax:,} contacts, which all worlds share, overflowed; "
            f"start again with --env-args naconmax={4 * max(1, data.naconmax)}, or with impl=jax"
        )


def env_worlds(task: Task, device: torch.device, count: int, measured: bool) -> JaxWorlds:
    """Makes the worlds of one of Brax's or Playground's own envs."""
    env = task.env
    on_warp = task.info.env_args.get("impl") == "warp"
    check = _require_room_for_contacts if on_warp else None
    functions = WorldFunctions(_keys, env.start, env.step, check)
    return JaxWorlds(env.name, task, device, count, functions)
