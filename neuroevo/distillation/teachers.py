"""A teacher: any function from an observation to an action, read as the outputs that a student should give."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo.controllers.controller import TaskInfo
from neuroevo.controllers.formula_file import is_formula_file, read_formulas
from neuroevo.controllers.policy import Policy
from neuroevo.controllers.policy_file import find_policy, runnable_policy
from neuroevo.controllers.spaces import Bits, Box, Product, Space, Text
from neuroevo.errors import UserError
from neuroevo.system import user_code

Act = Callable[[Any], Any]


def names_a_function(name: str) -> bool:
    return name.rpartition(":")[2].isidentifier() and ":" in name and not Path(name).exists()


def teacher_name(name: str) -> str:
    """As it can be followed from any folder."""
    return (
        user_code.absolute_reference(name)
        if names_a_function(name)
        else str(find_policy(name).resolve())
    )


def find_teacher(name: str | None, task: TaskInfo) -> Act:
    if not name or name == user_code.UNNAMED:
        raise UserError(
            "there is no teacher by name; start with `neuroevo distill POLICY` or neuroevo.distill"
        )
    if names_a_function(name):
        return user_code.find_factory(name)
    return (
        read_formulas(find_policy(name), task) if is_formula_file(name) else runnable_policy(name)
    )


def _choices(space: Space) -> list[bool]:
    """Which outputs vote for a choice, and are not themselves the action."""
    if isinstance(space, Text):
        raise UserError("a Text action cannot be distilled; use `neuroevo train --algo gp`")
    if isinstance(space, Product):
        return [choice for part in space.parts for choice in _choices(part)]
    return [isinstance(space, Bits) or not isinstance(space, Box)] * space.outputs


class Teacher:
    def __init__(self, act: Act, task: TaskInfo) -> None:
        self.act, self.task, self.choices = act, task, np.array(_choices(task.actions))
        self.linear = isinstance(act, Policy) and act.kind == "linear"
        self.low, self.high = np.where(
            self.choices, [[-1.0], [1.0]], task.actions.bounds()[2:]
        ).astype(np.float32)

    def reset(self) -> None:
        if callable(reset := getattr(self.act, "reset", None)):
            reset()

    def advise(self, observation: Any, inputs: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        """The action, the outputs that give it, and for each of those the side on which any other value would too."""
        action = self.act(observation)
        action = action.detach().cpu().numpy() if hasattr(action, "detach") else action
        flat = np.zeros(self.task.actions.outputs, np.float32)
        if (
            isinstance(self.act, Policy) and self.linear
        ):  # its outputs before the clip are a formula already
            return action, self.act.outputs(inputs), flat
        try:
            self.task.actions.flatten(action, flat)
        except (ValueError, TypeError, LookupError) as error:
            raise UserError(
                f"the teacher gave {action!r:.80}, which is no action of {self.task.env}: {error}"
            ) from None
        if not np.isfinite(flat).all():
            raise UserError(f"the teacher gave an action that is not finite: {flat}")
        outputs = np.where(self.choices, 2 * flat - 1, flat).clip(self.low, self.high)
        return (
            self.task.actions.decode(outputs),
            outputs,
            1.0 * (outputs >= self.high) - (outputs <= self.low),
        )
