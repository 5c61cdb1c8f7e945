"""Calls a MujocoTask's hooks in their order. Every engine steps its task through this."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import mujoco
import numpy as np

from neuroevo.errors import UserError, unknown
from neuroevo.tasks.keys import episode_key
from neuroevo.tasks.measures import (
    REWARD_TERM,
    SURVIVAL_BONUS,
    MeasureLayout,
    Measures,
    declared_measures,
)
from neuroevo.tasks.mujoco.arrays import NUMPY, Array
from neuroevo.tasks.mujoco.draws import Draws
from neuroevo.tasks.mujoco.keyframe import start_time
from neuroevo.tasks.mujoco.mujoco_task import MujocoTask
from neuroevo.tasks.mujoco.task_data import Memory, TaskData

MOST_MEMORY = 4096  # numbers per world
# Each has its own stream of random numbers. `healthy` draws after `reward`, from the same.
_STREAMS = ("observe", "action_to_controls", "velocity_push", "reward", "measures", "next_memory")
_MEMORY_SEED = 1  # with an episode's seed, this makes the generator of `start_memory`


class TaskState(NamedTuple):
    """What a task keeps from step to step, beside the physics. Worlds are along the first axis."""

    key: Array  # a whole number below 2^24, from the episode's seed
    steps: Array
    memory: Array  # [worlds, width]
    position: Array  # the task's, for the next step's velocity
    observation: Array


class Drive(NamedTuple):
    ctrl: Array
    qvel: Array  # with any push


class Transition(NamedTuple):
    task_state: TaskState
    rewards: Array
    terminated: Array
    measures: Measures


def _key(seed: Any) -> int:
    """A stock task may get a generator, and draws nothing in a step."""
    return 0 if isinstance(seed, np.random.Generator) else episode_key(seed)


def _require_shape(hook: str, what: str, values: Any, shape: tuple[int, ...]) -> None:
    """`shape` is that of one world's value."""
    found = tuple(getattr(values, "shape", ()))
    if not found or found[1:] != shape:
        wanted = ", ".join(["worlds", *map(str, shape)])
        given = ", ".join(["worlds", *map(str, found[1:])]) if found else "no axis of worlds"
        raise UserError(f"the task's {hook} must give {what} as [{wanted}], not [{given}]")


def _summed(xp: Any, reward: Any, action: Array) -> tuple[Array, dict[str, Array]]:
    """Returns the total of what the `reward` hook gave, and its terms if they have names."""
    if not isinstance(reward, Mapping):
        return reward, {}
    total = sum(reward.values(), 0.0 * action[:, 0])
    return total, {name: xp.zeros_like(total) + term for name, term in reward.items()}


class Hooks:
    """`arrays` has the task's `fields` of MjData. Measures are worked out only if `measured`."""

    def __init__(self, task: MujocoTask, measured: bool = False) -> None:
        self.task = task
        self.measured = measured
        self.reads_measures = measured and callable(task.measures)
        further = task.measure_fields if self.reads_measures else ()
        self.fields = tuple(dict.fromkeys([*task.fields, *further]))
        first = self._start_memory(0)
        self.layout = MeasureLayout({name: values.shape for name, values in first.items()})
        if self.layout.width > MOST_MEMORY:
            raise UserError(
                f"the task's start_memory gives {self.layout.width:,} numbers, "
                f"and a world can remember {MOST_MEMORY:,}"
            )

    def _start_memory(self, seed: int) -> dict[str, np.ndarray]:
        entries = self.task.start_memory(np.random.default_rng([seed, _MEMORY_SEED]))
        try:
            return {name: np.asarray(value, np.float64) for name, value in entries.items()}
        except (AttributeError, TypeError, ValueError):
            raise UserError(
                "the task's start_memory must give a dict from names to numbers or arrays, "
                f"not {entries!r:.60}"
            ) from None

    def _memory_row(self, seed: int) -> np.ndarray:
        entries = self._start_memory(seed)
        if {name: values.shape for name, values in entries.items()} != self.layout.shapes:
            raise UserError("the task's start_memory must always give the same names and shapes")
        return np.concatenate([entries[name].ravel() for name in self.layout.shapes])

    def keys_and_memories(self, seeds: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """[worlds] and [worlds, width], on the host."""
        keys = np.array([_key(seed) for seed in seeds], np.float64)
        if not self.layout.width:
            return keys, np.empty((len(seeds), 0))
        rows = {seed: self._memory_row(seed) for seed in set(seeds)}
        return keys, np.array([rows[seed] for seed in seeds])

    def data(self, hook: str, xp: Any, arrays: SimpleNamespace, task_state: TaskState) -> TaskData:
        """As this hook sees it."""
        extras: dict[str, Any] = {"memory": Memory(**self.layout.split(task_state.memory))}
        if hook in _STREAMS:
            extras["random"] = Draws(xp, task_state.key, task_state.steps, _STREAMS.index(hook))
        if hook not in ("observe", "observe_for_critic", "position"):
            inputs = self.task._policy_inputs
            observation = task_state.observation
            extras["observation"] = observation if inputs is None else observation[:, :inputs]
        return TaskData(self.task.model, hook, **vars(arrays), **extras)

    def position(self, xp: Any, arrays: SimpleNamespace, task_state: TaskState) -> Array:
        """A copy, since engines write over their arrays."""
        return self.task.position(xp, self.data("position", xp, arrays, task_state)) + 0.0

    def begin(self, xp: Any, arrays: SimpleNamespace, key: Array, memory: Array) -> TaskState:
        task_state = TaskState(key, xp.zeros_like(key), memory, None, None)
        observation = self._observe(xp, arrays, task_state)
        return task_state._replace(
            position=self.position(xp, arrays, task_state), observation=observation
        )

    def _observe(self, xp: Any, arrays: SimpleNamespace, task_state: TaskState) -> Array:
        task = self.task
        observation = task.observe(xp, self.data("observe", xp, arrays, task_state))
        if task._policy_inputs is None:
            return observation
        more = task.observe_for_critic(xp, self.data("observe_for_critic", xp, arrays, task_state))
        _require_shape(
            "observe_for_critic", "its inputs", more, getattr(more, "shape", ())[1:2] or (1,)
        )
        return xp.concatenate([observation, more], axis=1)

    def begin_on_host(self, arrays: SimpleNamespace, seeds: Sequence[Any]) -> TaskState:
        return self.begin(NUMPY, arrays, *self.keys_and_memories(seeds))

    def observation_shape(self) -> tuple[int, ...]:
        one_world = self.task.as_batch(mujoco.MjData(self.task.model), self.task.fields)
        return self.begin_on_host(one_world, [0]).observation.shape[1:]

    def drive(
        self, xp: Any, qpos: Array, qvel: Array, task_state: TaskState, action: Array
    ) -> Drive:
        """Before the physics."""
        task = self.task
        time = start_time(task) + task_state.steps * task.dt
        state = SimpleNamespace(qpos=qpos, qvel=qvel, time=time)
        data = self.data("action_to_controls", xp, state, task_state)
        ctrl = task.action_to_controls(xp, data, action)
        _require_shape("action_to_controls", "the controls", ctrl, (task.model.nu,))
        push = task.velocity_push(xp, self.data("velocity_push", xp, state, task_state))
        if push is None:
            return Drive(ctrl, qvel)
        pushed = min(np.shape(push)[-1], task.model.nv) if np.ndim(push) == 2 else task.model.nv
        _require_shape("velocity_push", "a change of qvel", push, (pushed,))
        return Drive(ctrl, xp.concatenate([qvel[:, :pushed] + push, qvel[:, pushed:]], axis=1))

    def transition(
        self, xp: Any, arrays: SimpleNamespace, task_state: TaskState, action: Array
    ) -> Transition:
        """After the physics."""
        position = self.position(xp, arrays, task_state)
        velocity = (position - task_state.position) / self.task.dt
        after = self.outcome(xp, arrays, task_state, action, velocity)
        if self.layout.width:  # so that a new goal does not look like a jump
            position = self.position(xp, arrays, after.task_state)
        return after._replace(task_state=after.task_state._replace(position=position))

    def outcome(
        self,
        xp: Any,
        arrays: SimpleNamespace,
        task_state: TaskState,
        action: Array,
        velocity: Array,
    ) -> Transition:
        """As `transition`, for an engine that follows the position itself."""
        task = self.task
        task_state = task_state._replace(steps=task_state.steps + 1.0)
        data = self.data("reward", xp, arrays, task_state)
        reward, terms = _summed(xp, task.reward(xp, data, action, velocity), action)
        bonus, terminated = self._survival(xp, data, xp.zeros_like(reward))

        measures = {SURVIVAL_BONUS: bonus}
        if self.measured:
            measures |= {f"{REWARD_TERM}{name}": term for name, term in terms.items()}
        if self.reads_measures:
            data = self.data("measures", xp, arrays, task_state)
            measures |= declared_measures(task.measures(xp, data, action))

        task_state = task_state._replace(memory=self._next_memory(xp, arrays, task_state, action))
        observation = self._observe(xp, arrays, task_state)
        task_state = task_state._replace(observation=observation)
        return Transition(task_state, reward + bonus, terminated, measures)

    def _survival(self, xp: Any, data: TaskData, zeros: Array) -> tuple[Array, Array]:
        """Returns each world's survival bonus, and whether its episode terminates."""
        task = self.task
        healthy = task.healthy(xp, data)
        never = xp.less(zeros, 0.0)
        if healthy is None:
            return zeros + task.survival_bonus, never
        terminated = xp.logical_not(healthy) if task.ends_when_unhealthy else never
        return xp.where(healthy, task.survival_bonus, zeros), terminated

    def _next_memory(
        self, xp: Any, arrays: SimpleNamespace, task_state: TaskState, action: Array
    ) -> Array:
        changes = self.task.next_memory(
            xp, self.data("next_memory", xp, arrays, task_state), action
        )
        if not isinstance(changes, Mapping):
            raise UserError(f"the task's next_memory must give a dict, not {changes!r:.60}")
        if not changes:
            return task_state.memory
        for name, values in changes.items():
            if name not in self.layout.shapes:
                stranger = unknown("memory entry", name, self.layout.shapes)
                raise UserError(f"next_memory gives what start_memory does not: {stranger}")
            _require_shape("next_memory", name, values, self.layout.shapes[name])
        entries = self.layout.split(task_state.memory) | dict(changes)
        columns = [values.reshape(len(task_state.key), -1) for values in entries.values()]
        return xp.concatenate(columns, axis=1) + 0.0  # a truth value becomes a number
