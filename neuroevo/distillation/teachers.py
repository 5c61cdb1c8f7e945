"""A teacher: any function from an observation to an action, read as a student's right outputs."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.formula_file import is_formula_file
from neuroevo.controllers.policy_file import find_policy, load_for
from neuroevo.controllers.spaces import UNBOUNDED, Bits, Box, Product, Space, Text
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
from neuroevo.system import user_code

Act = Callable[[Any], Any]

_PICKLES = (".zip", ".pkl", ".pickle", ".pt", ".pth")


def names_a_function(name: str) -> bool:
    return ":" in name and user_code.short_name(name).isidentifier() and not Path(name).exists()


def names_a_policy_file(name: str) -> bool:
    return not (names_a_function(name) or is_formula_file(name) or name.lower().endswith(".onnx"))


def teacher_name(name: str) -> str:
    """Returns a name for the teacher that can be followed from any folder."""
    if names_a_function(name):
        return user_code.absolute_reference(name)
    if name.lower().endswith(_PICKLES):
        raise UserError(
            f"{name} holds pickles, which can run any code, so neuroevo does not open it. Load it "
            'in Python, as in model = PPO.load(file), and call neuroevo.distill(model, "ENV")'
        )
    return str(find_policy(name).resolve())


def find_teacher(name: str | None, task: TaskInfo, entry: int | None = None) -> Act:
    if not name or name == user_code.UNNAMED:
        raise UserError(
            "there is no teacher by name; start with `neuroevo distill POLICY` or neuroevo.distill"
        )
    if names_a_function(name):
        return user_code.find_factory(name)
    if name.lower().endswith(".onnx"):
        from neuroevo.distillation.onnx_teacher import OnnxTeacher

        return OnnxTeacher(name, task)
    policy = load_for(name, task, entry)
    policy.build()
    return policy


def _choices(space: Space) -> list[bool]:
    """Marks the outputs that vote for a choice, and are not themselves the action."""
    if isinstance(space, Text):
        raise UserError("a Text action cannot be distilled; use `neuroevo train --algo gp`")
    if isinstance(space, Product):
        return [choice for part in space.parts for choice in _choices(part)]
    votes = isinstance(space, Bits) or not isinstance(space, Box)
    return [votes] * space.outputs


def _takes(function: Act, parameter: str) -> bool:
    try:
        return parameter in inspect.signature(function).parameters
    except (TypeError, ValueError):  # a compiled function may have no signature
        return False


class Advice(NamedTuple):
    action: Any
    outputs: np.ndarray  # that give the action
    # 1 where any higher output would give it too, -1 where any lower one would, and otherwise 0.
    sides: np.ndarray


class Teacher:
    def __init__(self, act: Act, task: TaskInfo) -> None:
        self.act = act
        self.task = task
        # Stable-Baselines3's `predict` samples unless it is told not to, and gives a state too.
        self.options: dict[str, Any] = (
            {"deterministic": True} if _takes(act, "deterministic") else {}
        )
        self.takes_state = bool(self.options) and _takes(act, "state")
        self.choices = np.array(_choices(task.actions))
        self.linear = isinstance(act, Policy) and act.is_linear
        self.scale, self.offset, low, high = task.actions.bounds()
        self.largest_value = 0.0  # in magnitude, of all that `act` has given
        self.low = np.where(self.choices, -1.0, low).astype(np.float32)
        self.high = np.where(self.choices, 1.0, high).astype(np.float32)

    @property
    def objection_to_scaling(self) -> str | None:
        """The reason why its values cannot be read as -1 to 1 across the action's range."""
        space = self.task.actions
        if isinstance(self.act, Policy):
            return "a policy of neuroevo's gives the action itself"
        if not isinstance(space, Box) or space.whole:
            return f"the actions of {self.task.env} are not one array of real numbers"
        if max(abs(space.low).max(), abs(space.high).max()) >= UNBOUNDED:
            return f"the actions of {self.task.env} have no limits"
        return None

    @property
    def may_need_scaling(self) -> bool:
        """Whether it has kept within -1 to 1 so far, on a task whose actions have other limits."""
        has_other_limits = (self.scale != 1).any() or self.offset.any()
        is_within_one = self.largest_value <= 1 + 1e-6
        return bool(has_other_limits) and is_within_one and not self.objection_to_scaling

    def reset(self) -> None:
        self.options.pop("state", None)
        reset = getattr(self.act, "reset", None)
        if callable(reset):
            reset()

    def _comes_with_state(self, answer: Any) -> bool:
        if not isinstance(answer, tuple) or len(answer) != 2:
            return False
        return answer[1] is None or bool(self.options)

    def advise(self, observation: Any, inputs: np.ndarray, scale_actions: bool) -> Advice:
        """Asks the teacher for an action. `inputs` is the observation, flattened."""
        action = self.act(observation, **self.options)
        if self._comes_with_state(action):
            action, state = action
            if self.takes_state:  # a recurrent model's memory
                self.options["state"] = state
        if hasattr(action, "detach"):
            action = action.detach().cpu().numpy()
        flat = np.zeros(self.task.actions.outputs, np.float32)
        if isinstance(self.act, Policy) and self.linear:
            return Advice(action, self.act.outputs(inputs), flat)  # unclipped, these are a formula
        try:
            self.task.actions.flatten(action, flat)
        except (ValueError, TypeError, LookupError) as error:
            raise UserError(
                f"the teacher gave {action!r:.80}, which is no action of {self.task.env}: {error}"
            ) from None
        if not np.isfinite(flat).all():
            raise UserError(f"the teacher gave an action that is not finite: {flat}")
        self.largest_value = max(self.largest_value, float(abs(flat).max()))
        if scale_actions:
            flat = (flat * self.scale + self.offset).astype(np.float32)
        outputs = np.where(self.choices, 2 * flat - 1, flat).clip(self.low, self.high)
        sides = 1.0 * (outputs >= self.high) - (outputs <= self.low)
        return Advice(self.task.actions.decode(outputs), outputs, sides)
