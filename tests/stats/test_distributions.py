"""The distributions against SciPy's: in their tails, outside their support and with invalid parameters."""

import itertools
import math

import numpy as np
import pytest
import scipy.stats

import arrayx as ax
from arrayx import stats
from tests.helpers import close, counted

INF, NAN = math.inf, math.nan
SHAPE, CHANCE = [0.4, 1, 2.5, 60, 0, -1, NAN], [0, 0.3, 1, -0.1, 1.1, NAN]
CONTINUOUS = {
    **dict.fromkeys(
        ["norm", "halfnorm", "cauchy", "laplace", "logistic", "gumbel_r", "uniform", "expon"], ()
    ),
    **dict.fromkeys(["lognorm", "gamma", "invgamma", "chi2", "weibull_min", "pareto"], (SHAPE,)),
    "t": ([*SHAPE, INF],),
    "beta": (SHAPE, SHAPE),
}
DISCRETE = {
    "bernoulli": (CHANCE,),
    "binom": ([0, 1, 7, 500, 2.5, -1], CHANCE),
    "poisson": ([0, 0.5, 300, -1, NAN],),
    "geom": (CHANCE,),
    "nbinom": (SHAPE, CHANCE),
}
TAILS = ["norm", "lognorm", "logistic", "expon", "weibull_min"]


def grid(*axes):
    return np.array(list(itertools.product(*axes)), float).T


def compare(name, functions, columns, device):
    with counted() as moved:
        arrays = [ax.asarray(column, device=device) for column in columns]
        results = [getattr(getattr(stats, name), function)(*arrays) for function in functions]
        ax.sync()
    assert not moved["host_fallbacks"]
    for function, result in zip(functions, results):
        with np.errstate(all="ignore"):
            expected = getattr(getattr(scipy.stats, name), function)(*columns)
        agree = np.isclose(result.numpy(), expected, 1e-10, 1e-13 if "logp" in function else 1e-300, True)
        assert agree.all(), (function, np.stack([*columns, result.numpy(), expected], 1)[~agree])


def test_every_distribution_is_compared():
    assert {*CONTINUOUS, *DISCRETE, "multivariate_normal", "dirichlet", "multinomial"} == set(stats.__all__)
    assert {name for name in stats.__all__ if hasattr(getattr(stats, name), "cdf")} == set(TAILS)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_densities_match_scipy(name, kernel_device):
    points = [-30, -1, 0.5 + 2**-20, 0.7, 1.5, 2.5, 9, 30, NAN]
    compare(name, ["logpdf", "pdf"], grid(points, *CONTINUOUS[name], [0.5], [2, 0, -1]), kernel_device)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_the_ends_of_the_line_and_of_the_support(name):
    shapes = [[0.4, 1, 2.5]] * len(CONTINUOUS[name])
    compare(name, ["logpdf", "pdf"], grid([0, 1], *shapes), "cpu")
    assert getattr(stats, name).logpdf(ax.asarray([-INF, INF]), *[2.5] * len(shapes)).tolist() == [-INF, -INF]


@pytest.mark.parametrize("name", TAILS)
def test_tails_match_scipy(name, kernel_device):
    shapes = [[0.4, 1, 2.5, 0, NAN]] * len(CONTINUOUS[name])
    columns = grid([-INF, -60, -1, 0, 1e-12, 0.7, 9, 25, INF, NAN], *shapes, [0], [2, -1])
    compare(name, ["cdf", "sf"], columns, kernel_device)
    for function, other in [("logcdf", "sf"), ("logsf", "cdf")]:
        actual = getattr(getattr(stats, name), function)(*ax.asarray(columns, device=kernel_device))
        with np.errstate(all="ignore"):  # SciPy takes the logarithm of a rounded 1 for some
            rest, plain = (getattr(getattr(scipy.stats, name), f)(*columns) for f in (other, function))
            np.testing.assert_allclose(
                actual.numpy(), np.where(rest < 0.5, np.log1p(-rest), plain), rtol=1e-11
            )


@pytest.mark.parametrize("name", DISCRETE)
def test_masses_match_scipy(name, kernel_device):
    columns = grid([-1, 0, 1, 2, 2.5, 3, 8, 160, NAN], *DISCRETE[name], [0, 1])
    compare(name, ["logpmf", "pmf"], columns, kernel_device)


OUTSIDE = {
    **dict.fromkeys(["halfnorm", "expon", "uniform"], ([-1, INF], ())),
    **dict.fromkeys(
        ["lognorm", "gamma", "invgamma", "chi2", "weibull_min", "pareto"], ([-1, 0, INF], (2.5,))
    ),
    **dict.fromkeys(["norm", "cauchy", "laplace", "logistic", "gumbel_r"], ([-INF, INF], ())),
    "t": ([-INF, INF], (2.5,)),
    "beta": ([-1, 0, 1, 2], (2.5, 3.0)),
    **dict.fromkeys(["bernoulli", "poisson", "geom"], ([-1, 0.5, INF], (0.3,))),
    **dict.fromkeys(["binom", "nbinom"], ([-1, -5, 0.5, INF], (3.0, 0.3))),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OUTSIDE)
def test_points_outside_the_support_add_nothing_to_any_derivative(name):
    outside, shapes = OUTSIDE[name]
    discrete = name in DISCRETE
    inside = 1.0 if discrete else 1.5 if name == "pareto" else 0.5
    theta = ax.asarray([*shapes, 0.0] if discrete else [*shapes, 0.0, 1.0])
    for function in ("logpmf", "pmf") if discrete else ("logpdf", "pdf"):
        f = getattr(getattr(stats, name), function)

        def total(theta, x, f=f):
            return ax.sum(f(x, *theta))

        def forward(theta, x, total=total):
            return ax.jvp(lambda theta: total(theta, x), (theta,), (ax.ones_like(theta),))[1]

        alone, among = ax.asarray([inside]), ax.asarray([inside, *outside])
        assert set(f(among, *theta)[1:].tolist()) == {-INF if "log" in function else 0}
        assert ax.grad(total, 1)(theta, among)[1:].tolist() == [0] * len(outside)
        for derivative in (ax.grad(total), ax.compile(ax.grad(total), pure=True), forward, ax.hessian(total)):
            close(derivative(theta, among), derivative(theta, alone).numpy())


@pytest.mark.parametrize("name", TAILS)
def test_tails_are_flat_beyond_the_support(name):
    x = ax.asarray([-INF, INF] if name in ("norm", "logistic") else [-1.0, INF])
    theta = ax.asarray([*OUTSIDE[name][1], 0.0, 1.0])
    for function in ("cdf", "logcdf", "sf", "logsf"):
        f = getattr(getattr(stats, name), function)
        slopes = ax.grad(lambda x, theta, f=f: ax.sum(f(x, *theta)), (0, 1))(x, theta)
        assert set(ax.concat(slopes).tolist()) == {0}


def test_an_invalid_parameter_has_no_made_up_gradient():
    for x in (-1.0, 1.0):
        assert ax.isnan(ax.grad(lambda a, x=x: stats.gamma.logpdf(x, a))(-0.5))


def test_the_result_has_the_dtype_of_the_arrays():
    for given, due in [("float32",) * 2, ("float16",) * 2, ("bfloat16",) * 2, ("int8", "float64")]:
        x = ax.ones(2, dtype=given)
        results = stats.norm.logpdf(x), stats.gamma.pdf(x, 2), stats.poisson.logpmf(x, 2)
        assert {result.dtype.name for result in results} == {due}
    close(stats.bernoulli.pmf(ax.asarray([True, False]), 0.25), [0.25, 0.75])
    with pytest.raises(TypeError, match=r"stats\.norm\.logpdf: dtype complex128"):
        stats.norm.logpdf(ax.asarray(1j))


def test_single_precision_survives_large_counts_and_far_tails():
    large = ax.asarray(1e6, dtype=ax.float32)
    close(
        stats.poisson.logpmf(large, large), scipy.stats.poisson.logpmf(1e6, 1e6), rtol=1e-6, dtype=ax.float32
    )
    close(stats.cauchy.logpdf(large**5), -60 * math.log(10) - math.log(math.pi), rtol=1e-6, dtype=ax.float32)


def test_freezing_says_what_to_write():
    with pytest.raises(TypeError, match=r"poisson\.logpmf\(x, \.\.\.\)"):
        stats.poisson(3.0)


def test_multivariate_normal_takes_every_form_of_covariance(device):
    rng = np.random.default_rng(0)
    x, mean, roots = rng.normal(size=(5, 2, 3)), rng.normal(size=3), rng.normal(size=(2, 3, 3))
    matrices, on = roots @ roots.mT + np.eye(3), ax.asarray(x, device=device)
    ours, theirs = stats.multivariate_normal.logpdf, scipy.stats.multivariate_normal.logpdf
    for cov in (2.0, np.array([1.0, 2, 3]), matrices[0]):
        close(ours(on, mean, cov), theirs(x, mean, cov))
    close(ours(on, cov=matrices), np.stack([theirs(x[:, k], cov=matrices[k]) for k in range(2)], 1))
    assert ours(ax.asarray([INF, 0, 0], device=device), mean, matrices[0]).item() == -INF
    assert ax.isnan(ours(on, mean, -1.0)).all()
    with pytest.raises(ax.linalg.LinAlgError, match="not positive definite"):
        ours(on, mean, -matrices)


def test_shares_and_counts_that_do_not_add_up_are_impossible(device):
    alpha = ax.asarray([0.5, 2.0, 3.0], device=device)
    x = ax.asarray([[0.2, 0.3, 0.5], [0.2, 0.3, 0.6], [-0.1, 0.6, 0.5], [0.5, 0.5, 0]], device=device).mT
    expected = scipy.stats.dirichlet.logpdf([0.2, 0.3, 0.5], alpha.tolist())
    close(stats.dirichlet.logpdf(x, alpha), [expected, -INF, -INF, -INF])
    close(stats.dirichlet.logpdf(ax.astype(x[:, 0], ax.float32), alpha), expected, rtol=1e-6)
    slope = ax.grad(lambda alpha, x: ax.sum(stats.dirichlet.logpdf(x, alpha)))
    close(slope(alpha, x), slope(alpha, x[:, 0]).numpy())
    assert ax.isnan(stats.dirichlet.logpdf(x, -alpha)).all()

    counts = ax.asarray([[1, 2, 0], [1, 1, 0], [4, -1, 0], [1, 1, 1]], device=device)
    close(stats.multinomial.pmf(counts, 3, x[:, 3]), [3 / 8, 0, 0, 0])
    close(ax.grad(lambda p: ax.sum(stats.multinomial.logpmf(counts, 3, p)))(x[:, 3]), [2, 4, 0])
    assert ax.isnan(stats.multinomial.pmf(counts, 3, x[:, 1])).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda: stats.multivariate_normal.logpdf(ax.ones(3), ax.ones(2)),
        lambda: stats.multivariate_normal.logpdf(ax.ones(3), cov=ax.eye(2)),
        lambda: stats.multivariate_normal.logpdf(1.0),
        lambda: stats.dirichlet.logpdf(ax.ones((5, 3)), ax.ones(3)),
        lambda: stats.multinomial.logpmf(ax.ones(3), 3, ax.ones(2)),
    ],
)
def test_vectors_of_the_wrong_length_are_refused(call):
    with pytest.raises(ValueError, match=r"stats\.\w+\.logp.f: .*shape"):
        call()
