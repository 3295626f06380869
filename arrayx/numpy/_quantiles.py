"""Medians and quantiles."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.numpy._calls import (
    ArrayLike,
    Axes,
    Unsupported,
    as_array,
    axes_of,
    cast_to,
    inexact,
    is_inexact,
    native,
    operand,
    ordered,
)

# Hyndman and Fan's alpha and beta, for the methods that interpolate.
_CONTINUOUS = {
    "linear": (1, 1),
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
# The index that a method picks, from the fraction and the number of values.
_DISCRETE: dict[str, Callable[[Array, Any], Array]] = {
    "lower": lambda q, n: ax.floor((n - 1) * q),
    "higher": lambda q, n: ax.ceil((n - 1) * q),
    "nearest": lambda q, n: ax.round((n - 1) * q),
    "inverted_cdf": lambda q, n: ax.ceil(n * q) - 1,
    "closest_observation": lambda q, n: ax.round(n * q) - 1,
}


def _position(method: str, q: Array, count: Any) -> Array:
    """Where a quantile lies among sorted values."""
    if method in _DISCRETE:
        return _DISCRETE[method](q, count)
    if method == "midpoint":
        return (_DISCRETE["lower"](q, count) + _DISCRETE["higher"](q, count)) / 2
    if method == "averaged_inverted_cdf":
        return (ax.ceil(count * q) + ax.floor(count * q) - 1) / 2
    if method not in _CONTINUOUS:
        raise ValueError(f"quantile: {method!r} is not one of NumPy's methods, such as 'linear' or 'nearest'")
    alpha, beta = _CONTINUOUS[method]
    return (count - 1) * q if method == "linear" else count * q + (alpha + q * (1 - alpha - beta)) - 1  # type: ignore[no-any-return]


def _quantiles(
    x: Array, q: Any, axis: Axes, method: str, keepdims: bool, weights: Any, skips_nan: bool
) -> Array:
    axes, fractions = axes_of(x, axis), as_array(q)
    if weights is not None or x.dtype is ax.bool or not x.size:
        raise Unsupported
    picks = method in _DISCRETE or (method == "linear" and not is_inexact(fractions))
    wanted = x.dtype if picks else ax.result_type(inexact(x), q)
    fractions = ax.require(
        fractions,
        (fractions >= 0) & (fractions <= 1),
        "quantile: q must be in the range [0, 1], or [0, 100] for a percentile",
    )
    rows = ax.moveaxis(x, axes, range(-len(axes), 0))
    kept = rows.shape[: x.ndim - len(axes)]
    rows = ax.sort(cast_to(rows, wanted).reshape(*kept, -1), stable=False)
    count: Any = (~rows.isnan()).sum(-1, keepdims=True) if skips_nan else rows.shape[-1]
    last = ax.maximum(count - 1, 0)
    shares = inexact(fractions).reshape(-1)  # NumPy finds the places in their dtype
    shares = shares.double() if shares.itemsize < 4 else shares  # which a count must not overflow
    place = ax.clip(
        _position(method, shares, cast_to(count, shares.dtype) if skips_nan else count).double(), 0, last
    )
    place = ax.broadcast_to(place, (*kept, fractions.size))
    below = place.floor().long()
    result = ax.take_along_axis(rows, below)
    if not picks:
        above, share = ax.take_along_axis(rows, ax.minimum(below + 1, last)), cast_to(place - below, wanted)
        gap = above - result
        gap = ax.where(
            (share == 0) & ~gap.isfinite(), 0, gap
        )  # on a sample, an infinite neighbour does not count
        result = ax.where(share < 0.5, result + gap * share, above - gap * (1 - share))
    if is_inexact(x) and not skips_nan:
        result = ax.where(rows[..., -1:].isnan(), math.nan, result)
    shape = [1 if k in axes else size for k, size in enumerate(x.shape)] if keepdims else kept
    return ax.moveaxis(result, -1, 0).reshape((*fractions.shape, *shape))


@native
def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    return _quantiles(ordered(a), operand(q), axis, method, keepdims, weights, skips_nan=False)


@native
def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    return _quantiles(ordered(a), operand(q), axis, method, keepdims, weights, skips_nan=True)


@native
def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    return _quantiles(ordered(a), operand(q) / 100, axis, method, keepdims, weights, skips_nan=False)


@native
def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    return _quantiles(ordered(a), operand(q) / 100, axis, method, keepdims, weights, skips_nan=True)


@native
def median(
    a: ArrayLike, axis: Axes = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    return ax.median(ordered(a), axis, keepdims=keepdims)


@native
def nanmedian(
    a: ArrayLike, axis: Axes = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    x = inexact(ordered(a))
    lower, higher = (_quantiles(x, 0.5, axis, method, keepdims, None, True) for method in ("lower", "higher"))
    return ax.where((lower + higher).isinf(), lower / 2 + higher / 2, (lower + higher) / 2)
