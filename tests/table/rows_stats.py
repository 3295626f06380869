"""Rows for `ax.stats`, one for each distribution. Their edge values are in tests/stats."""

import numpy as np
import scipy.stats

import arrayx as ax
from tests.table.row import REAL_FLOATING, Op

FUNCTIONS = ("logpdf", "pdf", "logpmf", "pmf", "logcdf", "cdf", "logsf", "sf")


def row(name, arguments, shapes, **fields):
    """`arguments` makes those of the distribution's functions from operands between 0.5 and 0.9."""
    ours = getattr(ax.stats, name)
    functions = [function for function in FUNCTIONS if hasattr(ours, function)]

    def call(f, *operands):
        if f is not scipy.stats:
            return [getattr(ours, function)(*arguments(*operands)) for function in functions]
        given = arguments(*(x.astype(float) for x in operands))
        theirs = getattr(scipy.stats, name)
        return [np.asarray(getattr(theirs, function)(*given), operands[0].dtype) for function in functions]

    first = getattr(ours, functions[0])
    return Op(first, scipy.stats, REAL_FLOATING, shapes, call, (0.5, 0.9), ulps=256, variant=name, **fields)


def continuous(name, count, shift=0):
    shapes = [[(2, 3), (3,), (), *[(2, 1)] * count], [()] * (3 + count)]
    return row(
        name, lambda x, loc, scale, *rest: (x + shift, *(3 * s for s in rest), loc / 4, scale + 1), shapes
    )


def covariance(root):
    return root @ root.mT + (root[..., :1, :1] * np.eye(3, dtype=np.float32))


def shares(x):
    return x / x.sum(0)


ROWS = [
    *(continuous(name, 0) for name in ("norm", "halfnorm", "cauchy", "laplace", "logistic", "gumbel_r")),
    *(continuous(name, 0) for name in ("uniform", "expon")),
    *(continuous(name, 1) for name in ("lognorm", "t", "gamma", "invgamma", "chi2", "weibull_min")),
    continuous("pareto", 1, shift=3),
    continuous("beta", 2),
    row("bernoulli", lambda p: (1, p), [[(2, 3)], [()], [(0, 2)]]),
    row("binom", lambda p: (2, 5, p), [[(2, 3)]]),
    row("poisson", lambda mu: (3, mu, 1), [[(2, 3)]]),
    row("geom", lambda p: (3, p), [[(2, 3)]]),
    row("nbinom", lambda n, p: (3, 4 * n, p), [[(2, 3), (3,)]]),
    row("multivariate_normal", lambda x, mean, root: (x, mean, covariance(root)), [[(4, 3), (3,), (3, 3)]]),
    row(
        "dirichlet",
        lambda x, alpha: (shares(x)[:2], 3 * alpha),
        [[(3, 2), (3,)], [(3,), (3,)]],
        symbolic=lambda n: [(3, n), (3,)],
    ),
    row(
        "multinomial",
        lambda p: (np.array([2, 0, 1], np.int8), 3, shares(p)),
        [[(3,)]],
        no_symbolic="the row has three counts",
    ),
]
