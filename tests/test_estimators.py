import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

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
