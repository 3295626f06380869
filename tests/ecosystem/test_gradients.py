"""Gradients and transforms through unmodified SciPy and scikit-learn."""

import numpy as np
import pytest
import scipy
import sklearn
from numpy.lib import NumpyVersion
from scipy.optimize import elementwise
from sklearn.decomposition import PCA

import arrayx as ax
from conformance import calls
from conformance.survey import slopes

NEW_SCIPY = NumpyVersion(scipy.__version__) >= "1.18.0"
NEWEST = NEW_SCIPY and NumpyVersion(sklearn.__version__) >= "1.10.0"

KEPT = [
    *calls.DIFFERENTIABLE,
    *(calls.DIFFERENTIABLE_FROM_SCIPY_1_18 if NEW_SCIPY else ()),
    *(calls.DIFFERENTIABLE_IN_NEWEST if NEWEST else ()),
]
MAY_LEAVE = [*calls.LEAVE_THE_NAMESPACE, *(() if NEW_SCIPY else calls.DIFFERENTIABLE_FROM_SCIPY_1_18)]


@pytest.mark.parametrize("name", KEPT)
def test_gradient_matches_finite_differences(name, place):
    computed, estimated = slopes(calls.ALL[name], calls.X0, place)
    assert computed == pytest.approx(estimated, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("name", MAY_LEAVE)
def test_leaving_the_namespace_never_gives_a_partial_gradient(name, place):
    try:
        pair = slopes(calls.ALL[name], calls.X0, place)
    except RuntimeError as error:
        assert "gradient would be lost" in str(error)
    else:
        assert pair is None or pair[0] == pytest.approx(pair[1], rel=1e-5, abs=1e-7)


@pytest.mark.parametrize(
    "name",
    [
        "special.logsumexp",
        "special.xlogy",
        "stats.zscore",
        "stats.skew",
        "stats.variation",
        "stats.tmean",
        "stats.entropy",
        "stats.kurtosis",
        "fft.rfft",
        "signal.fftconvolve",
        "Rotation.as_euler",
        "RigidTransform.apply",
    ],
)
def test_vmap_and_compile_work_through_scipy(name, place):
    call, points = calls.ALL[name], [calls.X0, calls.X0[::-1] * 0.9]
    expected = [call(point) for point in points]
    stacked, compiled = ax.asarray(np.stack(points), device=place), ax.compile(call, pure=True)
    np.testing.assert_allclose(ax.vmap(call)(stacked), expected, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose([compiled(x) for x in stacked], expected, rtol=1e-9, atol=1e-12)


def test_an_estimator_that_takes_out_a_number_has_no_gradient(place):
    data = ax.asarray(np.random.default_rng(0).normal(size=(20, 3)) * [1, 2, 5], device=place)
    with pytest.raises(RuntimeError, match="gradient would be lost"):
        ax.grad(lambda x: PCA(2).fit(x).score(x) + x.sum())(data)


@pytest.mark.parametrize("a", [4.0, 3.0])  # bisection hits the first root exactly
def test_a_root_and_a_minimum_have_the_derivatives_of_their_conditions(a, place):
    ends = [ax.asarray(end, device=place) for end in (0.0, 4.0)]

    def root(a):
        return elementwise.find_root(lambda t, a: t**2 - a, ends, args=(a,)).x

    def minimum(a):
        return elementwise.find_minimum(lambda t: t**3 / 3 - a * t, (ends[0], ends[1] / 2, ends[1])).x

    for f in (root, minimum):
        x = ax.asarray(a, device=place)
        found = [g(x).item() for g in (f, ax.grad(f), ax.grad(ax.grad(f)))]
        np.testing.assert_allclose(found, [a**0.5, 0.5 * a**-0.5, -0.25 * a**-1.5], rtol=1e-6)
