"""scikit-learn's fits, metrics and cross-validation, and what of SciPy's needs dispatch."""

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import cluster, covariance, linear_model as linear, metrics, model_selection as selection
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from tests.solvers.checking import Table, normal, put, stats, xp

TABLE = Table()
add = TABLE.add
X = normal(24, 3)
Y = X @ [2.0, 0.02, -1.0] + 0.5 * normal(24, seed=1)
LABELS, THREE = (Y + 2 * normal(24, seed=2) > 0).astype(int), np.digitize(Y + 2 * normal(24, seed=3), [-1, 1])
WEIGHTS, NEW = np.linspace(0.5, 2, 24), normal(4, 3, seed=4)
ALL = np.r_[X.ravel(), Y, WEIGHTS, 0.4, 0.6]  # the data, the target, the weights and two settings
TIGHT = {"tol": 1e-13, "max_iter": 10_000}
ROUGH = {"step": 1e-2, "tolerance": 3e-4}


def fit(name, make, target=lambda y: y, use=None, weighted=True, **options):
    def case(p):
        x, y, w = p[:72].reshape(24, 3), target(p[72:96]), p[96:120]
        model = make(p[-2], p[-1]).fit(x, y, **({"sample_weight": w} if weighted else {}))
        return (
            use(model, x, y)
            if use
            else (model.coef_, model.intercept_ + 0 * p[0], model.predict(put(NEW)), model.score(x, y))
        )

    add(name, ALL, case, **options)


def classifier(name, make, labels, **options):
    def use(model, x, y):
        rest = (
            [model.predict_proba(x[:3]), model.predict_log_proba(NEW)]
            if hasattr(model, "predict_proba")
            else []
        )
        return model.coef_, model.decision_function(put(NEW)), *rest

    fit(name, make, lambda y: labels, use, **ROUGH | options)


def logistic(strength, **options):
    has_alpha = "alpha" in linear.LogisticRegression().get_params()
    alpha, C = (0.0, np.inf) if strength is None else (strength, 1 / strength)
    return linear.LogisticRegression(**{"alpha": alpha} if has_alpha else {"C": C}, **TIGHT | options)


for solver in ("lbfgs", "newton-cholesky", "liblinear"):
    classifier(f"logistic {solver}", lambda a, b, s=solver: logistic(a, solver=s, tol=1e-10), LABELS)
for solver in ("lbfgs", "newton-cg"):
    classifier(f"multinomial {solver}", lambda a, b, s=solver: logistic(a, solver=s, tol=1e-10), THREE)
classifier("multinomial without a penalty", lambda a, b: logistic(None, tol=1e-10), THREE)
classifier(
    "logistic elastic",
    lambda a, b: logistic(5 * a, l1_ratio=b, solver="saga", random_state=0),
    THREE,
    step=1e-3,
    tolerance=1e-5,
)
classifier(
    "logistic balanced", lambda a, b: logistic(a, class_weight="balanced", fit_intercept=False), LABELS
)
classifier(
    "logistic of names", lambda a, b: logistic(a, class_weight={"no": b}), np.array(["no", "yes"])[LABELS]
)
classifier("RidgeClassifier", lambda a, b: linear.RidgeClassifier(a, class_weight="balanced"), THREE)
fit("Lasso", lambda a, b: linear.Lasso(a, **TIGHT))
fit("Lasso positive", lambda a, b: linear.Lasso(a, positive=True, fit_intercept=False, **TIGHT))
fit("Lasso with nothing left", lambda a, b: linear.Lasso(50 * a), use=lambda m, x, y: (m.coef_, m.intercept_))
fit("LassoLars", lambda a, b: linear.LassoLars(a), weighted=False)
fit(
    "ElasticNet of two targets",
    lambda a, b: linear.ElasticNet(a, l1_ratio=b, **TIGHT),
    lambda y: xp.stack([y, y * y], axis=1),
)
fit("Ridge", lambda a, b: linear.Ridge(a))
fit(
    "Ridge by target",
    lambda a, b: linear.Ridge(xp.stack([a, b]), solver="cholesky"),
    lambda y: xp.stack([y, y * y], axis=1),
)
fit("LinearRegression", lambda a, b: linear.LinearRegression())
fit("LinearRegression positive", lambda a, b: linear.LinearRegression(positive=True))
fit(
    "Huber",
    lambda a, b: linear.HuberRegressor(alpha=a, epsilon=1.3 + b, **TIGHT),
    step=2e-3,
    tolerance=5e-3,
    order=1,
)
NEWTON = {"solver": "newton-cholesky", "tol": 1e-12}
fit("Poisson", lambda a, b: linear.PoissonRegressor(alpha=a, **NEWTON), lambda y: xp.exp(y / 3), **ROUGH)
fit("Gamma", lambda a, b: linear.GammaRegressor(alpha=a, **TIGHT), lambda y: xp.exp(y / 3), **ROUGH)
fit(
    "Tweedie",
    lambda a, b: linear.TweedieRegressor(alpha=a, power=1 + b, **NEWTON),
    lambda y: xp.exp(y / 3),
    **ROUGH,
)
fit("Tweedie identity", lambda a, b: linear.TweedieRegressor(alpha=a, **NEWTON), **ROUGH)
for name, data in {
    "ndarrays": X,
    "a frame": pd.DataFrame(X),
    "a sparse matrix": scipy.sparse.csr_array(X),
}.items():
    add(f"Lasso of {name}", 0.3, lambda a, x=data: linear.Lasso(a, **TIGHT).fit(x, Y).predict(x) * put(1.0))
add(
    "a warm start at the solution",
    X,
    lambda x: logistic(1.0, warm_start=True, **NEWTON).fit(X, LABELS).fit(x, LABELS).coef_,
    **ROUGH,
)

for kernel in ("linear", "rbf", "laplacian", "poly", "sigmoid", "cosine"):
    fit(
        f"KernelRidge {kernel}",
        lambda a, b, k=kernel: KernelRidge(9 * a, kernel=k, gamma=b / 3, coef0=b),
        use=lambda m, x, y: m.predict(x[:3] + 1),
    )
add("rbf_kernel by gamma", 0.4, lambda g: metrics.pairwise.rbf_kernel(put(X), gamma=g))
KERNELS = {
    "RBF": lambda a, b: a * kernels.RBF(xp.stack([a, b, a + b]) * 3) + kernels.WhiteKernel(b),
    "Matern": lambda a, b: kernels.Matern(3 * a, nu=1.5) + kernels.Matern(b, nu=0.8),
    "RationalQuadratic": lambda a, b: kernels.RationalQuadratic(a, b) * kernels.DotProduct(b) ** 2,
    "ExpSineSquared": lambda a, b: kernels.ExpSineSquared(3 * a, 90 * b),
}


def posterior(model, x, y):
    return (
        *model.predict(x[:3] + 1, return_std=True),
        model.predict(NEW, return_cov=True)[1],
        model.log_marginal_likelihood(),
    )


for name, make in KERNELS.items():
    fit(
        f"process {name}",
        lambda a, b, k=make: GaussianProcessRegressor(k(a, b), alpha=a, optimizer=None, normalize_y=True),
        use=posterior,
        weighted=False,
    )
fit(
    "process of two targets",
    lambda a, b: GaussianProcessRegressor(alpha=a, optimizer=None),
    lambda y: xp.stack([y, y * y], axis=1),
    posterior,
    False,
)
fit(
    "process that fits its kernel",
    lambda a, b: GaussianProcessRegressor(kernels.ConstantKernel(1.0, (0.1, 2)) * kernels.RBF(2.0), alpha=a),
    use=posterior,
    weighted=False,
    step=2e-2,
    tolerance=2e-3,
)
add("a kernel called", [0.4, 0.6], lambda p: KERNELS["RBF"](*p)(put(X)))
fit(
    "KMeans",
    lambda a, b: cluster.KMeans(3, init=X[:3], n_init=1, tol=0),
    use=lambda m, x, y: (
        m.cluster_centers_,
        m.inertia_,
        m.transform(NEW),
        m.score(x),
        m.predict(x) * x[0, 0],
    ),
)
add("KMeans.fit_transform", X, lambda x: cluster.KMeans(2, random_state=0).fit_transform(x))
for name, make in {
    "LedoitWolf": lambda a, b: covariance.LedoitWolf(),
    "OAS": lambda a, b: covariance.OAS(assume_centered=True),
    "ShrunkCovariance": lambda a, b: covariance.ShrunkCovariance(shrinkage=a),
    "EmpiricalCovariance": lambda a, b: covariance.EmpiricalCovariance(),
}.items():

    def spread(p, make=make):
        model = make(p[-2], p[-1]).fit(p[:72].reshape(24, 3) * put([1.0, 2, 4]))
        return model.covariance_, model.precision_, model.mahalanobis(put(NEW)), model.score(put(NEW))

    add(name, ALL, spread)
add(
    "covariance functions",
    X * [1, 2, 4],
    lambda x: (
        *covariance.ledoit_wolf(x),
        *covariance.oas(x),
        covariance.shrunk_covariance(x.T @ x, x[0, 0]),
    ),
)

PAIRS = np.exp(0.3 * normal(3, 8, 2))
for name in """mean_squared_error root_mean_squared_error mean_absolute_error mean_squared_log_error
        root_mean_squared_log_error mean_absolute_percentage_error median_absolute_error mean_pinball_loss r2_score
        explained_variance_score""".split():  # noqa: SIM905
    metric = getattr(metrics, name)
    add(
        name,
        PAIRS,
        lambda p, f=metric: (
            f(p[0], p[1]),
            f(p[0], p[1], sample_weight=p[2, :, 0], multioutput=[1, 2]),
            f(p[0, :, 0], PAIRS[1, :, 0], multioutput="raw_values"),
        ),
    )
for name in ("mean_poisson_deviance", "mean_gamma_deviance", "d2_tweedie_score"):
    metric = getattr(metrics, name)
    add(name, PAIRS[..., 0], lambda p, f=metric: f(p[0], p[1], sample_weight=p[2]))
add(
    "r2 by variance",
    PAIRS,
    lambda p: (
        metrics.r2_score(p[0], p[1], multioutput="variance_weighted"),
        metrics.max_error(*p[:2, :, 0]),
    ),
)
for name in ("log_loss", "brier_score_loss", "d2_log_loss_score", "d2_brier_score", "hinge_loss"):
    metric = getattr(metrics, name)

    def classified(x, f=metric):
        shares = xp.exp(x) / xp.sum(xp.exp(x), axis=1, keepdims=True)
        return f(put(LABELS), shares[:, 0]), f(
            np.array(["a", "b", "c"])[THREE], shares, sample_weight=shares[:, 1]
        )

    add(name, X, classified)


def piped(alpha):
    return make_pipeline(StandardScaler(), linear.Lasso(alpha, **TIGHT))


for name, data in {"arrays": put, "ndarrays": np.array, "a frame": pd.DataFrame}.items():
    add(
        f"cross_val_score of {name}",
        0.3,
        lambda a, k=data: selection.cross_val_score(piped(a), k(X), Y, cv=3) * put(1.0),
    )
    add(
        f"cross_val_predict of {name}",
        0.3,
        lambda a, k=data: selection.cross_val_predict(piped(a), k(X), Y, cv=3) * put(1.0),
    )
add(
    "cross_val_score by the data",
    X,
    lambda x: selection.cross_val_score(
        piped(0.3), x, put(Y), cv=3, n_jobs=2 if getattr(x, "requires_grad", False) else None
    ),
)
add(
    "cross_val_score by weights",
    WEIGHTS,
    lambda w: selection.cross_val_score(linear.Ridge(), put(X), put(Y), cv=3, params={"sample_weight": w}),
)
add(
    "cross_val_score of a classifier",
    0.5,
    lambda a: selection.cross_val_score(
        logistic(a, **NEWTON), put(X), put(LABELS), cv=3, scoring="neg_log_loss"
    ),
    **ROUGH,
)
add(
    "cross_val_score by a scorer of one's own",
    0.5,
    lambda a: selection.cross_val_score(
        linear.Ridge(a), put(X), put(Y), cv=3, scoring=lambda m, x, y: xp.sum(m.predict(x) * y)
    ),
)


@TABLE.at(0.3)
def cross_validate_with_several_scores(alpha):
    scores = selection.cross_validate(
        piped(alpha), put(X), put(Y), cv=3, scoring=["r2", "neg_mean_squared_error"], return_train_score=True
    )
    return scores["test_r2"], scores["train_neg_mean_squared_error"]


add("Welch's test", Y[:7], lambda x: stats.ttest_ind(x, put(Y[7:] + 1), equal_var=False).pvalue)
add(
    "cross_val_score of a closure",
    [1.0, 2, 3],
    lambda s: (
        selection.cross_val_score(
            make_pipeline(FunctionTransformer(lambda x: x * s), KernelRidge()), X, Y, cv=3
        )
        * put(1.0)
    ),
)
add(
    "cross_val_score of counts",
    0.5,
    lambda a: selection.cross_val_score(
        linear.PoissonRegressor(alpha=a, **TIGHT), put(X), put(np.exp(Y / 3)), cv=2
    ),
    **ROUGH,
)
add(
    "products with SciPy's sparse array",
    X,
    lambda x: (scipy.sparse.csr_array(X.T) @ x, x[0] @ scipy.sparse.csr_array(NEW.T)),
)
