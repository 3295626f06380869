"""What a gradient through a solver costs, in solves and in memory."""

import tracemalloc
from functools import partial

import numpy as np
import scipy.integrate
import scipy.linalg
import scipy.optimize
import scipy.sparse.linalg
from sklearn import cluster, kernel_ridge, linear_model

import arrayx as ax
from tests.benchmarks.measuring import interleaved, table


def _normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def _chain(lib, xp, b, stiffness=100.0):
    def energy(w):
        pull = stiffness * (w[1:] - w[:-1])
        slope = xp.sinh(w - b) + xp.concat([-pull[:1], pull[:-1] - pull[1:], pull[-1:]])
        return pull @ pull / stiffness / 2 + xp.sum(xp.cosh(w - b)), slope

    found = lib.optimize.minimize(energy, np.zeros(len(b)), jac=True, method="L-BFGS-B", tol=1e-15)
    return found.x, found.nit


def _prey(t, u, p):
    return [p[0] * u[0] - p[1] * u[0] * u[1], p[2] * u[0] * u[1] - p[3] * u[1]]


def _cycles(lib, xp, p, **options):
    found = lib.integrate.solve_ivp(
        _prey, (0, 20), [1.0, 1], args=(p,), t_eval=np.arange(20), rtol=1e-8, atol=1e-10, **options
    )
    return found.y, found.nfev // 6


def _membrane(lib, xp, entries, solver="cg", shift=0.0):
    side, steps = round((entries.shape[0] / 5) ** 0.5 + 0.4), []
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    grid = scipy.sparse.kronsum(line, line).tocoo()
    values = entries * (grid.data + shift * (grid.row == grid.col))
    A, b = lib.sparse.csc_array((values, (grid.row, grid.col))), np.ones(side * side)
    if solver == "spsolve":
        return lib.sparse.linalg.spsolve(A, b), 0
    return lib.sparse.linalg.cg(A, b, rtol=1e-8, callback=lambda _: steps.append(1))[0], len(steps)


def _jobs(scale):
    rows, side, n = (max(least, int(size * scale)) for size, least in ((20_000, 300), (150, 8), (200, 8)))
    X = _normal(rows, 50) @ (np.eye(50) + 0.2 * _normal(50, 50))
    y, times = X @ _normal(50) / 7 + np.random.default_rng(1).normal(size=rows), np.linspace(0, 3, rows)
    A, rates, entries = (
        np.eye(n) + _normal(n, n) / 2 / n**0.5,
        np.array([1.5, 1, 1, 3]),
        np.ones(5 * side * side - 4 * side),
    )
    few = slice(max(rows // 10, 30))
    costs = {
        "`minimize`, a chain of springs": (lambda *a: _chain(*a)[0], _normal(rows // 4)),
        "`root`, dense": (
            lambda lib, xp, b: lib.optimize.root(lambda w, b: A @ w + w**3 - b, np.zeros(n), (b,)).x,
            _normal(n),
        ),
        "`curve_fit`": (
            lambda lib, xp, y: lib.optimize.curve_fit(lambda t, a, k: a * xp.exp(-k * t), times, y)[0],
            np.exp(-times) + y / 50,
        ),
        "`brentq`": (lambda lib, xp, a: lib.optimize.brentq(lambda t, a: t**3 + t - a[0], 0, 3, (a,)), rates),
        "`quad`": (
            lambda lib, xp, a: lib.integrate.quad(lambda t, a: xp.exp(-a[0] * t * t), 0, 3, (a,))[0],
            rates,
        ),
        "`solve_ivp`, predator and prey": (lambda *a: _cycles(*a)[0], rates),
        "`solve_ivp`, stiff": (
            lambda lib, xp, p: (
                lib.integrate.solve_ivp(
                    lambda t, u, p: [u[1], p[0] * (1 - u[0] ** 2) * u[1] - u[0]],
                    (0, 200),
                    [2.0, 0],
                    "Radau",
                    [200],
                    args=(p,),
                    rtol=1e-6,
                ).y
            ),
            np.array([100.0]),
        ),
        "`solve_ivp`, 50 coupled states": (
            lambda lib, xp, W: (
                lib.integrate.solve_ivp(
                    lambda t, u, W: xp.tanh(W @ u) - u,
                    (0, 5),
                    np.ones(50),
                    t_eval=[5],
                    args=(W,),
                    rtol=1e-8,
                    atol=1e-10,
                ).y
            ),
            _normal(50, 50) / 4,
        ),
        "`odeint`, predator and prey": (
            lambda lib, xp, p: lib.integrate.odeint(_prey, [1.0, 1], np.arange(20.0), (p,), tfirst=True),
            rates,
        ),
        "`spsolve`": (lambda *a: _membrane(*a, "spsolve")[0], entries),
        "`cg`": (lambda *a: _membrane(*a)[0], entries),
        "`solve_sylvester`": (lambda lib, xp, a: lib.linalg.solve_sylvester(a, A, A), A),
        "`LogisticRegression`": (
            lambda lib, xp, x: linear_model.LogisticRegression(tol=1e-8, max_iter=2000).fit(x, y > 0).coef_,
            X,
        ),
        "`Lasso`": (lambda lib, xp, x: linear_model.Lasso(0.05).fit(x, y).coef_, X),
        "`HuberRegressor`": (
            lambda lib, xp, x: linear_model.HuberRegressor(max_iter=2000).fit(x, y).coef_,
            X,
        ),
        "`KernelRidge`": (
            lambda lib, xp, x: kernel_ridge.KernelRidge(kernel="rbf").fit(x, y[few]).dual_coef_,
            X[few],
        ),
        "`KMeans`": (lambda lib, xp, x: cluster.KMeans(10, random_state=0).fit(x).cluster_centers_, X[:, :5]),
    }
    lengths = {
        "`minimize`, softer or stiffer": (
            partial(_chain, stiffness=1.0),
            partial(_chain, stiffness=1e4),
            _normal(rows // 4),
        ),
        "`cg`, more or less damped": (partial(_membrane, shift=1.0), _membrane, entries),
        "`solve_ivp`, with a shorter `max_step`": (
            _cycles,
            partial(_cycles, max_step=min(2e-3 / scale, 1)),
            rates,
        ),
    }
    return costs, lengths


def _gradient(job, x):
    return ax.sync(ax.grad(lambda x: ax.sum(job(ax.scipy, ax, x) ** 2))(x))


def _peak(job, x):
    """In MB, of what Python and NumPy allocate."""
    _gradient(job, x)
    tracemalloc.start()
    try:
        _gradient(job, x)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def solvers(options):
    """A gradient's time in solves, and its peak of memory in MB for a short and a long solve"""
    (costs, lengths), times, peaks = _jobs(options.scale), [], []
    with ax.enable_dispatch():
        for name, (job, x) in costs.items():
            calls = {
                "solve": partial(job, scipy, np, x),
                "gradient": partial(_gradient, job, ax.asarray(x, device=options.device)),
            }
            found = interleaved(calls, options.rounds)
            times.append(
                [name, 1e3 * found["solve"], 1e3 * found["gradient"], found["gradient"] / found["solve"]]
            )
        for name, (*jobs, x) in lengths.items():
            steps = [f"{job(scipy, np, x)[1]:,}" for job in jobs]
            short, long = (
                _peak(lambda *a, job=job: job(*a)[0], ax.asarray(x, device=options.device)) for job in jobs
            )
            peaks.append([name, *steps, short, long, long / short])
    return "\n\n".join(
        [
            table(["Job", "Solve, ms", "Gradient, ms", "Solves"], times),
            table(["Job", "Iterations", "More", "MB", "MB with more", "Ratio"], peaks),
        ]
    )
