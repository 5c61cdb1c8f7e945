"""What imitation hands to the search that follows it."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from neuroevo.errors import UserError
from neuroevo.runs.formats.schema import prefixed, under
from neuroevo.trees.forest import Forest


@dataclass(frozen=True)
class Lesson:
    """All that a run needs of its teacher. The checkpoint holds it, so a resume needs none."""

    students: Forest  # the best first; one over the limit of nodes is a sum of weighted terms
    states: Tensor  # [rows, inputs]: a sample of those visited in all rounds of imitation
    env_steps: int
    linear: bool  # the teacher was linear, so the formulas are its own, pruned

    def state_dict(self) -> dict[str, Tensor]:
        arrays = {
            "kinds": self.students.kinds,
            "values": self.students.values,
            "sizes": self.students.sizes,
            "states": self.states,
            "counts": torch.tensor([self.env_steps, self.linear]),
        }
        return prefixed("lesson_", arrays)

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> "Lesson":
        arrays = under("lesson_", state)
        try:
            states = arrays["states"]
            students = Forest.from_arrays(
                arrays["kinds"], arrays["values"], arrays["sizes"], states.shape[1]
            )
            env_steps, linear = arrays["counts"].tolist()
        except LookupError:
            raise UserError("the checkpoint is not of a distillation") from None
        return cls(students, states, env_steps, bool(linear))
