"""Improves formulas that imitate a teacher, on the true return.

Two searches share each generation. One tunes the constants of the leading formulas and prunes them to the limit.
The other is genetic programming, which is fed the leader, and replaces it when it finds a clearly better shape.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from neuroevo.algorithms.base import Algorithm
from neuroevo.algorithms.gp import GeneticProgramming
from neuroevo.distillation.pruning import PruningSearch
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.settings.config import DistillSettings, GPSettings
from neuroevo.settings.fields import fields_of
from neuroevo.system.files import under
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import BY_NAME, CONSTANT
from neuroevo.trees.simplify import simplify
from neuroevo.trees.tree import MAX_NODES, Tree

MARGIN = 0.02  # share of its held-out return by which another shape must beat the leader
_SIGNS = (BY_NAME["add"].kind, BY_NAME["sub"].kind)  # a weight's sign decides between these


def room_for(limit: int) -> int:
    """The nodes that a formula may have before it is pruned."""
    return min(int(2.5 * limit), MAX_NODES)


def _shape(trees: Sequence[Tree]) -> list[list[Any]]:
    return [
        [node.kind == CONSTANT or node for node in simplify(tree) if node.kind not in _SIGNS]
        for tree in trees
    ]


@dataclass(frozen=True)
class Lesson:
    """All that a run needs of its teacher. It is in the checkpoint, so a resumed run needs no teacher."""

    students: (
        Forest  # the best first; one that is over the limit of nodes is a sum of weighted terms
    )
    states: Tensor  # [rows, inputs] that the best one visits
    env_steps: int
    linear: bool  # the teacher was, so the formulas are its own, pruned

    def state_dict(self) -> dict[str, Tensor]:
        arrays = dict(zip(GeneticProgramming.PARTS, self.students.arrays, strict=True))
        arrays |= {"states": self.states, "counts": torch.tensor([self.env_steps, self.linear])}
        return {f"lesson_{name}": array for name, array in arrays.items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> "Lesson":
        try:
            own = under("lesson_", state)
            students = Forest.from_arrays(
                own["kinds"], own["values"], own["sizes"], own["states"].shape[1]
            )
            return cls(students, own["states"], int(own["counts"][0]), bool(own["counts"][1]))
        except LookupError:
            raise UserError("the checkpoint is not of a distillation") from None


class Distillation(Algorithm[Forest, DistillSettings]):
    Settings = DistillSettings

    def __init__(self, names: Sequence[str], lesson: Lesson, *, seed: Key, **settings: Any) -> None:
        super().__init__(seed, seed.device, settings)
        self.lesson, self.limit, self.room = (
            lesson,
            self.settings.max_nodes,
            room_for(self.settings.max_nodes),
        )
        host = Key((int(seed / "constants"),), torch.device("cpu"))
        self.leader = PruningSearch(self.settings, lesson.states.numpy(), self.room, host)
        start: list[list[Tree]] = []
        for student in reversed(range(len(lesson.students))):
            self.leader.start(lesson.students.trees(student))
            start.insert(0, self.leader.within(self.limit))
        own = {
            name: value
            for name, value in self.settings.values().items()
            if name in fields_of(GPSettings)
        }
        own |= {"population": self.settings.bred, "tuning_share": 0}
        self.genetic = GeneticProgramming(
            names, lesson.students.outputs, seed=seed, start=start, **own
        )
        self._changed()

    def _changed(self) -> None:
        self._champion = Forest.from_trees([self.leader.within(self.limit)], self.limit).to(
            self.seed.device
        )
        self.contenders = Forest.concatenate([self._champion, self.genetic.contenders]).widened(
            self.room
        )

    @property
    def champion(self) -> Forest:
        return self._champion

    def _sample(self) -> Forest:
        return Forest.concatenate(
            [self.leader.ask().to(self.seed.device), self.genetic.ask().widened(self.room)]
        )

    def _update(self, population: Forest, fitness: Tensor) -> None:
        settings = self.settings
        self.leader.tell(fitness[: settings.probes].cpu())
        self.genetic.tell(fitness[settings.probes :])
        if not self.leader.fits(self.limit) and (self.generation + 1) % settings.prune_every == 0:
            self.leader.prune(
                self.limit, math.ceil(self.limit / 32)
            )  # about ten prunings, whatever the limit
        self._changed()
        self.genetic.immigrate(self._champion.arrays, "worst", self.key("leader"))

    def reconsider(self, played: Forest, returns: Sequence[float]) -> None:
        """Takes the held-out returns of the contenders, of which the first is the leader."""
        scores = [score if math.isfinite(score) else -math.inf for score in returns]
        best = max(range(len(scores)), key=scores.__getitem__)
        ahead = scores[best] - scores[0] > MARGIN * abs(scores[best])
        if (
            ahead
            and self.leader.fits(self.limit)
            and _shape(played.trees(best)) != _shape(played.trees(0))
        ):
            self.leader.start(played.trees(best))
            self._changed()

    def _state(self) -> dict[str, Tensor]:
        parts = {"leader_": self.leader.state_dict(), "genetic_": self.genetic.state_dict()}
        named = {
            prefix + name: tensor
            for prefix, state in parts.items()
            for name, tensor in state.items()
        }
        return named | self.lesson.state_dict()

    def _restore(self, state: dict[str, Tensor]) -> None:
        self.leader.load_state_dict(under("leader_", state))
        self.genetic.load_state_dict(under("genetic_", state))
        self._changed()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """The leader's shapes change along a run, so each part checks its own."""
        self._restore(dict(state))
        self.generation, self._asked = int(state["generation"]), None
