"""Functions of NumPy that the standard lacks, and that SciPy and scikit-learn use where a namespace has them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, Unpack

from arrayx._api.arguments.operands import as_array, either, in_domain, promoted
from arrayx._api.arguments.reduced_axes import Aliases, Reduction
from arrayx._api.interop.conversion import from_data
from arrayx._api.standard.indexing import as_indices
from arrayx._api.standard.statistics import widened
from arrayx._base import dtypes
from arrayx._base.shapes import Axes, as_int, as_shape
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.payloads import raise_now
from arrayx._prims.along_axes import sorting
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.logic import choose, isnan
from arrayx._prims.elementwise.pointwise import QUOTIENT, REAL
from arrayx._prims.signals import convolution
from arrayx._prims.structure import gathering, layout
from arrayx._prims.structure.bounds import below
from arrayx._prims.structure.slicing import slice_along


def median(x: Array, /, axis: Axes = None, *, keepdims: bool = False, **aliases: Unpack[Aliases]) -> Array:
    """The middle value over the given axes, or the mean of the middle two. It is NaN if any element is."""
    over = Reduction("median", x, axis, keepdims, aliases)
    wanted = QUOTIENT[in_domain(over.x.dtype, REAL, "median")]
    rows, count = over.as_last_axis(widened(over.x, wanted, "median")), over.count
    if not count:
        return over.finish(cast(rows.mean(-1), wanted))
    last = rows.ndim - 1
    ordered = sorting.sort(rows, axis=last, stable=False)
    middle, largest = slice_along(ordered, last, count // 2), slice_along(ordered, last, -1)
    if not count % 2:
        lower = slice_along(ordered, last, count // 2 - 1)
        middle = choose((lower + middle).isinf(), lower / 2 + middle / 2, (lower + middle) / 2)
    return over.finish(cast(choose(isnan(largest), largest, middle), wanted))


def diag(x: Array, /, k: int = 0, *, diagonal: int | None = None) -> Array:
    """The square matrix with a vector on diagonal `k`; or, from a matrix, a copy of that diagonal."""
    x, k = as_array(x, "diag"), as_int(either("diag", k, diagonal, 0, "k and diagonal"), "diag", "k")
    if x.ndim == 2:
        return layout.copy(layout.diagonal(x, offset=max(-x.shape[0], min(k, x.shape[1]))))
    if x.ndim != 1:
        raise ValueError(f"diag: expected a vector or a matrix, not shape {x.shape}")
    return layout.with_diagonal(layout.uniform(0, (x.size + abs(k),) * 2, x.dtype, x), x, offset=k)


def bincount(x: Array, /, weights: Array | None = None, minlength: int = 0) -> Array:
    """How often each of 0, 1, 2, ... occurs in a vector; with `weights`, their sum in double precision."""
    is_boolean = isinstance(x, Array) and x.dtype is dtypes.bool
    x = cast(x, dtypes.int64) if is_boolean else as_indices(x, "bincount")
    length = as_int(minlength, "bincount", "minlength")
    if x.ndim != 1:
        raise ValueError(f"bincount: expected a vector, not shape {x.shape}")
    if length < 0:
        raise ValueError(f"bincount: minlength must not be negative, and is {length}")
    if weights is None:
        amounts = scalar(1, dtypes.int64, x)
    else:
        amounts = from_data(weights, None, None, None, "bincount")
        if amounts.shape != x.shape:
            raise ValueError(f"bincount: weights of shape {amounts.shape} do not match shape {x.shape}")
        amounts = cast(amounts, dtypes.promote(amounts.dtype, dtypes.float64))
    if x.size:
        smallest, largest = x.min(), x.max()
        if smallest < 0:
            raise ValueError(f"bincount: the values must not be negative, and one is {int(smallest)}")
        length = max(length, int(largest) + 1)
    return gathering.scatter(layout.uniform(0, (length,), amounts.dtype, x), amounts, x, axis=0, add=True)


def unravel_index(
    indices: Array, shape: int | Sequence[int], order: Literal["C", "F"] = "C"
) -> tuple[Array, ...]:
    """The coordinates, one array for each axis of `shape`, of positions in the flattened array."""
    sizes = as_shape(shape, "unravel_index")
    if order not in ("C", "F"):
        raise ValueError(f"unravel_index: order must be 'C' or 'F', not {order!r}")
    message = f"unravel_index: index {{}} is out of bounds for shape {sizes}"
    rest = below(as_indices(indices, "unravel_index"), limit=math.prod(sizes), message=message)
    raise_now(rest)
    coordinates = []
    for size in sizes[::-1] if order == "C" else sizes:
        coordinates.append(rest % size)
        rest = rest // size
    return tuple(coordinates[::-1] if order == "C" else coordinates)


def convolve(a: Array, v: Array, mode: Literal["full", "same", "valid"] = "full") -> Array:
    """The convolution of two vectors.

    "full" has every overlap, "valid" only the complete ones, and "same" the middle, as long as the longer.
    """
    pair = promoted("convolve", *[from_data(part, None, None, None, "convolve") for part in (a, v)])
    if any(part.ndim > 1 or not part.size for part in pair):
        raise ValueError(
            f"convolve: expected non-empty vectors, not shapes {pair[0].shape} and {pair[1].shape}"
        )
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"convolve: mode must be 'full', 'same' or 'valid', not {mode!r}")
    dtype = pair[0].dtype
    vectors = [layout.reshape(widened(part, dtype, "convolve"), shape=(part.size,)) for part in pair]
    x, y = vectors if vectors[0].size >= vectors[1].size else vectors[::-1]
    result = convolution.convolve(x, y, full=mode != "valid")
    if mode == "same":
        start = (y.size - 1) // 2
        result = layout.copy(slice_along(result, 0, slice(start, start + x.size)))
    return cast(result, dtype)
