"""`stats` and `special`."""

import numpy as np

from tests.solvers.checking import Table, normal, put, special, stats, xp

TABLE = Table()
add = TABLE.add
CONTINUOUS = {
    **dict.fromkeys(
        [
            "norm",
            "logistic",
            "cauchy",
            "laplace",
            "uniform",
            "halfnorm",
            "expon",
            "rayleigh",
            "gumbel_l",
            "gumbel_r",
        ],
        (),
    ),
    **dict.fromkeys("t weibull_min pareto gamma chi2 invgamma".split(), (4.5,)),  # noqa: SIM905
    **{"lognorm": (0.6,), "genpareto": (0.2,), "genextreme": (0.2,), "beta": (0.7, 2.5), "f": (3.5, 7.0)},
    "truncnorm": (-0.5, 2.0),
}
DISCRETE = {"bernoulli": (0.3,), "poisson": (2.5,), "geom": (0.3,), "nbinom": (3.5, 0.4), "binom": (0.3,)}


def continuous(name, p):
    law, x, q = getattr(stats, name)(*p[4:], loc=p[2], scale=p[3]), xp.stack([p[0], p[0] + 0.1]), p[1]
    x = x + 1.3 * (name == "pareto")
    at_points = [getattr(law, method)(x) for method in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf")]
    moments = [] if name == "cauchy" else [law.mean(), law.std(), *law.stats()]
    entropy = [] if name in ("f", "truncnorm") else [law.entropy()]
    return (
        *at_points,
        law.ppf(q),
        law.isf(q),
        law.median(),
        *law.interval(q),
        *moments,
        *entropy,
        law.cdf(x - 9),
    )


def discrete(name, p):
    family, k = getattr(stats, name), put([1, 0, 3, -1])
    shapes = (6, *p) if name == "binom" else tuple(p)
    at_points = [getattr(family, method)(k, *shapes) for method in ("pmf", "cdf", "sf")]
    return *at_points, family.logpmf(1, *shapes), family.mean(*shapes), family(*shapes, loc=1).var()


for name, shapes in CONTINUOUS.items():
    add(name, [0.9, 0.3, 0.1, 1.3, *shapes], lambda p, n=name: continuous(n, p))
for name, shapes in DISCRETE.items():
    add(name, shapes, lambda p, n=name: discrete(n, p))
add(
    "by keywords",
    [0.9, 2.5, 1.3],
    lambda p: (stats.gamma.cdf(x=p[0], a=p[1], scale=p[2]), stats.norm.nnlf(p[1:], p)),
)
add("broadcast", [0.9, 2.5, 1.3], lambda p: stats.t.ppf([[0.1], [0.5], [0.8]], 2 * p, p[::-1]))
add("ppf at the ends", [0.9, 2.5], lambda p: stats.uniform.ppf([0, 0.3, 1], *p))
add("rvs", [0.9, 2.5], lambda p: (stats.norm.rvs(*p, size=3, random_state=0), stats.expon(*p).rvs(2, 1)))
SAMPLE = np.exp(0.5 * normal(12))
add("fit norm", SAMPLE, lambda x: stats.norm.fit(x))
add("fit gamma", SAMPLE, lambda x: stats.gamma.fit(x, floc=0))
add("fit logistic", SAMPLE, lambda x: stats.logistic.fit(x), 1e-2, 1e-4)
ROOT = np.array([[1.0, 0.3], [-0.2, 0.8], [0.5, 0.1]])
add(
    "multivariate_normal",
    ROOT,
    lambda a: (
        stats.multivariate_normal.logpdf(a, a[0], a.T @ a),
        stats.multivariate_normal(a[1], cov=a[0]).pdf(a[2]),
    ),
)
add("dirichlet", [0.2, 0.3, 1.5, 2.0, 0.7], lambda p: stats.dirichlet(p[2:]).logpdf(p[:2]))
add(
    "multinomial",
    [0.2, 0.3],
    lambda p: stats.multinomial.pmf([1, 2, 1], 4, xp.stack([p[0], p[1], 1 - p.sum()])),
)
for a in (0.01, 0.7, 30.0, 4000.0):
    around = a + a**0.5 * np.array([-0.09, 0.01, 0.6, 3.0])
    add(
        f"gammainc at {a}",
        1.0,
        lambda k, a=a, x=around: (special.gammainc(k * a, put(x)), special.gammaincc(k * a, x[2])),
        1e-5,
    )
    add(
        f"betainc at {a}",
        [1.0, 1.0],
        lambda k, a=a: special.betainc(k[0] * a, k[1] * (a + 1), put([0, 0.01, 0.49, 0.51, 1])),
        1e-5,
    )
    add(f"stdtr at {a}", 1.0, lambda k, a=a: special.stdtr(k * a, put([-30.0, -1.0, 0.0, 0.4])), 1e-3)
add(
    "logsumexp",
    normal(2, 3),
    lambda x: (
        special.logsumexp(x, 1),
        special.logsumexp(x, b=x * x),
        special.softmax(x),
        special.log_softmax(x, 0),
    ),
)
