"""MuJoCo tasks on MuJoCo Warp, in float32. The task's functions run in torch, on views of Warp's arrays."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from neuroevo.errors import UserError, missing_extra
from neuroevo.evaluation.engines.accelerated import MAX_VALUE, START_TIME, model_for
from neuroevo.system.console import say
from neuroevo.tasks.mujoco_task import MujocoTask

CONTACTS, CONSTRAINT_ROWS = 64, 256  # room for each world; a world that needs more fails


@dataclass(frozen=True)
class _Batch:
    views: SimpleNamespace
    reset: Callable[[], None]
    forward: Callable[[], None]
    step: Callable[[], None]


class WarpWorlds:
    def __init__(self, task: MujocoTask, device: torch.device) -> None:
        try:
            import mujoco_warp
            import warp
        except ImportError:
            raise missing_extra("--sim warp", "warp") from None
        warp.config.log_level = warp.LOG_WARNING  # it would print to stdout
        self.warp, self.engine, self.task, self.device = warp, mujoco_warp, task, device
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self.host_model, self.batches = model_for(task, "MuJoCo Warp"), dict[int, _Batch]()
        if device.type == "cuda" and not warp.is_cuda_available():
            raise UserError(f"Warp does not see {device}; use --device cpu")
        try:
            with warp.ScopedDevice(str(device)):
                self.model = mujoco_warp.put_model(self.host_model)
            self.model.opt.warn_overflow = (
                0  # its kernels would print to stdout; such worlds are counted as failed
            )
        except NotImplementedError as error:
            raise UserError(
                f"MuJoCo Warp cannot run this model: {error}; use --sim mujoco"
            ) from None

    def _on_torchs_stream(
        self, work: Callable[[], None], as_graph: bool = False
    ) -> Callable[[], None]:
        """Work on one stream runs in order, so neither side waits on the host. A graph saves the launches' cost."""
        warp, name = self.warp, str(self.device)

        def run() -> None:
            stream = warp.stream_from_torch(self.device) if self.device.type == "cuda" else None
            with warp.ScopedDevice(name), warp.ScopedStream(stream):
                work() if graph is None else warp.capture_launch(graph)

        graph = None
        if as_graph and self.device.type == "cuda":
            with warp.ScopedDevice(name), warp.ScopedCapture() as capture:
                work()
            graph = capture.graph
        return run

    def _make_batch(self, count: int) -> _Batch:
        engine, model, began = self.engine, self.model, time.perf_counter()
        if not self.batches:
            say("compiling the model on MuJoCo Warp (cached for the next run) ...")
        with self.warp.ScopedDevice(str(self.device)):
            data = engine.make_data(
                self.host_model, nworld=count, nconmax=CONTACTS, njmax=CONSTRAINT_ROWS
            )

        def step() -> None:
            for _ in range(self.task.frame_skip):
                engine.step(model, data)
            if "cfrc_ext" in self.task.fields:
                engine.rne_postconstraint(model, data)

        self._on_torchs_stream(step)()  # loads the kernels, which a capture may not do
        if not self.batches:
            say(f"compiled in {time.perf_counter() - began:.1f} s")
        names = {*self.task.fields, "qpos", "qvel", "ctrl", "time", "overflow"}
        return _Batch(
            SimpleNamespace(**{name: self.warp.to_torch(getattr(data, name)) for name in names}),
            self._on_torchs_stream(lambda: engine.reset_data(model, data)),
            self._on_torchs_stream(lambda: engine.forward(model, data)),
            self._on_torchs_stream(step, as_graph=True),
        )

    def reset(self, seeds: Tensor) -> Tensor:
        if len(seeds) not in self.batches:
            self.batches[len(seeds)] = self._make_batch(len(seeds))
        self.batch = self.batches[len(seeds)]
        data = self.batch.views
        self.batch.reset()
        data.qpos[:], data.qvel[:] = map(torch.from_numpy, self.task.starts(seeds.tolist()))
        data.time[:], data.overflow[:] = START_TIME, 0
        if "cfrc_ext" in self.task.fields:
            data.cfrc_ext[:] = 0
        self.batch.forward()
        self.position = self.task.position(torch, data).clone()
        return self.task.observe(torch, data)

    def step(self, actions: Tensor, live: Tensor) -> tuple[Tensor, ...]:
        data = self.batch.views
        data.ctrl[:], clock = actions, data.time.clone()
        self.batch.step()
        observation, reward, terminated, bonus, self.position = self.task.transition(
            torch, data, actions, self.position
        )
        stable = (torch.cat([data.qpos, data.qvel], 1).abs() < MAX_VALUE).all(1) & (
            data.time > clock
        )
        return (
            observation,
            reward.where(stable & (data.overflow & self.out_of_room == 0), torch.nan),
            terminated,
            bonus,
        )

    @property
    def out_of_room(self) -> Any:
        """The overflow flags, but for a solver that has used up its iterations, which MuJoCo allows too."""
        return ~sum(int(flag) for flag in self.engine.OverflowType if "ITERATIONS" in flag.name)
