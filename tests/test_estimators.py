import numpy as np
import pandas as pd
import pytest
import sympy
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from benchmarks import feynman
from neuroevo import Forest, UserError
from neuroevo.estimators import SymbolicClassifier, SymbolicRegressor, SymbolicTransformer

FRAME = pd.DataFrame(
    np.random.default_rng(0).uniform([-2, 900], [2, 1100], (200, 2)), columns=["tip speed", "mass"]
)
TARGET = 3 * FRAME["tip speed"] ** 2 + 0.02 * FRAME["mass"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [SymbolicRegressor, SymbolicClassifier, SymbolicTransformer])
def test_scikit_learns_checks(estimator):
    assert len(check_estimator(estimator(population=200, generations=8))) > 40


def test_a_regressors_formula_names_the_columns_and_is_the_model():
    model = SymbolicRegressor(random_state=0).fit(FRAME[:150], TARGET[:150])
    assert model.score(FRAME[150:], TARGET[150:]) > 0.9999
    parsed = Forest.parse(model.formulas_, ["tip_speed", "mass"])
    np.testing.assert_allclose(parsed.predict(FRAME).flatten(), model.predict(FRAME), rtol=1e-4)


def test_a_classifier_tells_three_named_classes_apart():
    iris = load_iris()
    labels = iris.target_names[iris.target]
    model = SymbolicClassifier(random_state=0, generations=15).fit(iris.data[::2], labels[::2])
    assert len(model.formulas_) == 3 and model.score(iris.data[1::2], labels[1::2]) > 0.9


def test_a_transformers_features_help_a_linear_model():
    pipeline = make_pipeline(SymbolicTransformer(3, random_state=0), LinearRegression())
    assert (
        pipeline.fit(FRAME, TARGET).score(FRAME, TARGET)
        > 0.95
        > 0.3
        > LinearRegression().fit(FRAME, TARGET).score(FRAME, TARGET)
    )


def test_nan_is_refused_by_column():
    with pytest.raises(UserError, match="column 'mass' of X has NaN"):
        SymbolicRegressor().fit(FRAME.assign(mass=np.nan), TARGET)


def columns(names, low=1, high=5, rows=300):
    values = np.random.default_rng(0).uniform(low, high, (rows, len(names)))
    return pd.DataFrame(values, columns=names)


@pytest.mark.parametrize(("names", "used"), [(["x1", "x2"], "x2"), (["Δp", "p"], "Δp")])
def test_a_formula_names_the_users_own_columns(names, used):
    frame = columns(names)
    assert SymbolicRegressor(random_state=0).fit(frame, 3 * frame[used]).formulas_ == [
        f"3 * {used}"
    ]


def test_a_law_comes_out_exactly_as_text_sympy_and_latex():
    frame = columns(["m", "g", "z"])
    model = SymbolicRegressor(random_state=0).fit(frame, frame.prod(axis=1))
    assert model.to_sympy() == sympy.prod(sympy.symbols("m g z", real=True))
    assert sorted(model.formulas_[0].split(" * ")) == ["g", "m", "z"]
    assert sorted(model.to_latex().split(r" \cdot ")) == ["g", "m", "z"]


def test_any_units_fit_or_are_refused():
    frame = columns(["a", "b"])
    y = frame["a"] / frame["b"] ** 2
    assert SymbolicRegressor(random_state=0).fit(frame * 1e-12, y).score(frame * 1e-12, y) > 0.99999
    with pytest.raises(UserError, match=r"y has values of size .* other units"):
        SymbolicRegressor().fit(frame, y * 1e40)


def test_rows_count_by_their_weights():
    frame = columns(["a", "b"])
    trusted = np.arange(len(frame)) < 100
    y = np.where(trusted, frame["a"] * frame["b"], -frame["a"])
    model = SymbolicRegressor(random_state=0).fit(
        frame, y, sample_weight=np.where(trusted, 1, 1e-9)
    )
    assert model.score(frame[trusted], y[trusted]) > 0.9999


def test_the_front_trades_error_for_size():
    frame = columns(["a", "b", "c"])
    y = 5 * frame["a"] * frame["b"] + frame["c"]
    model = SymbolicRegressor(random_state=0).fit(frame, y)
    nodes = [entry["nodes"] for entry in model.front_]
    errors = [entry["error"] for entry in model.front_]
    assert len(nodes) >= 3
    assert (np.diff(nodes) > 0).all() and (np.diff(errors) < 0).all()
    for entry in model.front_:
        error = np.mean((model.predict(frame, nodes=entry["nodes"]) - y) ** 2)
        assert error == pytest.approx(entry["error"], abs=1e-9)


def test_the_benchmark_tells_a_law_from_a_close_fit():
    law = next(law for law in feynman.laws() if law.name == "I.14.4")  # k * x**2 / 2
    k, x = sympy.symbols(list(law.ranges), real=True)
    assert feynman.is_law(0.5 * x * k * x, law)
    assert not feynman.is_law(0.5 * x * k * x + 1e-6 * sympy.sin(k), law)
    assert not feynman.is_law(0.51 * x * k * x, law)
