"""A task that has been opened."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from neuroevo.controllers.task_info import UNLIMITED_HORIZON, TaskInfo
from neuroevo.errors import UserError
from neuroevo.settings.registry import SIMULATORS

if TYPE_CHECKING:
    from neuroevo.tasks.mujoco.mujoco_task import MujocoTask
    from neuroevo.tasks.mujoco.side_effects import SideEffect

POSE_FIELDS = ("qpos", "mocap_pos", "mocap_quat")  # those of MjData that a picture depends on


@dataclass(frozen=True)
class Drawable:
    """What it takes to draw a world of a MuJoCo model."""

    model: Any  # an MjModel
    pose: Callable[[], Mapping[str, Any]]  # the current values of some of POSE_FIELDS
    step_seconds: float
    view: Mapping[str, Any] = field(default_factory=dict)  # fields of MjvCamera
    caption: Callable[[], str] = str


@dataclass(frozen=True)
class Task:
    info: TaskInfo
    env: Any  # one instance, for the process that opened the task
    make: Callable[[], Any]  # makes another, in any process
    stock: str | None  # the entry point, if this is Gymnasium's own env with no wrappers added
    # The forms in which it can be simulated: "gymnasium" for an env, "numpy" for a NumpyTask,
    # "mujoco" for a MujocoTask, "torch" for a BatchedTask, "brax" or "playground".
    forms: tuple[str, ...]
    definition: "MujocoTask | None" = None
    lacks: tuple[str, ...] = ()  # what the env has and its definition does not honor
    side_effect: "SideEffect | None" = None  # of its definition, which only MuJoCo itself honors
    operations: int = 100  # in a step of its "numpy" form

    @property
    def simulators(self) -> tuple[str, ...]:
        """The simulators that take one of its forms, the fastest first."""
        return tuple(name for name, row in SIMULATORS.items() if set(row.forms) & set(self.forms))

    @property
    def reference(self) -> str:
        """The simulator that judges a policy: the one that its first form is named after."""
        return self.forms[0]

    @property
    def has_metrics(self) -> bool:
        """Whether its measures and its reward's terms are logged, as a user's own task's are."""
        return self.reference == "mujoco" or ("numpy" in self.forms and not self.stock)

    @property
    def mujoco_task(self) -> "MujocoTask":
        """The definition, for the simulators that take the "mujoco" form."""
        assert self.definition is not None
        return self.definition

    def close(self) -> None:
        close_env(self.env)


def close_env(env: Any) -> None:
    if hasattr(env, "close"):
        env.close()


def endless_episode(env: str) -> UserError:
    return UserError(
        f"{env} has no time limit, and an episode was still going after "
        f"{UNLIMITED_HORIZON:,} steps; set --max-episode-steps"
    )


def quiet_mujoco() -> None:
    """Keeps MuJoCo from writing MUJOCO_LOG.TXT. Unstable worlds are counted instead."""
    import mujoco

    mujoco.set_mju_user_warning(lambda message: None)
