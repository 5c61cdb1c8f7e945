"""The first half of a distillation: formulas fitted to a teacher's actions.

It is DAgger (Ross, Gordon and Bagnell, 2011). The teacher drives in the first round and the best
student in each later one, so the fit comes to cover the states that a student's mistakes lead to.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.genetic.gp import GeneticProgramming, grammar_for
from neuroevo.controllers.controller import Policy
from neuroevo.controllers.formulas import Formulas, TreePolicy
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.task_info import require_fit
from neuroevo.distillation.lesson import Lesson
from neuroevo.distillation.settings import DistillSettings
from neuroevo.distillation.teachers import Act, Teacher, find_teacher
from neuroevo.errors import TrainingError, UserError
from neuroevo.evaluation.one_world import single_env
from neuroevo.evaluation.seeds import TRAINING_SEEDS, episode_seeds
from neuroevo.evaluation.simulator import Simulator
from neuroevo.kernels.random import Key
from neuroevo.settings.config import Config
from neuroevo.system import clock
from neuroevo.system.console import say, warn
from neuroevo.system.generators import keeping_global_generators, seed_global_generators
from neuroevo.system.numbers import return_text
from neuroevo.tasks.episode import FAILED, run_episode
from neuroevo.trees.data import explained_variance
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import VARIABLE, allows_sums
from neuroevo.trees.simplify import simplify
from neuroevo.trees.sums import TERM_NODES, fit_sum
from neuroevo.trees.tree import Tree, apply, evaluate, variable
from neuroevo.trees.tuning import tune_constants

KEPT_STATES = 1024
FITTED_ROWS = 4096
SEARCH_POPULATION = 1500  # of each search on the data
SEARCH_GENERATIONS = 24
FEATURE_NODES = 9
MOST_PRODUCTS = 500
SCALING_EPISODES = 10  # in which a teacher is tried with and without --scale-actions
SCALING_MARGIN = 0.02  # share of its return by which scaling must be ahead


class Examples(NamedTuple):
    """States, with the teacher's advice in each."""

    inputs: np.ndarray  # [rows, inputs]
    outputs: np.ndarray  # [rows, outputs]
    sides: np.ndarray  # [rows, outputs]


class Student(NamedTuple):
    trees: list[Tree]
    score: float


class Imitation:
    def __init__(self, config: Config, simulator: Simulator, teacher: Teacher) -> None:
        assert isinstance(config.algorithm, DistillSettings)
        assert isinstance(simulator.controller, Formulas)
        self.settings = config.algorithm
        if self.settings.scale_actions and teacher.objection_to_scaling:
            raise UserError(f"--scale-actions cannot be used: {teacher.objection_to_scaling}")
        self.trial_episodes = config.eval_episodes
        self.simulator = simulator
        self.controller = simulator.controller
        self.teacher = teacher
        self.task = simulator.task.info
        self.env = single_env(simulator.task)
        self.key = Key((config.seed, "imitation"), simulator.device)
        self.steps = 0
        self.deadline = clock.now() + (config.time_limit or math.inf)
        grammar = grammar_for(self.task.observation_names, self.settings, torch.device("cpu"))
        self.variables = [variable(index) for index in grammar.variables.tolist()]
        self.sums = allows_sums(self.settings.functions)

    @property
    def _is_late(self) -> bool:
        return clock.now() > self.deadline

    def _inputs(self, observation: Any) -> np.ndarray:
        inputs = np.empty(self.task.observations.inputs, np.float32)
        self.task.observations.flatten(observation, inputs)
        return inputs

    def _run_episode(self, act: Act, seed: int) -> float:
        """Runs an episode in which `act` consults the teacher, and gives its return."""
        self.teacher.reset()
        seed_global_generators(seed)
        episode = run_episode(self.env, self.task, seed, act)
        self.steps += episode.length
        return episode.total

    def _score_teacher(self, scale_actions: bool) -> float:
        """Returns the teacher's mean return, on the same episodes at every call."""

        def act(observation: Any) -> Any:
            inputs = self._inputs(observation)
            if not np.isfinite(inputs).all():
                return FAILED
            return self.teacher.advise(observation, inputs, scale_actions).action

        seeds = episode_seeds(self.key / "scaling", SCALING_EPISODES, TRAINING_SEEDS)
        return float(np.mean([self._run_episode(act, seed) for seed in seeds]))

    def _check_scaling(self) -> None:
        """Warns of a teacher that scores better with --scale-actions."""
        if self.settings.scale_actions or not self.teacher.may_need_scaling:
            return
        plain = self._score_teacher(scale_actions=False)
        scaled = self._score_teacher(scale_actions=True)
        if scaled > plain + SCALING_MARGIN * abs(plain):
            warn(
                f"the teacher stays within -1 to 1 and scores {return_text(plain)}, but "
                f"{return_text(scaled)} when that is scaled onto the range of the actions; "
                "if it was trained that way, as Stable-Baselines3's SAC and TD3 are, "
                "add --scale-actions"
            )

    def _collect(self, driver: Policy | None, key: Key) -> Examples:
        """Collects examples from the states that `driver` visits, or else the teacher."""
        rows: list[Examples] = []
        wanted = self.settings.imitation_steps

        def act(observation: Any) -> Any:
            inputs = self._inputs(observation)
            if len(rows) == wanted or not np.isfinite(inputs).all():
                return FAILED
            advice = self.teacher.advise(observation, inputs, self.settings.scale_actions)
            rows.append(Examples(inputs, advice.outputs, advice.sides))
            return driver(observation) if driver else advice.action

        for seed in episode_seeds(key, wanted, TRAINING_SEEDS):
            self._run_episode(act, seed)
            if len(rows) == wanted or (rows and self._is_late):
                break
        if not rows:
            raise TrainingError(f"{self.task.env} gave no observation that is finite")
        return Examples(*(np.array(column, np.float32) for column in zip(*rows, strict=True)))

    def _search(self, score: Callable[[Forest], Tensor], nodes: int, key: Key) -> list[Tree]:
        """Runs genetic programming on the data. Returns its fronts, with the champion last."""
        search = GeneticProgramming(
            self.task.observation_names,
            seed=key,
            population=SEARCH_POPULATION,
            max_nodes=nodes,
            functions=self.settings.functions,
            inputs=self.settings.inputs,
            size_penalty=1e-3,
        )
        found: list[Tree] = []
        for generation in range(1, SEARCH_GENERATIONS + 1):
            search.tell(score(search.ask()))
            if generation % 6 == 0:
                for member in reversed(range(len(search.candidates))):
                    found.append(simplify(search.candidates.trees(member)[0]))
                if self._is_late:
                    break
        return found

    def _features(
        self, inputs_on_device: Tensor, misses: np.ndarray, nodes: int, key: Key
    ) -> list[Tree]:
        """Lists the inputs, their products, and formulas that explain a linear fit's misses."""
        standardized = (misses - misses.mean()) / (misses.std() or 1)
        residual = torch.from_numpy(standardized).to(key.device)[:, None]
        evolved = self._search(
            lambda forest: explained_variance(forest.arrays, inputs_on_device, residual), nodes, key
        )
        features = list(self.variables)
        if len(self.variables) ** 2 < 2 * MOST_PRODUCTS:
            pairs = itertools.combinations_with_replacement(self.variables, 2)
            features += [apply("mul", *pair) for pair in pairs]
        features += [tree for tree in evolved if any(node.kind == VARIABLE for node in tree)]
        return list(dict.fromkeys(features))

    def _fit(self, x: np.ndarray, y: np.ndarray, sides: np.ndarray, key: Key) -> list[Tree]:
        """Fits one output as a linear sum, a sum with evolved features, and a free formula."""
        limit = self.controller.node_limit
        capacity = self.controller.capacity
        inputs_on_device = torch.from_numpy(x).to(key.device)
        target = torch.from_numpy(y).to(key.device)
        fits = []
        if self.sums:
            linear = fit_sum(self.variables, x, y, sides, capacity)
            if self.teacher.linear:
                return [linear]
            fits.append(linear)
            feature_nodes = min(FEATURE_NODES, limit - TERM_NODES)
            if feature_nodes >= 3:
                misses = y - evaluate(linear, x)
                misses[misses * sides < 0] = 0
                features = self._features(inputs_on_device, misses, feature_nodes, key / "features")
                fits.append(fit_sum(features, x, y, sides, capacity))

        def closeness(forest: Forest) -> Tensor:
            return -forest.loss(inputs_on_device, target) / (y.var() or 1)

        free = self._search(closeness, limit, key / "formula")[-1]
        return [*fits, simplify(tune_constants(free, x, y))]

    def _students(self, examples: Examples, key: Key) -> list[Student]:
        """Makes a student for each kind of fit, and finds its mean return."""
        scale, offset, _, _ = self.controller.action_bounds(self.task.actions)
        targets = (examples.outputs - offset) / np.where(scale == 0, 1, scale)
        fits = [
            self._fit(examples.inputs, targets[:, i].copy(), examples.sides[:, i], key / i)
            for i in range(self.controller.outputs)
        ]
        members = [list(trees) for trees in zip(*fits, strict=True)]
        forest = Forest.from_trees(members, self.controller.capacity).to(key.device)
        evaluation = self.simulator.evaluate_one_group(
            self.controller.population(forest),
            Normalizer.identity(self.controller.inputs).scaling,
            episode_seeds(self.key / "trial", self.trial_episodes, TRAINING_SEEDS),
        )
        self.steps += int(evaluation.lengths.sum())
        scores = np.nan_to_num(evaluation.mean_returns(), nan=-np.inf).tolist()
        return list(map(Student, members, scores))

    @keeping_global_generators()
    def run(self) -> Lesson:
        rounds = self.settings.imitation_rounds
        generator = np.random.default_rng(int(self.key) % 2**64)
        visits: list[Examples] = []
        students: list[Student] = []
        driver = None
        for number in range(1, rounds + 1):
            visits.append(self._collect(driver, self.key / number / "starts"))
            if number == 1:
                self._check_scaling()
            rows = generator.permutation(sum(len(visit.inputs) for visit in visits))[:FITTED_ROWS]
            columns = zip(*visits, strict=True)
            examples = Examples(*(np.concatenate(column)[rows] for column in columns))

            latest = self._students(examples, self.key / number)
            best = max(latest, key=lambda student: student.score)
            driver = TreePolicy(self.task, {}, self.controller.with_scaling(self.task, best.trees))
            students += latest
            outcome = f"return {return_text(best.score)} with {driver.nodes} nodes"
            say(f"imitation {number}/{rounds} | {outcome}")
            if self._is_late:
                break

        students.sort(key=lambda student: -student.score)
        forest = Forest.from_trees(
            [student.trees for student in students], self.controller.capacity
        )
        states = torch.from_numpy(examples.inputs[:KEPT_STATES].copy())
        return Lesson(forest, states, self.steps, self.sums and self.teacher.linear)


def imitate(config: Config, simulator: Simulator, act: Act | None) -> Lesson:
    """Fits formulas to the teacher `act`, or else to the one that the settings name."""
    assert isinstance(config.algorithm, DistillSettings)
    task = simulator.task.info
    act = act or find_teacher(config.algorithm.teacher, task, config.entry)
    if isinstance(act, Policy):
        require_fit(act.task, task)
        if act.task == task and "eval_return" in act.details:
            say(f"the teacher's validation return was {return_text(act.details['eval_return'])}")
    return Imitation(config, simulator, Teacher(act, task)).run()
