"""A MujocoTask as fused dynamics: its state's layout, and its hooks around the physics."""

import functools
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.codegen.traced.array import Traced, symbols_of
from neuroevo.codegen.traced.errors import explain
from neuroevo.controllers.spaces import build_space
from neuroevo.evaluation.fused.dynamics import CHEAP_STEP, ContactCapacity, Dynamics
from neuroevo.evaluation.fused.mujoco_step import MujocoStep
from neuroevo.evaluation.fused.tracing import TracedStep, ending_of_state, trace_step
from neuroevo.evaluation.simulator import Unsupported
from neuroevo.physics.constraints.slots import MAX_SLOTS, SlotCounts
from neuroevo.physics.forward import State
from neuroevo.physics.sensors.fields import After
from neuroevo.physics.support.blockers import find_blockers, short_solver
from neuroevo.physics.support.naming import Blocker
from neuroevo.system.console import say
from neuroevo.tasks.gym_spaces import describe_space
from neuroevo.tasks.measures import MeasureLayout
from neuroevo.tasks.mujoco.arrays import NUMPY, TRACED
from neuroevo.tasks.mujoco.hooks import Hooks, TaskState
from neuroevo.tasks.mujoco.keyframe import start_time
from neuroevo.tasks.mujoco.mujoco_task import MujocoTask
from neuroevo.tasks.mujoco.mujoco_v5 import StockTask
from neuroevo.tasks.mujoco.task_data import Unavailable


class Blocked(Unsupported):
    def __init__(self, blockers: list[Blocker]) -> None:
        features = "; ".join(map(str, blockers[:3]))
        rest = f", and {len(blockers) - 3} more things" if len(blockers) > 3 else ""
        super().__init__(
            f"fused MuJoCo lacks {features}{rest} (`neuroevo check` says what to change)"
        )
        self.blockers = blockers


class _State(NamedTuple):
    """A world's row of numbers, in its parts."""

    qpos: np.ndarray
    qvel: np.ndarray
    act: np.ndarray
    varied: np.ndarray  # see VariedFields
    key: np.ndarray  # this and the rest are those of `TaskState`
    steps: np.ndarray
    memory: np.ndarray
    position: np.ndarray
    observation: np.ndarray

    def for_hooks(self) -> TaskState:
        """Returns the task's state, as a batch of one world."""
        parts = (self.key, self.steps, self.memory[None], self.position, self.observation[None])
        return TaskState(*map(Traced, parts))


class _FusedTask:
    def __init__(self, hooks: Hooks) -> None:
        self.task = task = hooks.task
        self.hooks = hooks
        self.physics = MujocoStep(task, hooks.fields)
        (self.inputs,) = hooks.observation_shape()
        physical = (task.model.nq, task.model.nv, task.model.na, self.physics.variation.varied.size)
        self.part_sizes = (*physical, 1, 1, hooks.layout.width, 1, self.inputs)

    def dynamics(self, slots: SlotCounts | None) -> Dynamics:
        physics = self.physics
        slots = slots or physics.initial_slots()
        may_overflow = physics.may_overflow(slots)

        def trace(slots: SlotCounts) -> tuple[str, MeasureLayout]:
            step = functools.partial(self._step, slots, may_overflow)
            actions = build_space(describe_space(self.task.action_space, "action"))
            observation = ending_of_state(self.inputs)
            source, measures = trace_step(step, sum(self.part_sizes), actions, observation)
            return physics.flags(slots) + source, measures

        source, measures = trace(slots)
        capacity = ContactCapacity(slots, MAX_SLOTS, physics.pair_of, lambda slots: trace(slots)[0])
        return Dynamics(
            source,
            self.initial_states,
            step_cost=max(CHEAP_STEP, source.count("\n") * physics.frame_skip),
            measures=measures,
            takes_generators=isinstance(self.task, StockTask),
            capacity=capacity if may_overflow else None,
            assets=physics.assets.words,
        )

    def _step(
        self,
        slots: SlotCounts,
        may_overflow: bool,
        row: np.ndarray,
        action: np.ndarray,
        live: Value,
    ) -> TracedStep:
        task = self.task
        hooks = self.hooks
        physics = self.physics
        state = _State(*np.split(row, np.cumsum(self.part_sizes[:-1])))
        task_state = state.for_hooks()
        qpos, qvel, actions = (Traced(part[None]) for part in (state.qpos, state.qvel, action))
        drive = hooks.drive(TRACED, qpos, qvel, task_state, actions)
        ctrl = symbols_of(drive.ctrl)[0]

        origin = state.qpos * physics.rebased
        integrator = physics.integrator(state.varied, ctrl, live, hooks.fields, slots)
        pushed = symbols_of(drive.qvel)[0]
        stepped = integrator.advance(
            State(state.qpos - origin, pushed, state.act), physics.frame_skip
        )
        time = start_time(task) + (state.steps[0] + 1.0) * task.dt

        def fields(shift: np.ndarray, names: Iterable[str]) -> SimpleNamespace:
            return physics.traced_fields(After(stepped, ctrl, time, shift), names)

        data = fields(origin, hooks.fields)
        from_start = fields(np.zeros(task.model.nq), task.fields)
        from_end = fields(-stepped.qpos * physics.rebased, task.fields)
        velocity = (hooks.position(TRACED, from_start, task_state) - task_state.position) / task.dt
        outcome = hooks.outcome(TRACED, data, task_state, actions, velocity)
        next_state = state._replace(
            qpos=stepped.qpos + origin,
            qvel=stepped.qvel,
            act=stepped.act,
            steps=outcome.task_state.steps,
            memory=outcome.task_state.memory[0],
            position=hooks.position(TRACED, from_end, outcome.task_state),
            observation=outcome.task_state.observation[0],
        )
        return TracedStep(
            state=np.concatenate(list(map(symbols_of, next_state))),
            reward=xp.where(stepped.failed, np.nan, symbols_of(outcome.rewards)[0]),
            terminated=symbols_of(outcome.terminated)[0],
            measures=outcome.measures,
            contact_overflow=stepped.overflow if may_overflow else None,
        )

    def initial_states(self, seeds: Sequence[Any]) -> np.ndarray:
        """Returns a row for each seed. MuJoCo itself makes the first observation."""
        physics = self.physics
        qpos = np.empty((len(seeds), self.task.model.nq))
        qvel = np.empty((len(seeds), self.task.model.nv))
        for row, seed in enumerate(seeds):
            qpos[row], qvel[row] = self.task.start(seed)
        varied = physics.variation.arrays(seeds)
        data = physics.host_fields(qpos, qvel, varied, placed_only=False)
        task_state = self.hooks.begin_on_host(data, seeds)
        if physics.rebased.any():
            data = physics.host_fields(qpos * (1 - physics.rebased), qvel, varied, placed_only=True)
            task_state = task_state._replace(position=self.hooks.position(NUMPY, data, task_state))
        values = physics.variation.varied.values_in(varied, len(seeds))
        act = np.tile(physics.host_data.act, (len(seeds), 1))
        return np.column_stack(_State(qpos, qvel, act, values, *task_state))


def mujoco_dynamics(task: MujocoTask, slots: SlotCounts | None = None) -> Dynamics:
    """Raises Blocked for what cannot be fused."""
    hooks = Hooks(task, measured=True)  # so that one kernel serves every use
    model = task.fused_model or task.model
    blockers = find_blockers(model, hooks.fields)
    if blockers:
        raise Blocked(blockers)
    try:
        dynamics = _FusedTask(hooks).dynamics(slots)
    except Unavailable:
        raise
    except (TypeError, AttributeError, ValueError) as error:
        if isinstance(task, StockTask):
            raise
        cause, remedy = explain(error, "xp")
        feature = f"a way to trace the task's functions into a kernel ({cause})"
        raise Blocked([Blocker(feature, (), remedy)]) from None
    short = short_solver(model)
    if short:
        say(f"fused MuJoCo solves to convergence, where the model has {short}")
    return dynamics
