"""Polynomials as vectors of coefficients, the highest power first."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx.numpy._calls import (
    ArrayLike,
    Unsupported,
    as_array,
    count_up,
    filled,
    fusing,
    inexact,
    native,
)
from arrayx.numpy._shapes import atleast_1d, trim_zeros


def _coefficients(p: ArrayLike) -> Array:
    if isinstance(p, np.poly1d):
        raise Unsupported
    return atleast_1d(as_array(p))  # type: ignore[no-any-return]


@native
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    points = as_array(x)
    if points.ndim != 1:
        raise ValueError(f"vander: expected a vector, not shape {points.shape}")
    count, dtype = len(points) if N is None else operator.index(N), ax.result_type(points, ax.int64)
    factors = ax.broadcast_to(points[:, None], (len(points), max(count - 1, 0)))
    powers = ax.cumulative_prod(factors, 1, dtype=dtype, include_initial=True)[:, :count]
    return powers if increasing else powers.flip(1)


@fusing
def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    if isinstance(x, np.poly1d):
        raise Unsupported
    points = as_array(x)
    result = ax.zeros_like(points)
    for coefficient in _coefficients(p.coeffs if isinstance(p, np.poly1d) else p):
        result = result * points + coefficient
    return result


def _aligned(a1: ArrayLike, a2: ArrayLike) -> list[Array]:
    pair = _coefficients(a1), _coefficients(a2)
    return [ax.pad(p, (max(map(len, pair)) - len(p), 0)) for p in pair]


@native
def polyadd(a1: ArrayLike, a2: ArrayLike) -> Array:
    return ax.add(*_aligned(a1, a2))


@native
def polysub(a1: ArrayLike, a2: ArrayLike) -> Array:
    return ax.subtract(*_aligned(a1, a2))


def _without_leading_zeros(p: Array) -> Array:
    trimmed: Array = trim_zeros(p, "f")
    return trimmed if trimmed.size else p[-1:]


@native
def polymul(a1: ArrayLike, a2: ArrayLike) -> Array:
    return ax.convolve(*[_without_leading_zeros(_coefficients(p)) for p in (a1, a2)])  # type: ignore[arg-type]


@native
def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[Array, Array]:
    rest, divisor = inexact(_coefficients(u)), inexact(_coefficients(v))
    rest = rest.astype(ax.result_type(rest, divisor))
    quotient = filled([max(len(rest) - len(divisor) + 1, 1)], 0, rest)
    for k in range(len(rest) - len(divisor) + 1):
        quotient[k] = factor = rest[k] / divisor[0]
        rest[k : k + len(divisor)] -= factor * divisor
    while len(rest) > 1 and ax.allclose(rest[0], 0):
        rest = rest[1:]
    return quotient, rest


def _order(op: str, m: int) -> int:
    if int(m) < 0:
        raise ValueError(f"{op}: the order must not be negative, and is {m}")
    return int(m)


@native
def polyder(p: ArrayLike, m: int = 1) -> Array:
    result = _coefficients(p)
    for _ in range(_order("polyder", m)):
        result = result[:-1] * count_up(len(result), result)[:0:-1]
    return result


@native
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike = None) -> Array:
    result, m = _coefficients(p), _order("polyint", m)
    constants = atleast_1d(as_array(0.0 if k is None else k))
    if 1 != len(constants) < m:
        raise ValueError(f"polyint: there are {len(constants)} constants for order {m}")
    for step in range(m):
        constant = constants[step % len(constants)]
        result = ax.concat([result / (count_up(len(result), result) + 1).flip(), constant[None]])
    return result


def _real_if_it_is(values: Array) -> Array:
    return values.real.copy() if not values.imag.any() else values


@native
def poly(seq_of_zeros: ArrayLike) -> Array:
    zeros = inexact(_coefficients(seq_of_zeros))
    if zeros.ndim > 2 or len(set(zeros.shape)) > 1:
        raise ValueError(f"poly: expected a vector or a square matrix, not shape {zeros.shape}")
    zeros = ax.linalg.eigvals(zeros) if zeros.ndim == 2 else zeros
    result = filled([1], 1, zeros)
    for zero in zeros:
        result = ax.pad(result, (0, 1)) - zero * ax.pad(result, (1, 0))
    values = zeros.detach().tolist() if zeros.dtype.kind == "c" else None
    in_pairs = values and np.array_equal(np.sort(values), np.sort(np.conj(values)))
    return result.real.copy() if in_pairs else result if zeros.size else result[0]


@native
def roots(p: ArrayLike) -> Array:
    given = inexact(_coefficients(p.coeffs if isinstance(p, np.poly1d) else p))
    if given.ndim != 1:
        raise ValueError(f"roots: expected a vector, not shape {given.shape}")
    given = trim_zeros(given, "f")
    core = trim_zeros(given, "b")
    found = core[:0]
    if len(core) > 1:
        companion = ax.diag(filled([len(core) - 2], 1, core), -1)
        companion[0] = -core[1:] / core[0]
        found = ax.linalg.eigvals(companion)
    found = found if given.dtype.kind == "c" else _real_if_it_is(found)
    return ax.pad(found, (0, len(given) - len(core)))


@native
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike = None,
    cov: Any = False,
) -> Any:
    points, values, count = inexact(x), inexact(y), _order("polyfit", deg) + 1
    if points.ndim != 1 or not points.size or values.ndim not in (1, 2) or len(values) != len(points):
        raise TypeError(f"polyfit: shapes {points.shape} and {values.shape} are not (M,) and (M,) or (M, K)")
    rcond = len(points) * ax.finfo(points).eps if rcond is None else rcond
    system, per_column = vander(points, count), (...,) + (None,) * (values.ndim - 1)
    if w is not None:
        if (weights := inexact(w)).shape != points.shape:
            raise TypeError(f"polyfit: weights of shape {weights.shape} do not fit shape {points.shape}")
        system, values = system * weights[:, None], values * weights[per_column]
    scale = ax.linalg.vector_norm(system, axis=0)  # columns of one length condition the system far better
    system = system / scale
    solution, residuals, rank, singular = ax.linalg.lstsq(system, values, rcond)
    solution = solution / scale[per_column]
    if full:
        return solution, residuals, rank, singular, rcond
    if not cov:
        return solution
    if cov != "unscaled" and len(points) <= count:
        raise ValueError("polyfit: scaling the covariance takes more points than coefficients")
    covariance = ax.linalg.inv(system.T @ system) / (scale[:, None] * scale)
    return solution, covariance[per_column] * (1 if cov == "unscaled" else residuals / (len(points) - count))
