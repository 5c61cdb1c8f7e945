"""Tries a user's MujocoTask, to find hooks that are not pure functions of what they are given.

A kernel traces each hook once, and every engine calls one task object for all of its worlds.
"""

import copy
import zlib
from types import SimpleNamespace
from typing import Any, NamedTuple

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.console import warn
from neuroevo.system.generators import keeping_host_generators
from neuroevo.tasks.contents import changed, contents, generator_states
from neuroevo.tasks.mujoco.arrays import NUMPY, FieldShapes
from neuroevo.tasks.mujoco.hooks import Hooks
from neuroevo.tasks.mujoco.mujoco_task import MujocoTask, model_bytes
from neuroevo.tasks.mujoco.task_data import field_is_written, memory_is_written

WORLDS = 3
REPEATS = 12  # of one step, after which a short history has forgotten the others
_USE_MEMORY = "keep such values in data.memory, with the hooks start_memory and next_memory"


class SideEffect(NamedTuple):
    """An impurity of a task that is still right on MuJoCo itself. Each text follows "the task"."""

    cause: str
    remedy: str


def _model_checksum(model: mujoco.MjModel) -> int:
    return zlib.crc32(model_bytes(model))


def sample_step(hooks: Hooks, seed: int) -> tuple[SimpleNamespace, np.ndarray]:
    """Makes the fields of a few unlike worlds, and an action for each, to try the hooks on."""
    task = hooks.task
    model = task.model
    generator = np.random.default_rng(seed)
    worlds = [mujoco.MjData(model) for _ in range(WORLDS)]
    for index, data in enumerate(worlds):
        data.qpos, data.qvel = task.start(WORLDS * seed + index)
        data.qvel += generator.uniform(-0.1, 0.1, model.nv)
        mujoco.mj_step(model, data)
    shapes = FieldShapes(model, dict.fromkeys(["qpos", "qvel", *hooks.fields]))
    arrays = shapes.batch(WORLDS, lambda name: np.array([getattr(w, name) for w in worlds]))
    space = task.action_space
    action = generator.uniform(-1, 1, (WORLDS, *space.shape)).clip(space.low, space.high)
    return arrays, action


class _Trial:
    """Two unlike steps of a few worlds, which can be run through the hooks in any order."""

    def __init__(self, task: MujocoTask) -> None:
        self.task = task
        self.hooks = Hooks(task, measured=True)
        self.steps = [sample_step(self.hooks, seed) for seed in range(2)]

    def run(self, step: int, hooks: Hooks | None = None) -> Any:
        """Runs a step through the hooks, and returns the contents of all that they give."""
        hooks = hooks or self.hooks
        all_fields, action = copy.deepcopy(self.steps[step])
        arrays = SimpleNamespace(**{name: getattr(all_fields, name) for name in hooks.fields})
        task_state = hooks.begin_on_host(arrays, range(WORLDS))
        memory = task_state.memory.copy()
        drive = hooks.drive(NUMPY, all_fields.qpos, all_fields.qvel, task_state, action)
        after = hooks.transition(NUMPY, arrays, task_state, action)
        written = changed(contents(self.steps[step][0]), contents(all_fields))
        if written:
            raise field_is_written(written[0])
        if not np.array_equal(memory, task_state.memory, equal_nan=True):
            raise memory_is_written()
        return contents([task_state, drive, after])

    def reads(self, attribute: str) -> bool:
        """Whether the hooks of a step need this attribute of the task."""
        hooks = copy.copy(self.hooks)
        hooks.task = copy.copy(self.task)
        vars(hooks.task)[attribute] = object()
        try:
            self.run(0, hooks)
        except Exception:
            return True
        return False

    def check_start(self) -> None:
        task = self.task
        first = contents(task.start(0))
        attributes = contents(vars(task))
        model = _model_checksum(task.model)
        shared = set()
        for seed in range(1, 5):
            task.start(seed)
            shared.update(changed(attributes, contents(vars(task))))
            if _model_checksum(task.model) != model:
                raise UserError(
                    "the task changes its model in start, and all worlds share that model; "
                    "draw each episode's own in the hook vary_model"
                )
        needed = sorted(filter(self.reads, shared))
        if needed:
            raise UserError(
                f"the task sets self.{needed[0]} in start, and all worlds would share the last; "
                "give it from the hook start_memory, and read it in data.memory"
            )
        if contents(task.start(0)) != first:
            warn("the task's start does not depend on its seed alone, so runs will not repeat")

    def check_steps(self) -> SideEffect | None:
        task = self.task
        self.run(1)  # a hook may fill a cache on its first call
        model = _model_checksum(task.model)
        attributes = contents(vars(task))
        generators = generator_states(vars(task).values())
        results = [self.run(0)]
        kept = changed(attributes, contents(vars(task)))
        if _model_checksum(task.model) != model:
            raise UserError(
                "the task changes its model during a step, and all worlds share that model; "
                "use the hook vary_model for each episode's own, or velocity_push for a push"
            )
        results += [self.run(0) for _ in range(REPEATS)]
        is_pure = all(result == results[0] for result in results)
        has_settled = results[-1] == results[-2]
        draws = generator_states(vars(task).values()) != generators

        needed = list(filter(self.reads, kept))
        if needed and not is_pure:
            raise UserError(
                f"the task keeps self.{needed[0]} from one step to the next, and that would mix up "
                f"worlds and episodes; {_USE_MEMORY}"
            )
        if not is_pure and has_settled and not draws:
            raise UserError(f"the task's results depend on its earlier calls; {_USE_MEMORY}")
        if draws or not is_pure:
            return SideEffect(
                "draws random numbers of its own in a step",
                "draw them from data.random, and it can be fused and will repeat exactly",
            )
        if kept:
            return SideEffect(f"changes self.{kept[0]}, which all worlds share", _USE_MEMORY)
        return None


def find_side_effect(task: MujocoTask) -> SideEffect | None:
    """Refuses a task that is wrong on every engine, and warns of one that needs MuJoCo itself."""
    with keeping_host_generators(), np.errstate(all="ignore"):
        try:
            trial = _Trial(task)
            trial.run(0)
        except UserError:
            raise
        except Exception:  # it may be written for one engine, which will report any real fault
            return None
        trial.check_start()
        found = trial.check_steps()
    if found:
        warn(f"the task {found.cause}, so only --sim mujoco can run it; {found.remedy}")
    return found
