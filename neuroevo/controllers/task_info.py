"""What a controller and a policy file know of their task."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from neuroevo.controllers.spaces import Description, Space, build_space
from neuroevo.errors import UserError
from neuroevo.runs.formats.schema import OnboardHeader, TaskHeader
from neuroevo.system.user_code import UNNAMED, short_name

UNLIMITED_HORIZON = 10_000  # steps that an episode may take when nothing limits it


@dataclass(frozen=True)
class TaskInfo:
    env: str
    observation_space: Description
    action_space: Description
    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    max_episode_steps: int | None = None
    env_args: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    onboard: OnboardHeader | None = field(default=None, repr=False, compare=False)  # of a robot

    @property
    def horizon(self) -> int:
        return self.max_episode_steps or UNLIMITED_HORIZON

    @functools.cached_property
    def observations(self) -> Space:
        return build_space(self.observation_space)

    @functools.cached_property
    def actions(self) -> Space:
        return build_space(self.action_space)

    def cut_at(self, horizon: int) -> "TaskInfo":
        """Returns the task with episodes of at most `horizon` steps, unless that is 0."""
        if not horizon:
            return self
        return replace(self, max_episode_steps=min(horizon, self.max_episode_steps or horizon))

    def is_named(self, env: str) -> bool:
        """Whether `env` names this task, perhaps by another module or file than in training."""
        return short_name(env) == short_name(self.env) or self.env.startswith(UNNAMED)

    def header(self) -> TaskHeader:
        header = TaskHeader(
            env=self.env,
            observation_space=self.observation_space,
            action_space=self.action_space,
            observation_names=list(self.observation_names),
            action_names=list(self.action_names),
            max_episode_steps=self.max_episode_steps,
            env_args=self.env_args,
        )
        if self.sources:
            header["sources"] = self.sources
        if self.onboard:
            header["onboard"] = self.onboard
        return header

    @classmethod
    def from_header(cls, header: TaskHeader) -> "TaskInfo":
        task = cls(
            env=header["env"],
            observation_space=header["observation_space"],
            action_space=header["action_space"],
            observation_names=tuple(header["observation_names"]),
            action_names=tuple(header["action_names"]),
            max_episode_steps=header["max_episode_steps"],
            env_args=header["env_args"],
            sources=header.get("sources", {}),
            onboard=header.get("onboard"),
        )
        if not 0 < task.horizon < 2**31:
            raise ValueError(f"{task.horizon} is no time limit")
        has_all_names = len(task.observation_names) == task.observations.inputs
        if not has_all_names or len(task.action_names) != task.actions.outputs:
            raise ValueError("the task's names do not fit its spaces")
        return task

    def changed_sources(self, now: "TaskInfo") -> list[str]:
        """Lists the files that both know, and whose contents differ."""
        return [name for name, old in self.sources.items() if now.sources.get(name, old) != old]


def space_change(then: TaskInfo, now: TaskInfo, ignored: Collection[str] = ()) -> str | None:
    """Describes the first difference between two tasks' spaces, apart from `ignored` keys."""
    for role in ("observation", "action"):
        one = getattr(then, f"{role}_space")
        other = getattr(now, f"{role}_space")
        for name in sorted((one.keys() | other.keys()) - set(ignored)):
            if one.get(name) != other.get(name):
                return (
                    f"the task's {role} space has changed: its {name} "
                    f"was {one.get(name)!s:.60} and is {other.get(name)!s:.60}"
                )
    return None


def require_fit(trained: TaskInfo, other: TaskInfo) -> None:
    """Refuses a policy made for `trained` whose observations or actions do not fit `other`."""
    if trained.observations.inputs != other.observations.inputs:
        raise UserError(
            f"the policy reads {trained.observations.inputs} observations of {trained.env}, "
            f"and {other.env} gives {other.observations.inputs}"
        )
    trained_kind = trained.action_space["type"]
    other_kind = other.action_space["type"]
    if trained.actions.outputs != other.actions.outputs or trained_kind != other_kind:
        raise UserError(
            f"the policy has {trained.actions.outputs} {trained_kind} outputs for {trained.env}, "
            f"and {other.env} takes {other.actions.outputs} of {other_kind}"
        )
