"""Derivatives of special functions at the points where the obvious formula fails."""

import math

import mpmath
import numpy as np
import pytest

import arrayx as ax
from arrayx import special

INF = math.inf


def slopes(f, points, device="cpu"):
    return np.asarray(ax.grad(lambda x: ax.sum(f(x)))(ax.asarray(points, device=device)))


CASES = {
    "sinc": (special.sinc, mpmath.sincpi, [0.0, 1e-9, 0.15, 0.17]),
    "i1": (special.i1, lambda x: mpmath.besseli(1, x), [0.0, 0.009, -0.011]),
    "j1": (special.j1, lambda x: mpmath.besselj(1, x), [0.0, 0.029, -0.031]),
    "expit": (special.expit, lambda x: 1 / (1 + mpmath.exp(-x)), [-50.0, 0.0, 50.0]),
    "log_ndtr": (special.log_ndtr, lambda x: mpmath.log(mpmath.ncdf(x)), [-1e7, -15.0, -13.0, 9.0]),
    "boxcox": (lambda p: special.boxcox(3.0, p), lambda p: mpmath.powm1(3, p) / p, [1e-30, 1e-7, 0.18, 0.19]),
    "psi": (special.psi, mpmath.digamma, [-2.3, 0.01, 1e6]),
}


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives_match_high_precision(name):
    f, exact, points = CASES[name]
    for order, function in enumerate([f, ax.grad(lambda x: ax.sum(f(x)))], 1):
        with mpmath.workdps(60):
            expected = [float(mpmath.diff(exact, x, order)) for x in points]
        np.testing.assert_allclose(slopes(function, points), expected, rtol=1e-9 * order**4, atol=1e-50)


def test_logsumexp_of_nothing_but_minus_infinity_has_zero_gradient(device):
    rows = [[-INF, -INF], [0.0, -INF], [INF, 3.0], [1e18, 1e18]]
    result = slopes(lambda x: special.logsumexp(x, axis=1), rows, device)
    assert result.tolist() == [[0, 0], [1, 0], [1, 0], [0.5, 0.5]]


def test_terms_with_zero_weight_add_no_gradient(device):
    weights = ax.asarray([0.0, 2.0], device=device)
    assert slopes(lambda y: special.xlogy(weights, y), [0.0, 4.0], device).tolist() == [0, 0.5]
    assert slopes(lambda y: special.xlog1py(weights, y), [-1.0, 3.0], device).tolist() == [0, 0.5]
    assert slopes(lambda y: special.rel_entr(weights, y), [0.0, 4.0], device).tolist() == [0, -0.5]


def test_incomplete_functions_have_their_density_at_the_ends():
    assert slopes(lambda x: special.gammainc(1, x), [0.0, INF]).tolist() == [1, 0]
    np.testing.assert_allclose(slopes(lambda x: special.betainc(1, 2, x), [0.0, 1.0]), [2, 0])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: special.zeta(x, 2.0),
        special.zeta,
        lambda n: special.polygamma(n, 2.0),
    ],
)
def test_a_derivative_that_is_not_implemented_raises(f):
    x = ax.tensor(2.0, requires_grad=True)
    with pytest.raises(NotImplementedError, match=r"with respect to \w is not implemented"):
        f(x).backward()
    with pytest.raises(NotImplementedError):
        ax.jvp(f, (x.detach(),), (ax.ones(()),))
