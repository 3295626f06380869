"""Every estimator is right on both devices, and the survey that says so tells its outcomes apart."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.utils import all_estimators

import arrayx as ax
from conformance import estimators

STAYING = """Binarizer FeatureUnion FixedThresholdClassifier FrozenEstimator FunctionTransformer GaussianNB
    GaussianRandomProjection GridSearchCV KernelCenterer LabelBinarizer LabelEncoder LinearDiscriminantAnalysis
    MaxAbsScaler MinMaxScaler Normalizer Nystroem PCA Pipeline PolynomialFeatures RandomizedSearchCV Ridge RidgeCV
    RidgeClassifier RidgeClassifierCV SelfTrainingClassifier SequentialFeatureSelector StandardScaler""".split()  # noqa: SIM905


def transformer(function):
    class Transformer(BaseEstimator):
        def __sklearn_tags__(self):
            tags = super().__sklearn_tags__()
            tags.array_api_support = True
            return tags

        def fit(self, x, y):
            return self

        def transform(self, x):
            return function(x)

    return Transformer


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: 2 * x, estimators.STAYS),
        (lambda x: x - np.asarray(x).mean(), estimators.THROUGH_NUMPY),
        (np.asarray, estimators.STRAYS),
        (lambda x: x * np.ndarray.__len__(x), estimators.FAILS),
        (lambda x: x + isinstance(x, np.ndarray), estimators.DIFFERS),
    ],
)
def test_each_outcome_is_recognised(function, expected):
    assert estimators.verdict(transformer(function), "xla") == expected


@pytest.mark.parametrize(
    ("name", "cls"),
    [
        pytest.param(*pair, id=pair[0], marks=[pytest.mark.slow] * (pair[0] not in STAYING))
        for pair in all_estimators()
    ],
)
def test_an_estimator_is_right_and_stays_if_it_can(name, cls, place):
    verdict = estimators.verdict(cls, ax.device(place))
    assert verdict == estimators.STAYS if name in STAYING else "WRONG" not in verdict
