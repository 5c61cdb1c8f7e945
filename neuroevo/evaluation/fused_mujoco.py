"""A MujocoTask as a fused task: its model's physics and its own functions, traced into one step.

A world's state is [qpos, qvel, position, observation], where `position` is the task's, for the
next step's velocity.
"""

from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import assign, read
from neuroevo.codegen.folding import FoldingGraph
from neuroevo.codegen.languages import LANES
from neuroevo.codegen.opcodes import Slot
from neuroevo.codegen.render import render_statements
from neuroevo.evaluation.dynamics import CHEAP_STEP, Dynamics
from neuroevo.evaluation.route import Unsupported
from neuroevo.physics.constraints import is_translation_free
from neuroevo.physics.integrator import Integrator, Stepped, possible_constraints
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import Mechanism
from neuroevo.physics.support import UnsupportedModel, require_supported
from neuroevo.physics.vectors import vector
from neuroevo.tasks.measures import MeasureLayout
from neuroevo.tasks.mujoco_task import MujocoTask, Reading, control_limits
from neuroevo.tasks.mujoco_v5 import StockTask

_TASK = """#include "task.h"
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


class _Fields:
    """Traces MjData's fields after a step, with `shift` added to qpos."""

    def __init__(self, mechanism: Mechanism, stepped: Stepped, shift: np.ndarray) -> None:
        model = mechanism.model
        pose = Pose(mechanism, stepped.lagging_qpos + shift)
        sites = map(mechanism.site, range(model.nsite))
        geoms = [mechanism.geom(geom) for geom in range(model.ngeom)]
        self.tracers: dict[str, Callable[[], Any]] = {
            "qpos": lambda: stepped.qpos + shift,
            "qvel": lambda: stepped.qvel,
            "xpos": lambda: [pose.position(body) for body in mechanism.bodies],
            "xipos": lambda: [pose.position(center) for center in mechanism.centers],
            "site_xpos": lambda: [pose.position(site) for site in sites],
            "geom_xpos": lambda: [pose.position(geom) for geom in geoms],
            "geom_xmat": lambda: [pose.rotation(geom).ravel() for geom in geoms],
            "qfrc_constraint": lambda: stepped.forces["qfrc_constraint"],
            "cfrc_ext": lambda: stepped.forces["cfrc_ext"].reshape(-1, 6),
        }
        self.data = SimpleNamespace()

    def with_fields(self, names: Iterable[str]) -> SimpleNamespace:
        """A batch of one world that has these fields, and those asked for before."""
        for name in names:
            if name not in self.tracers:
                raise UnsupportedModel(f"the field {name}")
            if not hasattr(self.data, name):
                setattr(self.data, name, np.array([self.tracers[name]()], object).view(xp.Traced))
        return self.data


def _rebased_coordinates(task: MujocoTask, mechanism: Mechanism) -> np.ndarray:
    """1 for each coordinate of qpos that every step starts from zero, and 0 for the rest.

    Far from the origin, float32 would blur a step's length. The task's position must move with
    these coordinates, which is known only of the built-in positions.
    """
    rebased = np.zeros(task.model.nq)
    if isinstance(task, StockTask) or type(task).position is MujocoTask.position:
        constraints = possible_constraints(mechanism)
        for index, link in enumerate(mechanism.links):
            rebased[link.address] = is_translation_free(mechanism, index, constraints)
    return rebased


class _FusedTask:
    def __init__(self, task: MujocoTask) -> None:
        require_supported(task.model)
        self.task = task
        self.mechanism = Mechanism(task.model)
        self.rebased = _rebased_coordinates(task, self.mechanism)
        self.data = mujoco.MjData(task.model)

    def dynamics(self) -> Dynamics:
        task = self.task
        graph = FoldingGraph()
        with graph.recording():
            measures = self._trace_step()
        body = render_statements(graph, LANES)
        inputs = task.observation_space.shape[0]
        state = task.model.nq + task.model.nv + 1 + inputs
        return Dynamics(
            task_source=_TASK.format(state=state, inputs=inputs, body=body),
            starts=self.starts,
            step_cost=max(CHEAP_STEP, body.count("\n") * task.frame_skip),
            measures=measures,
            takes_generators=isinstance(task, StockTask),
        )

    def _trace_step(self) -> MeasureLayout:
        """Measures are traced whether or not they are wanted, so that one kernel serves both."""
        task = self.task
        model = task.model
        reading = Reading(task, measured=True)
        state = vector(*(read(Slot("state", i)) for i in range(model.nq + model.nv + 1)))
        action = vector(*(read(Slot("action", i)) for i in range(model.nu)))
        qpos, qvel, position = np.split(state, [model.nq, -1])
        origin = qpos * self.rebased
        controls = vector(*map(xp.clip, action, *control_limits(model).T))
        live = read(Slot("live", mask=True))
        integrator = Integrator(self.mechanism, controls, live, reading.fields)
        stepped = integrator.advance(qpos - origin, qvel, task.frame_skip)

        back_to_zero = -stepped.qpos * self.rebased
        fields = _Fields(self.mechanism, stepped, origin)
        data = fields.with_fields(task.fields)
        from_start = _Fields(self.mechanism, stepped, np.zeros(model.nq)).with_fields(task.fields)
        from_end = _Fields(self.mechanism, stepped, back_to_zero).with_fields(task.fields)
        velocity = (task.position(xp, from_start) - position[0]) / task.dt
        actions = action[None].view(xp.Traced)
        observation, reward, terminated, bonus = task.outcome(xp, data, actions, velocity)
        next_qpos = stepped.qpos + origin
        next_position = task.position(xp, from_end)[0]
        for index, value in enumerate([*next_qpos, *stepped.qvel, next_position, *observation[0]]):
            assign(Slot("state", index), value)
        assign(Slot("outcome.reward"), xp.where(stepped.failed, np.nan, reward[0]))
        assign(Slot("outcome.terminated", mask=True), terminated[0])

        measures = reading.measures(xp, fields.with_fields(reading.fields), actions, bonus)
        values = [value for each in measures.values() for value in np.ravel(each)]
        for index, value in enumerate(values):
            assign(Slot("outcome.measures", index), value)
        return MeasureLayout.of(measures)

    def _fields_at(
        self, qpos: np.ndarray, qvel: np.ndarray, stage: Callable[[Any, Any], None]
    ) -> SimpleNamespace:
        """The task's fields for a batch of states, as this stage of MuJoCo computes them."""
        data = self.data
        derived: dict[str, list[np.ndarray]] = {
            name: [] for name in self.task.fields if name not in ("qpos", "qvel")
        }
        if derived:
            for own_qpos, own_qvel in zip(qpos, qvel, strict=True):
                data.qpos[:] = own_qpos
                data.qvel[:] = own_qvel
                data.qacc_warmstart[:] = 0
                stage(self.task.model, data)
                for name, rows in derived.items():
                    rows.append(getattr(data, name).copy())
        arrays = {name: np.array(rows) for name, rows in derived.items()}
        return SimpleNamespace(qpos=qpos, qvel=qvel, **arrays)

    def starts(self, seeds: Sequence[Any]) -> np.ndarray:
        """MuJoCo itself makes the first observation."""
        task = self.task
        qpos = np.empty((len(seeds), task.model.nq))
        qvel = np.empty((len(seeds), task.model.nv))
        for row, seed in enumerate(seeds):
            qpos[row], qvel[row] = task.start(seed)
        observations = task.observe(np, self._fields_at(qpos, qvel, mujoco.mj_forward))
        at_zero = self._fields_at(qpos * (1 - self.rebased), qvel, mujoco.mj_kinematics)
        return np.column_stack([qpos, qvel, task.position(np, at_zero), observations])


def mujoco_dynamics(task: MujocoTask) -> Dynamics:
    try:
        return _FusedTask(task).dynamics()
    except UnsupportedModel as feature:
        raise Unsupported(f"fused MuJoCo lacks {feature}") from None
    except (TypeError, AttributeError) as error:
        if isinstance(task, StockTask):
            raise
        raise Unsupported(
            f"the task's functions cannot be traced into a kernel ({error})"
        ) from None
