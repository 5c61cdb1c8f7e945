"""A MujocoTask as a fused task: its model's physics and its own functions, traced into one step."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import assign, read
from neuroevo.codegen.folding import FoldingGraph
from neuroevo.codegen.languages import LANES
from neuroevo.codegen.opcodes import Slot
from neuroevo.codegen.render import render_statements
from neuroevo.evaluation.backend import Unsupported
from neuroevo.evaluation.fused.dynamics import CHEAP_STEP, OUT_OF_SLOTS, Dynamics, Room
from neuroevo.evaluation.variation import Variation
from neuroevo.physics.collision.pairs import colliding_pairs
from neuroevo.physics.collision.scene import point_count
from neuroevo.physics.constraints.slots import DEFAULT_SLOTS, MAX_SLOTS
from neuroevo.physics.integrator import Integrator
from neuroevo.physics.links import Mechanism
from neuroevo.physics.model import Model
from neuroevo.physics.sensors.fields import FIELDS, After
from neuroevo.physics.support.blockers import Blocker, element_name, find_blockers, short_solver
from neuroevo.physics.translation_invariance import free_slides
from neuroevo.physics.vectors import vector
from neuroevo.system.console import say
from neuroevo.tasks.measures import MeasureLayout
from neuroevo.tasks.mujoco.arrays import NUMPY, TRACED, FieldShapes
from neuroevo.tasks.mujoco.hooks import Carried, Hooks
from neuroevo.tasks.mujoco.keyframe import reset_data, start_key, start_time, with_mocap_of_key
from neuroevo.tasks.mujoco.mujoco_task import AFTER_CONSTRAINTS, MujocoTask
from neuroevo.tasks.mujoco.mujoco_v5 import StockTask
from neuroevo.tasks.mujoco.task_data import Unavailable

_TASK = """#define NE_STATE_ENDS_IN_OBSERVATION
#include "rollout/task.h"
namespace ne {{
struct Task {{
  static constexpr int STATE = {state};
  static constexpr bool DISCRETE = false;
  static NE_FUNCTION void observe(const Lane* state, Lane* observation) {{
    NE_UNROLL for (int i = 0; i < {inputs}; i++) observation[i] = state[STATE - {inputs} + i];
  }}
  static NE_FUNCTION Outcome step(Lane* state, const Lane* action, Mask live) {{
    Outcome outcome;
{body}    return outcome;
  }}
}};
}}
"""
_POS = mujoco.mjtConDataField.mjCONDATA_POS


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
    varied: np.ndarray  # see VariedFields
    key: np.ndarray  # this and the rest are those of `Carried`
    steps: np.ndarray
    memory: np.ndarray
    position: np.ndarray
    observation: np.ndarray

    def carried(self) -> Carried:
        """As a batch of one world."""
        parts = (self.key, self.steps, self.memory[None], self.position, self.observation[None])
        return Carried(*(part.view(xp.Traced) for part in parts))


class _Starts(NamedTuple):
    qpos: np.ndarray
    qvel: np.ndarray
    varied: dict[str, np.ndarray]  # the model's fields that each world has its own of


def _senses_where_contacts_are(model: mujoco.MjModel) -> bool:
    """By a contact's `pos`, or by a zone that stands still. Both are read during the step."""
    is_contact = model.sensor_type == int(mujoco.mjtSensor.mjSENS_CONTACT)
    is_touch = model.sensor_type == int(mujoco.mjtSensor.mjSENS_TOUCH)
    reads_positions = model.sensor_intprm[is_contact, 0] >> int(_POS) & 1
    has_zone = (is_contact | is_touch) & (model.sensor_objtype == int(mujoco.mjtObj.mjOBJ_SITE))
    zone_bodies = model.site_bodyid[model.sensor_objid[has_zone]]
    return bool(reads_positions.any() or (model.body_weldid[zone_bodies] == 0).any())


def _rebased_coordinates(task: MujocoTask, model: mujoco.MjModel) -> np.ndarray:
    """1 for each coordinate of qpos that every step starts from zero, and 0 for the rest.

    Far from the origin, float32 would blur a step's length. The task's position must move with
    these coordinates, which is known only of the built-in positions.
    """
    rebased = np.zeros(model.nq)
    is_built_in = isinstance(task, StockTask) or type(task).position is MujocoTask.position
    if is_built_in and not _senses_where_contacts_are(model):
        mechanism = Mechanism(Model(model))
        rebased[[mechanism.links[link].address for link in free_slides(mechanism)]] = 1
    return rebased


class _FusedTask:
    def __init__(self, hooks: Hooks) -> None:
        task = hooks.task
        model = task.fused_model or task.model
        self.task = task
        self.hooks = hooks
        self.variation = Variation(task)
        self.model = with_mocap_of_key(self.variation.with_least_friction(model), start_key(task))
        self.start_model = self.variation.shared_model()
        self.rebased = _rebased_coordinates(task, self.model)
        self.data = mujoco.MjData(self.start_model)
        reset_data(task, self.data)
        self.slot_pairs = [pair for pair in colliding_pairs(Model(model)) if not pair.is_with_plane]
        self.inputs = task.observation_space.shape[0]
        varied = self.variation.varied.size
        self.part_sizes = (model.nq, model.nv, varied, 1, 1, hooks.layout.width, 1, self.inputs)

    def dynamics(self, slots: int, may_run_out: bool = False) -> Dynamics:
        """Once worlds may run out of slots, the measure that says so stays, whatever the room."""
        may_run_out = may_run_out or point_count(self.slot_pairs) > slots
        graph = FoldingGraph()
        with graph.recording():
            measures = self._trace_step(slots, may_run_out)
        body = render_statements(graph, LANES)
        dynamics = Dynamics(
            task_source=_TASK.format(state=sum(self.part_sizes), inputs=self.inputs, body=body),
            starts=self.starts,
            step_cost=max(CHEAP_STEP, body.count("\n") * self.task.frame_skip),
            measures=measures,
            takes_generators=isinstance(self.task, StockTask),
        )
        if not may_run_out:
            return dynamics
        doubled = functools.partial(self.dynamics, 2 * slots, True) if slots < MAX_SLOTS else None
        return replace(dynamics, room=Room(slots, self._pair_name, doubled))

    def _pair_name(self, code: int) -> str:
        geoms = self.slot_pairs[code - 1].geoms
        names = (element_name(self.task.model, mujoco.mjtObj.mjOBJ_GEOM, geom) for geom in geoms)
        return " with ".join(names)

    def _data(self, after: After, names: Iterable[str]) -> SimpleNamespace:
        """A batch of one world."""

        def traced(name: str) -> np.ndarray:
            return np.array(FIELDS[name](after), object).view(xp.Traced)

        return FieldShapes(self.task.model, names).batch(1, traced)

    def _trace_step(self, slots: int, may_run_out: bool) -> MeasureLayout:
        task = self.task
        row = vector(*(read(Slot("state", index)) for index in range(sum(self.part_sizes))))
        state = _State(*np.split(row, np.cumsum(self.part_sizes[:-1])))
        outputs = task.action_space.shape[0]
        action = vector(*(read(Slot("action", index)) for index in range(outputs)))
        actions = action[None].view(xp.Traced)
        live = read(Slot("live", mask=True))
        hooks = self.hooks
        carried = state.carried()
        qpos, qvel = (part[None].view(xp.Traced) for part in (state.qpos, state.qvel))
        drive = hooks.drive(TRACED, qpos, qvel, carried, actions)
        ctrl = np.asarray(drive.ctrl[0], object)

        mechanism = Mechanism(self.variation.varied.model(self.model, state.varied))
        origin = state.qpos * self.rebased
        integrator = Integrator(mechanism, ctrl, live, hooks.fields, slots)
        pushed = np.asarray(drive.qvel[0], object)
        stepped = integrator.advance(state.qpos - origin, pushed, task.frame_skip)

        time = start_time(task) + (state.steps[0] + 1.0) * task.dt
        after = functools.partial(After, stepped, ctrl, time)
        data = self._data(after(origin), hooks.fields)
        from_start = self._data(after(np.zeros(task.model.nq)), task.fields)
        from_end = self._data(after(-stepped.qpos * self.rebased), task.fields)
        velocity = (hooks.position(TRACED, from_start, carried) - state.position[0]) / task.dt
        outcome = hooks.outcome(TRACED, data, carried, actions, velocity)
        next_state = state._replace(
            qpos=stepped.qpos + origin,
            qvel=stepped.qvel,
            steps=outcome.carried.steps,
            memory=outcome.carried.memory[0],
            position=hooks.position(TRACED, from_end, outcome.carried),
            observation=outcome.carried.observation[0],
        )
        for index, value in enumerate(np.concatenate(next_state)):
            assign(Slot("state", index), value)
        assign(Slot("outcome.reward"), xp.where(stepped.failed, np.nan, outcome.rewards[0]))
        assign(Slot("outcome.terminated", mask=True), outcome.terminated[0])

        measures = dict(outcome.measures)
        if may_run_out:
            measures[OUT_OF_SLOTS] = vector(stepped.crowded)
        values = [value for each in measures.values() for value in np.ravel(each)]
        for index, value in enumerate(values):
            assign(Slot("outcome.measures", index), value)
        return MeasureLayout.of(measures)

    def _fields_at(self, starts: _Starts, stage: Callable[[Any, Any], None]) -> SimpleNamespace:
        """The task's fields for a batch of states, as this stage of MuJoCo computes them."""
        data = self.data
        derived: dict[str, list[np.ndarray]] = {
            name: [] for name in self.task.fields if name not in ("qpos", "qvel")
        }
        if derived:
            for row in range(len(starts.qpos)):
                for name, values in starts.varied.items():
                    getattr(self.start_model, name)[:] = values[row]
                data.qpos[:] = starts.qpos[row]
                data.qvel[:] = starts.qvel[row]
                data.qacc_warmstart[:] = 0
                stage(self.start_model, data)
                for name, rows in derived.items():
                    rows.append(np.copy(getattr(data, name)))
        arrays = {name: np.array(rows) for name, rows in derived.items()}
        for name in AFTER_CONSTRAINTS.intersection(arrays):
            arrays[name][:] = 0
        return SimpleNamespace(qpos=starts.qpos, qvel=starts.qvel, **arrays)

    def starts(self, seeds: Sequence[Any]) -> np.ndarray:
        """MuJoCo itself makes the first observation."""
        task = self.task
        qpos = np.empty((len(seeds), task.model.nq))
        qvel = np.empty((len(seeds), task.model.nv))
        for row, seed in enumerate(seeds):
            qpos[row], qvel[row] = task.start(seed)
        starts = _Starts(qpos, qvel, self.variation.arrays(seeds))
        carried = self.hooks.begin_on_host(self._fields_at(starts, mujoco.mj_forward), seeds)
        if self.rebased.any():
            at_zero = starts._replace(qpos=qpos * (1 - self.rebased))
            data = self._fields_at(at_zero, _place_bodies)
            carried = carried._replace(position=self.hooks.position(NUMPY, data, carried))
        varied = self.variation.varied.values_in(starts.varied, len(seeds))
        return np.column_stack(_State(qpos, qvel, varied, *carried))


def _place_bodies(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """All that a built-in position reads."""
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)


def mujoco_dynamics(task: MujocoTask, slots: int = DEFAULT_SLOTS) -> Dynamics:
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
    except (TypeError, AttributeError) as error:
        if isinstance(task, StockTask):
            raise
        feature = f"a way to trace the task's functions into a kernel ({error})"
        remedy = "use only the functions of xp that docs/physics.md lists, and `xp.where` for `if`"
        raise Blocked([Blocker(feature, (), remedy)]) from None
    short = short_solver(model)
    if short:
        say(f"fused MuJoCo solves to convergence, where the model has {short}")
    return dynamics
