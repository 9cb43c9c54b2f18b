"""scikit-learn with `array_api_dispatch`."""

import numpy as np
import pytest
import sklearn
from sklearn import decomposition, linear_model, metrics, preprocessing
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.mixture import GaussianMixture

import safearray as sa
from tests.interop.support import assert_keeps_history, marked, sample

LABELS = np.arange(30) % 3
X = sample(30, 4) + LABELS[:, None]

# The estimator, its target, a fitted attribute and the method that applies it.
ESTIMATORS = {
    "MinMaxScaler": (preprocessing.MinMaxScaler(), None, "scale_", "transform"),
    "MaxAbsScaler": (preprocessing.MaxAbsScaler(), None, "scale_", "transform"),
    "PCA": (decomposition.PCA(2, svd_solver="full"), None, "components_", "transform"),
    "Ridge": (linear_model.Ridge(solver="svd"), sample(30), "coef_", "predict"),
    "LDA": (LinearDiscriminantAnalysis(), LABELS, "coef_", "predict_proba"),
    "GaussianMixture": (
        GaussianMixture(2, init_params="random", random_state=0),
        None,
        "means_",
        "score_samples",
    ),
}


@pytest.fixture(autouse=True)
def dispatch():
    with sklearn.config_context(array_api_dispatch=True):
        yield


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_history_of_the_training_data_reaches_the_model_and_its_output(device, name):
    estimator, y, attribute, method = ESTIMATORS[name]
    expected = sklearn.clone(estimator).fit(X, y)
    target = None if y is None else sa.asarray(y, device=device)
    model = sklearn.clone(estimator).fit(marked(X, device), target)
    assert_keeps_history(getattr(model, attribute), getattr(expected, attribute), device)
    output = getattr(model, method)(sa.asarray(X, device=device))
    assert_keeps_history(output, getattr(expected, method)(X), device)


def test_the_standard_scaler_records_no_division_that_it_masks(device):
    scaled = preprocessing.StandardScaler().fit_transform(marked(X, device))
    assert_keeps_history(scaled, (X - X.mean(0)) / X.std(0), device)


def test_a_score_is_a_float_so_it_warns(device):
    truth = sa.asarray([1.0, 2.0], device=device)
    predicted = truth + np.exp(-1 / (truth - truth))
    with pytest.warns(sa.NumericsWarning, match="divide by zero"):
        score = metrics.mean_squared_error(truth, predicted)
    assert (type(score), score) == (float, 0)
