"""`scipy.spatial.distance`: each metric along the last axis, for a pair and for all pairs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.spatial.distance

import arrayx as ax
from arrayx import Array
from arrayx._implicit.formulas import NoRule, floating
from arrayx.scipy._rules import formula

_formula = functools.partial(formula, "spatial.distance")
_METRICS: dict[str, Callable[..., Array]] = {}


def _metric(function: Callable[..., Array]) -> Callable[..., Array]:
    _METRICS[function.__name__] = _formula()(function)
    return function


def _total(x: Array, w: Array | None) -> Array:
    return (x if w is None else x * w).sum(-1)


def _root(x: Array, p: Any = 2) -> Array:
    """With a slope of zero where two points coincide."""
    return ax.where(x > 0, x ** (1 / p), 0)


@_metric
def sqeuclidean(u: Array, v: Array, w: Array | None = None) -> Array:
    return _total((u - v) ** 2, w)


@_metric
def euclidean(u: Array, v: Array, w: Array | None = None) -> Array:
    return _root(sqeuclidean(u, v, w))


@_metric
def seuclidean(u: Array, v: Array, V: Array) -> Array:
    return euclidean(u, v, 1 / V)


@_metric
def mahalanobis(u: Array, v: Array, VI: Array) -> Array:
    return _root(((u - v) @ VI * (u - v)).sum(-1))


@_metric
def cityblock(u: Array, v: Array, w: Array | None = None) -> Array:
    return _total(abs(u - v), w)


@_metric
def chebyshev(u: Array, v: Array, w: Array | None = None) -> Array:
    return (abs(u - v) if w is None else abs(u - v) * (w > 0)).amax(-1)


@_metric
def minkowski(u: Array, v: Array, p: Any = 2, w: Array | None = None) -> Array:
    if p == math.inf:
        return chebyshev(u, v, w)
    return _root(_total(ax.where(u == v, 0, abs(u - v) ** p), w), p)


@_metric
def cosine(u: Array, v: Array, w: Array | None = None) -> Array:
    return 1 - _total(u * v, w) / ax.sqrt(_total(u * u, w) * _total(v * v, w))


@_metric
def correlation(u: Array, v: Array, w: Array | None = None, centered: bool = True) -> Array:
    count = u.shape[-1] if w is None else w.sum()
    return cosine(*(x - centered * _total(x, w)[..., None] / count for x in (u, v)), w)


@_metric
def canberra(u: Array, v: Array, w: Array | None = None) -> Array:
    return _total(ax.where((size := abs(u) + abs(v)) > 0, abs(u - v) / size, 0), w)


@_metric
def braycurtis(u: Array, v: Array, w: Array | None = None) -> Array:
    return cityblock(u, v, w) / cityblock(u, -v, w)


@_formula()
def jensenshannon(p: Array, q: Array, base: Any = None, axis: int = -1, keepdims: bool = False) -> Array:
    p, q = p / p.sum(axis, keepdims=True), q / q.sum(axis, keepdims=True)
    divergence = (ax.special.rel_entr(p, (p + q) / 2) + ax.special.rel_entr(q, (p + q) / 2)).sum(axis) / 2
    return _root(divergence if base is None else divergence / ax.log(base))


_METRICS["jensenshannon"] = jensenshannon


def _distances(u: Array, v: Array, samples: Callable[[], Array], metric: Any, **options: Any) -> Array:
    name = getattr(metric, "__name__", metric) if "scipy" in getattr(metric, "__module__", "scipy") else None
    name = getattr(getattr(scipy.spatial.distance, "_METRIC_ALIAS", {}).get(name), "canonical_name", name)
    if name not in _METRICS:
        raise NoRule(f"metric={metric!r}")
    given = {
        key: value if key == "p" else floating(value, u)
        for key, value in options.items()
        if value is not None
    }
    if name == "seuclidean" and "V" not in given:
        given["V"] = ax.var(samples(), axis=0, correction=1)
    if name == "mahalanobis" and "VI" not in given:
        centred = (all_rows := samples()) - all_rows.mean(0)
        given["VI"] = ax.linalg.inv(centred.mT @ centred / (len(centred) - 1))
    return _METRICS[name](u, v, **given)


def _is_plain(metric: Any, rows: int, *options: Any) -> bool:
    """Whether a matrix product serves, where differences would take much memory."""
    return metric == "euclidean" and rows > 1 << 22 and all(option is None for option in options)


@_formula()
def cdist(
    XA: Array, XB: Array, metric: Any, p: Any = None, w: Any = None, V: Any = None, VI: Any = None
) -> Array:
    if _is_plain(metric, XA.size * len(XB), w):
        centre = XA.detach().mean(0)
        return ax.cdist(XA - centre, XB - centre)
    return _distances(XA[:, None], XB, lambda: ax.concat([XA, XB]), metric, p=p, w=w, V=V, VI=VI)


@_formula()
def pdist(X: Array, metric: Any, p: Any = None, w: Any = None, V: Any = None, VI: Any = None) -> Array:
    i, j = np.triu_indices(len(X), 1)
    if _is_plain(metric, X.size * len(X), w):
        return cdist(X, X, metric)[i, j]
    return _distances(X[i], X[j], lambda: X, metric, p=p, w=w, V=V, VI=VI)


@_formula()
def squareform(X: Array, force: str, checks: bool) -> Array:
    if X.ndim == 2:
        return X[np.triu_indices(len(X), 1)]
    return ax.concat([ax.zeros(1, dtype=X.dtype), X])[
        scipy.spatial.distance.squareform(np.arange(len(X)) + 1)
    ]


@formula("spatial")
def distance_matrix(x: Array, y: Array, p: Any, threshold: int) -> Array:
    return minkowski(x[:, None], y, p)
