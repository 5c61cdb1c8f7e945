"""A task that has been opened."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from neuroevo.controllers.controller import UNLIMITED_HORIZON, TaskInfo
from neuroevo.errors import UserError


@dataclass(frozen=True)
class Task:
    info: TaskInfo
    env: Any  # one instance, for the process that opened the task
    make: Callable[[], Any]  # makes another, in any process
    stock: str | None  # the entry point, if this is Gymnasium's own env with no wrappers added
    simulators: tuple[str, ...]  # those that may have it, fastest first
    definition: Any = None  # its MujocoTask, if it has one

    @property
    def reference(self) -> str:
        """The simulator that judges a policy."""
        return next(
            sim for sim in ("gymnasium", "mujoco", self.simulators[0]) if sim in self.simulators
        )

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def endless_episode(env: str) -> UserError:
    return UserError(
        f"{env} has no time limit, and an episode was still going after {UNLIMITED_HORIZON:,} steps; "
        "set --max-episode-steps"
    )


def require_fit(own: TaskInfo, other: TaskInfo) -> None:
    """Refuses a policy made for `own` whose observations or actions are not those of `other`."""
    if own.observations.inputs != other.observations.inputs:
        raise UserError(
            f"the policy reads {own.observations.inputs} observations of {own.env}, "
            f"and {other.env} gives {other.observations.inputs}"
        )
    kinds = own.action_space["type"], other.action_space["type"]
    if (own.actions.outputs, kinds[0]) != (other.actions.outputs, kinds[1]):
        raise UserError(
            f"the policy has {own.actions.outputs} {kinds[0]} outputs for {own.env}, "
            f"and {other.env} takes {other.actions.outputs} of {kinds[1]}"
        )


def quiet_mujoco() -> None:
    """Keeps MuJoCo from writing MUJOCO_LOG.TXT. Its warnings about unstable worlds are counted instead."""
    import mujoco

    mujoco.set_mju_user_warning(lambda message: None)
