"""The metrics that have a gradient, and which scikit-learn would return as floats."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._api.standard.elementwise import maximum
from arrayx._api.standard.manipulation import concat
from arrayx._api.standard.searching import where
from arrayx._api.standard.sorting import sort
from arrayx._core.array import Array
from arrayx._implicit.attached import host
from arrayx._implicit.formulas import floating
from arrayx.special import xlogy

FUNCTIONS: dict[str, Any] = {}


def weights_for(X: Array, sample_weight: Any) -> Array:
    return floating(1.0 if sample_weight is None else sample_weight, X).broadcast_to((len(X),))


def _metric(function: Callable[..., Any]) -> Callable[..., Any]:
    FUNCTIONS[function.__name__] = function
    return function


def _columns(y: Array) -> Array:
    return y.reshape(len(y), -1)


def _mean(values: Array, sample_weight: Any) -> Any:
    w = weights_for(values, sample_weight)
    return w @ values / w.sum()


def _over_outputs(values: Array, multioutput: Any) -> Any:
    if isinstance(multioutput, str):
        return values if multioutput == "raw_values" else values.mean()
    return _mean(values, multioutput)


def _of_errors(name: str, error: Callable[..., Any], is_root: bool = False) -> None:
    def formula(y_true: Array, y_pred: Array, sample_weight: Any, multioutput: Any, **options: Any) -> Any:
        values = _mean(error(_columns(y_true), _columns(y_pred), **options), sample_weight)
        return _over_outputs(values.sqrt() if is_root else values, multioutput)

    FUNCTIONS[name] = formula


for _root in ("", "root_"):
    _of_errors(f"{_root}mean_squared_error", lambda y, p: (y - p) ** 2, bool(_root))
    _of_errors(f"{_root}mean_squared_log_error", lambda y, p: (y.log1p() - p.log1p()) ** 2, bool(_root))
_of_errors("mean_absolute_error", lambda y, p: abs(y - p))
_of_errors("mean_absolute_percentage_error", lambda y, p: abs(y - p) / abs(y).clip(min=np.finfo(float).eps))


@_metric
def mean_pinball_loss(y_true: Array, y_pred: Array, sample_weight: Any, alpha: Any, multioutput: Any) -> Any:
    error = _columns(y_true) - _columns(y_pred)
    return _over_outputs(_mean(maximum(alpha * error, (alpha - 1) * error), sample_weight), multioutput)


@_metric
def median_absolute_error(y_true: Array, y_pred: Array, multioutput: Any, sample_weight: Any) -> Any:
    errors = abs(_columns(y_true) - _columns(y_pred))
    if sample_weight is None:
        ranks = np.array([[(len(errors) - 1) // 2], [len(errors) // 2]])
    else:
        masses = host(weights_for(errors, sample_weight))[host(errors).argsort(0)].cumsum(0)
        ranks = np.stack([(masses < masses[-1] / 2).sum(0), (masses <= masses[-1] / 2).sum(0)])
    return _over_outputs(sort(errors, axis=0)[ranks, np.arange(errors.shape[1])].mean(0), multioutput)


@_metric
def max_error(y_true: Array, y_pred: Array) -> Array:
    return abs(_columns(y_true) - _columns(y_pred)).amax()


def _explained(name: str, is_centred: bool) -> None:
    def formula(
        y_true: Array, y_pred: Array, sample_weight: Any, multioutput: Any, force_finite: bool
    ) -> Any:
        y, error = _columns(y_true), _columns(y_true) - _columns(y_pred)
        left = _mean((error - is_centred * _mean(error, sample_weight)) ** 2, sample_weight)
        whole = _mean((y - _mean(y, sample_weight)) ** 2, sample_weight)
        scores = where(whole > 0, 1 - left / whole, 1.0 * (left == 0))
        is_weighted = isinstance(multioutput, str) and multioutput == "variance_weighted"
        return _over_outputs(scores, whole if is_weighted else multioutput)

    FUNCTIONS[name] = formula


_explained("r2_score", False)
_explained("explained_variance_score", True)


@_metric
def mean_tweedie_deviance(y_true: Array, y_pred: Array, sample_weight: Any, power: Any) -> Any:
    y, mu, p = y_true.reshape(-1), y_pred.reshape(-1), power
    if isinstance(p, Array) or p not in (0, 1, 2):
        half = (
            y.clip(min=0) ** (2 - p) / (1 - p) / (2 - p)
            - y * mu ** (1 - p) / (1 - p)
            + mu ** (2 - p) / (2 - p)
        )
    elif p == 1:
        half = xlogy(y, y) - y * mu.log() - y + mu
    else:
        half = (mu / y).log() + y / mu - 1 if p else (y - mu) ** 2 / 2
    return 2 * _mean(half, sample_weight)


@_metric
def mean_poisson_deviance(y_true: Array, y_pred: Array, sample_weight: Any) -> Any:
    return mean_tweedie_deviance(y_true, y_pred, sample_weight, 1)


@_metric
def mean_gamma_deviance(y_true: Array, y_pred: Array, sample_weight: Any) -> Any:
    return mean_tweedie_deviance(y_true, y_pred, sample_weight, 2)


@_metric
def d2_tweedie_score(y_true: Array, y_pred: Array, sample_weight: Any, power: Any) -> Any:
    fitted, null = (
        mean_tweedie_deviance(y_true, p, sample_weight, power) for p in (y_pred, _mean(y_true, sample_weight))
    )
    return 1 - fitted / null


def _members(y_true: Any, labels: Any, proba: Array, pos_label: Any = None) -> tuple[Any, Array]:
    """Which class each sample has, and the probabilities of all classes."""
    y, proba = np.asarray(host(y_true)), _columns(proba)
    proba = concat([1 - proba, proba], axis=1) if (is_binary := proba.shape[1] == 1) else proba
    if y.ndim == 2 and y.shape[1] > 1:
        return y.astype(float), proba
    classes = np.unique(y if labels is None else np.asarray(host(labels)))
    if is_binary and (pos_label is not None or len(classes) == 1):
        return ((y.reshape(-1, 1) == (1 if pos_label is None else pos_label)) == [False, True]).astype(
            float
        ), proba
    return (y.reshape(-1, 1) == classes).astype(float), proba


@_metric
def log_loss(
    y_true: Any, y_proba: Array, sample_weight: Any, labels: Any, normalize: bool = True, y_pred: Any = ""
) -> Any:
    members, p = _members(y_true, labels, y_proba if isinstance(y_pred, str) else floating(y_pred))
    least, w = float(np.finfo(p.dtype).eps), weights_for(p, sample_weight)
    return -w @ (members * p.clip(least, 1 - least).log()).sum(1) / (w.sum() if normalize else 1)


@_metric
def brier_score_loss(
    y_true: Any, y_proba: Array, sample_weight: Any, pos_label: Any, labels: Any, scale_by_half: Any
) -> Any:
    members, p = _members(y_true, labels, y_proba, pos_label)
    is_halved = p.shape[1] < 3 if scale_by_half == "auto" else scale_by_half
    return _mean(((members - p) ** 2).sum(1), sample_weight) / (1 + is_halved)


def _shares(y_true: Any, y_proba: Array, sample_weight: Any, labels: Any, pos_label: Any = None) -> Any:
    return _mean(floating(_members(y_true, labels, y_proba, pos_label)[0], y_proba), sample_weight)


@_metric
def d2_log_loss_score(y_true: Any, y_proba: Array, sample_weight: Any, labels: Any) -> Any:
    shares = _shares(y_true, y_proba, sample_weight, labels)
    return 1 + log_loss(y_true, y_proba, sample_weight, labels) / xlogy(shares, shares).sum()


@_metric
def d2_brier_score(y_true: Any, y_proba: Array, sample_weight: Any, pos_label: Any, labels: Any) -> Any:
    shares = _shares(y_true, y_proba, sample_weight, labels, pos_label)
    return 1 - brier_score_loss(y_true, y_proba, sample_weight, pos_label, labels, False) / (
        1 - shares @ shares
    )


@_metric
def hinge_loss(y_true: Any, pred_decision: Array, labels: Any, sample_weight: Any) -> Any:
    members, scores = _members(y_true, labels, pred_decision)[0], _columns(pred_decision)
    if scores.shape[1] == 1:
        margin = (2 * members[:, 1] - 1) * scores[:, 0]
    else:
        margin = (members * scores).sum(1) - where(members > 0, -np.inf, scores).amax(1)
    return _mean((1 - margin).clip(min=0), sample_weight)
