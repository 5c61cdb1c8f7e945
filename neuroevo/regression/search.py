"""Evolves trees that correlate with y, and keeps the best formula of each size.

One population soon settles on one shape. So the budget goes to many searches, each ended when it
stalls. They take turns between the views of the data.
"""

import itertools
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.gp import GeneticProgramming
from neuroevo.kernels.launch import torch_threads
from neuroevo.regression.examples import Examples, View, unit_of
from neuroevo.regression.polishing import Judge, Polisher
from neuroevo.trees import data
from neuroevo.trees.algebra import collected
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import weighted_functions
from neuroevo.trees.simplify import simplify
from neuroevo.trees.tables import as_table
from neuroevo.trees.tree import Tree, apply, constant

SEARCH_ROWS = 1152  # on a CPU; a GPU takes them all
POLISHING_ROWS = 1152
RESOLUTION = 1e-6  # of the share of y's variance that a tree leaves, in the kernel's float32
NODE_COST = 0.02  # a node must take this share off that
PATIENCE = 20  # generations in which a search must gain
GAIN = 0.1  # this much in the logarithm of its error


@dataclass(frozen=True)
class Budget:
    generations: int  # for each view
    seconds: float  # in all


class Fit(NamedTuple):
    tree: Tree  # over the raw columns
    error: float  # mean squared, on all the examples


class Findings(NamedTuple):
    best: Tree
    front: list[Fit]  # from the smallest up, each more accurate than the one before


class Generation(NamedTuple):
    population: Forest
    accuracy: Tensor  # [members]: minus the logarithm of the share of variance left
    fitness: Tensor


def generations_of(search: GeneticProgramming, examples: Examples) -> Iterator[Generation]:
    """Runs the search for as long as it is asked to. The examples have equal weights."""
    device = search.seed.device
    y = examples.y
    table = as_table(examples.x, "X", device)
    target = as_table((y - y.mean()) / (y.std() or 1), "y", device)
    while True:
        population = search.ask()
        explained = data.explained_variance(population.arrays, table, target).nan_to_num(0, 0, 0)
        accuracy = -(1 - explained).clamp(min=RESOLUTION).log()
        fitness = accuracy - NODE_COST * population.nodes
        search.tell(fitness)
        yield Generation(population, accuracy, fitness)


def _front_trees(generation: Generation) -> list[Tree]:
    """The members that are more accurate than all smaller ones."""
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


def search_rows(examples: Examples, device: torch.device) -> int:
    return max(SEARCH_ROWS, len(examples.y)) if device.type == "cuda" else SEARCH_ROWS


class Regression:
    """`settings` are those of GeneticProgramming."""

    def __init__(
        self, examples: Examples, settings: Mapping[str, Any], device: str, seed: int
    ) -> None:
        self.examples = examples
        self.judge = Judge(examples)
        self.settings = settings
        self.device = torch.device(device)
        self.generator = np.random.default_rng(seed)
        self.functions = {
            each.name for each in weighted_functions(self._search().settings.functions)
        }
        self.sample = examples.sample(POLISHING_ROWS, self.generator)
        self.y_unit = float(unit_of(np.sqrt(examples.mean(examples.y**2))))
        self.fits: list[Fit] = []
        self._keep(constant(float(examples.mean(examples.y))))

    def _search(self) -> GeneticProgramming:
        seed = int(self.generator.integers(2**31))
        features = self.examples.x.shape[1]
        return GeneticProgramming(features, seed=seed, device=self.device, **self.settings)

    def _keep(self, tree: Tree) -> None:
        self.fits = _front([*self.fits, Fit(tree, self.examples.error(tree))])

    def _best(self) -> Fit:
        return min(self.fits, key=lambda fit: self.judge.cost_of(fit.error, len(fit.tree)))

    def _evolve(self, view: View, most: int, deadline: float) -> tuple[list[Tree], int]:
        """One search's finalists, and the generations that it took."""
        rows = search_rows(self.examples, self.device)
        examples = view.of(self.examples.resampled(rows, self.generator))
        finalists = []
        record = -math.inf
        gained_in = 0
        for number, generation in enumerate(generations_of(self._search(), examples), 1):
            fitness = float(generation.fitness.max())
            if fitness > record + GAIN:
                record = fitness
                gained_in = number
            finished = number >= most or number - gained_in >= PATIENCE
            finished = finished or time.monotonic() > deadline
            # Small formulas die out, so an early generation adds some.
            if finished or number == 4:
                finalists += _front_trees(generation)
            if finished:
                break
        return list(dict.fromkeys(finalists)), number

    def _on_raw_data(self, tree: Tree, view: View) -> Tree:
        raw = view.on_raw_columns(apply("mul", constant(self.y_unit), tree))
        return min(collected(raw, self.functions), raw, key=self.judge.cost)

    def _polish(self, finalists: list[Tree], view: View, seen: set[Tree], deadline: float) -> None:
        sample = view.of(self.sample)
        polisher = Polisher(sample._replace(y=sample.y / self.y_unit), self.functions)
        fitted = [polisher.fitted(tree) for tree in finalists if tree not in seen]
        seen.update(finalists)
        if fitted:
            best = min(fitted, key=polisher.cost)
            fitted.append(polisher.rounded(polisher.pruned(best, deadline)))
        for tree in fitted:
            self._keep(self._on_raw_data(tree, view))

    def _views(self) -> list[View]:
        plain = View.in_plain_units(self.examples)
        standardized = View.standardized(self.examples)
        if all(map(np.array_equal, plain, standardized)):
            return [plain]
        return [plain, standardized]

    def run(self, budget: Budget) -> Findings:
        """It ends early once a formula is exact."""
        deadline = time.monotonic() + budget.seconds
        views = self._views()
        left = [max(budget.generations, 1)] * len(views)
        seen: list[set[Tree]] = [set() for _ in views]
        with torch_threads(1):
            for turn in itertools.count():
                index = turn % len(views)
                if not left[index]:
                    continue
                # No view may use up the time before the others have had a turn.
                waiting = max(len(views) - turn, 1)
                own_deadline = time.monotonic() + (deadline - time.monotonic()) / waiting
                finalists, used = self._evolve(views[index], left[index], own_deadline)
                left[index] -= used
                self._polish(finalists, views[index], seen[index], own_deadline)
                is_exact = self._best().error <= self.judge.rounding
                if is_exact or not any(left) or time.monotonic() > deadline:
                    break
        return self._findings()

    def _findings(self) -> Findings:
        polisher = Polisher(self.examples, self.functions)
        trees = [polisher.rounded(fit.tree) for fit in self.fits]
        self.fits = _front([Fit(tree, self.examples.error(tree)) for tree in trees])
        return Findings(self._best().tree, self.fits)
