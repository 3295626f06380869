"""scikit-learn's machinery around an estimator, with arrayx arrays."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from sklearn.svm import SVC

import arrayx as ax

X, Y = make_classification(90, 6, random_state=0)


def data(place):
    return ax.tensor(X, device=place), ax.tensor(Y, device=place)


def pipeline():
    return make_pipeline(StandardScaler(), PCA(3, svd_solver="full"), LinearDiscriminantAnalysis())


def test_pipeline_stays_on_the_device_through_clone_and_pickle(place):
    x, y = data(place)
    fitted = clone(pipeline().fit(x, y)).fit(x, y)
    restored = pickle.loads(pickle.dumps(fitted))
    probabilities = restored.predict_proba(x)
    assert (probabilities.device, restored[-1].coef_.device) == (place, place)
    np.testing.assert_allclose(probabilities, pipeline().fit(X, Y).predict_proba(X), atol=1e-10)


@pytest.mark.slow
def test_grid_search_in_two_processes():
    def search(x, y, jobs):
        return GridSearchCV(pipeline(), {"pca__n_components": [1, 3]}, cv=2, n_jobs=jobs).fit(x, y)

    found, expected = search(*data("xla"), 2), search(X, Y, 1)
    assert found.best_estimator_[-1].coef_.device == "xla"
    np.testing.assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    "estimator",
    [StandardScaler(), MinMaxScaler(), Normalizer(), PCA(svd_solver="full"), Ridge(), LogisticRegression()],
    ids=lambda estimator: type(estimator).__name__,
)
def test_input_is_never_modified(estimator, place):
    x, y = data(place)
    fitted = clone(estimator).fit(x, y)
    (fitted.transform if hasattr(fitted, "transform") else fitted.predict)(x)
    assert (x.tolist(), y.tolist()) == (X.tolist(), Y.tolist())


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(3, random_state=0),
        HistGradientBoostingClassifier(max_iter=3),
        KMeans(2, random_state=0),
        KNeighborsClassifier(),
        Lasso(0.01),
        SGDClassifier(random_state=0),
        SVC(),
        GridSearchCV(pipeline(), {"pca__n_components": [1, 3]}, cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_with_scikit_learn_s_switch_off_the_results_are_ndarrays(estimator, place):
    x, y = data(place)
    with sklearn.config_context(array_api_dispatch=False):
        predicted, expected = clone(estimator).fit(x, y).predict(x), clone(estimator).fit(X, Y).predict(X)
    assert type(predicted) is np.ndarray
    np.testing.assert_allclose(predicted, expected)
    assert x.tolist() == X.tolist()
