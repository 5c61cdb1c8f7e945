"""The second half of a distillation: improves the imitating formulas on the true return.

Two searches share each generation. One tunes the constants of the leading formulas, and prunes
them to the limit. The other is genetic programming, which is fed the leader, and replaces it when
it finds a clearly better shape.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.base import Algorithm, Problem
from neuroevo.algorithms.genetic.gp import GeneticProgramming, node_limit
from neuroevo.algorithms.genetic.gp_settings import TreeSettings
from neuroevo.algorithms.searches import Parts
from neuroevo.distillation.lesson import Lesson
from neuroevo.distillation.pruning import PruningSearch
from neuroevo.distillation.settings import DistillSettings
from neuroevo.kernels.random import Key
from neuroevo.runs.formats.schema import prefixed, under
from neuroevo.settings.fields import fields_of
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import BY_NAME, CONSTANT, allows_sums
from neuroevo.trees.shortening import shortened
from neuroevo.trees.simplify import simplify
from neuroevo.trees.sums import merge_terms
from neuroevo.trees.text import chosen_variables
from neuroevo.trees.tree import Node, Tree, apply, variable

MARGIN = 0.02  # share of its validation return by which another shape must beat the leader
NEW_FACTORS = (1, 1, 1, 1, 2)  # the inputs in each term that a regrowth adds to a formula
_SIGNS = (BY_NAME["add"].kind, BY_NAME["sub"].kind)  # a weight's sign decides between these


def _shape(tree: Tree) -> list[Node]:
    """Returns what stays the same when a tree's constants are tuned."""
    nodes = [node for node in simplify(tree) if node.kind not in _SIGNS]
    return [Node(CONSTANT) if node.kind == CONSTANT else node for node in nodes]


class Distillation(Algorithm[Forest, DistillSettings]):
    Settings = DistillSettings

    def __init__(
        self, lesson: Lesson, problem: Problem, key: Key, settings: DistillSettings
    ) -> None:
        keywords = settings.values() | {"max_nodes": node_limit(problem)}
        super().__init__(key, key.device, keywords)
        self.lesson = lesson
        self.inputs = chosen_variables(problem.task.observation_names, self.settings.inputs)
        self.limit = self.settings.max_nodes
        self.capacity = self.settings.search_capacity(self.limit)
        host_key = Key((int(key / "constants"),), torch.device("cpu"))
        self.leader = PruningSearch(self.settings, lesson.states.numpy(), self.capacity, host_key)

        start: list[list[Tree]] = []
        for student in reversed(range(len(lesson.students))):  # so that the best one stays to lead
            self.leader.start(lesson.students.trees(student))
            start.insert(0, self.leader.within(self.limit))
        shared = keywords.keys() & fields_of(TreeSettings)
        genetic: dict[str, Any] = {name: keywords[name] for name in shared}
        genetic |= {"population": self.settings.bred, "tuning_share": 0}
        self.genetic = GeneticProgramming(
            problem.task.observation_names,
            lesson.students.outputs,
            seed=key,
            start=start,
            **genetic,
        )
        self._leader_changed()

    def _leader_changed(self) -> None:
        trees = self.leader.within(self.limit)
        self._champion = Forest.from_trees([trees], self.limit).to(self.seed.device)
        self._candidates: Forest | None = None

    @property
    def champion(self) -> Forest:
        return self._champion

    @property
    def candidates(self) -> Forest:
        if self._candidates is None:
            both = Forest.concatenate([self._champion, self.genetic.candidates])
            shorten = merge_terms if allows_sums(self.settings.functions) else simplify
            self._candidates, _ = shortened(both.widened(self.capacity), shorten)
        return self._candidates

    @property
    def policy_details(self) -> dict[str, Any]:
        return {"origin": "pruned" if self.lesson.linear else "distilled"}

    def _sample(self) -> Forest:
        probes = self.leader.ask().to(self.seed.device)
        return Forest.concatenate([probes, self.genetic.ask().widened(self.capacity)])

    def _update(self, population: Forest, fitness: Tensor) -> None:
        settings = self.settings
        self.leader.tell(fitness[: settings.probes].cpu())
        self.genetic.tell(fitness[settings.probes :])
        if not self.leader.fits(self.limit) and (self.generation + 1) % settings.prune_every == 0:
            terms = math.ceil(self.limit / 32)  # about ten prunings, whatever the limit
            self.leader.prune(self.limit, terms)
        elif self._regrows:
            self.leader.regrow(self._new_features(), self.limit)
        self._leader_changed()
        self.genetic.immigrate(self._champion.arrays, "worst", self.key("leader"))

    @property
    def _regrows(self) -> bool:
        every = self.settings.regrow_every
        is_due = every > 0 and (self.generation + 1) % every == 0
        return is_due and self.leader.fits(self.limit) and allows_sums(self.settings.functions)

    def _new_features(self) -> list[list[Tree]]:
        """Draws a few inputs and products of two inputs for each output."""
        generator = np.random.default_rng(int(self.key("features")) % 2**63)

        def draw(factors: int) -> Tree:
            chosen = sorted(generator.choice(self.inputs, factors).tolist())
            return apply("mul", *map(variable, chosen)) if factors > 1 else variable(chosen[0])

        return [list(map(draw, NEW_FACTORS)) for _ in self.leader.shape]

    def note_validation(self, returns: Sequence[float]) -> None:
        """Makes a candidate of another shape the leader, if it is clearly ahead."""
        scores = [score if math.isfinite(score) else -math.inf for score in returns]
        best = scores.index(max(scores))
        is_ahead = scores[best] - scores[0] > MARGIN * abs(scores[best])
        if not is_ahead or not self.leader.fits(self.limit):
            return
        challenger = self.candidates.trees(best)
        if list(map(_shape, challenger)) != list(map(_shape, self.candidates.trees(0))):
            self.leader.start(challenger)
            self._leader_changed()

    def emigrants(self, count: int, choice: str, key: Key) -> Parts:
        return self.genetic.emigrants(count, choice, key)

    def immigrate(self, arrivals: Parts, replaced: str, key: Key) -> None:
        self.genetic.immigrate(arrivals, replaced, key)

    def _state(self) -> dict[str, Tensor]:
        return (
            prefixed("leader_", self.leader.state_dict())
            | prefixed("genetic_", self.genetic.state_dict())
            | self.lesson.state_dict()
        )

    def _restore(self, state: dict[str, Tensor]) -> None:
        self.leader.load_state_dict(under("leader_", state))
        self.genetic.load_state_dict(under("genetic_", state))
        self._leader_changed()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Has each part check and load its state, since the leader's shapes change along a run."""
        self._restore(dict(state))
        self.generation = int(state["generation"])
        self._asked = None
