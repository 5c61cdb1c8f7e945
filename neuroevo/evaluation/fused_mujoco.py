"""A MujocoTask as a fused task: its model's physics and its own functions, traced into one step.

A world's state is [qpos, qvel, position, observation], where `position` is the task's, for the
next step's velocity.
"""

from collections.abc import Callable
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
from neuroevo.evaluation.simulator import Dynamics, Unsupported
from neuroevo.physics.constraints import is_translation_free
from neuroevo.physics.integrator import Integrator, Stepped, possible_constraints
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import Mechanism
from neuroevo.physics.support import UnsupportedModel, require_supported
from neuroevo.physics.vectors import vector
from neuroevo.tasks.mujoco_task import MujocoTask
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


def _data(
    task: MujocoTask, mechanism: Mechanism, stepped: Stepped, shift: np.ndarray
) -> SimpleNamespace:
    """The task's fields as a batch of one world, with `shift` added to qpos."""
    model, pose = task.model, Pose(mechanism, stepped.lagging_qpos + shift)
    fields: dict[str, Callable[[], Any]] = {
        "qpos": lambda: stepped.qpos + shift,
        "qvel": lambda: stepped.qvel,
        "xpos": lambda: [pose.position(body) for body in mechanism.bodies],
        "xipos": lambda: [pose.position(center) for center in mechanism.centers],
        "site_xpos": lambda: [pose.position(mechanism.site(site)) for site in range(model.nsite)],
        "qfrc_constraint": lambda: stepped.forces["qfrc_constraint"],
        "cfrc_ext": lambda: stepped.forces["cfrc_ext"].reshape(-1, 6),
    }
    for name in set(task.fields) - fields.keys():
        raise UnsupportedModel(f"the field {name}")
    return SimpleNamespace(
        **{name: np.array([fields[name]()], object).view(xp.Traced) for name in task.fields}
    )


class _Tracer:
    def __init__(self, task: MujocoTask) -> None:
        require_supported(task.model)
        self.task, self.mechanism, self.data = (
            task,
            Mechanism(task.model),
            mujoco.MjData(task.model),
        )
        self.inputs = task.observation_space.shape[0]
        # Each step starts these coordinates from zero, or far from the origin float32 would blur
        # the step's length. The task's position must then move with them, which is known only of
        # the built-in ones.
        self.rebased = np.zeros(task.model.nq)
        if isinstance(task, StockTask) or type(task).position is MujocoTask.position:
            constraints = possible_constraints(self.mechanism)
            for index, link in enumerate(self.mechanism.links):
                self.rebased[link.address] = is_translation_free(self.mechanism, index, constraints)

    def source(self) -> tuple[str, int]:
        """The C++, and its length in operations."""
        task, model, graph = self.task, self.task.model, FoldingGraph()
        with graph.recording():
            state = vector(*(read(Slot("state", i)) for i in range(model.nq + model.nv + 1)))
            action = vector(*(read(Slot("action", i)) for i in range(model.nu)))
            qpos, qvel, origin = (
                state[: model.nq],
                state[model.nq : -1],
                state[: model.nq] * self.rebased,
            )
            integrator = Integrator(
                self.mechanism, action, read(Slot("live", mask=True)), task.fields
            )
            stepped = integrator.advance(qpos - origin, qvel, task.frame_skip)

            shifts = origin, 0 * self.rebased, -stepped.qpos * self.rebased
            data, from_start, from_end = (
                _data(task, self.mechanism, stepped, shift) for shift in shifts
            )
            velocity = (task.position(xp, from_start) - state[-1]) / task.dt
            observation, reward, terminated, bonus = task.outcome(
                xp, data, action[None].view(xp.Traced), velocity
            )
            results = [
                *stepped.qpos + origin,
                *stepped.qvel,
                task.position(xp, from_end)[0],
                *observation[0],
            ]
            for index, value in enumerate(results):
                assign(Slot("state", index), value)
            assign(Slot("outcome.reward"), xp.where(stepped.failed, np.nan, reward[0]))
            assign(Slot("outcome.terminated", mask=True), terminated[0])
            assign(Slot("outcome.bonus"), bonus[0])
        body = render_statements(graph, LANES)
        return _TASK.format(state=len(results), inputs=self.inputs, body=body), body.count("\n")

    def starts(self, seeds: tuple[int, ...]) -> np.ndarray:
        """MuJoCo itself makes the first observation."""
        task, data, rows = self.task, self.data, []
        world = SimpleNamespace(**{name: getattr(data, name)[None] for name in task.fields})
        for seed in seeds:
            qpos, qvel = task.start(seed)
            data.qpos[:], data.qvel[:], data.qacc_warmstart[:] = qpos, qvel, 0
            mujoco.mj_forward(task.model, data)
            observation = task.observe(np, world)[0].copy()
            data.qpos[:] = qpos * (1 - self.rebased)
            mujoco.mj_kinematics(task.model, data)
            rows.append(np.concatenate([qpos, qvel, task.position(np, world), observation]))
        return np.array(rows)


def mujoco_dynamics(task: MujocoTask) -> Dynamics:
    try:
        tracer = _Tracer(task)
        source, operations = tracer.source()
    except UnsupportedModel as feature:
        raise Unsupported(f"fused MuJoCo lacks {feature}") from None
    except (TypeError, AttributeError) as error:
        if isinstance(task, StockTask):
            raise
        raise Unsupported(
            f"the task's functions cannot be traced into a kernel ({error})"
        ) from None
    return Dynamics(source, tracer.starts, max(1000, operations * task.frame_skip))
