"""The chains of arithmetic with which optimisers update their moments and parameters."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Routine
from arrayx._prims.elementwise.pointwise import (
    FLOATING,
    QUOTIENT,
    REAL_FLOATING,
    as_ufunc,
    pointwise,
    vectorised,
)


def _lerp(xp: Any, hidden: Routine, start: Any, end: Any, weight: Any) -> Any:
    """From the nearer end, so that both are reached exactly."""
    is_near = weight.real < 0.5
    return xp.where(is_near, start, end) + hidden((end - start) * xp.where(is_near, weight, weight - 1))


lerp = pointwise(
    "lerp",
    ("start", "end", "weight"),
    numpy=vectorised("lerp", as_ufunc(partial(_lerp, np, np.asarray))),
    xla=lambda j, *operands: _lerp(j.np, j.hidden, *operands),
    domain=FLOATING,
    derivatives=(lambda weight: 1 - weight, lambda weight: weight, lambda start, end: end - start),
    cost=1.0,
)

# x + scale * y / z
add_quotient = pointwise(
    "addcdiv",
    ("x", "y", "z", "scale"),
    numpy=vectorised("addcdiv", lambda x, y, z, scale, **options: np.add(x, scale * y / z, **options)),
    xla=lambda j, x, y, z, scale: x + j.divide(j.hidden(scale * y), z),
    domain=QUOTIENT,
    derivatives=(
        lambda g: g,
        lambda z, scale: scale / z,
        lambda y, z, scale: -scale * (y / z) / z,
        lambda y, z: y / z,
    ),
    cost=1.0,
)


def _blend_square(mean: NDArray, x: NDArray, weight: NDArray, **options: Any) -> Any:
    return np.add(mean * (1 - weight), weight * x * x, **options)


# lerp(mean, x * x, weight), of real numbers. The square is weighted first, so it need not fit itself.
lerp_square = pointwise(
    "lerp_square",
    ("mean", "x", "weight"),
    numpy=vectorised("lerp_square", _blend_square),
    xla=lambda j, mean, x, weight: j.hidden(mean * (1 - weight)) + j.hidden(j.hidden(weight * x) * x),
    domain=REAL_FLOATING,
    derivatives=(lambda weight: 1 - weight, lambda x, weight: 2 * weight * x, lambda mean, x: x * x - mean),
    cost=1.2,
)


def _add_scaled(
    x: NDArray, mean: NDArray, square: NDArray, size: NDArray, eps: NDArray, **options: Any
) -> Any:
    return np.add(x, size * mean / (np.sqrt(square) + eps), **options)


# x + size * mean / (sqrt(square) + eps)
add_scaled = pointwise(
    "add_scaled",
    ("x", "mean", "square", "size", "eps"),
    numpy=vectorised("add_scaled", _add_scaled),
    xla=lambda j, x, mean, square, size, eps: x + j.divide(j.hidden(size * mean), j.sqrt(square) + eps),
    domain=REAL_FLOATING,
    derivatives=(
        lambda g: g,
        lambda square, size, eps: size / (square.sqrt() + eps),
        lambda mean, square, size, eps: -size * mean / (2 * square.sqrt() * (square.sqrt() + eps) ** 2),
        lambda mean, square, eps: mean / (square.sqrt() + eps),
        lambda mean, square, size, eps: -size * mean / (square.sqrt() + eps) ** 2,
    ),
    cost=1.5,
)
