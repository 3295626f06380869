"""Special functions over their whole domain: tails, poles, infinities and NaN."""

import itertools
import math

import mpmath
import numpy as np
import pytest
import scipy.special

import arrayx as ax
from tests.helpers import counted

INF, NAN = math.inf, math.nan
SIZES = [1e-30, 1e-9, 1e-3, 0.125, 0.4999, 0.5, 0.75, 0.95, 1, 1.25, 2, 3, 7.3, 12, 25.5, 37, 150.2, 700, 1e6]
LINE = [0.0, 1 - 1e-8, NAN, *(sign * size for size in (*SIZES, 1e-200, 1e200, INF) for sign in (1, -1))]
FEW = [0.0, 1e-5, 0.3, 1, 2, 4.5, 13, 120.5, -0.4, -1, -3, -6.25, INF, NAN]
UNARY = [
    *("erf", "erfc", "erfinv", "ndtr", "log_ndtr", "ndtri", "expit", "logit", "entr"),
    *("gamma", "gammaln", "psi", "i0", "i0e", "i1", "i1e", "sinc", "zeta"),
    *("k0", "k0e", "k1", "k1e"),
]
BINARY = ["rel_entr", "xlogy", "xlog1py", "boxcox", "gammainc", "gammaincc"]


def grid(*axes):
    return np.array(list(itertools.product(*axes)), float).T


def check(name, columns, device, rtol=1e-11, atol=0.0):
    """Compare with SciPy in both precisions. Before JAX 0.12, XLA flushes subnormal results."""
    with np.errstate(all="ignore"):
        operands = [[np.asarray(c, float).astype(dtype) for c in columns] for dtype in ("float64", "float32")]
        f = getattr(scipy.special, name)
        expected = [f(*(x.astype(float) for x in args)).astype(args[0].dtype) for args in operands]
    results = [getattr(ax.special, name)(*(ax.asarray(x, device=device) for x in args)) for args in operands]
    ax.sync()
    for args, result, reference in zip(operands, results, expected):
        result = np.asarray(result)
        assert result.dtype == reference.dtype
        scale = 1 if result.dtype == "float64" else 2e-5 / rtol
        close = np.isclose(result, reference, rtol * scale, atol * scale + np.finfo(result.dtype).tiny, True)
        assert close.all(), np.stack([*args, result, reference], axis=1)[~close]


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_argument_match_scipy(name, kernel_device):
    near_roots = {"gammaln": 2e-15, "psi": 1e-15, "sinc": 1e-15}
    check(name, [LINE], kernel_device, atol=near_roots.get(name, 0.0))


@pytest.mark.parametrize("name", BINARY)
def test_functions_of_two_arguments_match_scipy(name, kernel_device):
    check(name, grid([*FEW, -INF], [*FEW, -INF]), kernel_device)


def test_betaln_matches_scipy(kernel_device):
    finite = [value for value in FEW if value != INF]
    check("betaln", grid(finite, finite), kernel_device, rtol=1e-10, atol=1e-14)


def test_hurwitz_zeta_and_polygamma_match_scipy(kernel_device):
    check("zeta", grid([-1, 0.5, 1, 1.001, 2, 3, 4.5, 40, NAN], [*FEW, 1e9]), kernel_device)
    x, n = grid([*FEW[2:], 0, 1e9], [0, 1, 2, 7])
    check("polygamma", [n, x], kernel_device)


def test_betainc_matches_scipy(kernel_device):
    shapes = [0, 1e-3, 0.5, 1, 3.5, 12, 400, 1e5, -1, INF, NAN]
    points = [0, 1e-12, 0.004, 0.3, 0.499, 0.5, 0.9, 0.99999, 1, -0.1, 1.1, NAN]
    check("betainc", grid(shapes, shapes, points), kernel_device, rtol=1e-9, atol=1e-250)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma_is_accurate_and_quick_for_large_parameters(name, kernel_device):
    a, deviations = grid([300, 9e3, 1.1e4, 1e6, 1e12, 1e18], [-3, -0.5, 0, 1, 4])
    check(name, [a, a + deviations * np.sqrt(a)], kernel_device, rtol=1e-10)


def test_lowerings_keep_their_digits_where_large_terms_cancel(compiled):
    def on_device(*values):
        return [ax.asarray(float(value), device=compiled) for value in values]

    with mpmath.workdps(50):
        pairs = [
            (ax.special.betaln(*on_device(0.5, 1e12)), mpmath.log(mpmath.beta(0.5, 1e12))),
            (ax.special.betaln(*on_device(3e7, 40)), mpmath.log(mpmath.beta(3e7, 40))),
            (ax.special.gammaincc(*on_device(2e4, 2.3e4)), mpmath.gammainc(2e4, 2.3e4, regularized=True)),
            (ax.special.betainc(*on_device(1e7, 1e7, 0.5)), 0.5),
            (ax.special.psi(*on_device(1e-8 - 1)), mpmath.digamma(1e-8 - 1)),
        ]
    ax.sync()
    for result, exact in pairs:
        assert result.item() == pytest.approx(float(exact), rel=1e-11, abs=0)


def test_gamma_of_an_integer_is_an_exact_factorial(kernel_device):
    result = ax.special.gamma(ax.arange(1, 20, device=kernel_device))
    assert result.tolist() == [math.factorial(n) for n in range(19)]


@pytest.mark.parametrize("name", ["gamma", "psi", "zeta"])
def test_complex_arguments_match_scipy(name, kernel_device):
    z = np.array([0.5 + 2j, -3.25 - 0.5j])
    result = getattr(ax.special, name)(ax.asarray(z, device=kernel_device))
    np.testing.assert_allclose(np.asarray(result), getattr(scipy.special, name)(z), rtol=1e-14)


@pytest.mark.parametrize("name", ["erf", "erfc", "ndtr", "log_ndtr", "gamma", "psi"])
def test_complex_lowerings_are_accurate_in_the_whole_plane(name, compiled):
    exact = {
        "ndtr": lambda z: mpmath.erfc(-z / mpmath.sqrt(2)) / 2,
        "log_ndtr": lambda z: mpmath.log(mpmath.erfc(-z / mpmath.sqrt(2)) / 2),
        "psi": mpmath.digamma,
    }.get(name) or getattr(mpmath, name)
    parts = np.random.default_rng(0).normal(size=(2, 5, 24))
    z = ((parts[0] + 1j * parts[1]) * np.array([[1e-8], [0.3], [1], [3], [7]])).ravel()
    edges = np.array([0, -1, 3, math.inf, math.nan, 40j, 2j, complex(math.inf, 1)])
    with counted() as moved, mpmath.workdps(120):
        result = getattr(ax.special, name)(ax.asarray(np.append(z, edges), device=compiled)).numpy()
        np.testing.assert_allclose(result[: z.size], [complex(exact(mpmath.mpc(v))) for v in z], rtol=2e-13)
    np.testing.assert_allclose(result[z.size :], getattr(scipy.special, name)(edges), rtol=1e-12)
    assert not moved["host_fallbacks"]


def test_dtypes_follow_scipy_and_halves_are_kept():
    for given, due in [("int8", "float32"), ("int64", "float64"), ("float16",) * 2, ("bfloat16",) * 2]:
        x = ax.ones(2, dtype=given)
        results = (
            ax.special.erf(x),
            ax.special.xlogy(2, x),
            ax.special.softmax(x),
            ax.special.multigammaln(x, 2),
        )
        assert {result.dtype.name for result in results} == {due}
    with pytest.raises(TypeError, match="gammaln: dtype complex128"):
        ax.special.gammaln(ax.asarray(1j))


def test_logsumexp_is_exact_at_infinities_and_keeps_small_terms(kernel_device):
    rows = [[-INF, -INF], [INF, 1], [INF, INF], [INF, -INF], [NAN, 1], [0, -50], [1e4, 1e4]]
    result = ax.special.logsumexp(ax.asarray(rows, device=kernel_device), dim=1)
    expected = [-INF, INF, INF, INF, NAN, math.exp(-50), 1e4 + math.log(2)]
    np.testing.assert_allclose(np.asarray(result), expected, rtol=1e-14)
    empty = ax.zeros((2, 0), device=kernel_device)
    assert ax.special.logsumexp(empty, axis=1).tolist() == [-INF, -INF]
    assert ax.special.softmax(empty, axis=1).tolist() == ax.special.log_softmax(empty, 1).tolist() == [[], []]


def test_multigammaln_is_nan_outside_its_domain_and_needs_a_whole_dimension(device):
    result = ax.special.multigammaln(ax.asarray([0.75, 1.0, 1.5], device=device), 3)
    assert ax.isnan(result).tolist() == [True, True, False]
    with pytest.raises(ValueError, match="d must be an integer"):
        ax.special.multigammaln(ax.asarray(4.0), 2.5)


@pytest.mark.usefixtures("dispatch")
def test_scipy_calls_these_functions(device):
    x = ax.tensor([0.5], device=device, requires_grad=True)
    y = scipy.special.ndtr(x)
    y.sum().backward()
    assert y.device == device
    assert x.grad.item() == pytest.approx(math.exp(-0.125) / math.sqrt(math.tau))
