import itertools
import pickle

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
from neuroevo.exporters.sympy import sympy_of
from neuroevo.regression import examples, search
from neuroevo.system import clock
from neuroevo.trees.functions import FUNCTIONS
from neuroevo.trees.protection import with_explicit_protection
from neuroevo.trees.text import parse_tree
from neuroevo.trees.tree import apply, evaluate, variable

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


@np.errstate(all="ignore")
def through_sympy(expression, frame):
    return sympy.lambdify(sympy.symbols(list(frame), real=True), expression)(*frame.values.T)


def with_times(start=1.7e9, span=600):
    frame = columns(["a", "b"])
    return frame.assign(t=start + np.random.default_rng(1).uniform(0, span, len(frame)))


@pytest.mark.parametrize(
    "law", ["60 * a * b + 1700000000", "a * b + 100000000", "a / b - 1712345678.9"]
)
def test_a_law_is_found_behind_a_large_offset(law):
    frame = columns(["a", "b"])
    model = SymbolicRegressor(random_state=0).fit(frame, frame.eval(law))
    assert model.formulas_ == [law]
    assert law.split()[-1] in model.to_latex()


@pytest.mark.parametrize(("start", "span"), [(1.7e9, 600), (1.7e12, 1000)])
def test_a_formula_of_unix_times_prints_as_what_it_computes(start, span):
    frame = with_times(start, span)
    y = frame["a"] * (frame["t"] - start - 17)
    model = SymbolicRegressor(random_state=0).fit(frame, y)
    assert model.score(frame, y) > 1 - 1e-9
    for entry in model.front_[1:]:
        predicted = model.predict(frame, entry["nodes"])
        printed = frame.eval(entry["formula"], engine="python")
        np.testing.assert_allclose(printed, predicted, atol=1e-5 * y.std())
        expression = model.to_sympy(entry["nodes"])
        np.testing.assert_allclose(through_sympy(expression, frame), predicted, atol=1e-4 * y.std())


def test_a_protection_that_the_data_rely_on_is_written_out():
    frame = columns(["a"]).assign(k=np.arange(300) % 3)
    y = (frame["a"] / frame["k"]).where(frame["k"] > 0, 1)
    model = SymbolicRegressor(random_state=0).fit(frame, y)
    assert model.formulas_ == ["if(abs(k) > 1e-09, a / k, 1)"] and "else" in model.to_latex()
    np.testing.assert_allclose(through_sympy(model.to_sympy(), frame), y)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_explicit_protection_gives_the_protected_values_in_textbook_mathematics(function):
    tree = apply(function.name, *map(variable, range(function.arity)))
    values = [0, 1e-12, -2.5, -1, 2, 3, 90, 2e5]
    frame = pd.DataFrame(itertools.product(values, repeat=3), columns=["a", "b", "c"])
    explicit = with_explicit_protection(tree, frame.values)
    expression = sympy_of(explicit, list(frame), protected=False, dtype=np.float64)
    expected = evaluate(tree, frame.values)
    np.testing.assert_allclose(through_sympy(expression, frame), expected, rtol=1e-6, atol=1e-30)
    assert with_explicit_protection(tree, columns(["a", "b", "c"]).values) == tree


@pytest.mark.parametrize("column", ["a", "t"])
def test_a_transformers_columns_are_distinct_and_print_as_what_they_compute(column):
    frame = with_times()
    y = frame[column] + 0.3 * frame[column].std() * np.random.default_rng(2).normal(size=len(frame))
    model = SymbolicTransformer(random_state=0).fit(frame, y)
    features = model.transform(frame).T
    correlations = abs(np.corrcoef(features, y))
    assert len(features) == 5 and np.triu(correlations[:5, :5], 1).max() <= 0.99
    assert correlations[5, :5].min() > 0.5
    printed = [frame.eval(formula, engine="python") for formula in model.formulas_]
    np.testing.assert_allclose(printed, features, rtol=1e-9)


def test_a_transformer_gives_fewer_columns_rather_than_repeat_one(capsys):
    x = np.arange(50)[:, None] % 2
    model = SymbolicTransformer(random_state=0).fit(x, np.arange(50) % 6)
    assert model.transform(x).shape == (50, 1) and len(model.get_feature_names_out()) == 1
    assert "only 1" in capsys.readouterr().err


ESTIMATORS = [SymbolicRegressor, SymbolicClassifier, SymbolicTransformer]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_time_limit_runs_on_the_clock_that_leaves_out_compiling(estimator, monkeypatch):
    """On this clock, each generation takes a second and nothing else takes any time."""
    generations = []
    score = search.data.explained_variance
    monkeypatch.setattr(clock, "now", lambda: len(generations))
    monkeypatch.setattr(
        search.data, "explained_variance", lambda *given: generations.append(1) or score(*given)
    )
    y = np.random.default_rng(2).integers(2, size=len(FRAME))
    model = estimator(population=100, generations=1e9, time_limit=6.5, device="auto")
    model.fit(FRAME, y)
    assert len(generations) == 7


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_large_table_is_read_whole_only_for_the_final_errors(estimator, monkeypatch):
    frame = columns(["a", "b"], rows=200_000)
    y = frame["a"] * frame["b"] > 8
    rows = []
    monkeypatch.setattr(
        examples, "evaluate", lambda tree, x: rows.append(len(x)) or evaluate(tree, x)
    )
    model = estimator(population=100, generations=2, random_state=0).fit(frame, y)
    assert max(rows) <= examples.MOST_ROWS and sum(rows) < 30 * len(frame)
    for entry in getattr(model, "front_", ()):
        error = np.mean((model.predict(frame, entry["nodes"]) - y) ** 2)
        assert error == pytest.approx(entry["error"])


def test_a_rare_class_in_a_large_table_keeps_its_share():
    frame = columns(["a"], rows=100_000)
    y = np.arange(len(frame)) % 50 == 0
    model = SymbolicClassifier(population=100, generations=2, random_state=0).fit(frame, y)
    assert model.predict_proba(frame)[:, 1].mean() == pytest.approx(0.02, rel=0.1)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"population": 1e12}, "memory on cpu hold at most"),
        ({"settings": {"population": 10**12}}, "memory on cpu hold at most"),
        ({"generations": 2.5}, "generations must be a whole number"),
        ({"generations": -1}, "generations must be a whole number"),
        ({"generations": None}, "generations must be a whole number"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"time_limit": np.nan}, "time_limit must be"),
        ({"time_limit": "2"}, "time_limit must be"),
        ({"settings": ["depth=3"]}, "settings must be"),
        ({"settings": {"seed": 3}}, "unknown setting 'seed'"),
        ({"device": "gpu"}, "must be auto, cpu, cuda"),
        ({"device": "cuda:99"}, "cuda:99"),
    ],
)
def test_a_bad_parameter_is_named(estimator, parameters, message):
    with pytest.raises(UserError, match=message):
        estimator(**parameters).fit(FRAME, TARGET > 25)


@pytest.mark.parametrize("count", [0, -1, 1.5, None, 1e9])
def test_a_bad_number_of_components_is_named(count):
    with pytest.raises(UserError, match="n_components"):
        SymbolicTransformer(count).fit(FRAME, TARGET)


@pytest.mark.parametrize("estimator", [SymbolicRegressor, SymbolicTransformer])
@pytest.mark.parametrize("dtype", [str, object])
def test_text_labels_are_refused(estimator, dtype):
    labels = np.where(TARGET > 25, "high", "low").astype(dtype)
    with pytest.raises(UserError, match="y must hold numbers"):
        estimator().fit(FRAME, labels)


def test_a_regressor_pickled_with_float32_constants_still_predicts():
    """It has only the attributes that such a pickle holds."""
    tree = parse_tree("0.1 * (x0 - 1.7000003e9)")
    old = SymbolicRegressor()
    vars(old).update(n_features_in_=1, trees_=[tree], _front_trees=[tree])
    model = pickle.loads(pickle.dumps(old))
    frame = pd.DataFrame({"x0": [1700000266.0]})
    assert model.predict(frame.values) == pytest.approx(1)
    assert through_sympy(model.to_sympy(), frame) == pytest.approx(1)
