"""MuJoCo tasks on MuJoCo Warp, in float32. A task's functions run in torch, on Warp's arrays."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.errors import TrainingError, UserError, missing_extra
from neuroevo.evaluation.lockstep.accelerated import (
    MAX_VALUE,
    clock_offsets,
    model_for,
    start_fields,
)
from neuroevo.evaluation.lockstep.worlds import Step
from neuroevo.evaluation.variation import Variation
from neuroevo.kernels.cache import compiling
from neuroevo.system import clock
from neuroevo.system.console import say, warn
from neuroevo.tasks.mujoco.arrays import FieldShapes, TorchMath
from neuroevo.tasks.mujoco.hooks import Hooks, TaskState
from neuroevo.tasks.task import Task

# The room for each world. Contacts are pooled, so one world may use what the others leave.
# Room that runs out is doubled, up to the most.
CONTACTS = 64
MOST_CONTACTS = 1024
CONSTRAINT_ROWS = 256
MOST_CONSTRAINT_ROWS = 4096
# What one step hands to the next.
_STATE = (
    *("time", "qpos", "qvel", "act", "history", "plastic", "mocap_pos", "mocap_quat"),
    *("qacc_warmstart", "overflow"),
)
# Warp keeps these rotation matrices only as quaternions.
_QUATERNIONS = {
    "xmat": "xquat",
    "ximat": "xiquat",
    "geom_xmat": "geom_xquat",
    "site_xmat": "site_xquat",
}


@dataclass(frozen=True)
class _Batch:
    views: SimpleNamespace
    varied: dict[str, Tensor]  # the model's fields that each world has its own of
    reset: Callable[[], None]
    forward: Callable[[], None]
    step: Callable[[], None]


class WarpWorlds:
    def __init__(self, task: Task, device: torch.device, count: int, measured: bool) -> None:
        try:
            import mujoco_warp
            import warp
        except ImportError:
            raise missing_extra("--sim warp", "warp") from None
        warp.config.log_level = warp.LOG_WARNING  # it would print to stdout
        self.warp = warp
        self.engine = mujoco_warp
        self.device = device
        self.task = task.mujoco_task
        self.xp = TorchMath(torch, device)
        self.hooks = Hooks(self.task, measured)
        self.variation = Variation(self.task)
        # Warp places the geoms that cannot move only once, as the shared model has them.
        self.moves_geoms = bool({"geom_pos", "geom_quat"}.intersection(self.variation.names))
        self.state_names = _STATE + (("geom_xpos", "geom_xquat") if self.moves_geoms else ())
        self.shapes = FieldShapes(self.task.model, self.hooks.fields)
        self.host_model = model_for(self.variation.shared_model(), "MuJoCo Warp")
        self.start_fields = start_fields(self.task)
        self.clock_offsets = {
            name: self.xp.asarray(offset)
            for name, offset in clock_offsets(self.task).items()
            if name in self.hooks.fields
        }
        self.batches: dict[int, _Batch] = {}  # by their numbers of worlds
        self.overflow: str | None = None
        self.contacts = CONTACTS
        self.constraint_rows = CONSTRAINT_ROWS
        overflow = mujoco_warp.OverflowType
        self.out_of_contacts = int(overflow.BROADPHASE | overflow.NARROWPHASE | overflow.CCD)
        self.out_of_rows = int(overflow.NEFC | overflow.NJMAX_NNZ)
        # Every overflow but a solver that has used up its iterations, which MuJoCo allows too.
        self.out_of_room = ~sum(int(flag) for flag in overflow if "ITERATIONS" in flag.name)
        if device.type == "cuda" and not warp.is_cuda_available():
            raise UserError(f"Warp does not see {device}; use --device cpu")
        self.model = self._put_model({})
        self.varied_names = [name for name in self.variation.names if hasattr(self.model, name)]

    def _put_model(self, batch_sizes: dict[str, int]) -> Any:
        try:
            with self.warp.ScopedDevice(str(self.device)):
                model = self.engine.put_model(self.host_model, batch_sizes)
        except NotImplementedError as error:
            raise UserError(
                f"MuJoCo Warp cannot run this model: {error}; use --sim mujoco"
            ) from None
        # Its kernels would print to stdout. Such worlds are counted as failed instead.
        model.opt.warn_overflow = 0
        return model

    def _on_torchs_stream(
        self, work: Callable[[], None], as_graph: bool = False
    ) -> Callable[[], None]:
        """Work on one stream runs in order, so neither side waits. A graph saves on launches."""
        warp = self.warp
        name = str(self.device)

        def run() -> None:
            stream = warp.stream_from_torch(self.device) if self.device.type == "cuda" else None
            with warp.ScopedDevice(name), warp.ScopedStream(stream):
                if graph is None:
                    work()
                else:
                    warp.capture_launch(graph)

        graph = None
        if as_graph and self.device.type == "cuda":
            with warp.ScopedDevice(name), warp.ScopedCapture() as capture:
                work()
            graph = capture.graph
        return run

    @clock.paused()
    def _make_batch(self, count: int) -> _Batch:
        """Compiles the kernels that a batch of this size needs."""
        engine = self.engine
        model = self.model
        if self.varied_names:
            model = self._put_model(dict.fromkeys(self.varied_names, count))
        with self.warp.ScopedDevice(str(self.device)):
            data = engine.make_data(
                self.host_model, nworld=count, nconmax=self.contacts, njmax=self.constraint_rows
            )

        def step() -> None:
            for _ in range(self.task.frame_skip):
                engine.step(model, data)
            if "cfrc_ext" in self.hooks.fields:
                engine.rne_postconstraint(model, data)

        reset = self._on_torchs_stream(lambda: engine.reset_data(model, data))
        forward = self._on_torchs_stream(lambda: engine.forward(model, data))
        with nullcontext() if self.batches else compiling("the model on MuJoCo Warp"):
            for work in (reset, forward, self._on_torchs_stream(step)):
                work()  # loads the kernels, which a capture may not do
        names = {_QUATERNIONS.get(name, name) for name in self.hooks.fields}
        names |= {*self.state_names, *self.start_fields, "ctrl"}
        return _Batch(
            SimpleNamespace(**{name: self.warp.to_torch(getattr(data, name)) for name in names}),
            {name: self.warp.to_torch(getattr(model, name)) for name in self.varied_names},
            reset,
            forward,
            self._on_torchs_stream(step, as_graph=True),
        )

    def reset(self, seeds: Tensor) -> Tensor:
        if len(seeds) not in self.batches:
            self.batches[len(seeds)] = self._make_batch(len(seeds))
        self.batch = self.batches[len(seeds)]
        data = self.batch.views
        arrays = self.variation.arrays(seeds.tolist())
        for name, values in self.batch.varied.items():
            values.copy_(torch.from_numpy(arrays[name]))
        self.overflow = None
        self.batch.reset()
        data.qpos[:], data.qvel[:] = map(torch.from_numpy, self.task.starts(seeds.tolist()))
        for name, start in self.start_fields.items():
            getattr(data, name)[:] = self.xp.asarray(start)
        if self.moves_geoms:
            frames = self.variation.geom_frames(seeds.tolist())
            data.geom_xpos[:], data.geom_xquat[:] = map(torch.from_numpy, frames)
        data.overflow[:] = 0
        if "cfrc_ext" in self.hooks.fields:
            data.cfrc_ext[:] = 0
        self.batch.forward()
        key, memory = map(self.xp.asarray, self.hooks.keys_and_memories(seeds.tolist()))
        self._carry(self.hooks.begin(self.xp, self._fields(), key, memory))
        return self.task_state.observation

    def _carry(self, task_state: TaskState) -> None:
        """The observation may be a view of Warp's arrays, which the next step writes over."""
        self.task_state = task_state._replace(observation=task_state.observation.clone())

    def _fields(self) -> SimpleNamespace:
        arrays = vars(self.batch.views)
        arrays = arrays | {name: arrays[name] + each for name, each in self.clock_offsets.items()}
        for name in _QUATERNIONS.keys() & self.hooks.fields:
            columns = [self.xp.rotate(arrays[_QUATERNIONS[name]], axis) for axis in np.eye(3)]
            arrays[name] = torch.stack(columns, -1)
        return self.shapes.batch(len(arrays["time"]), arrays.__getitem__)

    def step(self, actions: Tensor, live: Tensor) -> Step:
        """A step that runs out of room is taken again with more."""
        data = self.batch.views
        drive = self.hooks.drive(self.xp, data.qpos, data.qvel, self.task_state, actions)
        if drive.qvel is not data.qvel:
            data.qvel[:] = drive.qvel
        state = {name: getattr(data, name) for name in self.state_names}
        before = {name: values.clone() for name, values in state.items() if values.numel()}
        while True:
            data = self.batch.views
            data.ctrl[:] = drive.ctrl
            self.batch.step()
            after = self.hooks.transition(self.xp, self._fields(), self.task_state, actions)
            is_bounded = (torch.cat([data.qpos, data.qvel], 1).abs() < MAX_VALUE).all(1)
            had_room = data.overflow & self.out_of_room == 0
            is_sound = is_bounded & (data.time > before["time"]) & had_room
            rewards = after.rewards.where(is_sound, torch.nan)
            # Last, because it waits for the device.
            if not self._asks_for_more_room(data.overflow * live):
                self._carry(after.task_state)
                return Step(
                    self.task_state.observation,
                    rewards,
                    after.terminated,
                    after.measures,
                    self.overflow,
                )
            self._move_to_new_batch(before)

    def _asks_for_more_room(self, overflow: Tensor) -> bool:
        """Doubles whatever ran out. A world with more than the most rows fails alone."""
        if not (overflow & (self.out_of_contacts | self.out_of_rows)).any():
            return False
        needs_contacts = bool((overflow & self.out_of_contacts).any())
        if needs_contacts and self.contacts >= MOST_CONTACTS:
            raise TrainingError(
                f"MuJoCo Warp's pool of contacts overflowed, at {self.contacts:,} per world; "
                "let fewer geoms collide (contype and conaffinity), or use --sim mujoco"
            )
        if needs_contacts:
            self.contacts *= 2
        elif self.constraint_rows < MOST_CONSTRAINT_ROWS:
            self.constraint_rows *= 2
        else:
            if not self.overflow:
                self.overflow = (
                    f"some worlds needed over {self.constraint_rows:,} constraint rows in MuJoCo "
                    "Warp, so they fail. Use --sim mujoco, or let fewer geoms collide"
                )
                warn(self.overflow)
            return False
        say(
            f"MuJoCo Warp ran out of room, and now has {self.contacts:,} contacts and "
            f"{self.constraint_rows:,} constraint rows per world"
        )
        return True

    def _move_to_new_batch(self, state: dict[str, Tensor]) -> None:
        count = len(state["time"])
        varied = self.batch.varied
        self.batch = self._make_batch(count)
        self.batches = {count: self.batch}
        for name, values in varied.items():
            self.batch.varied[name].copy_(values)
        self.batch.reset()
        for name, values in state.items():
            getattr(self.batch.views, name).copy_(values)
