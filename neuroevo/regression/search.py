"""Evolves trees that correlate with y, and keeps the best formula of each size.

One population soon settles on one shape. So the budget goes to many searches, each ended when it
stalls. They take turns between the views of the data.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from neuroevo.kernels.launch import torch_threads
from neuroevo.regression.examples import MOST_ROWS, Examples, View, large_offset, unit_of
from neuroevo.regression.plan import Plan
from neuroevo.regression.polishing import Polisher
from neuroevo.system import clock
from neuroevo.trees import data
from neuroevo.trees.algebra import collected
from neuroevo.trees.data import as_table
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import weighted_functions
from neuroevo.trees.simplify import simplify
from neuroevo.trees.tree import Tree, apply, constant

SEARCH_ROWS = 1152  # on a CPU; a GPU takes them all
POLISHING_ROWS = 1152
RESOLUTION = 1e-6  # of the share of y's variance that a tree leaves, in the kernel's float32
NODE_COST = 0.02  # a node must take this share off that
PATIENCE = 20  # generations in which a search must gain
GAIN = 0.1  # this much in the logarithm of its error


class Fit(NamedTuple):
    tree: Tree  # over the raw columns
    error: float  # mean squared, on all the examples


class Generation(NamedTuple):
    population: Forest
    accuracy: Tensor  # [members]: minus the logarithm of the share of variance left


def generations_of(examples: Examples, plan: Plan, seed: int) -> Iterator[Generation]:
    """Runs one search until it stalls or the plan ends it. The examples have equal weights."""
    search = plan.start_search(examples.x.shape[1], seed)
    y = examples.y
    table = as_table(examples.x, "X", plan.device)
    target = as_table((y - y.mean()) / (y.std() or 1), "y", plan.device)
    record = -math.inf
    gained_in = 0
    for number in itertools.count(1):
        population = search.ask()
        explained = data.explained_variance(population.arrays, table, target).nan_to_num(0, 0, 0)
        accuracy = -(1 - explained).clamp(min=RESOLUTION).log()
        fitness = accuracy - NODE_COST * population.nodes
        search.tell(fitness)
        yield Generation(population, accuracy)

        highest = float(fitness.max())
        if highest > record + GAIN:
            record = highest
            gained_in = number
        has_stalled = number - gained_in >= PATIENCE
        if has_stalled or number >= plan.generations or clock.now() > plan.deadline:
            return


def _front_trees(generation: Generation) -> list[Tree]:
    """Returns the members that are more accurate than all smaller ones."""
    nodes = generation.population.nodes.cpu().numpy()
    accuracy = generation.accuracy.cpu().numpy()
    trees = []
    to_beat = 0.0
    for member in np.lexsort((-accuracy, nodes)):
        if accuracy[member] > to_beat:
            to_beat = accuracy[member] + 0.01
            trees.append(simplify(generation.population.trees(member)[0]))
    return trees


def _front(fits: list[Fit]) -> list[Fit]:
    front: list[Fit] = []
    for fit in sorted(fits, key=lambda fit: (len(fit.tree), fit.error)):
        if not front or fit.error < front[-1].error:
            front.append(fit)
    return front


def search_sample(examples: Examples, plan: Plan, generator: np.random.Generator) -> Examples:
    """Draws the equally weighted rows that one search sees."""
    rows = max(SEARCH_ROWS, len(examples.y)) if plan.device.type == "cuda" else SEARCH_ROWS
    return examples.resampled(rows, generator)


class Regression:
    """The searches of one fit, and the formulas that they have found."""

    def __init__(self, examples: Examples, plan: Plan, seed: int) -> None:
        self.all_examples = examples
        self.plan = plan
        self.generator = np.random.default_rng(seed)
        self.examples = examples.sample(MOST_ROWS, self.generator)
        self.sample = self.examples.sample(POLISHING_ROWS, self.generator)
        self.functions = {each.name for each in weighted_functions(plan.settings.functions)}
        self.polisher = Polisher(self.examples, self.functions)

        # Formulas are polished on (y - y_center) / y_unit.
        y = self.examples.y
        self.y_center = float(large_offset(y, self.examples))
        self.y_unit = float(unit_of(np.sqrt(self.examples.mean((y - self.y_center) ** 2))))
        self.fits: list[Fit] = []
        self._keep(constant(float(examples.mean(examples.y)), np.float64))

    def _keep(self, tree: Tree) -> None:
        self.fits = _front([*self.fits, Fit(tree, self.examples.error(tree))])

    def _evolve(self, view: View, plan: Plan) -> tuple[list[Tree], int]:
        """Runs one search, and returns its candidates and the generations that it took."""
        source = self.all_examples if plan.device.type == "cuda" else self.examples
        examples = view.of(search_sample(source, plan, self.generator))
        candidates = []
        seed = int(self.generator.integers(2**31))
        for number, generation in enumerate(generations_of(examples, plan, seed), 1):
            if number == 4:  # small formulas die out, so an early generation adds some
                candidates += _front_trees(generation)
        candidates += _front_trees(generation)
        return list(dict.fromkeys(candidates)), number

    def _on_raw_data(self, tree: Tree, view: View) -> Tree:
        scaled = apply("mul", constant(self.y_unit, np.float64), tree)
        raw = view.on_raw_columns(apply("add", scaled, constant(self.y_center, np.float64)))
        return min(collected(raw, self.functions), raw, key=self.polisher.cost)

    def _polish(self, candidates: list[Tree], view: View, seen: set[Tree], deadline: float) -> None:
        sample = view.of(self.sample)
        target = (sample.y - self.y_center) / self.y_unit
        polisher = Polisher(sample._replace(y=target), self.functions)
        # Centering y hides how much of it was rounded away.
        polisher.rounding = max(polisher.rounding, self.polisher.rounding / self.y_unit**2)
        fitted = [polisher.fitted(tree) for tree in candidates if tree not in seen]
        seen.update(candidates)
        if fitted:
            best = min(fitted, key=polisher.cost)
            fitted.append(polisher.rounded(polisher.pruned(best, deadline)))
        for tree in fitted:
            self._keep(self._on_raw_data(tree, view))

    def _views(self) -> list[View]:
        views: list[View] = []
        for make in (View.in_plain_units, View.without_large_offsets, View.standardized):
            view = make(self.examples)
            if not any(np.array_equal(view, other) for other in views):
                views.append(view)
        return views

    def run(self) -> tuple[Tree, list[Fit]]:
        """Returns the best formula, and the front from the smallest up.

        It ends early once a formula is exact.
        """
        views = self._views()
        left = [self.plan.generations] * len(views)
        seen: list[set[Tree]] = [set() for _ in views]
        with torch_threads(1):
            for search_number in itertools.count():
                index = search_number % len(views)
                if not left[index]:
                    continue
                # No view may use up the time before the others have had a turn.
                waiting = max(len(views) - search_number, 1)
                plan = replace(self.plan.share_time(waiting), generations=left[index])
                candidates, used = self._evolve(views[index], plan)
                left[index] -= used
                self._polish(candidates, views[index], seen[index], plan.deadline)
                is_exact = self._best(self.fits, self.examples).error <= self.polisher.rounding
                if is_exact or not any(left) or clock.now() > self.plan.deadline:
                    break
        trees = [self.polisher.rounded(fit.tree) for fit in self.fits]
        front = _front([Fit(tree, self.all_examples.error(tree)) for tree in trees])
        return self._best(front, self.all_examples).tree, front

    def _best(self, fits: list[Fit], examples: Examples) -> Fit:
        cost_of = Polisher(examples, self.functions).cost_of
        return min(fits, key=lambda fit: cost_of(fit.error, len(fit.tree)))
