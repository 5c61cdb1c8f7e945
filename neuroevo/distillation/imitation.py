"""The first half of a distillation: formulas fitted to a teacher's actions, by DAgger (Ross, Gordon and Bagnell, 2011).

The teacher drives in the first round and the best student in each later one, so the fit comes to cover the states
that a student's own mistakes lead to.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms import GeneticProgramming
from neuroevo.controllers.controller import scale_tree
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.policy import Policy, TreePolicy
from neuroevo.distillation.search import Lesson
from neuroevo.distillation.teachers import Teacher
from neuroevo.errors import TrainingError
from neuroevo.evaluation.one_world import single_env
from neuroevo.evaluation.simulator import RETURN, STEPS, Simulator, enter, member_scores
from neuroevo.kernels.random import Key
from neuroevo.settings.config import DistillSettings
from neuroevo.system.console import say
from neuroevo.system.numbers import return_text
from neuroevo.tasks.episode import (
    FAILED,
    keeping_global_generators,
    play_episode,
    seed_global_generators,
)
from neuroevo.training.island import TRAINING_SEEDS, episode_seeds
from neuroevo.training.plan import Plan
from neuroevo.trees.data import explained_variance
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import VARIABLE
from neuroevo.trees.grammar import grammar_for
from neuroevo.trees.simplify import simplify
from neuroevo.trees.sums import TERM_NODES, allows_sums, fit_sum
from neuroevo.trees.tree import Tree, apply, evaluate, variable
from neuroevo.trees.tuning import tune_constants

KEPT_STATES, FITTED_ROWS = 1024, 4096
SEARCH_POPULATION, SEARCH_GENERATIONS = 1500, 24  # of each search on the data
FEATURE_NODES, MOST_PRODUCTS = 9, 500

Member = list[Tree]


class Imitation:
    def __init__(self, plan: Plan, simulator: Simulator, teacher: Teacher) -> None:
        assert isinstance(plan.config.algorithm, DistillSettings)
        self.plan, self.settings, self.simulator, self.teacher = (
            plan,
            plan.config.algorithm,
            simulator,
            teacher,
        )
        self.task, self.env = plan.setup.task.info, single_env(plan.setup.task)
        self.key, self.steps = Key((plan.config.seed, "imitation"), plan.setup.device), 0
        allowed = grammar_for(
            self.task.observation_names, self.settings, torch.device("cpu")
        ).variables.tolist()
        self.variables = [variable(index) for index in allowed]
        self.sums = allows_sums(self.settings.functions)

    def _collect(self, student: Policy | None, key: Key) -> list[np.ndarray]:
        """States, the teacher's outputs there, and their sides."""
        rows: list[tuple[np.ndarray, ...]] = []
        wanted = self.settings.imitation_steps

        def act(observation: Any) -> Any:
            inputs = np.empty(self.task.observations.inputs, np.float32)
            self.task.observations.flatten(observation, inputs)
            if len(rows) == wanted or not np.isfinite(inputs).all():
                return FAILED
            action, outputs, sides = self.teacher.advise(observation, inputs)
            rows.append((inputs, outputs, sides))
            return student(observation) if student else action

        for seed in episode_seeds(key, wanted, TRAINING_SEEDS):
            self.teacher.reset()
            seed_global_generators(seed)
            self.steps += play_episode(self.env, self.task, seed, act).length
            if len(rows) == wanted:
                break
        if not rows:
            raise TrainingError(f"{self.task.env} gave no observation that is finite")
        return [np.array(column, np.float32) for column in zip(*rows, strict=True)]

    def _search(self, score: Callable[[Forest], Tensor], nodes: int, key: Key) -> list[Tree]:
        """Genetic programming on the data. Gives its front along the way, and the champion last."""
        options: dict[str, Any] = {
            "functions": self.settings.functions,
            "inputs": self.settings.inputs,
            "size_penalty": 1e-3,
        }
        search = GeneticProgramming(
            self.task.observation_names,
            seed=key,
            population=SEARCH_POPULATION,
            max_nodes=nodes,
            **options,
        )
        found: list[Tree] = []
        for generation in range(1, SEARCH_GENERATIONS + 1):
            search.tell(score(search.ask()))
            if generation % 6 == 0:
                found += [
                    simplify(search.contenders.trees(i)[0])
                    for i in reversed(range(search.FINALISTS))
                ]
        return found

    def _fit(self, x: np.ndarray, y: np.ndarray, sides: np.ndarray, key: Key) -> list[Tree]:
        """One output as a linear sum, as a sum with evolved features, and as a free formula."""
        limit, room = self.plan.node_limit, self.plan.controller.capacity
        table, target = (torch.from_numpy(array).to(key.device) for array in (x, y))
        fits = [fit_sum(self.variables, x, y, sides, room)] if self.sums else []
        if self.sums and self.teacher.linear:
            return fits
        if self.sums and (nodes := min(FEATURE_NODES, limit - TERM_NODES)) >= 3:
            misses = y - evaluate(fits[0], x)
            misses[misses * sides < 0] = 0
            residual = torch.from_numpy((misses - misses.mean()) / (misses.std() or 1)).to(
                key.device
            )[:, None]
            evolved = self._search(
                lambda forest: explained_variance(forest.programs(), table, residual),
                nodes,
                key / "features",
            )
            pairs = itertools.combinations_with_replacement(self.variables, 2)
            products = (
                [apply("mul", *pair) for pair in pairs]
                if len(self.variables) ** 2 < 2 * MOST_PRODUCTS
                else []
            )
            features = [tree for tree in evolved if any(node.kind == VARIABLE for node in tree)]
            fits.append(
                fit_sum(
                    list(dict.fromkeys([*self.variables, *products, *features])), x, y, sides, room
                )
            )
        free = self._search(
            lambda forest: -forest.loss(table, target) / (y.var() or 1), limit, key / "formula"
        )[-1]
        return [*fits, simplify(tune_constants(free, x, y))]

    def _score(self, students: list[Member]) -> list[float]:
        plan = self.plan
        forest = Forest.from_trees(students, plan.controller.capacity).to(self.key.device)
        seeds = episode_seeds(self.key / "trial", plan.config.eval_episodes, TRAINING_SEEDS)
        normalizer = Normalizer.identity(plan.controller.inputs)
        scores = member_scores(self.simulator.play(enter([forest], [normalizer], [seeds])))
        self.steps += int(scores[:, STEPS].sum())
        return np.nan_to_num(scores[:, RETURN], nan=-np.inf).tolist()

    @keeping_global_generators()
    def run(self) -> Lesson:
        scale, offset = self.plan.setup.bounds[:2]
        rounds, draw = self.settings.imitation_rounds, np.random.default_rng(int(self.key) % 2**64)
        visits: list[list[np.ndarray]] = []
        ranked: list[tuple[float, Member]] = []
        student = None
        for number in range(1, rounds + 1):
            visits.append(self._collect(student, self.key / number / "starts"))
            rows = draw.permutation(sum(len(visit[0]) for visit in visits))[:FITTED_ROWS]
            x, y, sides = (np.concatenate(column)[rows] for column in zip(*visits, strict=True))
            y = (y - offset) / np.where(scale == 0, 1, scale)
            fits = [
                self._fit(x, y[:, i].copy(), sides[:, i], self.key / number / i)
                for i in range(y.shape[1])
            ]
            students = [list(member) for member in zip(*fits, strict=True)]
            latest = list(zip(self._score(students), students, strict=True))
            score, best = max(latest, key=lambda entry: entry[0])
            student = TreePolicy(
                self.task, {}, [scale_tree(*each) for each in zip(best, scale, offset, strict=True)]
            )
            ranked = sorted(ranked + latest, key=lambda entry: -entry[0])
            say(
                f"imitation {number}/{rounds} | return {return_text(score)} with {student.nodes} nodes"
            )
        forest = Forest.from_trees([member for _, member in ranked], self.plan.controller.capacity)
        return Lesson(
            forest,
            torch.from_numpy(x[:KEPT_STATES].copy()),
            self.steps,
            self.sums and self.teacher.linear,
        )
