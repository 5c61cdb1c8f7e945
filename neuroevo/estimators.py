"""Symbolic regression, classification and feature construction for scikit-learn."""

import itertools
import math
import time
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from neuroevo.algorithms import GeneticProgramming
from neuroevo.errors import UserError, missing_extra
from neuroevo.kernels.launch import torch_threads
from neuroevo.regression.examples import Examples, View, column_of
from neuroevo.regression.search import (
    Budget,
    Findings,
    Regression,
    generations_of,
    search_rows,
)
from neuroevo.trees.latex import latex_of
from neuroevo.trees.simplify import simplify
from neuroevo.trees.text import column_names, format_tree, variable_names
from neuroevo.trees.tree import Tree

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
    from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
except ImportError:
    raise missing_extra("neuroevo.estimators", "sklearn") from None

__all__ = ["SymbolicClassifier", "SymbolicRegressor", "SymbolicTransformer"]

CANDIDATES_PER_COMPONENT = 40  # the transformer chooses among this many of the fittest trees
# A formula's constants are float32, and must be able to convert these sizes to 1 and back.
SMALLEST = 1e-30
LARGEST = 1e30


def _require_size(values: np.ndarray, name: str) -> None:
    size = abs(values).max()
    if size > LARGEST or 0 < size < SMALLEST:
        raise UserError(
            f"{name} has values of size {size:.0e}, and a formula's float32 constants can handle "
            f"{SMALLEST:.0e} to {LARGEST:.0e}; convert it to other units"
        )


def _least_correlated(trees: list[Tree], x: np.ndarray, count: int) -> list[Tree]:
    """The first tree, and then in turn the one whose highest correlation with those is lowest."""
    values = np.stack([column_of(tree, x) for tree in trees])  # [trees, rows]
    values -= values.mean(1, keepdims=True)
    values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-300)
    # A constant is of no use, so it counts as worse than any correlation.
    correlations = np.where(values.any(1), abs(values @ values.T), 2.0)
    chosen = [0]
    while len(chosen) < count:
        chosen.append(int(correlations[chosen].max(0).argmin()))
    return [trees[index] for index in chosen]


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

    def _column_label(self, column: int) -> str:
        if hasattr(self, "feature_names_in_"):
            return f"column {self.feature_names_in_[column]!r} of X"
        return f"column {column} of X"

    def _checked(self, X: Any, **options: Any) -> Any:
        """As scikit-learn's validate_data, with an error that names the first bad column."""
        checked = validate_data(self, X, dtype=np.float64, ensure_all_finite=False, **options)
        x = checked[0] if "y" in options else checked
        fits_float32 = (abs(x) < 3e38).all(0)
        if not fits_float32.all():
            label = self._column_label(np.flatnonzero(~fits_float32)[0])
            raise UserError(f"{label} has NaN, inf or a value too large for float32")
        return checked

    def _weights(self, x: np.ndarray, sample_weight: Any) -> np.ndarray:
        weights = _check_sample_weight(sample_weight, x, dtype=np.float64, ensure_non_negative=True)
        if not weights.any():
            raise UserError("sample_weight must have at least one weight that is not zero")
        return weights

    def _examples(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Examples:
        examples = Examples.of(x, y.astype(np.float64), weights)
        _require_size(examples.y, "y")
        for column, values in enumerate(examples.x.T):
            _require_size(values, self._column_label(column))
        return examples

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _search_settings(self) -> dict[str, Any]:
        own = {
            "population": self.population,
            "max_nodes": self.max_nodes,
            "functions": self.functions,
        }
        return own | (self.settings or {})

    def _find(self, examples: Examples, searches: int = 1) -> Findings:
        """`searches` of these share the time limit."""
        regression = Regression(examples, self._search_settings(), self.device, self._seed())
        return regression.run(Budget(self.generations, (self.time_limit or math.inf) / searches))

    def _names(self) -> tuple[str, ...]:
        if hasattr(self, "feature_names_in_"):
            return column_names(list(self.feature_names_in_))
        return variable_names(None, self.n_features_in_)

    def _keep(self, trees: list[Tree]) -> None:
        """Stores the result of a fit."""
        self.trees_ = trees
        self.formulas_ = [format_tree(tree, self._names()) for tree in trees]

    def _outputs(self, X: Any) -> np.ndarray:
        """The values of the fitted formulas, as [rows, formulas]."""
        check_is_fitted(self)
        x = self._checked(X, reset=False)
        return np.stack([column_of(tree, x) for tree in self.trees_], 1)

    def _sympy(self, tree: Tree) -> Any:
        from neuroevo.exporters.sympy import sympy_of  # only here, since it needs an extra

        return sympy_of(tree, self._names(), protected=False)


class _SeveralFormulas(_Symbolic):
    def to_sympy(self) -> list[Any]:
        """Each of `formulas_` as a SymPy expression, with textbook functions."""
        check_is_fitted(self)
        return list(map(self._sympy, self.trees_))

    def to_latex(self) -> list[str]:
        """Each of `formulas_` as a line of LaTeX mathematics."""
        check_is_fitted(self)
        return [latex_of(tree, self._names()) for tree in self.trees_]


class SymbolicRegressor(RegressorMixin, _Symbolic):
    """Finds one formula, `formulas_[0]`, that is short and has a small squared error.

    `front_` lists the formulas that it was chosen from, each with its `nodes`, its mean squared
    `error` and its `formula`. Each is larger and more accurate than the one before.

    Settings:
        population: trees per generation.
        generations: the most generations, for each view of the columns.
        max_nodes: the size limit of a tree in the search. Scaling adds to the final formula.
        functions: the functions that a tree may use.
        time_limit: seconds of search per fit, or None for no limit.
        settings: any other settings of `GeneticProgramming`, by name.
        device: where the search runs: cpu, cuda or cuda:N.
        random_state: a seed, a NumPy RandomState or None, as elsewhere in scikit-learn.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = self._checked(X, y=y, y_numeric=True)
        findings = self._find(self._examples(x, y, self._weights(x, sample_weight)))
        self._keep([findings.best])
        self._front_trees = [fit.tree for fit in findings.front]
        names = self._names()
        self.front_ = [
            {"nodes": len(fit.tree), "error": fit.error, "formula": format_tree(fit.tree, names)}
            for fit in findings.front
        ]
        return self

    def _tree(self, nodes: int | None) -> Tree:
        check_is_fitted(self)
        if nodes is None:
            return self.trees_[0]
        if nodes < 1:
            raise UserError(f"nodes must be at least 1, not {nodes}")
        return [tree for tree in self._front_trees if len(tree) <= nodes][-1]

    def predict(self, X: Any, nodes: int | None = None) -> np.ndarray:
        """With `nodes`, by the most accurate formula of `front_` that has at most that many."""
        return column_of(self._tree(nodes), self._checked(X, reset=False))

    def to_sympy(self, nodes: int | None = None) -> Any:
        """The formula in SymPy, with textbook functions. `nodes` is as in `predict`."""
        return self._sympy(self._tree(nodes))

    def to_latex(self, nodes: int | None = None) -> str:
        """The formula as a line of LaTeX mathematics. `nodes` is as in `predict`."""
        return latex_of(self._tree(nodes), self._names())


class SymbolicClassifier(ClassifierMixin, _SeveralFormulas):
    """Finds a formula per class, and a logistic model on their values.

    Two classes need only one formula. The settings are those of `SymbolicRegressor`, and the
    classes share `time_limit`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = self._checked(X, y=y)
        check_classification_targets(y)
        weights = self._weights(x, sample_weight)
        counted = weights > 0
        self.classes_ = np.unique(y[counted])
        if len(self.classes_) < 2:
            raise UserError("y has only one class")

        labels = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        trees = []
        for label in labels:
            target = np.where(y == label, 1.0, -1.0)
            trees.append(self._find(self._examples(x, target, weights), len(labels)).best)
        self._keep(trees)
        link = LogisticRegression(C=100, tol=1e-8, max_iter=1000)
        self.link_ = link.fit(self._scores(X)[counted], y[counted], weights[counted])
        return self

    def _scores(self, X: Any) -> np.ndarray:
        return self._outputs(X).clip(-3, 3)  # the formulas aim at -1 and 1

    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self._scores(X)  # first, since it checks that there is a fit
        return self.link_.predict_proba(scores)

    def predict(self, X: Any) -> np.ndarray:
        scores = self._scores(X)  # first, since it checks that there is a fit
        return self.link_.predict(scores)


class SymbolicTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _SeveralFormulas):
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

    def _fittest(self, search: GeneticProgramming, examples: Examples) -> list[Tree]:
        """Of the last generation; simplified, and each once."""
        deadline = time.monotonic() + (self.time_limit or math.inf)
        generations = itertools.islice(generations_of(search, examples), max(self.generations, 1))
        with torch_threads(1):
            for last in generations:  # noqa: B007
                if time.monotonic() > deadline:
                    break
        order = last.accuracy.argsort(descending=True, stable=True)
        members = order[: CANDIDATES_PER_COMPONENT * self.n_components].tolist()
        return list(dict.fromkeys(simplify(last.population.trees(each)[0]) for each in members))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = self._checked(X, y=y, y_numeric=True)
        examples = self._examples(x, y, self._weights(x, sample_weight))
        seed = self._seed()
        settings = self._search_settings()
        search = GeneticProgramming(x.shape[1], seed=seed, device=self.device, **settings)
        view = View.standardized(examples)
        rows = search_rows(examples, search.seed.device)
        searched = view.of(examples.resampled(rows, np.random.default_rng(seed)))

        chosen = _least_correlated(self._fittest(search, searched), searched.x, self.n_components)
        self._keep([view.on_raw_columns(tree) for tree in chosen])
        self._n_features_out = len(chosen)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self._outputs(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
