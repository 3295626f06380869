"""Weighted means, covariances and histograms."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx.numpy._calls import (
    ArrayLike,
    Axes,
    DTypeLike,
    Unsupported,
    as_array,
    axes_of,
    cast_to,
    filled,
    fusing,
    inexact,
    is_inexact,
    native,
    operand,
    optional_dtype,
    ordered,
)
from arrayx.numpy._creation import linspace
from arrayx.numpy._shapes import atleast_2d


@fusing
def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    x = as_array(a)
    axes = axes_of(x, axis)
    if weights is None:
        result = x.mean(axes, keepdims=keepdims)
        total = ax.full_like(result, math.prod(x.shape[k] for k in axes))
        return (result, total) if returned else result
    shares = as_array(weights)
    if shares.shape != x.shape:
        if axis is None:
            raise TypeError(f"average: weights of shape {shares.shape} need an axis of shape {x.shape}")
        if shares.shape != tuple(x.shape[k] for k in axes):
            raise ValueError(f"average: weights of shape {shares.shape} do not fit axes {axes} of {x.shape}")
        shares = ax.moveaxis(shares[(...,) + (None,) * (x.ndim - len(axes))], range(len(axes)), axes)
    shares = cast_to(shares, ax.result_type(inexact(x), shares))
    total = shares.sum(axes, keepdims=keepdims)
    try:
        if (total == 0).any():
            raise ZeroDivisionError("average: the weights sum to zero")
    except TypeError:  # values cannot be read under `compile` and `vmap`
        total = ax.require(total, total != 0, "average: the weights sum to zero")
    result = (x * shares).sum(axes, keepdims=keepdims) / total
    return (result, ax.broadcast_to(total, result.shape).copy()) if returned else result


def _weights(name: str, weights: ArrayLike, count: int) -> Array:
    shares = cast_to(as_array(weights), ax.float64)
    if shares.shape != (count,):
        raise RuntimeError(f"cov: {name} of shape {shares.shape} do not fit {count} samples")
    shares = ax.require(shares, shares >= 0, f"cov: {name} cannot be negative")
    return (
        ax.require(shares, shares == shares.round(), "cov: fweights must be whole")
        if name == "fweights"
        else shares
    )


@native
def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike = None,
    aweights: ArrayLike = None,
    *,
    dtype: DTypeLike = None,
) -> Array:
    parts = [as_array(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise ValueError("cov: the data may have at most two axes")
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"cov: ddof must be whole, not {ddof}")
    if not parts[0].size:
        raise Unsupported
    wanted, ddof = (
        optional_dtype(dtype) or ax.result_type(*parts, ax.float64),
        int(not bias) if ddof is None else ddof,
    )
    x = ax.concat(
        [cast_to(atleast_2d(part) if rowvar or part.ndim < 2 else part.T, wanted) for part in parts]
    )
    count = x.shape[1]
    if fweights is None and aweights is None:
        x = weighted = x - x.mean(1, keepdims=True)
        freedom: Any = max(count - ddof, 0)
    else:
        reliability = 1 if aweights is None else _weights("aweights", aweights, count)
        shares = reliability * (1 if fweights is None else _weights("fweights", fweights, count))
        assert isinstance(shares, Array)
        x = x - (x @ shares / shares.sum())[:, None]
        weighted, freedom = (
            x * shares,
            (shares.sum() - ddof * (shares * reliability).sum() / shares.sum()).clip(0),
        )
    return cast_to(x @ (weighted.conj() if wanted.kind == "c" else weighted).T / freedom, wanted).squeeze()


@native
def corrcoef(x: ArrayLike, y: ArrayLike = None, rowvar: bool = True, *, dtype: DTypeLike = None) -> Array:
    covariance = cov(as_array(x), None if y is None else as_array(y), rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviations = ax.sqrt(ax.diag(covariance).real)
    result = covariance / deviations[:, None] / deviations
    for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
        part += part.detach().clip(-1, 1) - part.detach()  # only rounding goes beyond, so the slope stays
    return result


@native
def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> Array:
    values = as_array(x)
    return ax.bincount(
        values if values.size else values.long(), None if weights is None else as_array(weights), minlength
    )


def _edges(x: Array, bins: Any, span: Any, dtype: ax.DType, distinct: bool = True) -> Array:
    if isinstance(bins, str):
        raise Unsupported
    if np.ndim(bins) if not isinstance(bins, list | tuple) else True:
        edges = as_array(bins)
        if edges.ndim != 1:
            raise ValueError(f"histogram: bins must be a number or a vector, not of shape {edges.shape}")
        return ax.require(edges, ~(edges[1:] < edges[:-1]), "histogram: bins must increase monotonically")
    if operator.index(bins) < 1:
        raise ValueError(f"histogram: the number of bins must be positive, not {bins}")
    low, high = map(operand, span) if span is not None else (x.min(), x.max()) if x.size else (0, 1)
    dtype = ax.result_type(dtype, low, high)
    low, high = (inexact(ax.asarray(end, dtype=dtype)) for end in (low, high))
    is_valid = low.isfinite() & high.isfinite() & (low <= high)
    low = ax.require(low, is_valid, "histogram: the range is not finite, or ends before it starts")
    margin = cast_to(low == high, low.dtype) / 2
    edges = linspace(low - margin, high + margin, operator.index(bins) + 1)
    message = f"histogram: the range is too narrow for {bins} bins of {edges.dtype.name}"
    return ax.require(edges, (edges[1:] > edges[:-1]).all() | (not distinct), message)


def _searched(ends: Array, x: Array) -> Array:
    return ax.searchsorted(ends, x, side="right")


def _among_even(ends: Array, x: Array) -> Array:
    """`_searched` for ends at even distances: by arithmetic, which rounding can put one place off."""
    ends, x, last = ends.detach(), x.detach(), len(ends) - 1
    low, high = ends[0].double() / 2, ends[-1].double() / 2  # their difference must not overflow
    place = (x.double() / 2 - low) / (high - low) * last
    place = ax.where(place > 0, place, 0.0).clip(max=last - 1).long()
    return place + (x >= ends[place]).long() + (x >= ends[1:][place]).long()


def _counted(
    columns: Sequence[Array], edges: Sequence[Array], weights: ArrayLike, density: Any, place: Any = _searched
) -> Array:
    cell: Any = 0
    for x, ends in zip(columns, edges):  # one more bin at each end takes what is outside
        cell = cell * (len(ends) + 1) + place(ends, x) - (x == ends[-1]).long()
    amounts = filled((), 1, cell) if weights is None else as_array(weights).reshape(-1)
    if amounts.ndim and amounts.shape != cell.shape:
        raise ValueError(f"histogram: there are {amounts.size} weights for {cell.size} samples")
    shape = [len(ends) + 1 for ends in edges]
    counts = filled([math.prod(shape)], 0, cell, amounts.dtype).scatter_add(0, cell, amounts)
    counts = counts.reshape(shape)[(slice(1, -1),) * len(shape)].copy()
    if not density:
        return counts
    total = counts.sum()
    for axis, ends in enumerate(edges):
        counts = counts / ax.diff(ends).double().reshape(-1, *[1] * (len(edges) - 1 - axis))
    return counts / total


@native
def histogram_bin_edges(a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike = None) -> Array:
    x = ordered(a)
    return _edges(x, bins, range, x.dtype if is_inexact(x) else ax.float64)


@native
def histogram(
    a: ArrayLike, bins: Any = 10, range: Any = None, density: Any = None, weights: ArrayLike = None
) -> tuple[Array, Array]:
    x = ordered(a)
    edges = _edges(x, bins, range, x.dtype if is_inexact(x) else ax.float64)
    is_even = isinstance(bins, int) and edges.dtype is ax.float64 and x.size > 64 * bins
    return _counted([x.reshape(-1)], [edges], weights, density, _among_even if is_even else _searched), edges


@native
def histogramdd(
    sample: ArrayLike, bins: Any = 10, range: Any = None, density: Any = None, weights: ArrayLike = None
) -> tuple[Array, list[Array]]:
    points = ordered(sample)
    columns = list(
        points.T if points.ndim == 2 and not isinstance(sample, list | tuple) else atleast_2d(points)
    )
    bins = bins if np.iterable(bins) else [bins] * len(columns)
    spans = [None] * len(columns) if range is None else range
    if not len(bins) == len(spans) == len(columns):
        raise ValueError(f"histogramdd: bins and range need an entry for each of {len(columns)} dimensions")
    edges = [
        _edges(x, count, span, inexact(x).dtype if span is None else ax.float64, distinct=False)
        for x, count, span in zip(columns, bins, spans)
    ]
    shares = None if weights is None else cast_to(as_array(weights), ax.float64)
    if shares is not None and shares.ndim != 1:
        raise ValueError(f"histogramdd: the weights must be a vector, not of shape {shares.shape}")
    return cast_to(_counted(columns, edges, shares, density), ax.float64), edges


@native
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: ArrayLike = None,
) -> tuple[Array, Array, Array]:
    is_shared = np.iterable(bins) and len(list(bins)) != 2
    counts, (first, second) = histogramdd(
        [ordered(x), ordered(y)], [bins, bins] if is_shared else bins, range, density, weights
    )
    return counts, first, second
