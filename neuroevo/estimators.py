"""Symbolic regression, classification and feature construction for scikit-learn."""

import time
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from neuroevo.algorithms import GeneticProgramming
from neuroevo.errors import UserError, missing_extra
from neuroevo.kernels.launch import torch_threads
from neuroevo.trees import data
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import VARIABLE
from neuroevo.trees.simplify import simplify
from neuroevo.trees.text import format_tree, variable_names
from neuroevo.trees.tree import Tree, apply, constant, evaluate, fold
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


def _column(tree: Tree, x: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.broadcast_to(evaluate(tree, x), len(x)), posinf=1e38, neginf=-1e38)


def _fitted(tree: Tree, x: np.ndarray, y: np.ndarray) -> Tree:
    """offset + scale * tree, with every constant fitted."""
    values = _column(tree, x)
    scale = np.mean((values - values.mean()) * y) / values.var() if values.var() > 1e-20 else 0.0
    scaled = apply(
        "add", constant(y.mean() - scale * values.mean()), apply("mul", constant(scale), tree)
    )
    return simplify(tune_constants(scaled, x, y))


class _Symbolic(BaseEstimator):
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
        self.population, self.generations, self.max_nodes, self.functions = (
            population,
            generations,
            max_nodes,
            functions,
        )
        self.time_limit, self.settings, self.device, self.random_state = (
            time_limit,
            settings,
            device,
            random_state,
        )

    def _checked(self, X: Any, **options: Any) -> Any:
        checked = validate_data(self, X, dtype=np.float64, ensure_all_finite=False, **options)
        x = checked[0] if "y" in options else checked
        for column in np.flatnonzero(~(abs(x) < 3e38).all(0)):
            label = (
                repr(self.feature_names_in_[column])
                if hasattr(self, "feature_names_in_")
                else column
            )
            raise UserError(f"column {label} of X has NaN, inf or a value too large for float32")
        return checked

    def _evolve(self, x: np.ndarray, y: np.ndarray, searches: int) -> tuple[Forest, list[Tree]]:
        """The last population from the fittest down, and the simplified fronts of fitness against size."""
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        options: dict[str, Any] = {
            "population": self.population,
            "max_nodes": self.max_nodes,
            "functions": self.functions,
        }
        search = GeneticProgramming(
            x.shape[1], seed=seed, device=self.device, **options | (self.settings or {})
        )
        table, target = (
            data.as_table(x, "X", search.seed.device),
            data.as_table((y - y.mean()) / (y.std() or 1), "y", search.seed.device),
        )
        deadline, fronts = time.monotonic() + (self.time_limit or np.inf) / searches, []
        with torch_threads(1):
            for generation in range(1, max(1, self.generations) + 1):
                population = search.ask()
                search.tell(
                    fitness := data.explained_variance(population.programs(), table, target)
                )
                if finished := generation >= self.generations or time.monotonic() > deadline:
                    population = population[
                        fitness.nan_to_num(-1).argsort(descending=True, stable=True)
                    ]
                if finished or generation & (generation - 1) == 0:  # early, small formulas too
                    fronts += [
                        simplify(search.contenders.trees(i)[0])
                        for i in range(len(search.contenders))
                    ]
                if finished:
                    break
        return population, list(dict.fromkeys(fronts))

    def _search(self, x: np.ndarray, y: np.ndarray, searches: int = 1) -> Tree:
        """The formula with the least error, where each node must pay for itself as in Akaike's criterion."""
        center, spread = self._scaling(x)
        scaled = (x - center) / spread
        sample = np.random.default_rng(0).permutation(len(x))[:TUNING_ROWS]
        trees = [
            _fitted(tree, scaled[sample], y[sample])
            for tree in self._evolve(scaled, y, searches)[1]
        ]

        def cost(tree: Tree) -> float:
            with np.errstate(all="ignore"):
                return len(x) * np.log(
                    np.mean((_column(tree, scaled) - y) ** 2) + 1e-12 * y.var() + 1e-300
                ) + 2 * len(tree)

        return self._on_raw_columns(min(trees, key=cost), center, spread)

    @staticmethod
    def _scaling(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Columns far from unit size are standardized. The others stay as they are, so that exact laws can be found."""
        mean, deviation = x.mean(0), np.where(x.std(0) > 1e-8, x.std(0), 1.0)
        odd = (deviation < 0.2) | (deviation > 5) | (abs(mean) > 2.5 * deviation)
        return np.float32(np.where(odd, mean, 0.0)), np.float32(np.where(odd, deviation, 1.0))  # type: ignore[return-value]

    @staticmethod
    def _on_raw_columns(tree: Tree, center: np.ndarray, spread: np.ndarray) -> Tree:
        def leaf(node: Any) -> Tree:
            if node.kind != VARIABLE:
                return (node,)
            return apply(
                "div",
                apply("sub", (node,), constant(center[int(node.value)])),
                constant(spread[int(node.value)]),
            )

        return simplify(
            fold(tree, leaf, lambda function, operands: apply(function.name, *operands))
        )

    def _keep(self, trees: list[Tree]) -> None:
        names = variable_names(list(getattr(self, "feature_names_in_", ())), self.n_features_in_)
        self.trees_, self.formulas_ = trees, [format_tree(tree, names) for tree in trees]

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        x = self._checked(X, reset=False)
        return np.stack([_column(tree, x) for tree in self.trees_], 1)


class SymbolicRegressor(RegressorMixin, _Symbolic):
    """Finds one formula, `formulas_[0]`, of least squared error."""

    def fit(self, X: Any, y: Any) -> Self:
        x, y = self._checked(X, y=y, y_numeric=True)
        self._keep([self._search(x, y.astype(np.float64))])
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._outputs(X)[:, 0]


class SymbolicClassifier(ClassifierMixin, _Symbolic):
    """Finds a formula a class (one in all for two classes), and a logistic model on their values."""

    def fit(self, X: Any, y: Any) -> Self:
        x, y = self._checked(X, y=y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise UserError("y has only one class")
        told_apart = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        self._keep(
            [
                self._search(x, np.where(y == label, 1.0, -1.0), len(told_apart))
                for label in told_apart
            ]
        )
        self.link_ = LogisticRegression(C=100).fit(self._scores(X), y)
        return self

    def _scores(self, X: Any) -> np.ndarray:
        return self._outputs(X).clip(-3, 3)  # the formulas aim at -1 and 1

    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return self.link_.predict_proba(scores)

    def predict(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return self.link_.predict(scores)


class SymbolicTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Symbolic):
    """Finds `n_components` formulas that correlate with y, and as little as may be with each other."""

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

    def fit(self, X: Any, y: Any) -> Self:
        x, y = self._checked(X, y=y, y_numeric=True)
        center, spread = self._scaling(x)
        scaled = (x - center) / spread
        population, _ = self._evolve(scaled, y.astype(np.float64), 1)
        trees = list(
            dict.fromkeys(
                simplify(population.trees(i)[0])
                for i in range(min(len(population), 40 * self.n_components))
            )
        )
        values = np.stack([_column(tree, scaled[:TUNING_ROWS]) for tree in trees])
        values -= values.mean(1, keepdims=True)
        values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-300)
        likeness, chosen = (
            np.where(values.any(1), abs(values @ values.T), 2.0),
            [0],
        )  # a constant is of no use
        while len(chosen) < self.n_components:
            chosen.append(int(likeness[chosen].max(0).argmin()))
        self._keep([self._on_raw_columns(trees[index], center, spread) for index in chosen])
        self._n_features_out = len(chosen)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self._outputs(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
