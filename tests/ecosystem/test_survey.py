"""The survey of estimators tells its outcomes apart, and the manual's page agrees with a sample."""

import re
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator
from sklearn.utils import all_estimators

import arrayx as ax
from conformance import estimators
from conformance.estimators import Verdict, verdict


def transformer(function):
    class Transformer(BaseEstimator):
        def fit(self, x, y):
            return self

        def transform(self, x):
            return function(x)

    return Transformer


def on_the_default_device(x):
    if isinstance(x, ax.Array) and ax.ones(1).device != x.device:
        raise ValueError("different devices")
    return x


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: 2 * x, Verdict(estimators.STAYS)),
        (lambda x: x - np.asarray(x).mean(), Verdict(estimators.PARTLY)),
        (np.asarray, Verdict(estimators.CONVERTS, estimators.MOVE_BACK)),
        (on_the_default_device, Verdict(estimators.FAILS, estimators.DEFAULT_DEVICE)),
        (lambda x: x + isinstance(x, np.ndarray), Verdict(estimators.DIFFERS, estimators.NUMPY)),
    ],
)
def test_each_outcome_is_recognised(function, expected):
    assert verdict(transformer(function)) == expected


def test_the_page_is_current():
    page = (Path(__file__).parents[2] / "docs/estimators.md").read_text()
    listed = {name: Verdict(*cells) for name, *cells in re.findall(r"\| `(\w+)` \| (.*?) \| (.*?) \|", page)}
    present = dict(all_estimators())
    sample = ["Ridge", "StandardScaler"]
    if f"scikit-learn {sklearn.__version__} " in page:
        assert listed.keys() <= present.keys() and len(listed) > 200
        sample += ["LinearRegression", "LogisticRegression", "GaussianMixture", "KMeans", "SVC"]
    assert {name: verdict(present[name]) for name in sample} == {name: listed[name] for name in sample}
