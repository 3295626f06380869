"""Shrunk covariances, with the shrinkage that the data choose."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from arrayx._core.array import Array
from arrayx._implicit.attached import beside
from arrayx._implicit.formulas import floating
from arrayx.linalg import pinv, slogdet, trace


def _centred(X: Array, assume_centered: bool) -> Array:
    return X if assume_centered else X - X.mean(0)


def empirical_covariance(X: Array, assume_centered: bool) -> Any:
    X = _centred(X, assume_centered)
    return X.mT @ X / len(X)


def shrunk_covariance(emp_cov: Array, shrinkage: Any) -> Any:
    d = emp_cov.shape[-1]
    return (1 - shrinkage) * emp_cov + shrinkage * trace(emp_cov)[..., None, None] / d * beside(
        np.eye(d), emp_cov
    )


def _capped(part: Array, whole: Array, d: int) -> Any:
    return 0.0 if d == 1 else part / whole if part < whole else 1.0


def ledoit_wolf_shrinkage(X: Array, assume_centered: bool, block_size: int = 0) -> Any:
    S, (n, d) = empirical_covariance(X, assume_centered), X.shape
    noise = (((_centred(X, assume_centered) ** 2).sum(1) ** 2).mean() - (S * S).sum()) / n
    return _capped(noise, (S * S).sum() - trace(S) ** 2 / d, d)


def _oas_shrinkage(X: Array, assume_centered: bool) -> Any:
    S, (n, d) = empirical_covariance(X, assume_centered), X.shape
    return _capped((S * S).sum() + trace(S) ** 2, (n + 1) * ((S * S).sum() - trace(S) ** 2 / d), d)


def _with_shrinkage(choose: Any) -> Any:
    def formula(X: Array, assume_centered: bool, block_size: int = 0) -> Any:
        shrinkage = choose(X, assume_centered)
        return shrunk_covariance(empirical_covariance(X, assume_centered), shrinkage), shrinkage

    return formula


class _Covariance:
    @staticmethod
    def fit(model: Any, proxy: Any, X: Array) -> dict[str, Any]:
        shrinkage = getattr(model, "shrinkage", 0.0)
        if hasattr(proxy, "shrinkage_"):
            choose: Any = ledoit_wolf_shrinkage if hasattr(model, "block_size") else _oas_shrinkage
            shrinkage = choose(X, model.assume_centered)
        C = shrunk_covariance(empirical_covariance(X, model.assume_centered), shrinkage)
        found = {
            "covariance_": C,
            "shrinkage_": shrinkage,
            "location_": 0.0 if model.assume_centered else X.mean(0),
        }
        return found | ({"precision_": pinv(C)} if model.store_precision else {})

    @staticmethod
    def get_precision(model: Any) -> Array:
        return floating(model.precision_) if model.store_precision else pinv(floating(model.covariance_))

    @staticmethod
    def mahalanobis(model: Any, X: Array) -> Any:
        return ((X - model.location_) @ _Covariance.get_precision(model) * (X - model.location_)).sum(1)

    @staticmethod
    def score(model: Any, X_test: Array, y: Any) -> Any:
        volume = slogdet(_Covariance.get_precision(model))[1] - X_test.shape[1] * math.log(2 * math.pi)
        return (volume - _Covariance.mahalanobis(model, X_test).mean()) / 2


ESTIMATORS: dict[str, Any] = dict.fromkeys(
    ("EmpiricalCovariance", "ShrunkCovariance", "LedoitWolf", "OAS"), _Covariance
)
FUNCTIONS: dict[str, Any] = {
    "ledoit_wolf": _with_shrinkage(ledoit_wolf_shrinkage),
    "oas": _with_shrinkage(_oas_shrinkage),
    **{f.__name__: f for f in (empirical_covariance, shrunk_covariance, ledoit_wolf_shrinkage)},
}
