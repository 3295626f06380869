"""Kernels, and the regressions that solve one system with them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from arrayx._api.standard.manipulation import stack
from arrayx._api.standard.searching import where
from arrayx._core.array import Array
from arrayx._implicit.attached import beside, is_tracked
from arrayx._implicit.formulas import NoRule, floating
from arrayx._implicit.rule import Tolerance, solution_of
from arrayx._interop.contents import arrays_in, is_estimator, with_state
from arrayx._interop.fits.metrics import weights_for
from arrayx._transforms.reverse import grad
from arrayx.linalg import cho_solve, cholesky, diagonal, solve, solve_triangular
from arrayx.special import gammaln, kv


def squared_distances(X: Array, Y: Array) -> Array:
    centre = X.detach().mean(0)
    X, Y = X - centre, Y - centre
    return (X * X).sum(1)[:, None] + (Y * Y).sum(1) - 2 * (X @ Y.mT)


def root_of(squares: Array) -> Array:
    return where(squares > 0, squares.sqrt(), 0)


def _eye(X: Array) -> Array:
    return beside(np.eye(len(X)), X)


def _chi2(X: Array, Y: Array) -> Array:
    total = X[:, None] + Y
    return -where(total > 0, (X[:, None] - Y) ** 2 / total, 0).sum(-1)


def _unit(X: Array) -> Array:
    return X / where((size := root_of((X * X).sum(1, keepdims=True))) > 0, size, 1)


def pairwise(
    X: Array, Y: Array | None, metric: Any, gamma: Any = None, degree: Any = 3, coef0: Any = 1
) -> Any:
    if is_estimator(metric):
        return gram(metric, X, Y)
    Y, gamma = (
        X if Y is None else Y,
        (1.0 if metric == "chi2" else 1 / X.shape[1]) if gamma is None else gamma,
    )
    formulas = {
        "precomputed": lambda: X,
        "linear": lambda: X @ Y.mT,
        "cosine": lambda: _unit(X) @ _unit(Y).mT,
        "rbf": lambda: (-gamma * squared_distances(X, Y)).exp(),
        "laplacian": lambda: (-gamma * abs(X[:, None] - Y).sum(-1)).exp(),
        "poly": lambda: (gamma * (X @ Y.mT) + coef0) ** degree,
        "sigmoid": lambda: (gamma * (X @ Y.mT) + coef0).tanh(),
        "additive_chi2": lambda: _chi2(X, Y),
        "chi2": lambda: (gamma * _chi2(X, Y)).exp(),
    }
    if (formula := formulas.get("poly" if metric == "polynomial" else metric)) is None:
        raise NoRule(f"the kernel {metric!r}")
    return formula()  # type: ignore[no-untyped-call]


def _named(metric: str) -> Any:
    def formula(X: Array, Y: Array | None, gamma: Any = None, degree: Any = 3, coef0: Any = 1) -> Any:
        return pairwise(X, Y, metric, gamma, degree, coef0)

    return formula


FUNCTIONS: dict[str, Any] = {
    f"{name}_kernel": _named(name) for name in ("rbf", "laplacian", "polynomial", "sigmoid", "chi2")
}
FUNCTIONS["pairwise_kernels"] = pairwise


class _KernelRidge:
    @staticmethod
    def _kernel(model: Any, X: Array, Y: Array | None) -> Any:
        return pairwise(X, Y, model.kernel, model.gamma, model.degree, model.coef0)

    @staticmethod
    def fit(model: Any, proxy: Any, X: Array, y: Any, sample_weight: Any) -> dict[str, Any]:
        w, alpha = weights_for(X, sample_weight)[:, None], floating(model.alpha, X).reshape(-1)
        K, targets = w * _KernelRidge._kernel(model, X, None), w * floating(y, X).reshape(len(X), -1)
        if len(alpha) == 1:
            return {"dual_coef_": solve(K + alpha * _eye(X), targets), "X_fit_": X}
        return {
            "dual_coef_": stack([solve(K + a * _eye(X), t) for a, t in zip(alpha, targets.mT)], axis=1),
            "X_fit_": X,
        }

    @staticmethod
    def predict(model: Any, X: Array) -> Any:
        return _KernelRidge._kernel(model, X, floating(model.X_fit_, X)) @ model.dual_coef_


# Gaussian processes

_STATIONARY = ("RBF", "Matern", "RationalQuadratic", "ExpSineSquared")


def _matern(squares: Array, nu: Any) -> Any:
    if nu == math.inf:
        return (-squares / 2).exp()
    z = root_of(2 * nu * squares)
    if not isinstance(nu, Array) and nu in (0.5, 1.5, 2.5):
        return (1 + z * (nu > 1) + z * z / 3 * (nu > 2)) * (-z).exp()
    return where(z > 0, ((1 - nu) * math.log(2) - gammaln(nu)).exp() * z**nu * kv(nu, z), 1)


def gram(kernel: Any, X: Array, Y: Array | None, is_diagonal: bool = False) -> Any:
    """A kernel object's matrix. Without `Y` it is that of `X` with itself, noise included, or its diagonal."""
    name, Z = type(kernel).__name__, X if Y is None else Y
    if not type(kernel).__module__.startswith("sklearn."):
        raise NoRule(f"a {name}")
    if name in ("Sum", "Product"):
        first, second = (gram(part, X, Y, is_diagonal) for part in (kernel.k1, kernel.k2))
        return first + second if name == "Sum" else first * second
    if name == "Exponentiation":
        return gram(kernel.kernel, X, Y, is_diagonal) ** kernel.exponent
    if name == "DotProduct":
        return ((X * X).sum(1) if is_diagonal else X @ Z.mT) + kernel.sigma_0**2
    ones = beside(1.0, X).broadcast_to((len(X),) if is_diagonal else (len(X), len(Z)))
    if name == "ConstantKernel":
        return kernel.constant_value * ones
    if name == "WhiteKernel":
        return kernel.noise_level * (ones if is_diagonal else _eye(X) if Y is None else 0 * ones)
    if name not in _STATIONARY:
        raise NoRule(f"a {name}")
    if is_diagonal:
        return ones
    scale = floating(kernel.length_scale, X)
    if name == "RBF":
        return (-squared_distances(X / scale, Z / scale) / 2).exp()
    if name == "RationalQuadratic":
        return (1 + squared_distances(X / scale, Z / scale) / (2 * kernel.alpha)) ** -kernel.alpha
    if name == "Matern":
        return _matern((((X / scale)[:, None] - Z / scale) ** 2).sum(-1), kernel.nu)
    return (
        -2 * ((math.pi / kernel.periodicity * root_of(((X[:, None] - Z) ** 2).sum(-1))).sin() / scale) ** 2
    ).exp()


def _with_theta(kernel: Any, own: Any, theta: Array) -> Any:
    """A kernel whose free hyperparameters have the logarithms `theta`. `own` is the same kernel, with numbers."""

    def replaced(kernel: Any, path: list[str], value: Array) -> Any:
        part = replaced(getattr(kernel, path[0]), path[1:], value) if path[1:] else value
        return with_state(kernel, vars(kernel) | {path[0]: part})

    for parameter in own.hyperparameters:
        if not parameter.fixed:
            value, theta = theta[: parameter.n_elements].exp(), theta[parameter.n_elements :]
            kernel = replaced(kernel, parameter.name.split("__"), value if len(value) > 1 else value[0])
    return kernel


def _likelihood(model: Any, kernel: Any, X: Array, y: Array) -> tuple[Array, Array, Array]:
    """Its logarithm, the Cholesky factor, and the dual coefficients."""
    L = cholesky(gram(kernel, X, None) + floating(model.alpha, X) * _eye(X))
    dual, halved = cho_solve((L, True), y), diagonal(L).log().sum() + len(X) / 2 * math.log(2 * math.pi)
    return -(y * dual).sum() / 2 - halved * (y.size // len(X)), L, dual


class _GaussianProcess:
    @staticmethod
    def fit(model: Any, proxy: Any, X: Array, y: Any) -> dict[str, Any]:
        y, own, found = floating(y, X), proxy.kernel_, {"_y_train_mean": 0.0, "_y_train_std": 1.0}
        kernel = own if model.kernel is None else model.kernel
        if model.normalize_y:
            spread = root_of(((y - y.mean(0)) ** 2).mean(0))
            found = {"_y_train_mean": y.mean(0), "_y_train_std": where(spread > 1e-15, spread, 1)}  # type: ignore[dict-item]
            y = (y - found["_y_train_mean"]) / found["_y_train_std"]
        if model.optimizer is not None and own.n_dims:
            if any(
                map(is_tracked, arrays_in(v for k, v in kernel.get_params().items() if k.endswith("bounds")))
            ):
                raise NoRule("a kernel's bounds")
            slope = grad(lambda theta: _likelihood(model, _with_theta(kernel, own, theta), X, y)[0])
            is_held = np.isclose(own.theta[:, None], own.bounds, rtol=0, atol=1e-10).any(1)
            theta = solution_of(
                "GaussianProcessRegressor.fit",
                lambda theta: where(is_held, theta - own.theta, slope(theta)),
                beside(own.theta, X),
                Tolerance(0, 0.3),  # they are logarithms
            )
            kernel = _with_theta(kernel, own, theta)
        else:
            kernel = _copied(kernel)
        value, L, dual = _likelihood(model, kernel, X, y)
        learnt = {"kernel_": kernel, "X_train_": X, "y_train_": y, "L_": L, "alpha_": dual}
        return found | learnt | {"log_marginal_likelihood_value_": value}

    @staticmethod
    def predict(model: Any, X: Array, return_std: bool, return_cov: bool) -> Any:
        if not hasattr(model, "X_train_"):
            raise NoRule("the prior")
        cross, scale = gram(model.kernel_, X, floating(model.X_train_, X)), floating(model._y_train_std, X)
        mean = cross @ model.alpha_ * scale + model._y_train_mean
        if not (return_std or return_cov):
            return mean
        V = solve_triangular(floating(model.L_, X), cross.mT, lower=True)
        squares = (scale**2).broadcast_to((mean.size // len(X),))
        if return_cov:
            return mean, (gram(model.kernel_, X, None) - V.mT @ V)[..., None] * squares
        return mean, root_of((gram(model.kernel_, X, None, True) - (V * V).sum(0))[:, None] * squares)

    @staticmethod
    def log_marginal_likelihood(model: Any, theta: Array | None, clone_kernel: bool) -> Any:
        if theta is None:
            return model.log_marginal_likelihood_value_
        X, y = floating(model.X_train_, theta), floating(model.y_train_, theta)
        return _likelihood(model, _with_theta(model.kernel_, model.kernel_, theta), X, y)[0]


def _copied(kernel: Any) -> Any:
    """One that later changes to the settings do not reach."""
    if isinstance(kernel, Array):
        return kernel.clone()
    return (
        with_state(kernel, {key: _copied(part) for key, part in vars(kernel).items()})
        if is_estimator(kernel)
        else kernel
    )


class _Kernel:
    @staticmethod
    def call(model: Any, X: Array, Y: Array | None) -> Any:
        return gram(model, X, Y)

    @staticmethod
    def diag(model: Any, X: Array) -> Any:
        return gram(model, X, None, is_diagonal=True)


ESTIMATORS: dict[str, Any] = {"KernelRidge": _KernelRidge, "GaussianProcessRegressor": _GaussianProcess}
ESTIMATORS |= dict.fromkeys(("Sum", "Product", "Exponentiation", "DotProduct", *_STATIONARY), _Kernel)
ESTIMATORS |= dict.fromkeys(("ConstantKernel", "WhiteKernel"), _Kernel)
