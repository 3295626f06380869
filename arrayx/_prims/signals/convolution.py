"""The convolution of two sequences, along the last axis of operands whose other axes agree."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Forward
from arrayx._base.shapes import Spec
from arrayx._base.sizes import at_most
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.along_axes.reduction_kernels import SHORT_SUM, SINGLE, double_of
from arrayx._prims.along_axes.reductions import spread_mask
from arrayx._prims.elementwise.casts import conjugate
from arrayx._prims.structure.layout import all_batched
from arrayx._prims.structure.slicing import reverse


def _length(n: int, m: int, full: bool) -> int:
    return n + m - 1 if full else n - m + 1


def _convolve(x: NDArray, y: NDArray, full: bool) -> NDArray:
    out = np.empty((*x.shape[:-1], _length(x.shape[-1], y.shape[-1], full)), x.dtype)
    for row in np.ndindex(x.shape[:-1]):
        out[row] = np.convolve(x[row], y[row], "full" if full else "valid")
    return out


def _lower_convolve(j: Any, x: Any, y: Any, full: bool) -> Any:
    if at_most(x.shape[-1] + 1, y.shape[-1]):
        x, y = y, x
    if x.dtype in SINGLE and not at_most(y.shape[-1], SHORT_SUM // 4):  # the taps are added in turn
        wide = double_of(x.dtype)
        return _lower_convolve(j, x.astype(wide), y.astype(wide), full).astype(x.dtype)
    (*stack, n), m = x.shape, y.shape[-1]
    length, rows = _length(n, m, full), math.prod(stack)
    x, y = j.np.pad(x.reshape(rows, n), [(0, 0), (full * (m - 1),) * 2]), y.reshape(rows, m)[:, ::-1]

    def add_tap(k: Any, total: Any) -> Any:
        product = j.lax.dynamic_slice_in_dim(x, k, length, 1) * j.lax.dynamic_slice_in_dim(y, k, 1, 1)
        place = j.np.arange(length) + k - full * (m - 1)
        return total + j.np.where((place >= 0) & (place < n), product, j.np.zeros_like(product))

    if j.host or x.dtype.kind in "biu" or not rows:
        # The host's convolution unrolls every window in memory, and accelerators have none for integers.
        out = j.fori_loop(0, m, add_tap, j.np.zeros((rows, length), x.dtype))
    else:
        out = j.lax.conv_general_dilated(
            x[None], y[:, None], (1,), "VALID", feature_group_count=rows, precision="highest"
        )
    return out.reshape(*stack, length)


def _mirrored(x: Array) -> Array:
    return reverse(conjugate(x), x.ndim - 1)


# Unless `full`, only where `y` lies wholly inside `x`.
convolve: Primitive = Primitive(
    "convolve",
    operands=("x", "y"),
    spec=lambda x, y, full: Spec((*x.shape[:-1], _length(x.shape[-1], y.shape[-1], full)), x.dtype),
    numpy=_convolve,
    xla=_lower_convolve,
    vjp=(
        lambda g, y, full: convolve(g, _mirrored(y), full=not full),
        lambda g, x, full: convolve(*((g, _mirrored(x)) if full else (_mirrored(x), g)), full=False),
    ),
    mask=(lambda g, operand_shape: spread_mask(g, (g.ndim - 1,), operand_shape),),
    singular=True,
    forward=Forward.MULTILINEAR,
    batch=lambda args, batched, full: convolve(*all_batched(args, batched), full=full),
    cost=5.0,
)
