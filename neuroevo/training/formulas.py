"""Islands that search formulas. They keep a front of return against size."""

import math
from typing import Any

from neuroevo.algorithms import GeneticProgramming
from neuroevo.controllers.controller import scale_tree, unscale_tree
from neuroevo.controllers.policy import TreePolicy
from neuroevo.distillation.search import Distillation
from neuroevo.kernels.random import Key
from neuroevo.runs.front import pareto_front
from neuroevo.runs.metrics import Row
from neuroevo.training.island import Island
from neuroevo.trees.forest import Forest
from neuroevo.trees.simplify import simplify
from neuroevo.trees.sums import allows_sums, merge_terms
from neuroevo.trees.tree import Tree


class FormulaIsland(Island):
    algorithm: GeneticProgramming | Distillation
    _shortened: tuple[Any, Any] = None, None  # the last finalists, and the contenders made of them

    def _new_algorithm(
        self, key: Key, settings: dict[str, Any]
    ) -> GeneticProgramming | Distillation:
        plan, start = self.plan, []
        if isinstance(plan.start, TreePolicy):
            start = [
                [
                    unscale_tree(*each)
                    for each in zip(plan.start.trees, *plan.setup.bounds[:2], strict=True)
                ]
            ]
        names, settings["max_nodes"] = plan.setup.task.info.observation_names, plan.node_limit
        return GeneticProgramming(names, plan.controller.outputs, seed=key, start=start, **settings)

    def _origin(self) -> str:
        return "evolved"

    def _shorten(self, tree: Tree) -> Tree:
        return simplify(tree)

    def contenders(self) -> Forest:
        """The champion and some smaller members, all simplified."""
        finalists = self.algorithm.contenders
        if self._shortened[0] is not finalists.kinds:
            members = dict.fromkeys(
                tuple(finalists.trees(index)) for index in range(len(finalists))
            )
            short = dict.fromkeys(tuple(map(self._shorten, member)) for member in members)
            self._shortened = (
                finalists.kinds,
                Forest.from_trees(list(short), finalists.capacity).to(finalists.device),
            )
        return self._shortened[1]

    def _keep(self, scores: list[float], row: Row) -> None:
        new = [
            self.policy(row, index, eval_return=score)
            for index, score in enumerate(scores)
            if math.isfinite(score)
        ]
        candidates: list[Any] = [*self.kept, *new]
        self.kept = pareto_front(candidates)

    def _policy(self, contender: int, details: dict[str, Any]) -> TreePolicy:
        setup = self.plan.setup
        trees = [
            scale_tree(*each)
            for each in zip(self.contenders().trees(contender), *setup.bounds[:2], strict=True)
        ]
        return TreePolicy(setup.task.info, details | {"origin": self._origin()}, trees)


class DistillationIsland(FormulaIsland):
    algorithm: Distillation

    def _new_algorithm(self, key: Key, settings: dict[str, Any]) -> Distillation:
        assert self.plan.lesson
        names, settings["max_nodes"] = (
            self.plan.setup.task.info.observation_names,
            self.plan.node_limit,
        )
        return Distillation(names, self.plan.lesson, seed=key, **settings)

    @property
    def migrating(self) -> GeneticProgramming:
        return self.algorithm.genetic

    def _origin(self) -> str:
        return "pruned" if self.algorithm.lesson.linear else "distilled"

    def _shorten(self, tree: Tree) -> Tree:
        return (
            merge_terms(tree) if allows_sums(self.algorithm.settings.functions) else simplify(tree)
        )

    def _keep(self, scores: list[float], row: Row) -> None:
        super()._keep(scores, row)
        self.algorithm.reconsider(self.contenders(), scores)
