"""Linear models. One condition serves every loss of the predictions, with a penalty of the elastic net."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._api.standard.manipulation import concat, stack
from arrayx._api.standard.searching import where
from arrayx._core.array import Array
from arrayx._implicit.attached import beside, constant, host
from arrayx._implicit.formulas import floating
from arrayx._implicit.rule import solution_of, tolerance_after
from arrayx._interop.fits.metrics import d2_tweedie_score, weights_for
from arrayx._transforms.reverse import grad, vjp
from arrayx.special import expit, log_softmax, softmax


def _has_converged(proxy: Any) -> bool:
    steps, most = getattr(proxy, "n_iter_", None), getattr(proxy, "max_iter", None)
    return steps is None or most is None or bool(np.max(steps) < most)


def _hessian(Z: Array, slope: Callable[[Array], Array], P: Array) -> Any:
    """Of the loss, by the flattened coefficients: one weighted product for each pair of outputs."""
    raw, pull_back = vjp(slope, Z @ P)
    data, (d, K) = host(Z), P.shape
    H = np.zeros((d, K, d, K), data.dtype)
    bends = [
        host(pull_back(beside(unit, raw).astype(raw.dtype).broadcast_to(raw.shape))[0]) for unit in np.eye(K)
    ]
    for k, j in itertools.combinations_with_replacement(range(K), 2):
        H[:, k, :, j] = H[:, j, :, k] = data.T @ (bends[k][:, j, None] * data)
    return H.reshape(d * K, d * K)


def _minimum(
    proxy: Any,
    X: Array,
    slope: Callable[[Array], Array],
    l2: Any,
    l1: Any = 0.0,
    outputs: slice = slice(None),
    intercept_scale: Any = None,
) -> tuple[Array, Array]:
    """The coefficients and intercepts, given the loss's `slope` by the predictions, a column for each output.

    Those that the penalty holds at zero stay there. With `intercept_scale`, the intercept is penalised too.
    """
    W = np.atleast_2d(proxy.coef_)[outputs].T.astype(float)
    (d, K), is_positive = W.shape, getattr(proxy, "positive", False)
    P = np.vstack([W, np.broadcast_to(proxy.intercept_, len(np.atleast_2d(proxy.coef_)))[outputs]])
    Z = concat([X.astype(np.float64), beside(np.ones((len(X), 1)), X)], axis=1)
    shares = concat(
        [beside(np.ones(d), X), floating([0.0 if intercept_scale is None else 1 / intercept_scale], X)]
    )
    l1, l2 = (l1 * shares)[:, None], (l2 * shares**2)[:, None]
    pull, threshold = host(Z.detach().mT @ constant(slope(Z.detach() @ P))), host(l1)
    is_free = (P != 0) | ((-pull if is_positive else abs(pull)) > 1.001 * threshold + 1e-9 * abs(pull).max())
    is_free |= (threshold == 0) & (not is_positive)
    is_free[d] = proxy.fit_intercept and (intercept_scale is None or is_free[d])
    signs, rows = np.where(P, np.sign(P), -np.sign(pull)), np.flatnonzero(is_free.any(1))
    Z, l1, l2, signs, P, is_free = Z[:, rows], l1[rows], l2[rows], signs[rows], P[rows], is_free[rows]
    # A softmax does not change if a row of coefficients does as a whole, and the solvers keep that row's sum.
    is_floating = (K > 1) * (host(l1) + host(l2) == 0) * np.ones((1, K))
    places = np.where(is_free, is_free.cumsum().reshape(P.shape), 0)

    def matrix(free: Array) -> Any:
        return concat([beside(np.zeros(1), free), free])[places]

    def condition(free: Array) -> Array:
        Q = matrix(free)
        total: Array = Z.mT @ slope(Z @ Q) + l2 * Q + l1 * signs + is_floating * (Q - P).sum(1, keepdims=True)
        return total[is_free]

    def jacobian(free: Array) -> Any:
        H = _hessian(Z.detach(), slope, matrix(free)) + np.diag(np.repeat(host(l2), K))
        return (H + np.kron(np.diag(is_floating[:, 0]), np.ones((K, K))))[np.ix_(*[is_free.ravel()] * 2)]

    is_smooth = not (is_positive or threshold.any())
    tolerance, name = tolerance_after(_has_converged(proxy), is_smooth), f"{type(proxy).__name__}.fit"
    found = matrix(
        solution_of(name, condition, beside(P[is_free], X), tolerance, jacobian)
        if rows.size
        else 0 * X[0, :0]
    )
    everything = np.zeros(d + 1, np.intp)
    everything[rows] = 1 + np.arange(len(rows))
    found = concat([0 * (l1.sum() + X[:1, :1]).broadcast_to((1, K)), found])[everything]
    return found[:d].mT, found[d]


def _least_squares(proxy: Any, X: Array, y: Any, w: Array, l2: Any, l1: Any = 0.0) -> dict[str, Any]:
    targets, parts = floating(y, X).reshape(len(X), -1), []
    for k, strength in enumerate(floating(l2, X).reshape(-1).broadcast_to(targets.shape[1:])):
        slope = lambda raw: w[:, None] * (raw - targets[:, k, None])  # noqa: B023, E731
        parts.append(_minimum(proxy, X, slope, strength, l1, slice(k, k + 1)))
    return {name: concat(each) for name, each in zip(("coef_", "intercept_"), zip(*parts))}


def _fitted(proxy: Any, found: Any) -> dict[str, Any]:
    named = found if isinstance(found, dict) else dict(zip(("coef_", "intercept_"), found))
    return named if proxy.fit_intercept else named | {"intercept_": 0.0}


def _raw(model: Any, X: Array) -> Array:
    return X @ floating(model.coef_, X).T + model.intercept_  # type: ignore[no-any-return]


def labels_of(model: Any, X: Any, result: Any) -> Any:
    """They do not change with small changes of anything."""
    return result


def _classes(model: Any, proxy: Any, y: Any, w: Array, counted: Array) -> tuple[Any, Array]:
    """Which class each sample has, and its weight with that of its class."""
    members = (np.ravel(host(y))[:, None] == proxy.classes_).astype(float)
    if isinstance(model.class_weight, str):
        return members, w * (members @ (counted.sum() / len(proxy.classes_) / (counted @ members)))
    given = model.class_weight or {}
    return members, w * (members @ stack([floating(given.get(label, 1.0), w) for label in proxy.classes_]))


class _Regression:
    predict = staticmethod(_raw)


class _LinearRegression(_Regression):
    @staticmethod
    def fit(model: Any, proxy: Any, X: Array, y: Any, sample_weight: Any) -> dict[str, Any]:
        alpha = getattr(model, "alpha", 0.0)
        return _fitted(proxy, _least_squares(proxy, X, y, weights_for(X, sample_weight), alpha))


class _ElasticNet(_Regression):
    @staticmethod
    def fit(model: Any, proxy: Any, X: Array, y: Any, sample_weight: Any) -> dict[str, Any]:
        w, ratio = weights_for(X, sample_weight), getattr(model, "l1_ratio", 1.0)
        return _fitted(
            proxy, _least_squares(proxy, X, y, w / w.sum(), model.alpha * (1 - ratio), model.alpha * ratio)
        )


class _Huber(_Regression):
    @staticmethod
    def fit(model: Any, proxy: Any, X: Array, y: Any, sample_weight: Any) -> dict[str, Any]:
        w, y, d, limit = weights_for(X, sample_weight), floating(y, X).reshape(-1), X.shape[1], model.epsilon

        def objective(p: Array) -> Any:
            errors = abs(y - X @ p[:d] - p[d:-1].sum()) / p[-1]
            inner = ((y - X @ p[:d] - p[d:-1].sum()) / p[-1]) ** 2
            return p[-1] * (
                w @ (1 + where(errors > limit, (2 * errors - limit) * limit, inner))
            ) + model.alpha * (p[:d] @ p[:d])

        start = beside(np.r_[proxy.coef_, [proxy.intercept_][: proxy.fit_intercept], proxy.scale_], X)
        p = solution_of(
            "HuberRegressor.fit", grad(objective), start, tolerance_after(_has_converged(proxy), True)
        )
        return _fitted(proxy, {"coef_": p[:d], "intercept_": p[d], "scale_": p[-1]})


def _power(model: Any) -> Any:
    return model.power if hasattr(model, "power") else 1 if "Poisson" in str(type(model).__mro__) else 2


def _is_logarithmic(model: Any) -> bool:
    link = getattr(model, "link", "auto")
    return bool(link == "log" or (link == "auto" and _power(model) > 0))


class _Tweedie:
    @staticmethod
    def fit(model: Any, proxy: Any, X: Array, y: Any, sample_weight: Any) -> dict[str, Any]:
        w, y, p = weights_for(X, sample_weight)[:, None], floating(y, X).reshape(-1, 1), _power(model)

        def slope(raw: Array) -> Any:
            if _is_logarithmic(model):
                return w / w.sum() * (((2 - p) * raw).exp() - y * ((1 - p) * raw).exp())
            return w / w.sum() * (raw - y) / (raw**p if isinstance(p, Array) or p else 1)

        ratio = getattr(model, "l1_ratio", 0.0)
        return _fitted(proxy, _minimum(proxy, X, slope, model.alpha * (1 - ratio), model.alpha * ratio))

    @staticmethod
    def predict(model: Any, X: Array) -> Array:
        return _raw(model, X).exp() if _is_logarithmic(model) else _raw(model, X)

    @staticmethod
    def score(model: Any, X: Array, y: Array, sample_weight: Any) -> Any:
        return d2_tweedie_score(y, _Tweedie.predict(model, X), sample_weight, _power(model))


class _RidgeClassifier:
    decision_function, predict = staticmethod(_raw), staticmethod(labels_of)

    @staticmethod
    def fit(model: Any, proxy: Any, X: Array, y: Any, sample_weight: Any) -> dict[str, Any]:
        members, w = _classes(model, proxy, y, weights_for(X, sample_weight), weights_for(X, None))
        targets = 2 * (members[:, 1:] if members.shape[1] == 2 else members) - 1
        return _fitted(proxy, _least_squares(proxy, X, targets, w, model.alpha))


def _scores(raw: Array) -> Array:
    return concat([0 * raw, raw], axis=1) if raw.shape[1] == 1 else raw


class _Logistic:
    decision_function, predict = staticmethod(_raw), staticmethod(labels_of)

    @staticmethod
    def fit(model: Any, proxy: Any, X: Array, y: Any, sample_weight: Any) -> dict[str, Any]:
        members, w = _classes(model, proxy, y, *[weights_for(X, sample_weight)] * 2)
        penalty = getattr(model, "penalty", "")
        ratio = {"l1": 1.0, "l2": 0.0}.get(penalty, 0.0 if model.l1_ratio is None else model.l1_ratio)
        alpha = 0.0 if penalty is None else model.alpha if isinstance(model.C, str) else 1 / model.C
        scale = 1.0 if isinstance(model.intercept_scaling, str) else model.intercept_scaling

        def slope(raw: Array) -> Any:
            return w[:, None] * (
                expit(raw) - members[:, 1:] if raw.shape[1] == 1 else softmax(raw, axis=1) - members
            )

        scale = scale if getattr(proxy, "solver_", proxy.solver) == "liblinear" else None
        return _fitted(
            proxy, _minimum(proxy, X, slope, alpha * (1 - ratio), alpha * ratio, intercept_scale=scale)
        )

    @staticmethod
    def predict_proba(model: Any, X: Array) -> Array:
        return softmax(_scores(_raw(model, X)), axis=1)

    @staticmethod
    def predict_log_proba(model: Any, X: Array) -> Array:
        return log_softmax(_scores(_raw(model, X)), axis=1)


ESTIMATORS: dict[str, Any] = {
    **dict.fromkeys(("LinearRegression", "Ridge"), _LinearRegression),
    **dict.fromkeys(("Lasso", "LassoLars", "ElasticNet"), _ElasticNet),
    **dict.fromkeys(("PoissonRegressor", "GammaRegressor", "TweedieRegressor"), _Tweedie),
    "HuberRegressor": _Huber,
    "RidgeClassifier": _RidgeClassifier,
    "LogisticRegression": _Logistic,
}
