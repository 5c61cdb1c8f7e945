"""Calls a NumpyTask's methods in order, on numbers or on symbols, and checks what they give."""

import copy
import inspect
import math
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn, Self

import gymnasium as gym
import numpy as np

from neuroevo.errors import UserError, unknown
from neuroevo.tasks.equations.numpy_task import NumpyTask
from neuroevo.tasks.equations.step_random import StepRandom
from neuroevo.tasks.keys import episode_key
from neuroevo.tasks.measures import REWARD_TERM, MeasureLayout, declared_measures

MOST_NUMBERS = 4096  # in a state, and in an observation
_REQUIRED = ("start", "next_state", "reward")
_OPTIONAL = ("observe", "terminated", "measures")
_DYNAMICS, _SENSORS = range(2)  # the streams of random numbers


class _Missing(UserError, AttributeError):
    """`hasattr` takes this for a no."""


class State(SimpleNamespace):
    """The `state` that a method gets. Its entries are attributes, and can be read by name."""

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def keys(self) -> Any:
        return vars(self).keys()

    def __getattr__(self, name: str) -> NoReturn:
        stranger = unknown("entry", name, vars(self))
        raise _Missing(f"the task reads state.{name}, which its start does not give: {stranger}")

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise _written(name)

    __setitem__ = __setattr__


def _written(name: str) -> UserError:
    return UserError(
        f"the task writes to state.{name}; return the new value from next_state, "
        f'as in {{"{name}": value}}'
    )


class World(NamedTuple):
    entries: dict[str, Any]  # the state's
    key: Any  # of the episode's random numbers
    steps: Any


class Transition(NamedTuple):
    world: World
    reward: Any
    terminated: Any
    measures: dict[str, Any]  # with the reward's terms


def _require_methods(task: NumpyTask) -> None:
    for name in (*_REQUIRED, *_OPTIONAL):
        given, default = getattr(task, name), getattr(NumpyTask, name)
        wanted = list(inspect.signature(default).parameters)
        form = f"`def {name}({', '.join(wanted)})`"
        if name in _REQUIRED and getattr(given, "__func__", None) is default:
            raise UserError(f"a NumpyTask needs the method {form}")
        try:
            inspect.signature(given).bind(*wanted[1:])
        except TypeError:
            raise UserError(f"the task's {name} must be {form}") from None


def _require_attributes(task: NumpyTask) -> None:
    space = getattr(task, "action_space", None)
    is_continuous = isinstance(space, gym.spaces.Box) and space.dtype.kind == "f"
    if not is_continuous and not isinstance(space, gym.spaces.Discrete):
        raise UserError(
            f"a NumpyTask's action_space must be a Box of floats or Discrete, not {space!r:.60}"
        )
    limit = task.max_episode_steps
    if limit is not None and not (isinstance(limit, int | np.integer) and 0 < limit < 2**31):
        raise UserError(f"max_episode_steps must be a whole number from 1, not {limit!r:.60}")


def _column_names(name: str, size: int, is_scalar: bool) -> list[str]:
    name = re.sub(r"^x(?=\d+$)", "x_", name)  # in a formula, x1 is the second observation
    return [name] if is_scalar or size == 1 else [f"{name}_{index}" for index in range(size)]


class Hooks:
    """The shapes of the state's entries and of the observation are those of the first episode."""

    def __init__(self, task: NumpyTask) -> None:
        _require_methods(task)
        _require_attributes(task)
        self.task = task
        self.xp: Any = np
        entries = self._first_entries(0).items()
        first = {name: self._array(each, "start", name) for name, each in entries}
        self.layout = MeasureLayout({name: each.shape for name, each in first.items()})
        self.row_size = self.layout.width + 2
        self.action_size = math.prod(task.action_space.shape or ())
        self._arrays = [name for name, each in first.items() if each.ndim]
        self.truths = {name for name, each in first.items() if each.dtype == bool}
        parts = self._observed_parts(self.start(0))
        self.inputs = sum(part.size for part in parts.values())
        for what, size in (("state", self.layout.width), ("observation", self.inputs)):
            if not 0 < size <= MOST_NUMBERS:
                raise UserError(
                    f"the task's {what} has {size:,} numbers, and may have 1 to {MOST_NUMBERS:,}"
                )
        self.observation_names = task.observation_names or [
            column
            for name, part in parts.items()
            if name
            for column in _column_names(str(name), part.size, not part.ndim)
        ]

    def on(self, xp: Any, task: NumpyTask) -> Self:
        """Returns these hooks for a stand-in for NumPy, and a copy of the task."""
        hooks = copy.copy(self)
        hooks.xp = xp
        hooks.task = task
        return hooks

    def _array(self, value: Any, hook: str, name: str = "") -> Any:
        try:
            array = self.xp.array(value)
            if array.dtype.kind in "biuf":
                return array
        except ValueError:  # its parts have unlike shapes
            pass
        raise UserError(
            f"the task's {hook} gives {value!r:.60}{name and f' for {name}'}, "
            "which is neither a number nor an array of numbers"
        )

    def _number(self, value: Any, hook: str, name: str = "") -> Any:
        if isinstance(value, float | bool | np.bool_):
            return np.float64(value)
        array = self._array(value, hook, name)
        if array.size != 1:
            raise UserError(
                f"the task's {hook} gives {array.size} numbers{name and f' for {name}'}, not one; "
                "combine them, as with np.sum or np.any"
            )
        return array.reshape(()).astype(float)[()]

    def _entry(self, hook: str, name: str, value: Any) -> Any:
        """A truth value stays one. Whole numbers stay whole, to serve as indices."""
        shapes = self.layout.shapes
        if name not in shapes:
            stranger = unknown("entry", name, shapes)
            raise UserError(f"the task's {hook} gives what its first state lacks: {stranger}")
        shape = shapes[name]
        if isinstance(value, float) and not shape and name not in self.truths:
            return np.float64(value)
        array = self._array(value, hook, name)
        if array.shape != shape:
            if array.size != math.prod(shape) or array.squeeze().ndim > 1:
                raise UserError(
                    f"the task's {hook} gives {name} the shape {array.shape}, "
                    f"and the first state has {shape}"
                )
            array = array.reshape(shape)
        is_whole = array.dtype.kind in "iu" and not isinstance(value, list | tuple)
        return array.astype(bool if name in self.truths else int if is_whole else float)[()]

    def _dict(self, entries: Any, hook: str) -> Mapping[str, Any]:
        if not isinstance(entries, Mapping) or not all(isinstance(each, str) for each in entries):
            raise UserError(
                f"the task's {hook} must return a dict from names to numbers or arrays, "
                f"not {entries!r:.60}"
            )
        return entries

    def _first_entries(self, seed: int) -> Mapping[str, Any]:
        return self._dict(self.task.start(np.random.default_rng(seed)), "start")

    def start(self, seed: int) -> World:
        entries = self._first_entries(seed)
        if entries.keys() != self.layout.shapes.keys():
            raise UserError("the task's start must always give the same names")
        ordered = {name: self._entry("start", name, entries[name]) for name in self.layout.shapes}
        return World(ordered, episode_key(seed), 0)

    def _copy(self, value: Any) -> Any:
        """Lets a method work in place on an array that it is given."""
        return self.xp.array(value) if value.ndim else value

    def _state(self, world: World) -> State:
        state = State(**world.entries)
        for name in self._arrays:
            vars(state)[name] = self.xp.array(world.entries[name])
        return state

    def _observed_parts(self, world: World) -> dict[str, Any]:
        random = StepRandom(self.xp, world.key, world.steps, _SENSORS)
        observed = self.task.observe(self._state(world), random)
        parts = observed if isinstance(observed, Mapping) else {"": observed}
        return {name: self._array(each, "observe", name) for name, each in parts.items()}

    def observe(self, world: World) -> Any:
        parts = [part.ravel() for part in self._observed_parts(world).values()]
        observation = self.xp.concatenate(parts).astype(float)
        if observation.size != self.inputs:
            raise UserError("the task's observe must always give the same number of values")
        return observation

    def _next_world(self, world: World, action: Any) -> World:
        state = self._state(world)
        steps = world.steps + 1
        random = StepRandom(self.xp, world.key, steps, _DYNAMICS)
        changes = self._dict(self.task.next_state(state, self._copy(action), random), "next_state")
        if self.xp is np:
            for name in self._arrays:
                if name not in changes and state[name].tobytes() != world.entries[name].tobytes():
                    raise _written(name)
        entries = {name: self._entry("next_state", name, each) for name, each in changes.items()}
        return World(world.entries | entries, world.key, steps)

    def step(self, world: World, action: Any) -> Transition:
        task = self.task
        world = self._next_world(world, action)
        reward = task.reward(self._state(world), self._copy(action))
        measures = {}
        if isinstance(reward, Mapping):
            for name, term in reward.items():
                measures[f"{REWARD_TERM}{name}"] = self._number(term, "reward", name)
            reward = sum(measures.values())
        terminated = self._number(task.terminated(self._state(world)), "terminated") != 0
        own = declared_measures(task.measures(self._state(world), self._copy(action)))
        for name, value in own.items():
            measures[name] = self._array(value, "measures", name).astype(float)[()]
        return Transition(world, self._number(reward, "reward"), terminated, measures)

    def row(self, world: World) -> Any:
        """Lays a world's numbers side by side, as a kernel holds them."""
        parts = [*world.entries.values(), [world.key, world.steps]]
        return self.xp.concatenate(parts, axis=None).astype(float)

    def world(self, row: Any) -> World:
        """Undoes `row`."""
        parts = self.layout.split(row[None, :-2])
        entries = {name: self._entry("start", name, each[0]) for name, each in parts.items()}
        return World(entries, row[-2], row[-1])
