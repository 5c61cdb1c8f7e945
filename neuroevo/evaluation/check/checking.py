"""Whether a task or a model fuses: every blocker, or else its error and its speed."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.evaluation.check.agreement import LARGE_ERROR, Agreement, measure_agreement
from neuroevo.evaluation.fused.backend import fused_dynamics
from neuroevo.evaluation.fused.mujoco_task import Blocked
from neuroevo.evaluation.simulator import Unsupported
from neuroevo.physics.model import Model
from neuroevo.physics.support.blockers import (
    find_blockers,
    float32_engine_blockers,
    sensor_blockers,
    short_solver,
)
from neuroevo.physics.support.naming import Blocker
from neuroevo.system.resources import shipped_file
from neuroevo.tasks.catalog import name_of, open_task
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.mujoco.keyframe import with_mocap_of_key
from neuroevo.tasks.mujoco.mujoco_task import MujocoTask
from neuroevo.tasks.mujoco.mujoco_v5 import StockTask
from neuroevo.tasks.robots.loading import read_model
from neuroevo.tasks.task import Task, quiet_mujoco

MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf")
CONTROL_PERIOD = 0.02  # seconds; of a model that comes without a task
MAX_WRONG_SHARE = 0.01  # of the states; see `Agreement.wrong`
MAX_SEARCHED_SHARE = 0.25  # and `Agreement.searched`


@dataclass(frozen=True)
class Findings:
    name: str
    blockers: list[Blocker]
    opt_in: Blocker | None = None  # why `--sim auto` does not fuse it, though `--sim fused` does
    unreadable_sensors: list[Blocker] = field(default_factory=list)
    control_period: float | None = None
    agreement: Agreement | None = None
    has_model: bool = True

    @property
    def fused(self) -> bool:
        return not self.blockers


class BareModel(MujocoTask):
    """A model with no task. It starts at its first keyframe, if it has one."""

    def __init__(self, model: mujoco.MjModel) -> None:
        super().__init__(model)
        self.frame_skip = max(1, round(CONTROL_PERIOD / model.opt.timestep))

    def start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        qpos, qvel = super().start(seed)
        if self.model.nkey:
            qpos += self.model.key_qpos[0] - self.model.qpos0
        return qpos, qvel

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Array:
        return velocity


class _PhysicsOf(BareModel):
    """A task's model, control step and starts, without the hooks that come between."""

    def __init__(self, task: MujocoTask) -> None:
        super().__init__(task.fused_model or task.model)
        self.frame_skip = task.frame_skip
        self.start_keyframe = task.start_keyframe
        self.start = task.start  # type: ignore[method-assign]


def _disagreements(agreement: Agreement) -> Iterator[Blocker]:
    """Turns what the comparison with MuJoCo found into blockers."""
    remedy = "train with --sim mujoco"
    of_all = f"of {agreement.states:,} states"
    if agreement.overflow:
        yield Blocker("more contacts than a world has slots for", (), agreement.overflow)
    elif agreement.failed:
        yield Blocker(f"a fused step that fails from {agreement.failed:,} {of_all}", (), remedy)
    for count, share in (
        (agreement.wrong, MAX_WRONG_SHARE),
        (agreement.searched, MAX_SEARCHED_SHARE),
    ):
        if count > share * agreement.states:
            feature = f"an error in qvel above {LARGE_ERROR:g} from {count:,} {of_all}"
            yield Blocker(feature, (), remedy)


def check_task(task: Task, name: str, states: int) -> Findings:
    """With 0 `states` it compiles and measures nothing."""
    blockers = [
        Blocker(f"the argument {lack}", (), "leave it out of --env-args") for lack in task.lacks
    ]
    if task.side_effect:
        blockers.append(
            Blocker(f"a task that {task.side_effect.cause}", (), task.side_effect.remedy)
        )
    if "fused" not in task.simulators:
        remedy = "write it as a NumpyTask or a MujocoTask; see docs/equations.md and docs/tasks.md"
        return Findings(
            name, [Blocker("an env that is not on a MuJoCo model", (), remedy)], has_model=False
        )
    try:
        dynamics = fused_dynamics(task)
    except Blocked as blocked:
        blockers += blocked.blockers
    except Unsupported as lack:
        blockers.append(Blocker(lack.cause, (), lack.remedy or "leave it out of --env-args"))
    if task.definition is None:
        return Findings(name, blockers, has_model=False)

    model = task.definition.fused_model or task.definition.model
    sensors = [each for each in sensor_blockers(Model(model)) if each not in blockers]
    agreement = None
    if states and not blockers:
        measured = task
        if not isinstance(task.definition, StockTask | BareModel):
            measured = open_task(name, {}, None, lambda: _PhysicsOf(task.mujoco_task))
            dynamics = fused_dynamics(measured)
        agreement = measure_agreement(measured, dynamics, states)
        blockers += _disagreements(agreement)
    return Findings(name, blockers, short_solver(model), sensors, task.definition.dt, agreement)


def check_model(model: mujoco.MjModel, name: str, states: int) -> Findings:
    if not model.nv or any(float32_engine_blockers(model)):
        return Findings(name, find_blockers(model))
    if model.nkey:
        model = with_mocap_of_key(model, 0)
    return check_task(open_task(name, {}, None, lambda: BareModel(model)), name, states)


def _load_model(path: str) -> mujoco.MjModel:
    """Reads a file as the robot tasks do."""
    quiet_mujoco()
    spec = read_model(path)
    try:
        if not spec.actuators:  # a task needs an action; this one pushes on the world
            site = spec.worldbody.add_site(name="neuroevo/idle")
            spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_SITE, target=site.name)
        return spec.compile()
    except ValueError as error:
        raise UserError(f"MuJoCo cannot load {path}: {' '.join(str(error).split())}") from None


def check(name: str, env_args: Mapping[str, Any], states: int) -> Findings:
    """`name` is a task's, or the path of a model file."""
    if not name.lower().endswith(MODEL_SUFFIXES):
        with closing(open_task(name_of(name), env_args, None)) as task:
            return check_task(task, name, states)
    if env_args:
        raise UserError("--env-args are for a task, and a model file takes none")
    return check_model(_load_model(str(shipped_file(Path(name)))), name, states)
