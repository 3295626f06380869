"""The linear layer: a product with the transposed weights, and a bias."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Wants
from arrayx._base.shapes import Spec
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.linear_algebra.products import (
    by_small,
    lower_matmul,
    matmul,
    matmul_kernel,
    stacked_rows,
    transposed,
    used_rows,
    vjp_left,
)
from arrayx._prims.structure.layout import padded

# With so few rows and such weights, BLAS is up to twice as fast if the weights come first.
_FEW_ROWS, _MIDDLING = 32, range(1 << 15, 1 << 23)
# Up to so many weights, BLAS's threads are not woken: they would then spin for 0.1 s on the cores of the executor.
_LIGHT = 1 << 19


def _linear(x: NDArray, w: NDArray, b: NDArray, out: NDArray | None = None) -> Any:
    if 0 < (rows := x.size // max(w.shape[1], 1)) <= _FEW_ROWS and w.size in _MIDDLING:
        columns = x.reshape(rows, -1).T
        is_light = w.size <= _LIGHT and x.size <= _LIGHT // 64
        product = by_small(w, columns, None) if is_light else matmul_kernel(w, columns)
        return np.add(product.T.reshape(*x.shape[:-1], -1), b, out, order="C")
    out = matmul_kernel(x, w.T, out)
    out += b
    return out


def _linear_by_weight(g: Array, x: Array, used: Array | None) -> Array:
    g, x, used = stacked_rows(g), stacked_rows(x), None if used is None else stacked_rows(used)
    return (
        matmul(transposed(g), x) if used is None else vjp_left(transposed(g), transposed(x), transposed(used))
    )


def _batch_linear(args: Sequence[Array], batched: Sequence[bool]) -> Array:
    x, w, b = args
    ndim = x.ndim - batched[0]
    return matmul(x, transposed(padded(w, ndim) if batched[1] else w)) + (
        padded(b, ndim) if batched[2] else b
    )


# x @ w.T + b, for rows, a matrix and a vector of float32 or float64.
linear = Primitive(
    "linear",
    operands=("x", "w", "b"),
    spec=lambda x, w, b: Spec((*x.shape[:-1], w.shape[0]), x.dtype),
    numpy=_linear,
    xla=lambda j, x, w, b: lower_matmul(j, x, j.layouts.transpose(w)) + b,
    vjp=(
        lambda g, w, used: matmul(g, w) if used is None else vjp_left(g, transposed(w), used),
        _linear_by_weight,
        lambda g: g,
    ),
    mask=(
        used_rows,
        lambda g, operand_shape: used_rows(transposed(stacked_rows(g)), operand_shape),
        lambda g: g,
    ),
    uses=Wants.CHOSEN,
    batch=_batch_linear,
    takes_out=True,
    cost=1.0,
)
