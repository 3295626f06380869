"""What has no gradient says so, and nothing gives a part of one."""

import numpy as np
import pytest
from sklearn import cluster, linear_model, model_selection, svm
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.kernel_approximation import Nystroem

import arrayx as ax
from arrayx.scipy import integrate, interpolate, linalg, ndimage, optimize, signal, sparse, stats
from tests.solvers.checking import normal

pytestmark = pytest.mark.filterwarnings("ignore")
X, LINE = normal(40, 3), np.linspace(0, 1, 6)
Y = X @ [2.0, 0.5, -1.0] + normal(40, seed=1)
ALIKE = np.c_[X, X[:, 0] + 0.01 * X[:, 1] ** 2]
STIFF = np.diag(np.geomspace(1, 1e4, 8))


def valley(w, a):
    return 100 * (w[1] - w[0] ** 2) ** 2 + (a - w[0]) ** 2


def end_of(f, start=1.0, end=1):
    return integrate.solve_ivp(f, (0, end), [start], rtol=1e-6).y[0, -1]


UNCONVERGED = {
    "minimize": lambda a: optimize.minimize(valley, [-1.2, 1], (a,), options={"maxiter": 12}).x,
    "root": lambda a: optimize.root(lambda t: ax.exp(t) - a, [9.0], options={"maxfev": 3}).x,
    "no root": lambda a: optimize.fsolve(lambda t: (t - 0.3) ** 2 + a, [1.0]),
    "brentq": lambda a: optimize.brentq(lambda t: t**3 - a, 0, 3, maxiter=3, disp=False),
    "a pole for a root": lambda a: optimize.brentq(lambda t: 1 / (t - a / 3), 0, 3),
    "a kink beside a large unknown": lambda a: (
        optimize.minimize(
            lambda w: (w[0] - 900) ** 2 + (w[1] - a / 4) ** 2 + abs(w[1]), [900.0, 1], method="Powell"
        ).x
    ),
    "least_squares": lambda a: optimize.least_squares(lambda t: ax.exp(t) - a, [9.0], max_nfev=2).x,
    "quad": lambda a: integrate.quad(lambda t: a / t, 0, 1)[0],
    "solve_ivp": lambda a: end_of(lambda t, u: a * u * u, end=2),
    "odeint": lambda a: integrate.odeint(lambda u, t: [u[1], -1e4 * a * u[0]], [1, 0], [0, 9], mxstep=20),
    "cg": lambda a: sparse.linalg.cg(a * STIFF, np.ones(8), maxiter=2)[0],
    "logistic": lambda a: linear_model.LogisticRegression(max_iter=2).fit(a * X, Y > 0).coef_,
    "Lasso": lambda a: linear_model.Lasso(a / 1000, max_iter=2).fit(ALIKE, Y).coef_,
    "KMeans": lambda a: cluster.KMeans(4, init=X[:4], n_init=1, max_iter=1).fit(a * X).cluster_centers_,
}
SINGULAR = {
    "a triple root": lambda a: optimize.brentq(lambda t: t**3 - (a - 1), -1, 2, maxiter=500),
    "a flat minimum": lambda a: optimize.minimize(lambda w: w[0] ** 4 - (a - 1) * w[0], [1.0], tol=1e-14).x,
    "a line of minima": lambda a: optimize.minimize(lambda w: (w.sum() - a) ** 2, [0.0, 0.3]).x,
    "a curve of minima": lambda a: optimize.minimize(lambda w: (w[0] * w[1] - a) ** 2, [2.0, 3.0]).x,
    "a start that matters": lambda a: optimize.minimize(lambda w: w.sum() ** 2, ax.stack([a, 0 * a])).x,
    "redundant parameters": lambda a: optimize.curve_fit(lambda t, p, q: p * q * t, LINE, a * LINE**2)[0],
    "sqrtm": lambda a: linalg.sqrtm(a * np.diag([1.0, 0])),
    "sylvester": lambda a: linalg.solve_sylvester(a * np.eye(2), -np.eye(2), np.ones((2, 2))),
    "equal features": lambda a: linear_model.LinearRegression().fit(a * X[:, [0, 0]], Y).coef_,
}
MOVING_JUMP = {
    "quad": lambda a: integrate.quad(lambda t: ax.where(t < a / 3, a, 0.0), 0, 1)[0],
    "quad at its point": lambda a: integrate.quad(lambda t: a * t if t < a / 2 else 0.0, 0, 1, points=[0.5])[
        0
    ],
    "only compared": lambda a: integrate.quad(lambda t: float(t < a), 0, 3)[0],
    "in odeint": lambda a: integrate.odeint(lambda u, t: (1.0 if t < a else 0.0) - u, 1.0, [0, 3]),
    "in time": lambda a: end_of(lambda t, u: (1.0 if t < a / 3 else 0.0) - u),
    "in the state": lambda a: end_of(lambda t, u: ax.where(u > 0.6, -a, -a / 4)),
}
NO_RULE = {
    "a function": lambda a: ndimage.median_filter(a * X, 3),
    "a class": lambda a: interpolate.BarycentricInterpolator(LINE, a * LINE)(0.3),
    "an option": lambda a: signal.filtfilt([1, 0.5], [1, 0.2], a * Y, method="gust"),
    "an output": lambda a: ndimage.gaussian_filter(a * X, 1, output=np.empty_like(X)),
    "integers": lambda a: ndimage.gaussian_filter(np.arange(9), a),
    "a setting of a ported one": lambda a: Nystroem(gamma=a, n_components=3).fit_transform(ax.asarray(X)),
    "a method": lambda a: interpolate.CubicSpline(LINE, a * LINE - 0.5).roots(),
    "an object passed on": lambda a: interpolate.PPoly.from_spline(
        interpolate.make_interp_spline(LINE, a * LINE)
    )(0.3),
    "a distribution": lambda a: stats.levy(a).cdf(2.0),
    "a moment": lambda a: stats.gamma(a).moment(3),
    "a skewness": lambda a: stats.gamma.stats(a, moments="ms")[1],
    "a covariance": lambda a: optimize.curve_fit(lambda t, p: p * t, LINE, a * LINE**2)[1],
    "a field": lambda a: optimize.minimize(valley, [0.0, 0], (a,)).hess_inv,
    "a sparse method": lambda a: sparse.csr_array(a * STIFF).sum(),
    "a number inside": lambda a: optimize.brentq(lambda t: t - float(a) - a, 0, 9),
    "a number of the unknown": lambda a: optimize.brentq(lambda t: t + float(t) - 3 * a, 0, 9),
    "a number in an equation": lambda a: end_of(lambda t, u: [-a * u[0] + float(u[0])]),
    "a global search": lambda a: optimize.brute(lambda w: (w[0] - a) ** 2, [(0, 2)]),
    "an estimator": lambda a: svm.SVR().fit(a * X, Y).predict(X),
    "its setting": lambda a: svm.SVR(C=a).fit(X, Y).predict(X),
    "inside cross-validation": lambda a: model_selection.cross_val_score(svm.SVR(C=a), X, Y),
    "a kernel": lambda a: (
        GaussianProcessRegressor(kernels.PairwiseKernel(), optimizer=None).fit(a * X, Y).alpha_
    ),
    "a search": lambda a: (
        model_selection.GridSearchCV(linear_model.Lasso(), {"alpha": [0.1, 1]}).fit(a * X, Y).best_score_
    ),
    "a curve": lambda a: model_selection.validation_curve(
        linear_model.Lasso(a), X, Y, param_name="tol", param_range=[0.1]
    )[1],
}


def refused(f, why):
    def total(a):
        return ax.sum(ax.asarray(f(a))) + a

    with pytest.raises(RuntimeError, match=why):
        ax.grad(total)(ax.asarray(np.array(1.0)))
    with pytest.raises(RuntimeError, match=why):
        total(ax.asarray(np.array(1.0)).requires_grad_()).backward()


@pytest.mark.parametrize("name", UNCONVERGED)
def test_a_solve_that_did_not_converge(name, dispatch):
    refused(UNCONVERGED[name], "did not converge" if "root" not in name else "did not converge|singular")


@pytest.mark.parametrize("name", SINGULAR)
def test_a_singular_condition(name, dispatch):
    refused(SINGULAR[name], "singular")


@pytest.mark.parametrize("name", MOVING_JUMP)
def test_a_jump_that_moves(name):
    refused(MOVING_JUMP[name], "jumps at a place that moves")


@pytest.mark.parametrize("name", NO_RULE)
def test_what_has_no_rule(name, dispatch):
    refused(NO_RULE[name], "gradient")


def test_a_refused_score_names_a_line_of_a_real_file(dispatch):
    search = model_selection.GridSearchCV(linear_model.Ridge(), {"alpha": [1, 2]}, cv=2)
    refused(lambda a: search.fit(a * X, Y).best_score_, r" at [^<]*\.py:\d+ made")
