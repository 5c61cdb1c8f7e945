"""Symbolic regression, classification and feature construction for scikit-learn."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from neuroevo.algorithms.genetic.gp_settings import GPSettings
from neuroevo.errors import UserError, missing_extra
from neuroevo.regression.examples import MOST_ROWS, Examples, column_of
from neuroevo.regression.features import find_features
from neuroevo.regression.plan import Plan, choose_device
from neuroevo.regression.search import Regression
from neuroevo.system import clock
from neuroevo.system.console import warn
from neuroevo.trees.latex import latex_of
from neuroevo.trees.protection import with_explicit_protection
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

# The sizes of data that a fit takes. Their squares and products must stay far inside float64.
SMALLEST = 1e-30
LARGEST = 1e30


def _require_size(size: float, name: str) -> None:
    if size > LARGEST or 0 < size < SMALLEST:
        raise UserError(
            f"{name} has values of size {size:.0e}, and a fit can handle "
            f"{SMALLEST:.0e} to {LARGEST:.0e}; convert it to other units"
        )


def _largest_sizes(values: np.ndarray) -> np.ndarray:
    """Returns the largest magnitude in each column, or NaN."""
    return np.maximum(values.max(0), -values.min(0))


def _require_count(value: Any, name: str) -> None:
    """Refuses all but whole numbers from 1. A float such as 1e9 counts, and so does infinity."""
    if not (
        isinstance(value, numbers.Real) and float(value) >= 1 and np.floor(float(value)) == value
    ):
        raise UserError(f"{name} must be a whole number from 1, not {value!r}")


def _sample_by_class(
    y: np.ndarray, weights: np.ndarray, classes: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a sample's rows, and weights for them that keep each class's total."""
    share = max(MOST_ROWS // len(classes), 1000)
    rows = []
    new_weights = []
    for label in classes:
        class_rows = np.flatnonzero((y == label) & (weights > 0))
        total = weights[class_rows].sum()
        if len(class_rows) > share:
            rows.append(generator.choice(class_rows, share, p=weights[class_rows] / total))
            new_weights.append(np.full(share, total / share))
        else:
            rows.append(class_rows)
            new_weights.append(weights[class_rows])
    return np.concatenate(rows), np.concatenate(new_weights)


class _Symbolic(BaseEstimator):
    """The settings and the search that the estimators share."""

    # Each fitted tree as it is shown. A pickle may lack this, and then shows the trees themselves.
    _shown: Mapping[Tree, Tree] = {}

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
        """Runs scikit-learn's validate_data, with an error that names the first bad column."""
        checked = validate_data(self, X, dtype=np.float64, ensure_all_finite=False, **options)
        x = checked[0] if "y" in options else checked
        fits_float32 = _largest_sizes(x) < 3e38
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
        examples = Examples.of(x, y, weights)
        _require_size(float(_largest_sizes(examples.y)), "y")
        for column, size in enumerate(_largest_sizes(examples.x)):
            _require_size(size, self._column_label(column))
        return examples

    def _numeric_examples(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        x, y = self._checked(X, y=y)
        try:
            y = y.astype(np.float64)
        except ValueError as error:
            raise UserError(
                f"y must hold numbers ({error}); encode class labels as numbers, "
                "or use SymbolicClassifier"
            ) from None
        if not np.isfinite(y).all():
            raise UserError("y has NaN, inf or None")
        return self._examples(x, y, self._weights(x, sample_weight))

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _plan(self) -> Plan:
        """Checks the parameters. The time limit runs from this call."""
        _require_count(self.generations, "generations")
        seconds = math.inf if self.time_limit is None else self.time_limit
        if not (isinstance(seconds, numbers.Real) and seconds > 0):
            raise UserError(f"time_limit must be None or seconds above 0, not {seconds!r}")
        if not isinstance(self.settings, Mapping | None):
            raise UserError(f"settings must be None or a dict, not {self.settings!r}")
        named = {
            "population": self.population,
            "max_nodes": self.max_nodes,
            "functions": self.functions,
        }
        settings = GPSettings.from_keywords({**named, **(self.settings or {})})
        device = choose_device(str(self.device))
        return Plan(settings, device, self.generations, clock.now() + seconds)

    def _names(self) -> tuple[str, ...]:
        if hasattr(self, "feature_names_in_"):
            return column_names(list(self.feature_names_in_))
        return variable_names(None, self.n_features_in_)

    def _text(self, tree: Tree) -> str:
        return format_tree(self._shown[tree], self._names(), np.float64)

    def _latex(self, tree: Tree) -> str:
        return latex_of(self._shown.get(tree, tree), self._names(), np.float64)

    def _keep(self, trees: list[Tree], x: np.ndarray, others: Sequence[Tree] = ()) -> None:
        """Stores the result of a fit on x. `others` are further trees that may be shown."""
        sample = np.random.default_rng(0).choice(x, min(len(x), MOST_ROWS), replace=False)
        shown = {tree: with_explicit_protection(tree, sample) for tree in others}
        self._shown = shown | {tree: with_explicit_protection(tree, x) for tree in trees}
        self.trees_ = trees
        self.formulas_ = list(map(self._text, trees))

    def _new_rows(self, X: Any) -> np.ndarray:
        """Returns x as an array, if there is a fit and X has its columns."""
        check_is_fitted(self)
        return self._checked(X, reset=False)

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        """Returns the values of the fitted formulas, as [rows, formulas]."""
        return np.stack([column_of(tree, x) for tree in self.trees_], 1)

    def _sympy(self, tree: Tree) -> Any:
        from neuroevo.exporters.sympy import sympy_of  # only here, since it needs an extra

        return sympy_of(
            self._shown.get(tree, tree), self._names(), protected=False, dtype=np.float64
        )


class _SeveralFormulas(_Symbolic):
    def to_sympy(self) -> list[Any]:
        """Returns each of `formulas_` as a SymPy expression."""
        check_is_fitted(self)
        return list(map(self._sympy, self.trees_))

    def to_latex(self) -> list[str]:
        """Returns each of `formulas_` as a line of LaTeX mathematics."""
        check_is_fitted(self)
        return list(map(self._latex, self.trees_))


class SymbolicRegressor(RegressorMixin, _Symbolic):
    """Finds one formula, `formulas_[0]`, that is short and has a small squared error.

    `front_` lists the formulas that it was chosen from, each with its `nodes`, its mean squared
    `error` and its `formula`. Each is larger and more accurate than the one before.

    Settings:
        population: trees per generation.
        generations: the most generations, for each view of the columns.
        max_nodes: the size limit of a tree in the search. Scaling adds to the final formula.
        functions: the functions that a tree may use.
        time_limit: seconds per fit, or None for no limit.
        settings: any other settings of `GeneticProgramming`, by name.
        device: where the search runs: auto, cpu, cuda or cuda:N.
        random_state: a seed, a NumPy RandomState or None, as elsewhere in scikit-learn.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        plan = self._plan()
        examples = self._numeric_examples(X, y, sample_weight)
        best, front = Regression(examples, plan, self._seed()).run()
        self._front_trees = [fit.tree for fit in front]
        self._keep([best], examples.x, self._front_trees)
        self.front_ = [
            {"nodes": len(fit.tree), "error": fit.error, "formula": self._text(fit.tree)}
            for fit in front
        ]
        return self

    def _tree(self, nodes: int | None) -> Tree:
        check_is_fitted(self)
        if nodes is None:
            return self.trees_[0]
        _require_count(nodes, "nodes")
        return [tree for tree in self._front_trees if len(tree) <= nodes][-1]

    def predict(self, X: Any, nodes: int | None = None) -> np.ndarray:
        """Predicts y. With `nodes`, uses the most accurate formula of `front_` that fits."""
        return column_of(self._tree(nodes), self._checked(X, reset=False))

    def to_sympy(self, nodes: int | None = None) -> Any:
        """Returns the formula in SymPy. `nodes` is as in `predict`."""
        return self._sympy(self._tree(nodes))

    def to_latex(self, nodes: int | None = None) -> str:
        """Returns the formula as a line of LaTeX mathematics. `nodes` is as in `predict`."""
        return self._latex(self._tree(nodes))


class SymbolicClassifier(ClassifierMixin, _SeveralFormulas):
    """Finds a formula per class, and a logistic model on their values.

    Two classes need only one formula. The settings are those of `SymbolicRegressor`, and the
    classes share `time_limit`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        plan = self._plan()
        x, y = self._checked(X, y=y)
        check_classification_targets(y)
        weights = self._weights(x, sample_weight)
        self.classes_ = np.unique(y[weights > 0])
        if len(self.classes_) < 2:
            raise UserError("y has only one class")

        all_rows = x
        if len(y) > MOST_ROWS:
            generator = np.random.default_rng(self._seed())
            rows, weights = _sample_by_class(y, weights, self.classes_, generator)
            x = x[rows]
            y = y[rows]

        labels = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        trees = []
        for done, label in enumerate(labels):
            examples = self._examples(x, np.where(y == label, 1.0, -1.0), weights)
            class_plan = plan.share_time(len(labels) - done)
            best, _ = Regression(examples, class_plan, self._seed()).run()
            trees.append(best)
        self._keep(trees, all_rows)

        counted = weights > 0
        link = LogisticRegression(C=100, tol=1e-8, max_iter=1000)
        self.link_ = link.fit(self._scores(x[counted]), y[counted], weights[counted])
        return self

    def _scores(self, x: np.ndarray) -> np.ndarray:
        return self._outputs(x).clip(-3, 3)  # the formulas aim at -1 and 1

    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self._scores(self._new_rows(X))
        return self.link_.predict_proba(scores)

    def predict(self, X: Any) -> np.ndarray:
        scores = self._scores(self._new_rows(X))
        return self.link_.predict(scores)


class SymbolicTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _SeveralFormulas):
    """Finds formulas that correlate with y, and as little as possible with each other.

    `n_components` is how many, if the data allow that many distinct ones. The other settings
    are those of `SymbolicRegressor`.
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
            population,
            generations,
            max_nodes,
            functions,
            time_limit,
            settings,
            device,
            random_state,
        )
        self.n_components = n_components

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        plan = self._plan()
        _require_count(self.n_components, "n_components")
        if self.n_components > plan.settings.population:
            raise UserError(
                f"n_components={self.n_components} must be at most "
                f"population={plan.settings.population}"
            )
        examples = self._numeric_examples(X, y, sample_weight)
        trees = find_features(examples, plan, self._seed(), int(self.n_components))
        if len(trees) < self.n_components:
            warn(
                f"n_components is {self.n_components}, and the search found only {len(trees)} "
                "that are distinct on these data; the transformer gives that many columns"
            )
        self._keep(trees, examples.x)
        self._n_features_out = len(trees)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self._outputs(self._new_rows(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
