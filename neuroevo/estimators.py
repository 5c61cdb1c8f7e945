"""Symbolic regression, classification and feature construction for scikit-learn."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from neuroevo.algorithms import GeneticProgramming
from neuroevo.errors import UserError, missing_extra
from neuroevo.kernels.launch import torch_threads
from neuroevo.trees import data
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import VARIABLE, Function
from neuroevo.trees.simplify import simplify
from neuroevo.trees.tables import as_table
from neuroevo.trees.text import format_tree, variable_names
from neuroevo.trees.tree import Node, Tree, apply, constant, evaluate, fold
from neuroevo.trees.tuning import tune_constants

try:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.linear_model import LogisticRegression
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError:
    raise missing_extra("neuroevo.estimators", "sklearn") from None

__all__ = ["SymbolicClassifier", "SymbolicRegressor", "SymbolicTransformer"]

TUNING_ROWS = 4096  # Levenberg-Marquardt runs on the host, so it takes a sample
CANDIDATES_PER_COMPONENT = 40  # the transformer chooses among this many of the fittest trees


def _column(tree: Tree, x: np.ndarray) -> np.ndarray:
    """The tree's values [rows] for x [rows, features], made finite."""
    values = np.broadcast_to(evaluate(tree, x), len(x))
    return np.nan_to_num(values, posinf=1e38, neginf=-1e38)


def _fitted(tree: Tree, x: np.ndarray, y: np.ndarray) -> Tree:
    """offset + scale * tree, with every constant fitted to y."""
    values = _column(tree, x)
    scale = 0.0
    if values.var() > 1e-20:
        scale = np.mean((values - values.mean()) * y) / values.var()
    offset = y.mean() - scale * values.mean()
    line = apply("add", constant(offset), apply("mul", constant(scale), tree))
    return simplify(tune_constants(line, x, y))


def _akaike(tree: Tree, x: np.ndarray, y: np.ndarray) -> float:
    """Akaike's criterion, rows * log(mean squared error) + 2 * nodes. Lower is better."""
    with np.errstate(all="ignore"):
        error = np.mean((_column(tree, x) - y) ** 2)
        # Fits that are exact but for rounding tie on error, so the smallest of them wins.
        floored_error = error + 1e-12 * y.var() + 1e-300
        return len(x) * np.log(floored_error) + 2 * len(tree)


def _least_correlated(trees: list[Tree], x: np.ndarray, count: int) -> list[Tree]:
    """The first tree, and then in turn the one whose highest correlation with those is lowest."""
    values = np.stack([_column(tree, x) for tree in trees])  # [trees, rows]
    values -= values.mean(1, keepdims=True)
    values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-300)
    # A constant is of no use, so it counts as worse than any correlation.
    correlations = np.where(values.any(1), abs(values @ values.T), 2.0)
    chosen = [0]
    while len(chosen) < count:
        chosen.append(int(correlations[chosen].max(0).argmin()))
    return [trees[index] for index in chosen]


class _Scaling(NamedTuple):
    """The search sees each column as (x - center) / spread."""

    center: np.ndarray  # float32 [features]
    spread: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        """Standardizes the columns that are far from unit size.

        The others stay as they are, so that exact laws can be found.
        """
        mean = x.mean(0)
        deviation = np.where(x.std(0) > 1e-8, x.std(0), 1.0)
        is_far = (deviation < 0.2) | (deviation > 5) | (abs(mean) > 2.5 * deviation)
        center = np.where(is_far, mean, 0.0).astype(np.float32)
        spread = np.where(is_far, deviation, 1.0).astype(np.float32)
        return cls(center, spread)

    def scaled(self, x: np.ndarray) -> np.ndarray:
        return (x - self.center) / self.spread

    def on_raw_columns(self, tree: Tree) -> Tree:
        """A tree over scaled columns, rewritten to do the scaling itself."""

        def leaf(node: Node) -> Tree:
            if node.kind != VARIABLE:
                return (node,)
            column = int(node.value)
            centered = apply("sub", (node,), constant(self.center[column]))
            return apply("div", centered, constant(self.spread[column]))

        def branch(function: Function, operands: list[Tree]) -> Tree:
            return apply(function.name, *operands)

        return simplify(fold(tree, leaf, branch))


class _Evolved(NamedTuple):
    population: Forest  # the last one, from the fittest down
    finalists: list[Tree]  # from the fronts of fitness against size; simplified, and each once


class _Symbolic(BaseEstimator):
    """The settings and the search that the estimators share."""

    def __init__(
        self,
        population: int = 2000,
        generations: int = 40,
        max_nodes: int = 31,
        functions: Sequence[str] = ("add", "sub", "mul", "div"),
        time_limit: float | None = None,
        settings: dict[str, Any] | None = None,
        device: str = "cpu",
        random_state: Any = None,
    ) -> None:
        self.population = population
        self.generations = generations
        self.max_nodes = max_nodes
        self.functions = functions
        self.time_limit = time_limit
        self.settings = settings
        self.device = device
        self.random_state = random_state

    def _checked(self, X: Any, **options: Any) -> Any:
        """As scikit-learn's validate_data, with an error that names the first bad column."""
        checked = validate_data(self, X, dtype=np.float64, ensure_all_finite=False, **options)
        x = checked[0] if "y" in options else checked
        fits_float32 = (abs(x) < 3e38).all(0)
        if not fits_float32.all():
            column = np.flatnonzero(~fits_float32)[0]
            label = str(column)
            if hasattr(self, "feature_names_in_"):
                label = repr(self.feature_names_in_[column])
            raise UserError(f"column {label} of X has NaN, inf or a value too large for float32")
        return checked

    def _new_search(self, features: int) -> GeneticProgramming:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        settings: dict[str, Any] = {
            "population": self.population,
            "max_nodes": self.max_nodes,
            "functions": self.functions,
        }
        settings |= self.settings or {}
        return GeneticProgramming(features, seed=seed, device=self.device, **settings)

    def _evolve(self, x: np.ndarray, y: np.ndarray, searches: int) -> _Evolved:
        """Evolves trees that correlate with y. `searches` of these share the time limit."""
        search = self._new_search(x.shape[1])
        device = search.seed.device
        table = as_table(x, "X", device)
        target = as_table((y - y.mean()) / (y.std() or 1), "y", device)
        deadline = time.monotonic() + (self.time_limit or np.inf) / searches

        finalists = []
        with torch_threads(1):
            for generation in range(1, max(1, self.generations) + 1):
                population = search.ask()
                fitness = data.explained_variance(population.arrays, table, target)
                search.tell(fitness)

                finished = generation >= self.generations or time.monotonic() > deadline
                # The fronts of generations 1, 2, 4 and so on add the early, small formulas.
                if finished or generation.bit_count() == 1:
                    front = search.contenders
                    finalists += [simplify(front.trees(member)[0]) for member in range(len(front))]
                if finished:
                    break
            fittest_first = fitness.nan_to_num(-1).argsort(descending=True, stable=True)
            return _Evolved(population[fittest_first], list(dict.fromkeys(finalists)))

    def _search(self, x: np.ndarray, y: np.ndarray, searches: int = 1) -> Tree:
        """The finalist that is best by Akaike's criterion, once its constants are fitted."""
        scaling = _Scaling.of(x)
        scaled = scaling.scaled(x)
        finalists = self._evolve(scaled, y, searches).finalists
        sample = np.random.default_rng(0).permutation(len(x))[:TUNING_ROWS]
        fitted = [_fitted(tree, scaled[sample], y[sample]) for tree in finalists]
        best = min(fitted, key=lambda tree: _akaike(tree, scaled, y))
        return scaling.on_raw_columns(best)

    def _keep(self, trees: list[Tree]) -> None:
        """Stores the result of a fit."""
        names = variable_names(list(getattr(self, "feature_names_in_", ())), self.n_features_in_)
        self.trees_ = trees
        self.formulas_ = [format_tree(tree, names) for tree in trees]

    def _outputs(self, X: Any) -> np.ndarray:
        """The values of the fitted formulas, as [rows, formulas]."""
        check_is_fitted(self)
        x = self._checked(X, reset=False)
        return np.stack([_column(tree, x) for tree in self.trees_], 1)


class SymbolicRegressor(RegressorMixin, _Symbolic):
    """Finds one formula, `formulas_[0]`, of least squared error.

    Settings:
        population: trees per generation.
        generations: the most generations that a search runs.
        max_nodes: the size limit of a tree in the search. Scaling adds to the final formula.
        functions: the functions that a tree may use.
        time_limit: seconds of search per fit, or None for no limit.
        settings: any other settings of `GeneticProgramming`, by name.
        device: where the search runs: cpu, cuda or cuda:N.
        random_state: a seed, a NumPy RandomState or None, as elsewhere in scikit-learn.
    """

    def fit(self, X: Any, y: Any) -> Self:
        x, y = self._checked(X, y=y, y_numeric=True)
        self._keep([self._search(x, y.astype(np.float64))])
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._outputs(X)[:, 0]


class SymbolicClassifier(ClassifierMixin, _Symbolic):
    """Finds a formula per class, and a logistic model on their values.

    Two classes need only one formula. The settings are those of `SymbolicRegressor`, and the
    classes share `time_limit`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        x, y = self._checked(X, y=y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise UserError("y has only one class")

        labels = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        trees = []
        for label in labels:
            target = np.where(y == label, 1.0, -1.0)
            trees.append(self._search(x, target, searches=len(labels)))
        self._keep(trees)
        self.link_ = LogisticRegression(C=100).fit(self._scores(X), y)
        return self

    def _scores(self, X: Any) -> np.ndarray:
        return self._outputs(X).clip(-3, 3)  # the formulas aim at -1 and 1

    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self._scores(X)  # first, since it checks that there is a fit
        return self.link_.predict_proba(scores)

    def predict(self, X: Any) -> np.ndarray:
        scores = self._scores(X)  # first, since it checks that there is a fit
        return self.link_.predict(scores)


class SymbolicTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Symbolic):
    """Finds formulas that correlate with y, and as little as possible with each other.

    `n_components` is how many. The other settings are those of `SymbolicRegressor`.
    """

    def __init__(
        self,
        n_components: int = 5,
        population: int = 2000,
        generations: int = 20,
        max_nodes: int = 15,
        functions: Sequence[str] = ("add", "sub", "mul", "div"),
        time_limit: float | None = None,
        settings: dict[str, Any] | None = None,
        device: str = "cpu",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            population=population,
            generations=generations,
            max_nodes=max_nodes,
            functions=functions,
            time_limit=time_limit,
            settings=settings,
            device=device,
            random_state=random_state,
        )
        self.n_components = n_components

    def fit(self, X: Any, y: Any) -> Self:
        x, y = self._checked(X, y=y, y_numeric=True)
        scaling = _Scaling.of(x)
        scaled = scaling.scaled(x)
        population = self._evolve(scaled, y.astype(np.float64), searches=1).population

        count = min(len(population), CANDIDATES_PER_COMPONENT * self.n_components)
        fittest = [simplify(population.trees(member)[0]) for member in range(count)]
        distinct = list(dict.fromkeys(fittest))
        chosen = _least_correlated(distinct, scaled[:TUNING_ROWS], self.n_components)
        self._keep([scaling.on_raw_columns(tree) for tree in chosen])
        self._n_features_out = len(chosen)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self._outputs(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
