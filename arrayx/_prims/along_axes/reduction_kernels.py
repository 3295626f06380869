"""Sums on NumPy that keep their digits along any axis.

NumPy adds pairwise only along the axis that is contiguous in memory. Along any other it adds one term after
another, and in single precision a total of millions of terms then stops growing.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from arrayx._base import dtypes
from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Spec, with_ones
from arrayx._host.kernels import Kernels
from arrayx._host.reductions import reduce

Axes = tuple[int, ...]

# Up to this many terms may be added in turn in single precision.
SHORT_SUM = 1024

HALF = frozenset(dtype for dtype in dtypes.HALVES)
SINGLE = frozenset((dtypes.float32, dtypes.complex64))


_TINY = {4: float(np.finfo(np.float32).tiny), 8: float(np.finfo(np.float64).tiny)}


def double_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.promote_types(dtype, np.float64)


def count_of(x: Any, axes: Axes) -> int:
    return math.prod([x.shape[axis] for axis in axes])


KERNELS: dict[Any, Kernels] = {
    ufunc: Kernels(ufunc) for ufunc in (np.add, np.maximum, np.minimum, np.logical_or, np.logical_and)
}


def reduced(ufunc: np.ufunc, x: NDArray, axes: Axes, keepdims: Any = False, **options: Any) -> Any:
    """`ufunc.reduce`, in the executor where that can."""
    result = reduce(KERNELS[ufunc], np.asarray(x), axes)
    if result is None:
        return ufunc.reduce(x, axes, keepdims=keepdims, **options)
    if "initial" in options:
        ufunc(result, options["initial"], out=result)
    return result.reshape(with_ones(x.shape, axes)) if keepdims else result


def total(x: NDArray, axes: Axes, keepdims: Any = False) -> Any:
    """The sum over sorted axes, in the dtype of `x`."""
    if x.itemsize == 2 and x.dtype in HALF:
        return total(x.astype(np.float32), axes, keepdims).astype(x.dtype)
    if x.ndim > 8 and x.dtype in SINGLE:  # beyond the executor
        return np.add.reduce(x, axes, double_of(x.dtype), keepdims=keepdims).astype(x.dtype)
    return reduced(np.add, x, axes, keepdims, dtype=x.dtype)


def mean(x: NDArray, axes: Axes, keepdims: Any = False) -> Any:
    count = count_of(x, axes)
    result = total(x, axes, keepdims) / count
    if x.dtype not in SINGLE or np.count_nonzero(np.isfinite(result)) == result.size:
        return result
    return (np.add.reduce(x, axes, double_of(x.dtype), keepdims=keepdims) / count).astype(x.dtype)


def _in_range(squares: Any, x: NDArray, axes: Axes, centre: Any = 0) -> bool:
    """Whether sums of the squares of `x - centre` neither overflowed nor lost digits to underflow."""
    large_enough = squares >= _TINY[x.itemsize] * count_of(x, axes)
    if np.count_nonzero(large_enough & (squares < np.inf)) == squares.size:
        return True
    return bool((squares < np.inf).all() and not (~large_enough & (x != centre).any(axes)).any())


def squared_deviations(x: NDArray, axes: Axes) -> Any:
    centre = mean(x, axes, keepdims=True)
    terms = np.asarray(x - centre)
    squares = total(np.square(terms, out=terms), axes)
    if x.dtype in SINGLE and not _in_range(squares, x, axes, centre):
        return squared_deviations(x.astype(np.float64), axes)
    return squares.astype(np.float64, copy=False)


def moments(x: NDArray, axes: Axes) -> NDArray:
    """A block's part of `squared_deviations`: its count, a centre, and the sums of deviations and of their squares."""
    # The centre need only be near the mean. Whatever the other elements are, that of every 16th loses at most 4 bits.
    sample = tuple([slice(None, None, 16 if axis == axes[0] else 1) for axis in range(x.ndim)])
    centre = mean(x[sample], axes, keepdims=True)
    terms = x - centre
    first = total(terms, axes)
    squares = total(np.square(terms, out=terms), axes)
    if x.dtype in SINGLE and not _in_range(squares, x, axes, centre):
        return moments(x.astype(np.float64), axes)
    found = np.empty((4, *squares.shape))
    found[0], found[1], found[2], found[3] = count_of(x, axes), centre.reshape(squares.shape), first, squares
    return found


def merged_moments(parts: NDArray, axes: Axes) -> NDArray:
    counts, centres, firsts, squares = parts.swapaxes(0, 1)
    count = counts.sum(0)
    centre = centres[0] + ((centres - centres[0]) * counts + firsts).sum(0) / count
    shifts = centres - centre
    first, square = (
        (firsts + counts * shifts).sum(0),
        (squares + shifts * (2 * firsts + counts * shifts)).sum(0),
    )
    overflowed = np.isfinite(first) & ~np.isfinite(square)
    return np.array([count, centre, first, np.where(overflowed, np.inf, square)])


def finished_moments(found: NDArray, x: Spec, axes: Axes) -> Any:
    count, _, first, squares = found
    return np.where(
        np.isfinite(squares), np.maximum(squares - first * (first / count), 0), squares + 0 * first
    )


def norm(x: NDArray, axes: Axes) -> Any:
    squares = total(np.asarray(np.square(x)), axes)
    if _in_range(squares, x, axes):
        return np.sqrt(squares)
    exponent = np.frexp(np.maximum.reduce(np.abs(x), axes, keepdims=True))[1]
    scaled = np.asarray(np.square(np.ldexp(x, -exponent)))
    return np.ldexp(np.sqrt(total(scaled, axes)), np.squeeze(exponent, axes))


def running(ufunc: np.ufunc, x: NDArray, axis: int, out: NDArray | None = None) -> Any:
    """`ufunc.accumulate`. A long run of single precision is carried in double."""
    wide = x.dtype in SINGLE and x.shape[axis] > SHORT_SUM
    if not x.size or (math.prod(x.shape[axis + 1 :]) < 256 and not wide):
        return ufunc.accumulate(x, axis, x.dtype, out)
    out = np.empty(x.shape, x.dtype) if out is None else out
    rows, totals = np.moveaxis(x, axis, 0), np.moveaxis(out, axis, 0)
    carry = np.array(rows[0], double_of(x.dtype) if wide else x.dtype)
    totals[0] = carry
    if math.prod(x.shape[axis + 1 :]) >= 256:
        # NumPy walks down the axis for one column at a time. Whole rows are several times faster.
        for k in range(1, len(rows)):
            totals[k] = ufunc(carry, rows[k], out=carry)
        return out
    step = max((1 << 15) // carry.size, 256)  # so that the copy in double precision stays in the cache
    for start in range(1, len(rows), step):
        block = rows[start : start + step].astype(carry.dtype)
        ufunc(carry, block[:1], out=block[:1])
        totals[start : start + step] = ufunc.accumulate(block, 0, out=block)
        carry = block[-1]
    return out
